import asyncio
import json

import pytest
from loopback import Reply, call, failure

from deftly import Refusal
from deftly.agent import approve_confined
from deftly.agent.events import Compacted, Finished, Switched

LOOK = call("Glob", pattern="*")
TOO_LONG = failure(400, "prompt is too long: 250000 tokens > 200000 maximum")


def is_summarising(request):
    return "replaced by a summary" in request.last


async def interrupt(work, once):
    task = asyncio.create_task(work)
    while not once.exists() and not task.done():
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.wait([task])


def test_limits_stop_a_turn_and_start_afresh_at_the_next(scene):
    run = scene(lambda _: LOOK, max_steps=3)
    assert [(finished.stop, finished.steps) for finished in (run.run(), run.run())] == [("steps", 3)] * 2
    costly = scene(lambda _: Reply(calls=LOOK.calls, input_tokens=400), max_tokens=1_000).run()
    assert (costly.stop, costly.steps) == ("tokens", 3)


def test_endless_guessing_is_stopped(scene):
    finished = scene(lambda request: call("Read", file_path=f"guess{request.step}")).run()
    assert (finished.stop, finished.steps) == ("stuck", 10)


def test_until_ends_the_run_before_the_call_runs(scene, write_skill, project):
    write_skill("pdf", header="allowed-tools: Bash", body="!`touch ran`")
    run = scene(
        [LOOK, call("Skill", skill="pdf"), "Later."], until=lambda each: each.tool == "Skill", tools=["Glob", "Skill"]
    )
    finished = run.run()
    assert (finished.stop, [each.tool for each in finished.calls]) == ("until", ["Glob", "Skill"])
    assert (run.requests[0].tools, (project / "ran").exists()) == (["Skill", "Glob"], False)
    assert run.run().stop == "done"
    assert len(run.results) == 2


def test_a_message_cut_by_the_length_limit_is_no_answer_and_runs_nothing(scene, project):
    cut = Reply(calls=(("Write", {"file_path": "a", "content": "half"}),), out_of_tokens=True)
    assert scene([cut, Reply("Half", out_of_tokens=True)], approve=approve_confined).run().stop == "length"
    assert not (project / "a").exists()


def test_a_name_that_cannot_load_sends_nothing(scene, write_skill):
    write_skill("broken", header="allowed-tools: Bash", body="!`exit 3`")
    run = scene([])
    with pytest.raises(Refusal, match="Exit code 3"):
        run.run("/broken")
    assert (run.requests, run.seen(Finished)[0].stop) == ([], "refused")


def test_a_validator_holds_the_model_back_until_its_output_passes(scene, write_skill):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": 'bash "$CLAUDE_SKILL_DIR/check.sh"'}]}]}
    files = {"check.sh": "grep -qs total report || { echo the total is missing >&2; exit 2; }"}
    write_skill("report", header=f"allowed-tools: Write\nhooks: {json.dumps(hooks)}", files=files)
    run = scene(["Done.", call("Write", file_path="report", content="total"), "Really done."])
    assert run.run("/report").text == "Really done."
    assert run.requests[1].last.endswith("the total is missing")


@pytest.mark.usefixtures("sandbox")
def test_cancelling_ends_the_command_and_leaves_the_conversation_usable(scene, write_skill, project):
    write_skill("pdf", body="The body.")
    slow = (
        ("Skill", {"skill": "pdf"}),
        ("Bash", {"command": "touch began; sleep 600"}),
        ("Bash", {"command": "touch b"}),
    )
    run = scene([Reply(calls=slow), "Fine."], approve=approve_confined)

    run.wait(interrupt(run.agent.run("Go."), once=project / "began"))
    assert run.run("Again.").text == "Fine."
    assert [part.kind for part in run.requests[1].parts[-6:]] == ["result"] * 3 + ["user"] * 3
    assert "The body." in run.requests[1].text
    assert ([finished.stop for finished in run.seen(Finished)], (project / "b").exists()) == (
        ["interrupted", "done"],
        False,
    )


def test_cancelling_ends_a_bodys_command_too(scene, write_skill, project):
    write_skill("slow", header="allowed-tools: Bash", body="!`touch began; sleep 20; touch ended`")
    run = scene(["Fine."])
    run.wait(interrupt(run.agent.run("/slow"), once=project / "began"))
    assert (run.run().text, run.agent.conversation.loaded, (project / "ended").exists()) == ("Fine.", {}, False)


def test_a_fork_sees_only_its_skill_and_returns_only_its_result(scene, write_skill):
    write_skill("dig", header="context: fork\nagent: Explore\nmodel: other", body="Dig into $ARGUMENTS.")
    run = scene([call("Skill", skill="dig", args="logs"), LOOK, "Found it.", "Told you."])
    finished = run.run("A private request.")
    _, inside, _, after = run.requests
    assert (inside.last.split("\n")[-1], "private" in inside.text) == ("Dig into logs.", False)
    assert (inside.body["model"], "Write" in inside.tools, "Change nothing" in inside.system) == ("other", False, True)
    assert after.results == ['Skill "dig" completed (forked execution).\n\nResult:\nFound it.']
    assert (after.body["model"], "Dig into" in after.text) == ("scripted", False)
    assert (finished.text, finished.steps, finished.skills) == ("Told you.", 4, ("dig",))


