"""The bytes that go to each provider."""

import asyncio
import json
import pickle

import pytest
from loopback import Loopback, Part, Reply, call, failure

from deftly import DeftlyError, Library
from deftly.agent import Agent, Model, ModelError, approve_confined
from deftly.agent.events import Retrying, Streamed, Switched

both_apis = pytest.mark.parametrize("api", ["anthropic", "openai"])


def blocks(request):
    """What a prompt cache is keyed on, in order: the breakpoints move, and a lone string is one text block."""
    sequence = [request.body["tools"], request.body.get("system")]
    for message in request.body["messages"]:
        content = message.get("content") or []
        content = [{"type": "text", "text": content}] if isinstance(content, str) else content
        sequence.append({key: value for key, value in message.items() if key != "content"})
        sequence += [{key: value for key, value in block.items() if key != "cache_control"} for block in content]
    return [json.dumps(item) for item in sequence]


@both_apis
def test_a_models_invocation_is_three_records(api, scene, write_skill):
    folder = write_skill("pdf", body="Merge $ARGUMENTS.")
    run = scene([call("Skill", skill="pdf", args="a and b"), "Merged."], api)
    finished = run.run("Merge them.")
    assert run.requests[1].parts == [
        Part("user", "The following skills are available for use with the Skill tool:\n\n- pdf: Does a thing."),
        Part("user", "Merge them."),
        Part("call", 'Skill {"skill": "pdf", "args": "a and b"}'),
        Part("result", "Launching skill: pdf"),
        Part("user", f"Base directory for this skill: {folder}\n\nMerge a and b."),
    ]
    assert (finished.text, finished.stop, finished.steps, finished.skills) == ("Merged.", "done", 2, ("pdf",))
    assert all(request.body["stream"] for request in run.requests)
    assert [event.text for event in run.seen(Streamed) if event.text] == ["Mer", "ged."]


@both_apis
def test_each_request_extends_the_one_before(api, scene, write_skill, project):
    write_skill("pdf", files={"notes.md": "A note."})
    both = Reply("Two at once.", (("Skill", {"skill": "pdf"}), ("Read", {"file_path": "notes.md"})))
    script = [both, call("Bash", command="echo hi"), "One.", failure(400), call("Skill", skill="pdf"), "Two."]
    run = scene(script, api)
    run.run("First.")
    write_skill("new")
    assert run.run("/new now").stop == "error"
    run.run("Third.")
    assert [part.kind for part in run.requests[1].parts[-3:]] == ["result", "result", "user"]
    assert "already loaded" in run.requests[-1].last
    for earlier, later in zip(run.requests, run.requests[1:], strict=False):
        assert blocks(later)[: len(blocks(earlier))] == blocks(earlier)


def test_anthropic_gets_breakpoints_on_tools_system_and_the_last_block(scene):
    run = scene([call("Glob", pattern="*"), "Done."])
    run.run()
    for request in run.requests:
        marked = [request.body["tools"][-1], request.body["system"][-1], request.body["messages"][-1]["content"][-1]]
        assert all(block["cache_control"]["type"] == "ephemeral" for block in marked)
        assert request.raw.count(b"cache_control") == 3


@both_apis
def test_usage_adds_up_and_counts_cached_tokens_as_input(api, scene):
    first = Reply(calls=(("Glob", {"pattern": "*"}),), input_tokens=100)
    usage = scene([first, Reply("Done.", input_tokens=150, cached_tokens=90)], api).run().usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (250, 90, 13)


@both_apis
def test_a_first_request_is_small(api, scene):
    run = scene(["Done."], api)
    run.run()
    assert len(run.requests[0].raw) < 6_000


@both_apis
@pytest.mark.parametrize("status", [408, 429, 500, 529])
def test_passing_failures_are_retried_after_the_time_asked(api, status, scene):
    run = scene([failure(status, retry_after=0.02), "Done."], api)
    assert run.run().text == "Done."
    assert run.requests[0].raw == run.requests[1].raw
    assert [event.seconds for event in run.seen(Retrying)] == [0.02]


@both_apis
@pytest.mark.parametrize("fault", ["cut", "early", "error"])
@pytest.mark.usefixtures("sandbox")
def test_a_broken_stream_is_retried_and_its_call_runs_once(api, fault, scene, project):
    append = (("Bash", {"command": "echo x >> log"}),)
    run = scene([Reply("Half", append, fault=fault), Reply("Whole", append), "Done."], api, approve=approve_confined)
    assert run.run().stop == "done"
    assert (project / "log").read_text() == "x\n"
    assert "Half" not in run.requests[-1].text


