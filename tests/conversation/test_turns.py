import json
import sys

import pytest

from deftly import Library, Refusal
from deftly.library.usage import record_use, use_scores
from deftly.text import columns

TIDES = "Look up high and low tides for a harbour."
REQUEST = "When is high tide in the harbour? Look up the tides."


def kinds(messages):
    return [message.kind for message in messages]


@pytest.fixture
def crowded(write_skill):
    """Too many descriptions for the budget, with `tides` last in line."""
    for number in range(12):
        write_skill(f"filler-{number}", f"Polish widget{number}. " + "Buff it. " * 100)
    write_skill("tides", TIDES + " Covers springs and neaps." * 30)


def test_the_listing_is_sent_once_and_the_tools_never_vary(write_skill):
    tools = Library.discover().conversation().tools
    write_skill("tides", TIDES)
    conversation = Library.discover().conversation()
    [listing] = conversation.user_turn(REQUEST)
    assert listing.text == f"The following skills are available for use with the Skill tool:\n\n- tides: {TIDES}"
    assert conversation.user_turn(REQUEST) == []
    assert conversation.tools == tools
    assert [tool["name"] for tool in tools] == ["Skill", "SkillSearch"]


def test_an_erased_description_arrives_once_with_the_request_that_needs_it(crowded):
    conversation = Library.discover().conversation()
    [listing] = conversation.user_turn("thanks")
    assert listing.text.endswith("\n- tides")
    [matches] = conversation.user_turn(REQUEST)
    assert f"\n- tides: {TIDES}" in matches.text
    assert conversation.user_turn(REQUEST) == []


def test_matches_keep_300_characters_each_within_half_the_budget(write_skill):
    for number in range(40):
        write_skill(f"tides-{number}", TIDES + " Covers springs and neaps." * 30)
    _, matches = Library.discover().conversation().user_turn(REQUEST)
    assert columns(matches.text) <= 4_000
    assert min(len(line.partition(": ")[2]) for line in matches.text.splitlines()[2:]) > 300


@pytest.mark.parametrize("setting", ["off", "user-invocable-only", "name-only"])
def test_a_skill_that_is_switched_down_is_never_a_match(crowded, home, setting):
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(json.dumps({"skillOverrides": {"tides": setting}}))
    assert TIDES not in "".join(message.text for message in Library.discover().conversation().user_turn(REQUEST))


def test_a_call_gives_a_result_then_the_body_and_a_repeat_gives_a_note(write_skill):
    folder = write_skill("tides", TIDES, "Ask about $ARGUMENTS.")
    conversation = Library.discover().conversation()
    first, again, other = (conversation.call_tool("Skill", {"skill": "tides", "args": a}) for a in ("x", "x", "y"))
    assert first.text == "Launching skill: tides"
    assert first.messages[0].text == f"Base directory for this skill: {folder}\n\nAsk about x."
    assert "already loaded" in again.messages[0].text
    assert "\n" not in again.messages[0].text
    assert other.messages[0].text.endswith("Ask about y.")
    assert conversation.user_turn("/tides y")[-1].text.endswith("Ask about y.")
    assert use_scores().keys() == {"tides"}


@pytest.mark.parametrize("arguments", [{}, {"skill": 3}, {"skill": "tides", "args": []}, {"skill": ""}, "tides"])
def test_a_malformed_call_is_an_error_result(write_skill, arguments):
    write_skill("tides")
    assert Library.discover().conversation().call_tool("Skill", arguments).is_error


def test_only_a_leading_slash_unlocks_a_user_only_skill(write_skill):
    write_skill("deploy", "Deploy to production.", header="disable-model-invocation: true")
    conversation = Library.discover().conversation()
    assert conversation.user_turn("do not run /deploy") == []
    assert conversation.call_tool("Skill", {"skill": "deploy"}).is_error
    assert "deploy" not in conversation.call_tool("SkillSearch", {"query": "deploy to production"}).text
    assert "Did you mean" not in conversation.call_tool("Skill", {"skill": "deplo"}).text
    assert kinds(conversation.user_turn("/deploy")) == ["skill"]


def test_a_restriction_added_after_the_listing_holds(write_skill):
    write_skill("deploy")
    conversation = Library.discover().conversation()
    write_skill("deploy", header="disable-model-invocation: true")
    assert conversation.call_tool("Skill", {"skill": "deploy"}).is_error


