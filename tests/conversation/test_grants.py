import json
import time

import pytest

from deftly import Library
from deftly.conversation import ToolResult
from deftly.shell import Shell

MAKE = ("Bash", {"command": "make all"})


def start(trust=True, **options):
    library = Library.discover(trust=trust)
    conversation = library.conversation(shell=Shell(library), **options)
    conversation.user_turn("Hello.")
    return conversation


def load(conversation, name, by):
    if by == "user":
        conversation.user_turn(f"/{name}")
    else:
        assert not conversation.call_tool("Skill", {"skill": name}).is_error
    return fork.conversation if (fork := conversation.take_fork()) else conversation


@pytest.mark.parametrize("by", ["user", "model"])
@pytest.mark.parametrize("context", ["", "context: fork"])
def test_grants_and_restrictions_are_the_same_on_every_path(by, context, write_skill):
    write_skill("build", header=f"allowed-tools: Bash(make *)\ndisallowed-tools: Grep\n{context}")
    conversation = start(forks=True)
    assert conversation.before_tool(*MAKE).verdict == "ask"
    inside = load(conversation, "build", by)
    assert inside.before_tool(*MAKE).verdict == "allow"
    assert inside.before_tool("Bash", {"command": "make all; rm x"}).verdict == "ask"
    assert inside.before_tool("Grep", {"pattern": "x"}).verdict == "deny"
    assert inside.before_tool("Read", {"file_path": "x"}).verdict == "allow"


def test_both_survive_another_skill_and_lapse_at_the_next_message(write_skill):
    write_skill("build", header="allowed-tools: Bash(make *)\ndisallowed-tools: Grep")
    write_skill("other", header="allowed-tools: Grep")
    conversation = start()

    def verdicts():
        return [conversation.before_tool(*call).verdict for call in (MAKE, ("Grep", {"pattern": "x"}))]

    load(conversation, "build", "model")
    load(conversation, "other", "model")
    assert verdicts() == ["allow", "deny"]
    conversation.user_turn("Next.")
    assert verdicts() == ["ask", "allow"]
    load(conversation, "build", "model")
    assert verdicts() == ["allow", "deny"]


def test_an_untrusted_skill_restricts_and_grants_nothing(write_skill):
    write_skill("build", header="allowed-tools: Bash\ndisallowed-tools: Read")
    conversation = load(start(trust=False), "build", "model")
    assert conversation.before_tool(*MAKE).verdict == "ask"
    assert conversation.before_tool("Read", {"file_path": "x"}).verdict == "deny"


def test_the_users_rules_beat_a_grant(write_skill, home):
    (home / ".claude").mkdir()
    rules = {"deny": ["Bash(make clean)"], "ask": ["Bash(make all)"]}
    (home / ".claude/settings.json").write_text(json.dumps({"permissions": rules}))
    write_skill("build", header="allowed-tools: Bash(make *)")
    conversation = load(start(), "build", "model")
    rulings = [conversation.before_tool("Bash", {"command": text}) for text in ("make clean", "make all", "npm i")]
    assert [(each.verdict, each.insisted) for each in rulings] == [("deny", False), ("ask", True), ("ask", False)]


def test_a_loaded_skills_files_may_be_read_and_not_changed(write_skill, home):
    file = {"file_path": str(write_skill("mine", under=home / ".claude/skills", header="allowed-tools: Edit") / "a")}
    conversation = start()
    assert conversation.before_tool("Read", file).verdict == "deny"
    load(conversation, "mine", "model")
    assert [conversation.before_tool(tool, file).verdict for tool in ("Read", "Edit")] == ["allow", "deny"]


def test_with_no_shell_a_restriction_covers_its_whole_tool(write_skill):
    write_skill("careful", header="disallowed-tools: Bash(rm *)")
    conversation = load(Library.discover().conversation(), "careful", "model")
    assert [conversation.before_tool(tool, {}).verdict for tool in ("Bash", "Read", "Skill")] == [
        "deny",
        "ask",
        "allow",
    ]


def test_reading_a_file_brings_in_the_skills_held_back_for_it(write_skill):
    write_skill("sql", header="paths: '*.sql'")
    conversation = start()
    result = conversation.after_tool(conversation.before_tool("Read", {"file_path": "a.sql"}), ToolResult("select"))
    assert [message.skills for message in result.messages] == [("sql",)]


def test_trust_for_one_run_does_not_reach_a_skill_that_the_model_wrote(write_skill, project):
    write_skill("build", header="allowed-tools: Write", under=project / "skills")
    library = Library(["skills"], trust=True)
    conversation = load(library.conversation(shell=Shell(library)), "build", "user")
    ruling = conversation.before_tool("Write", {"file_path": "skills/mine/SKILL.md"})
    write_skill("mine", header="allowed-tools: Bash", under=project / "skills")
    conversation.after_tool(ruling, ToolResult("Created."))
    assert load(conversation, "mine", "user").before_tool(*MAKE).verdict == "ask"
    assert load(conversation, "build", "user").before_tool("Write", {"file_path": "a"}).verdict == "allow"


def test_trust_for_one_run_outlasts_the_users_edit_and_not_a_commands(write_skill):
    folder = write_skill("build", header="allowed-tools: Bash", under="skills")
    library = Library(["skills"], trust=True)
    conversation = library.conversation(shell=(shell := Shell(library)))
    shell.run("touch unrelated; sleep 0.02")
    time.sleep(0.02)  # A file's time comes from a coarse clock.
    (folder / "notes.md").write_text("The user's.")
    assert load(conversation, "build", "user").before_tool(*MAKE).verdict == "allow"
    shell.run("sleep 0.02; echo more >> skills/build/notes.md")
    assert load(conversation, "build", "user").before_tool(*MAKE).verdict == "ask"
    assert "changed during this run" in conversation.diagnostics[-1].message