@both_apis
@pytest.mark.parametrize(
    ("reply", "attempts", "remedy"),
    [
        (failure(401, "bad key dummy-key-for-loopback"), 1, "_API_KEY"),
        (failure(404), 1, "model's name"),
        (failure(429, retry_after=3600), 1, "later"),
        (Reply("No.", status=500, headers={"x-should-retry": "false"}), 1, "later"),
        (failure(500), 3, "3 times"),
    ],
)
def test_lasting_failures_are_errors_and_not_answers(api, reply, attempts, remedy, scene):
    run = scene(lambda _: reply, api)
    finished = run.run()
    assert (finished.stop, finished.text, len(run.requests)) == ("error", "", attempts)
    assert remedy in finished.detail
    assert "dummy-key" not in finished.detail


@both_apis
def test_malformed_input_and_an_empty_answer_leave_the_conversation_usable(api, scene):
    run = scene([Reply(calls=(("Read", '{"file_path": '),)), "", "Fine."], api, retries=0)
    assert run.run().calls[0].malformed
    assert "not a JSON object" in run.results[0]
    assert run.run("And \udcff?").text == "Fine."
    assert all(message.get("content") or message.get("tool_calls") for message in run.requests[-1].body["messages"])


@both_apis
def test_a_pickled_model_answers_a_plain_question(api, monkeypatch):
    async def ask(model):
        async with model:
            answer = await model.ask("Pass?", system="You grade.")
            with pytest.raises(ModelError):
                await pickle.loads(pickle.dumps(model)).ask("Again?")
            return answer

    with Loopback(["Yes."]) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        assert asyncio.run(ask(Model(f"{api}:scripted"))).text == "Yes."
    assert (server.requests[0].system, server.requests[0].text, server.requests[0].tools) == ("You grade.", "Pass?", [])


@pytest.mark.parametrize(
    ("spec", "options", "remedy"),
    [
        ("gpt", {}, "openai:NAME"),
        ("anthropic:x", {}, "Set ANTHROPIC_API_KEY"),
        ("openai:x", {"base_url": "localhost:1"}, "http://"),
        ("openai:x", {"api_key": "ключ"}, "Copy the key"),
    ],
)
def test_a_bad_model_setting_names_its_remedy(spec, options, remedy):
    with pytest.raises(DeftlyError, match=remedy):
        Model(spec, **options)


def test_many_agents_share_one_model_and_see_only_their_own_project(tmp_path, write_skill, home):
    def script(request):
        return call("Skill", skill=request.last) if request.step == 0 else request.last.split()[-1]

    async def trial(model, number):
        write_skill(f"s{number}", body=f"body{number}", under=tmp_path / str(number))
        return await Agent(Library(["."], project=tmp_path / str(number)), model).run(f"s{number}")

    async def trials(server):
        async with Model("openai:scripted", base_url=f"{server.url}/v1") as model:
            return await asyncio.gather(*(trial(model, number) for number in range(30)))

    with Loopback(script) as server:
        assert [each.text for each in asyncio.run(trials(server))] == [f"body{number}" for number in range(30)]
    assert not (home / ".local").exists()


def test_a_model_that_takes_tools_only_through_responses_is_spoken_to_there(scene, write_skill):
    write_skill("pdf", body="Merge them.")
    load = Reply("Loading.", (("Skill", {"skill": "pdf"}),), thinking="sealed", input_tokens=100)
    run = scene([load, call("Glob", pattern="*"), Reply("Done.", cached_tokens=90)], "openai", name="gpt-6.2-sol")
    finished = run.run()
    assert (finished.text, finished.skills, finished.usage.cache_read_tokens) == ("Done.", ("pdf",), 90)
    assert all(request.api == "responses" and request.body["store"] is False for request in run.requests)
    first, second, third = (request.body["input"] for request in run.requests)
    assert (second[: len(first)], third[: len(second)]) == (first, second)
    reasoning, _, called, result, body = second[len(first) :]
    assert (reasoning["encrypted_content"], result["call_id"]) == ("sealed", called["call_id"])
    assert result["output"] == "Launching skill: pdf" and "Merge them." in str(body)


@pytest.mark.parametrize("fault", ["cut", "early", "error"])
def test_a_broken_stream_of_responses_is_retried_and_a_cut_answer_is_not(fault, scene):
    broken = Reply("Half", (("Glob", {"pattern": "*"}),), fault=fault)
    run = scene([broken, Reply("Cut", out_of_tokens=True)], "openai", name="gpt-6.2-sol")
    finished = run.run()
    assert (finished.text, finished.stop, finished.calls, len(run.requests)) == ("Cut", "length", (), 2)


def test_an_effort_that_the_model_cannot_take_is_reported_and_not_claimed(scene, write_skill):
    write_skill("think", header="effort: high")
    run = scene(["Done."], "openai")
    run.run("/think")
    assert [found.code for found in run.agent.conversation.diagnostics] == ["effort-unavailable"]
    assert not run.seen(Switched)
