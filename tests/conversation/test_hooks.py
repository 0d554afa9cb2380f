import json
import shlex

import pytest

from deftly import Library
from deftly.conversation import ToolResult
from deftly.shell import Shell

LS = ("Bash", {"command": "ls"}, "call-1")


def hook(on, command, matcher="", **more):
    return {on: [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]}


def says(**output):
    return f"echo {shlex.quote(json.dumps(output))}"


@pytest.fixture
def guarded(write_skill):
    def start(hooks, trust=True, header="", files=None):
        write_skill("guard", header=f"hooks: {json.dumps(hooks)}\n{header}", files=files)
        library = Library.discover(trust=trust)
        conversation = library.conversation(shell=Shell(library), forks=True, on_event=start.events.append)
        conversation.user_turn("/guard")
        return conversation

    start.events = []
    return start


def codes(conversation):
    return [found.code for found in conversation.diagnostics]


def test_a_hook_gets_claude_codes_input_and_paths(guarded, project):
    files = {"record.sh": 'cat > input.json; echo "$CLAUDE_PROJECT_DIR" > folder'}
    conversation = guarded(hook("PreToolUse", 'bash "${CLAUDE_PLUGIN_ROOT}/record.sh"'), files=files)
    assert conversation.before_tool(*LS).verdict == "allow"
    given = json.loads((project / "input.json").read_text())
    expected = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": LS[1], "tool_use_id": "call-1"}
    assert given.items() >= {**expected, "session_id": conversation.id, "cwd": str(project)}.items()
    assert (project / "folder").read_text().strip() == str(project)


def test_the_user_can_switch_hooks_off_and_an_untrusted_project_cannot(guarded, home, project):
    for base, disabled in ((project, False), (home, True)):
        (base / ".claude").mkdir(exist_ok=True)
        (base / ".claude/settings.json").write_text('{"disableAllHooks": true}')
        assert Library.discover().settings.hooks_disabled is disabled
    conversation = guarded(hook("PreToolUse", "exit 2"))
    assert (conversation.before_tool(*LS).verdict, codes(conversation)) == ("allow", ["hooks-disabled"])


def test_status_two_blocks_with_its_reason_in_later_turns_too(guarded):
    conversation = guarded(hook("PreToolUse", "echo hidden; echo not that >&2; exit 2"))
    conversation.user_turn("Later.")
    ruling = conversation.before_tool(*LS)
    assert (ruling.verdict, ruling.reason) == ("deny", "A PreToolUse hook of the skill guard says: not that")


@pytest.mark.parametrize("broken", [hook("PreToolUse", "exit 1"), hook("PreToolUse", "sleep 30", timeout=0.05)])
def test_any_other_failure_is_reported_and_blocks_nothing(broken, guarded):
    conversation = guarded(broken)
    assert conversation.before_tool(*LS).verdict == "allow"
    assert codes(conversation) == ["hook-failed"]


@pytest.mark.parametrize(
    ("matcher", "blocked"),
    [("*", ["Edit", "NotebookEdit", "mcp__a__b"]), ("Edit|Write", ["Edit"]), ("mcp__.*", ["mcp__a__b"]), ("edit", [])],
)
def test_matchers_are_names_or_patterns(matcher, blocked, guarded):
    conversation = guarded(hook("PreToolUse", "exit 2", matcher))
    tools = ["Edit", "NotebookEdit", "mcp__a__b"]
    assert [tool for tool in tools if conversation.before_tool(tool, {"file_path": "a"}).verdict == "deny"] == blocked


@pytest.mark.parametrize(
    ("decision", "command", "verdict"),
    [("deny", "ls", "deny"), ("ask", "ls", "ask"), ("allow", "make", "allow"), ("allow", "rm x", "deny")],
)
def test_json_output_decides_but_never_lifts_a_restriction(decision, command, verdict, guarded):
    output = says(hookSpecificOutput={"permissionDecision": decision})
    conversation = guarded(hook("PreToolUse", output), header="disallowed-tools: Bash(rm *)")
    assert conversation.before_tool("Bash", {"command": command}).verdict == verdict


def test_rewritten_input_is_what_gets_judged(guarded):
    conversation = guarded(hook("PreToolUse", says(hookSpecificOutput={"updatedInput": {"command": "make"}})))
    ruling = conversation.before_tool(*LS)
    assert (ruling.verdict, ruling.input) == ("ask", {"command": "make"})


def test_what_hooks_say_after_a_call_joins_its_result(guarded):
    before = hook("PreToolUse", says(hookSpecificOutput={"additionalContext": "mind the gap"}))
    conversation = guarded(before | hook("PostToolUse", "grep -o 'the output' >&2; exit 2"))
    ruling = conversation.before_tool(*LS)
    assert conversation.after_tool(ruling, ToolResult("the output")).text.split("\n\n") == [
        "the output",
        "A PreToolUse hook of the skill guard says: mind the gap",
        "A PostToolUse hook of the skill guard says: the output",
    ]
    assert "PostToolUse" not in conversation.after_tool(ruling, ToolResult("the output", is_error=True)).text


