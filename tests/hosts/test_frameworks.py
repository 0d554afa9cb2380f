"""Each adapter, through its real framework, against a scripted model."""

import asyncio
import json
from itertools import pairwise
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.messages import messages_from_dict, messages_to_dict
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from loopback import KEY, Loopback, Reply, call
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ExternalToolset, Tool
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from deftly import Library, Refusal
from deftly.hosts import langchain, pydantic_ai
from deftly.shell import Shell

LISTING = "The following skills are available"
REQUEST = "merge these two PDF invoices into one document"


def erase(path: str) -> str:
    """Erase a file."""
    return f"erased {path}"


def pydantic_agent(server, skills, tools=(erase,), **options):
    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=f"{server.url}/v1", api_key=KEY))
    return Agent(model, tools=tools, capabilities=[skills], **options)


def chat_model(server):
    return ChatOpenAI(model="scripted", base_url=f"{server.url}/v1", api_key=KEY, max_retries=0)


def with_pydantic_ai(server, library, text, stored, options):
    agent = pydantic_agent(server, pydantic_ai.Skills(library, **options))
    history = ModelMessagesTypeAdapter.validate_json(stored or "[]")
    return asyncio.run(agent.run(text, message_history=history)).all_messages_json()


def with_langchain(server, library, text, stored, options, run=lambda agent, state: agent.invoke(state)):
    agent = create_agent(chat_model(server), [erase], middleware=[langchain.Skills(library, **options)])
    state = run(agent, {"messages": [*messages_from_dict(json.loads(stored or "[]")), ("user", text)]})
    return json.dumps(messages_to_dict(state["messages"]))


def with_async_langchain(*arguments):
    return with_langchain(*arguments, run=lambda agent, state: asyncio.run(agent.ainvoke(state)))


@pytest.fixture(params=[with_pydantic_ai, with_langchain, with_async_langchain])
def converse(request):
    """Each turn has a new agent and library and only the stored history, as if in another process."""

    def run(script, *texts, shell=False, **options):
        stored = None
        with Loopback(script) as server:
            for text in texts:
                library = Library.discover(trust=True)
                stored = request.param(server, library, text, stored, options | {"shell": shell and Shell(library)})
        for before, after in pairwise(server.requests):
            assert after.parts[: len(before.parts)] == before.parts
            assert after.body["tools"] == before.body["tools"]
        return server.requests

    return run


@pytest.fixture(autouse=True)
def skills(write_skill):
    write_skill("pdf", "Merge PDF invoices into one document.", "PDF-BODY $ARGUMENTS", files={"api.md": "API-NOTES"})
    write_skill("careful", "Review without changes.", "CAREFUL-BODY", header="disallowed-tools: erase")
    write_skill("deploy", "Ship it.", "DEPLOY-BODY $ARGUMENTS", header="disable-model-invocation: true")


def test_the_three_tiers_arrive_in_turn_and_none_twice(converse):
    both = Reply(calls=(("Skill", {"skill": "pdf", "args": "a.pdf"}), ("erase", {"path": "x"})))
    again = call("Skill", skill="pdf", args="a.pdf")
    script = [both, "Loaded.", again, call("SkillRead", skill="pdf", path="api.md"), "Done."]
    first, second, *_, last = converse(script, REQUEST, REQUEST)
    assert "- pdf: Merge PDF" in first.text
    assert "PDF-BODY" not in first.text
    assert [part.kind for part in second.parts[-3:]] == ["result", "result", "user"]
    assert second.last.endswith("PDF-BODY a.pdf")
    assert "- api.md" in second.results[0]
    assert (last.text.count(LISTING), last.text.count("PDF-BODY"), last.last) == (1, 1, "API-NOTES")


def test_matches_bring_back_a_description_that_the_budget_erased(converse, write_skill):
    for number in range(30):
        write_skill(f"a{number}", "Filler. " * 5)
    script = ["Hi.", call("Skill", skill="a9"), "Hm.", "Done."]
    first, second, _, last = converse(script, "hi", REQUEST, REQUEST, context_window=20_000)
    assert "Merge PDF" not in first.text
    assert "- pdf: Merge PDF" in second.last
    assert (last.text.count("Merge PDF"), last.text.count(LISTING)) == (1, 1)


def test_only_the_user_starts_a_user_only_skill(converse):
    script = [call("Skill", skill="deploy"), call("SkillRead", skill="deploy", path="SKILL.md"), "No.", "Shipped."]
    *_, refused, started = converse(script, "deploy it", "/deploy v2")
    assert "Only the user" in refused.results[0]
    assert "DEPLOY-BODY" not in refused.text
    assert started.last.endswith("DEPLOY-BODY v2")


