import json

import pytest
from loopback import KEY, Reply, call

from deftly import DeftlyError, Refusal
from deftly.agent.events import Asked, Streamed
from deftly.agent.review import stages
from deftly.agent.trace import find_trace, read_trace, trace_files
from deftly.conversation.events import unwrapped


def finish(run, *requests):
    with run.agent:
        for request in requests:
            run.run(request)
    return read_trace(run.agent.trace.path)


def test_a_trace_reads_back_as_the_events_and_only_the_user_can_read_it(scene, write_skill):
    write_skill("dig", header="context: fork\nagent: nobody\nmodel: other")
    run = scene([call("Skill", skill="dig"), call("Read", file_path="none"), "Found.", "Done 汉."], trace=True)
    trace = finish(run, "Go \udcff\u2028.")
    happened = [pair for pair in map(unwrapped, run.events) if not isinstance(pair[1], Streamed)]
    assert [(record.forks, record.event) for record in trace.records] == happened
    assert {json.loads(line)["version"] for line in trace.path.read_bytes().splitlines()} == {1}
    assert (trace.path.stat().st_mode & 0o777, trace.path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert list(trace.path.parent.iterdir()) == [trace.path]
    assert read_trace(trace.path, only=[Asked]).events == run.seen(Asked)


def test_no_key_reaches_a_trace(scene, project, monkeypatch):
    keys = [KEY, "another-providers-key", "sk-ant-" + "made-up" * 5]
    monkeypatch.setenv("OTHER_API_KEY", keys[1])
    (project / "notes").write_text("\n".join(keys))
    run = scene([call("Read", file_path="notes"), f"It is {KEY}"], trace=True)
    saved = finish(run, f"My key is {KEY}").path.read_text()
    assert not any(key in saved for key in keys)


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_a_resumed_conversation_sends_what_an_unbroken_one_would(api, scene, write_skill):
    write_skill("pdf")
    script = [
        call("Skill", skill="pdf"),
        Reply("One.", input_tokens=190_000),
        "A summary.",
        call("Glob", pattern="*"),
        "Two.",
    ]
    first = scene([*script, "Three."], api, trace=True)
    first.run("First.")
    first.run("Second.")
    resumed = scene(["Three."], api, resume=read_trace(first.agent.trace.path))
    first.run("Third.")
    resumed.run("Third.")
    assert resumed.requests[0].raw == first.requests[-1].raw


def test_signed_reasoning_goes_back_unchanged_after_resuming(scene):
    past = finish(scene([Reply("One.", thinking="Hmm.")], trace=True), "Go.")
    run = scene(["Two."], resume=past)
    run.run()
    thought = run.requests[0].body["messages"][1]["content"][0]
    assert thought == {"type": "thinking", "thinking": "Hmm.", "signature": "signed"}


def test_resuming_keeps_hooks_and_skill_folders_and_drops_grants(scene, write_skill, home, project):
    hooks = {"PreToolUse": [{"matcher": "Glob", "hooks": [{"type": "command", "command": "echo no >&2; exit 2"}]}]}
    header = f"allowed-tools: Write\nhooks: {json.dumps(hooks)}"
    write_skill("pdf", header=header, files={"a.md": "A note."}, under=home / ".claude/skills")
    past = finish(scene(["Loaded."], trace=True), "/pdf")
    calls = (("Glob", {"pattern": "*"}), ("Read", {"file_path": "a.md"}), ("Write", {"file_path": "b", "content": ""}))
    run = scene([Reply(calls=calls), "Done."], resume=past)
    run.run()
    assert (run.results[0].endswith("says: no"), run.results[1], (project / "b").exists()) == (
        True,
        "1\tA note.",
        False,
    )


def test_a_trace_cut_anywhere_reads_and_resumes(scene, write_skill, tmp_path):
    write_skill("pdf")
    both = Reply(calls=(("Skill", {"skill": "pdf"}), ("Glob", {"pattern": "*"})))
    lines = finish(scene([both, "Done."], trace=True), "Go.").path.read_bytes().splitlines(keepends=True)
    for kept in range(1, len(lines)):
        (path := tmp_path / f"{kept}.jsonl").write_bytes(b"".join(lines[:kept]) + lines[kept][:30])
        run = scene(["Back."], resume=read_trace(path), trace=True)
        again = finish(run, "Go on.")
        kinds = [part.kind for part in run.requests[0].parts]
        assert kinds.count("call") == kinds.count("result")
        assert "- pdf: Does a thing." in run.requests[0].text
        assert ([found.line for found in again.diagnostics], again.events[-1].text) == ([kept + 1], "Back.")


def test_one_conversation_cannot_be_open_twice(scene):
    first = scene(["One."], trace=True)
    first.run()
    with pytest.raises(Refusal, match="open in another"):
        scene([], resume=read_trace(first.agent.trace.path), trace=True)


def test_an_unused_agent_leaves_no_trace(scene):
    with scene([], trace=True).agent:
        pass
    assert trace_files() == []


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ('{"version": 2}', "format 2"),
        ("[1]\nwords\n", "not a trace"),
        ('{"version": 1, "time": 1, "type": "Started", "id": 3, "project": [], "model": null}', "not a trace"),
    ],
)
def test_a_file_that_is_no_trace_is_refused(text, remedy, project):
    (project / "other").write_text(text)
    with pytest.raises(DeftlyError, match=remedy):
        find_trace("other", project)


def test_a_trace_tells_at_which_stage_a_skill_stopped(scene, write_skill):
    for number in range(40):
        write_skill(f"filler{number}", description=f"Topic{number} " * 30)
    write_skill("zebra", description="Count the stripes of zebras. " * 10)
    write_skill("deploy", header="disable-model-invocation: true")
    script = ["No.", "No.", call("Skill", skill="zebra"), "Yes.", call("Skill", skill="deploy"), "No."]
    trace = finish(scene(script, trace=True, context_window=30_000), "hello", "count zebra stripes", "do", "ship")
    assert [each.stage for each in stages("zebra", trace.records)] == ["named", "described", "loaded", "in context"]
    assert [each.stage for each in stages("deploy", trace.records)] == ["unlisted"] * 3 + ["refused"]


def test_a_skill_is_in_the_context_that_loaded_it_and_in_no_other(scene, write_skill):
    write_skill("here")
    write_skill("apart", header="context: fork")
    trace = finish(scene(["One.", "Two.", "Three."], trace=True), "/here", "/apart", "next")
    assert [each.stage for each in stages("here", trace.records)] == ["loaded", "in context", "in context"]
    assert [each.stage for each in stages("apart", trace.records)] == ["described", "loaded", "described"]