def test_a_stop_hook_holds_the_model_back_until_its_check_passes(guarded, project):
    conversation = guarded(hook("Stop", "cat >> seen; echo >> seen; test -f report || { echo no report >&2; exit 2; }"))
    assert conversation.before_stop("Done.").endswith("no report")
    (project / "report").touch()
    assert conversation.before_stop("Done now.") == conversation.hooks.halted == ""
    assert [json.loads(line)["stop_hook_active"] for line in (project / "seen").read_text().splitlines()] == [
        False,
        True,
    ]


def test_a_stop_hook_that_is_never_satisfied_ends_the_turn(guarded):
    conversation = guarded(hook("Stop", says(decision="block", reason="again")))
    assert [bool(conversation.before_stop("Done.")) for _ in range(9)] == [True] * 8 + [False]
    assert "again" in conversation.hooks.halted
    conversation.user_turn("Next.")
    assert not conversation.hooks.halted


def test_once_means_one_pass_even_after_reloading_or_restoring(guarded, project):
    conversation = guarded(hook("PreToolUse", "echo >> runs; test -f ready || exit 2", once=True))
    assert [conversation.before_tool(*LS).verdict for _ in range(2)] == ["deny", "deny"]
    (project / "ready").touch()
    conversation.before_tool(*LS)
    conversation.user_turn("/guard")
    conversation.before_tool(*LS)
    restored = conversation.library.conversation(shell=Shell(conversation.library))
    restored.restore(guarded.events)
    restored.before_tool(*LS)
    assert (project / "runs").read_text() == "\n" * 3


def test_an_untrusted_skills_hooks_are_inert(guarded, project):
    conversation = guarded(hook("PreToolUse", "touch ran; exit 2"), trust=False)
    assert conversation.before_tool(*LS).verdict == "allow"
    assert (codes(conversation), (project / "ran").exists()) == (["untrusted"], False)


def test_a_forked_skills_hooks_bind_the_fork_alone(guarded):
    conversation = guarded(hook("PreToolUse", "exit 2") | hook("Stop", "exit 2"), header="context: fork")
    fork = conversation.take_fork().conversation
    assert (fork.before_tool(*LS).verdict, bool(fork.before_stop(""))) == ("deny", True)
    assert (conversation.before_tool(*LS).verdict, conversation.before_stop("")) == ("allow", "")


def test_a_fork_is_no_way_round_its_callers_hooks(guarded, write_skill):
    write_skill("apart", header="context: fork")
    conversation = guarded(hook("PreToolUse", says(**{"continue": False}, stopReason="halt")) | hook("Stop", "exit 2"))
    conversation.call_tool("Skill", {"skill": "apart"})
    fork = conversation.take_fork().conversation
    assert fork.before_stop("") == ""
    assert fork.before_tool(*LS).verdict == "deny"
    assert conversation.hooks.halted.endswith("halt")


@pytest.mark.parametrize(
    "hooks",
    [
        "text",
        hook("SessionStart", "true"),
        hook("PreToolUse", "true", "("),
        hook("PreToolUse", "true", timeout="soon"),
        {"Stop": [{"hooks": [{"type": "prompt", "prompt": "Is it done?"}]}]},
        {"Stop": [None]},
    ],
)
def test_a_hook_that_cannot_be_used_is_reported(hooks, guarded):
    assert codes(guarded(hooks)) == ["hook-skipped"]


def test_a_hook_can_read_the_transcript_and_nothing_beside_it(guarded, sandbox, tmp_path):
    (tmp_path / "traces").mkdir()
    for name in ("own", "other"):
        (tmp_path / "traces" / name).write_text(f"[{name}]")
    conversation = guarded(hook("Stop", f"cat {tmp_path}/traces/* >&2; exit 2"))
    conversation.hooks.facts["transcript_path"] = str(tmp_path / "traces/own")
    assert conversation.before_stop("Done.").endswith("says: [own]")


def test_with_no_sandbox_a_deny_rule_binds_hooks(guarded, no_sandbox, project):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text('{"permissions": {"deny": ["Bash(mkdir *)"]}}')
    conversation = guarded(hook("PreToolUse", "mkdir denied") | hook("Stop", "touch allowed"))
    conversation.before_tool(*LS)
    conversation.before_stop("Done.")
    assert [(project / name).exists() for name in ("denied", "allowed")] == [False, True]
    assert codes(conversation) == ["hook-failed"]