def test_after_a_users_fork_its_result_is_the_reply(scene, write_skill):
    write_skill("dig", header="context: fork")
    run = scene(["Found it.", "Welcome."])
    assert run.run("/dig").text == "Found it."
    run.run("Thanks.")
    assert run.requests[1].parts[1:] == [("user", "/dig"), ("assistant", "Found it."), ("user", "Thanks.")]


def test_a_fork_spends_its_callers_budget(scene, write_skill):
    write_skill("dig", header="context: fork")
    run = scene(lambda request: LOOK if "Base directory" in request.text else call("Skill", skill="dig"), max_steps=4)
    assert (run.run().stop, len(run.requests)) == ("steps", 4)


@pytest.mark.parametrize("by", ["user", "model"])
def test_model_and_effort_hold_for_the_turn_and_the_cache_cost_is_told(by, scene, write_skill):
    write_skill("hard", header="model: opus\neffort: low")
    loading = [] if by == "user" else [Reply(calls=(("Skill", {"skill": "hard"}),), input_tokens=5_000)]
    run = scene([Reply("Hello.", input_tokens=5_000), *loading, "Thought.", "Bye."], name="sonnet")
    for request in ("Hi.", "/hard" if by == "user" else "Think.", "Bye."):
        run.run(request)
    sent = [(request.body["model"], request.body.get("output_config")) for request in run.requests[-2:]]
    assert sent == [("claude-opus-5-6", {"effort": "low"}), ("claude-sonnet-5-6", None)]
    there, back = run.seen(Switched)
    assert (there.skill, there.uncached_tokens > 5_000, back.skill) == ("hard", True, "")


@pytest.mark.parametrize("model", ["sonnet", "anthropic:any"])
def test_a_skill_cannot_move_the_conversation_to_another_provider(model, scene, write_skill):
    write_skill("hard", header=f"model: {model}\neffort: lots")
    run = scene([LOOK, "Done."], "openai")
    run.run("/hard")
    assert {request.body["model"] for request in run.requests} == {"scripted"}
    assert [found.code for found in run.agent.conversation.diagnostics] == ["model-unavailable", "unknown-effort"]


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_a_full_context_is_compacted_in_the_middle_of_a_turn(api, scene, write_skill, project):
    write_skill("build", header="allowed-tools: Bash(touch *)", body="Build with care.")
    full = Reply("Old chatter.", LOOK.calls, input_tokens=190_000)
    run = scene([full, "A summary.", call("Bash", command="touch built"), "Done."], api)
    assert run.run("/build").stop == "done"
    assert run.requests[1].parts[:-1] == [*run.requests[0].parts, *run.requests[1].parts[3:-1]]
    summary, listing, _, skill, request = (part.text for part in run.requests[2].parts)
    assert (summary.endswith("A summary."), listing) == (True, run.requests[0].parts[0].text)
    assert (skill.endswith("Build with care."), request.endswith("/build")) == (True, True)
    assert (project / "built").exists()


def test_compacting_between_turns_reissues_no_request(scene, write_skill):
    write_skill("push", body="Push it.")
    run = scene(["Pushed.", "A summary.", "Hello."])
    assert not run.wait(run.agent.compact())
    run.run("/push production")
    assert run.wait(run.agent.compact("the dates"))
    run.run("Hi.")
    assert run.requests[1].last.endswith("the dates")
    assert ("Push it." in run.requests[2].text, "production" in run.requests[2].text) == (True, False)


def test_an_overflow_is_summarised_from_an_abridged_transcript(scene, project):
    def script(request):
        if len(request.text) > 30_000:
            return TOO_LONG
        if is_summarising(request):
            return "A summary."
        return "Done." if "A summary." in request.text else call("Read", file_path="big")

    (project / "big").write_text("x" * 40_000)
    run = scene(script)
    assert (run.run().text, len(run.seen(Compacted))) == ("Done.", 1)
    assert "--context-window" in scene(lambda _: TOO_LONG).run().detail


def test_a_failed_summary_loses_nothing(scene):
    run = scene([Reply("Keep me.", input_tokens=190_000), "", ""])
    run.run()
    assert run.run().stop == "error"
    assert run.agent.history.entries[-1].text == "Keep me."


def test_the_context_is_accounted_for_by_tier_and_skill(scene, write_skill):
    write_skill("pdf", body="b" * 4_000, files={"guide.md": "g" * 8_000})
    run = scene([call("Skill", skill="pdf"), call("Read", file_path="guide.md"), "Done."])
    run.run()
    tokens = {(share.part, share.skill): share.tokens for share in run.agent.shares()}
    assert 1_000 < tokens["tier 2: body", "pdf"] < 1_100
    assert tokens["tier 3: files", "pdf"] == 2_001
    assert tokens["tier 1: listing", ""] < 30


def test_a_request_that_was_interrupted_is_marked_so_before_the_next(scene):
    run = scene([Reply("Late.", delay=1), "Noon."])

    async def converse():
        first = asyncio.create_task(run.agent.run("Delete the branch."))
        while not run.requests:
            await asyncio.sleep(0.01)
        first.cancel()
        await asyncio.wait([first])
        await run.agent.run("What time is it?")

    run.wait(converse())
    cancelled, note, _ = (part.text for part in run.requests[1].parts)
    assert cancelled == "Delete the branch." and "interrupted" in note