def test_a_deny_rule_stops_the_model_but_not_the_user(write_skill, project):
    write_skill("deploy", header="name: ship")
    (project / ".claude/settings.json").write_text('{"permissions": {"deny": ["Skill(ship *)"]}}')
    conversation = Library.discover().conversation()
    assert conversation.call_tool("Skill", {"skill": "DEPLOY"}).is_error
    assert kinds(conversation.user_turn("/deploy")) == ["listing", "skill"]


def test_a_refused_turn_loses_no_listing(write_skill):
    write_skill("inner", header="user-invocable: false")
    conversation = Library.discover().conversation()
    with pytest.raises(Refusal):
        conversation.user_turn("/inner")
    assert kinds(conversation.user_turn("hello")) == ["listing"]


def test_an_unknown_command_is_reported_and_a_path_is_not(write_skill):
    write_skill("tides")
    conversation = Library.discover().conversation()
    conversation.user_turn("/usr/bin/tides is missing")
    assert conversation.diagnostics == []
    assert "Did you mean tides?" in conversation.user_turn("/tidse")[-1].text


def test_added_and_edited_skills_are_announced_alone(write_skill):
    write_skill("a", "First.")
    write_skill("b", "Second.")
    conversation = Library.discover().conversation()
    conversation.user_turn("hello")
    write_skill("b", "Edited.")
    write_skill("c", "Third.")
    [news] = conversation.user_turn("hello")
    assert (news.kind, news.text.partition("\n\n")[2]) == ("listing", "- b: Edited.\n- c: Third.")
    assert conversation.user_turn("hello") == []


def test_use_during_a_conversation_changes_only_later_conversations(crowded):
    library = Library.discover()
    conversation = library.conversation()
    conversation.user_turn("hello")
    record_use("tides", "user")
    assert conversation.user_turn("hello") == []
    assert "tides" in library.conversation().user_turn("hello")[0].skills


def test_paths_and_subfolders_bring_skills_in_when_a_file_is_touched(write_skill, project):
    write_skill("types", header="paths: src/**/*.{ts,tsx}, docs/**")
    write_skill("test")
    write_skill("test", "For the package.", under=project / "pkg/.claude/skills")
    library = Library.discover()
    conversation = library.conversation()
    assert conversation.user_turn("hello")[0].skills == ("test",)
    assert conversation.touched("src/a.py") == []
    assert conversation.call_tool("Skill", {"skill": "types"}).is_error
    assert conversation.touched("src/ui/a.tsx")[0].skills == ("types",)
    assert not conversation.call_tool("Skill", {"skill": "types"}).is_error
    assert conversation.touched(project / "pkg/a.py")[0].skills == ("pkg:test",)
    assert library.conversation().user_turn("hello")[0].skills == ("test",)


def test_the_library_runs_nothing_unless_given_the_means(write_skill, project):
    write_skill("mark", body="!`touch made`", header="allowed-tools: Bash")
    conversation = Library.discover(trust=True).conversation()
    assert "not run" in conversation.user_turn("/mark")[-1].text
    assert not (project / "made").exists()


def test_no_other_file_of_a_skill_is_read(write_skill):
    folder = write_skill("tides", TIDES, "See tables.md and @tables.md.", files={"tables.md": "The tables."})
    opened = []
    sys.addaudithook(
        lambda event, arguments: event == "open" and str(folder) in str(arguments[0]) and opened.append(arguments[0])
    )
    library = Library.discover()
    library.search("tides")
    assert library.conversation().user_turn("/tides")[-1].text.endswith("See tables.md and @tables.md.")
    assert set(opened) == {str(folder / "SKILL.md")}


@pytest.mark.parametrize(
    ("message", "loaded"),
    [
        ("/release note 2.0", [("release note", "2.0")]),
        ("/release notes", [("release", "notes")]),
        ("/周报\uff0c写上周的", [("周报", "写上周的")]),
        ("/release-all", []),
    ],
)
def test_a_name_ends_where_the_skills_does(write_skill, message, loaded):
    for name in ("release", "release note", "周报"):
        write_skill(name)
    conversation = Library.discover().conversation()
    conversation.user_turn(message)
    assert [(each.skill.name, each.arguments) for each in conversation.active] == loaded
