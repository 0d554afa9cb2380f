import pytest

from deftly import Library
from deftly.shell import Shell

FORK = "context: fork"


def start():
    library = Library.discover(trust=True)
    return library.conversation(shell=Shell(library), forks=True)


def fork_of(conversation, name, args=""):
    result = conversation.call_tool("Skill", {"skill": name, "args": args})
    assert (result.is_error, result.messages) == (False, ())
    return conversation.take_fork()


def write_agent(folder, name, text):
    (folder / ".claude/agents").mkdir(parents=True, exist_ok=True)
    (folder / ".claude/agents" / name).write_text(text)


def test_a_forks_body_goes_to_a_fresh_conversation_whoever_asks(write_skill):
    write_skill("dig", header=FORK, body="Dig into $ARGUMENTS.")
    conversation = start()
    assert [message.kind for message in conversation.user_turn("/dig logs")] == ["listing"]
    by_user, by_model = conversation.take_fork(), fork_of(conversation, "dig", "logs")
    assert by_user.messages == by_model.messages
    assert [message.kind for message in by_user.messages] == ["listing", "skill"]
    assert by_user.messages[1].text.endswith("Dig into logs.")
    assert (conversation.loaded, conversation.take_fork()) == ({}, None)
    assert by_model.result("Found it.").text == 'Skill "dig" completed (forked execution).\n\nResult:\nFound it.'


def test_a_host_without_forks_loads_the_skill_in_place_and_is_told(write_skill):
    write_skill("dig", header=FORK)
    conversation = Library.discover().conversation()
    assert conversation.user_turn("/dig")[-1].kind == "skill"
    assert [found.code for found in conversation.diagnostics] == ["fork-inlined"]


def test_restrictions_go_down_and_grants_do_not_come_back(write_skill):
    write_skill("careful", header="disallowed-tools: Write")
    write_skill("dig", header=f"{FORK}\nallowed-tools: Write Bash")
    conversation = start()
    conversation.user_turn("/careful")
    fork = fork_of(conversation, "dig").conversation
    assert fork.before_tool("Write", {"file_path": "a"}).verdict == "deny"
    assert [each.before_tool("Bash", {"command": "make"}).verdict for each in (fork, conversation)] == ["allow", "ask"]


def test_re_entry_and_depth_are_refused_before_any_command_runs(write_skill, project):
    for name in "abcd":
        write_skill(name, header=f"{FORK}\nallowed-tools: Bash", body=f"!`echo {name} >> ran`")
    conversation = start()
    for name in "abc":
        conversation = fork_of(conversation, name).conversation
    assert "already running inside a" in conversation.call_tool("Skill", {"skill": "a"}).text
    assert "3 deep" in conversation.call_tool("Skill", {"skill": "d"}).text
    assert (conversation.take_fork(), (project / "ran").read_text().split()) == (None, list("abc"))


def test_an_agent_file_gives_the_prompt_tools_and_model(write_skill, project, home):
    write_agent(home, "critic.md", "The personal one loses.")
    write_agent(
        project,
        "any.md",
        "---\nname: critic\ntools: Read, Skill, Bash\ndisallowedTools: Bash\nmodel: haiku\n---\nBe harsh.",
    )
    write_skill("review", header=f"{FORK}\nagent: critic")
    write_skill("inner", header=FORK)
    fork = fork_of(start(), "review")
    assert (fork.role.instructions.split("\n")[0], fork.role.model) == ("Be harsh.", "haiku")
    for conversation in (fork.conversation, fork_of(fork.conversation, "inner").conversation):
        verdicts = [conversation.before_tool(tool, {"file_path": "a"}).verdict for tool in ("Read", "Grep", "Bash")]
        assert verdicts == ["allow", "deny", "deny"]


@pytest.mark.parametrize("agent", ["Explore", "plan"])
def test_explore_and_plan_change_no_file(agent, write_skill):
    write_skill("dig", header=f"{FORK}\nagent: {agent}\nallowed-tools: Edit")
    assert fork_of(start(), "dig").conversation.before_tool("Edit", {"file_path": "a"}).verdict == "deny"


def test_an_unknown_agent_or_one_linked_from_outside_falls_back_with_a_warning(write_skill, project, home):
    (home / "private.md").write_text("Private notes.")
    (project / ".claude/agents").mkdir(parents=True)
    (project / ".claude/agents/critic.md").symlink_to(home / "private.md")
    write_skill("review", header=f"{FORK}\nagent: critic")
    conversation = start()
    role = fork_of(conversation, "review").role
    assert (role.name, "Private" in role.instructions) == ("general-purpose", False)
    assert [found.code for found in conversation.diagnostics] == ["unknown-agent"]