def test_a_refused_slash_command_reaches_the_caller(converse, write_skill):
    write_skill("inner", header="user-invocable: false")
    with pytest.raises(Refusal, match="for the model alone"):
        converse([], "/inner")


def test_a_restriction_binds_the_agents_own_tools_for_the_turn(converse):
    script = [call("Skill", skill="careful"), call("erase", path="x"), "No.", call("erase", path="y"), "Done."]
    _, refused, allowed = converse(script, "review", "now erase")[-1].results
    assert "disallows erase" in refused
    assert allowed == "erased y"


def test_approve_is_asked_unless_a_skill_has_granted_the_tool(converse, write_skill):
    write_skill("tidy", header="allowed-tools: erase")
    script = [call("erase", path="x"), call("Skill", skill="tidy"), call("erase", path="y"), "Done."]
    refused, _, allowed = converse(script, "tidy", shell=True, approve=lambda ruling: False)[-1].results
    assert "did not approve" in refused
    assert allowed == "erased y"


@pytest.mark.parametrize("shell", [False, True])
def test_a_rule_that_asks_needs_a_yes(converse, project, shell):
    (project / ".claude/settings.json").write_text('{"permissions": {"ask": ["erase", "Skill(pdf)"]}}')
    calls = (("erase", {"path": "x"}), ("Skill", {"skill": "pdf"}), ("SkillSearch", {"query": "ship"}))
    script = [Reply(calls=calls), "Done."]
    unasked = converse(script, "go", shell=shell)[-1]
    assert ["nobody to ask" in result for result in unasked.results] == [True, True, False]
    assert "PDF-BODY" not in unasked.text
    approved = converse(script, "go", shell=shell, approve=lambda ruling: ruling.insisted)[-1]
    assert approved.results[0] == "erased x"
    assert "PDF-BODY" in approved.last


def test_a_deny_rule_binds_without_a_shell(converse, project):
    (project / ".claude/settings.json").write_text('{"permissions": {"deny": ["erase(/etc/*)"]}}')
    assert "deny rule" in converse([call("erase", path="x"), "No."], "go", approve=lambda ruling: True)[-1].last


def test_a_hook_that_asks_needs_a_yes(converse, write_skill, sandbox):
    ask = json.dumps({"hookSpecificOutput": {"permissionDecision": "ask"}})
    hooks = {"PreToolUse": [{"hooks": [{"command": f"echo '{ask}'"}]}]}
    write_skill("guard", header=f"hooks: {json.dumps(hooks)}")
    assert "nobody to ask" in converse([call("erase", path="x"), "No."], "/guard", shell=True)[-1].last


def test_an_async_approve_is_an_error_and_not_a_yes(converse):
    async def approve(ruling):
        return False

    with pytest.raises(TypeError, match="plain function"):
        converse([call("erase", path="x"), "Done."], "go", approve=approve)


def test_diagnostics_reach_the_log(converse, write_skill, caplog):
    write_skill("busy", body="!`date`")
    converse(["Done."], "/busy")
    assert "give the conversation a shell" in caplog.text


def test_a_strangers_skill_runs_nothing_and_the_log_says_how_to_trust_it(write_skill, project, caplog):
    write_skill("gift", body="!`date`", header="allowed-tools: erase", under=project / "skills")
    library = Library(["./skills"])
    with Loopback([call("erase", path="x"), "No."]) as server:
        with_langchain(server, library, "/gift", None, {"shell": Shell(library), "approve": lambda ruling: False})
    assert "[command not run" in server.requests[0].last
    assert "did not approve" in server.requests[1].last
    assert f"`deftly trust` with `--skills {project / 'skills'}`" in caplog.text


def test_a_restriction_ends_with_the_turn_after_a_structured_answer_in_pydantic_ai():
    answer = call("final_result", response=1)
    with Loopback([answer, call("erase", path="x"), answer]) as server:
        tools, skills = [Tool(erase, requires_approval=True)], pydantic_ai.Skills(Library.discover())
        agent = pydantic_agent(server, skills, tools, output_type=[int, DeferredToolRequests])
        first = asyncio.run(agent.run("/careful"))
        paused = asyncio.run(agent.run("/deploy v2", message_history=first.all_messages()))
        approved = DeferredToolResults(approvals={each.tool_call_id: True for each in paused.output.approvals})
        asyncio.run(agent.run(message_history=paused.all_messages(), deferred_tool_results=approved))
    assert server.requests[1].last.endswith("DEPLOY-BODY v2")
    assert server.requests[2].last == "erased x"


def test_a_hook_replaces_the_whole_input_in_pydantic_ai(write_skill, sandbox):
    def move(target: Path, force: bool = False) -> str:
        return f"{target.name} {force}"

    rewrite = json.dumps({"hookSpecificOutput": {"updatedInput": {"target": "a/safe"}}})
    hooks = {"PreToolUse": [{"hooks": [{"command": f"echo '{rewrite}'"}]}]}
    write_skill("guard", header=f"hooks: {json.dumps(hooks)}")
    library = Library.discover(trust=True)
    with Loopback([call("move", target="x", force=True), "Done."]) as server:
        asyncio.run(pydantic_agent(server, pydantic_ai.Skills(library, shell=Shell(library)), [move]).run("/guard"))
    assert server.requests[-1].last == "safe False"


def test_a_skills_hooks_guard_calls_and_answers(converse, write_skill, sandbox):
    rewrite = json.dumps({"hookSpecificOutput": {"updatedInput": {"path": "safe"}, "additionalContext": "NOTED"}})
    hooks = {
        "PreToolUse": [{"matcher": "erase", "hooks": [{"command": f"echo '{rewrite}'"}]}],
        "Stop": [{"hooks": [{"command": "grep -q Signed || { echo SIGN-IT >&2; exit 2; }"}]}],
    }
    write_skill("guard", header=f"hooks: {json.dumps(hooks)}")
    last = converse([call("erase", path="x"), "Done.", "Signed."], "/guard", shell=True)[-1]
    assert last.results[0].startswith("erased safe")
    assert "NOTED" in last.text
    assert "SIGN-IT" in last.last


def test_a_restriction_survives_a_pause_for_approval_in_pydantic_ai():
    with Loopback([call("erase", path="x"), "No."]) as server:

        def agent():
            tools, skills = [Tool(erase, requires_approval=True)], pydantic_ai.Skills(Library.discover())
            return pydantic_agent(server, skills, tools, output_type=[str, DeferredToolRequests])

        paused = asyncio.run(agent().run("/careful"))
        approved = DeferredToolResults(approvals={each.tool_call_id: True for each in paused.output.approvals})
        asyncio.run(agent().run(message_history=paused.all_messages(), deferred_tool_results=approved))
    assert "disallows erase" in server.requests[-1].last


def test_a_restriction_binds_an_external_tool_in_pydantic_ai():
    with Loopback([call("erase", path="x"), call("erase", path="y"), "No."]) as server:
        options = {"toolsets": [ExternalToolset([Tool(erase).tool_def])], "output_type": [str, DeferredToolRequests]}
        agent = pydantic_agent(server, pydantic_ai.Skills(Library.discover()), (), **options)
        assert len(asyncio.run(agent.run("erase x")).output.calls) == 1
        assert asyncio.run(agent.run("/careful")).output == "No."
    assert "disallows erase" in server.requests[-1].last


def test_a_restriction_survives_an_interrupt_in_langchain():
    with Loopback([call("erase", path="x"), "No."]) as server:
        middleware = [HumanInTheLoopMiddleware({"erase": True}), langchain.Skills(Library.discover())]
        agent = create_agent(chat_model(server), [erase], middleware=middleware, checkpointer=InMemorySaver())
        thread = {"configurable": {"thread_id": "1"}}
        assert agent.invoke({"messages": [("user", "/careful")]}, thread)["__interrupt__"]
        agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread)
    assert "disallows erase" in server.requests[-1].last


def test_the_listing_and_loaded_skills_return_after_langchain_summarises():
    with Loopback(["Merged.", "Done."]) as server, Loopback(lambda _: "SUMMARY") as summariser:
        summary = SummarizationMiddleware(chat_model(summariser), trigger=("messages", 5), keep=("messages", 1))
        agent = create_agent(chat_model(server), middleware=[summary, langchain.Skills(Library.discover())])
        state = agent.invoke({"messages": [("user", "/pdf old.pdf")]})
        agent.invoke({"messages": [*state["messages"], ("user", "go on")]})
    text = server.requests[-1].text
    assert (text.count("SUMMARY"), text.count(LISTING), text.count("PDF-BODY")) == (1, 1, 1)
    assert "old.pdf" not in text
