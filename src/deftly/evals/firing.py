"""One trigger trial: send a request, and watch the first few steps for the skill."""

import json
from dataclasses import dataclass, field
from typing import Any, ClassVar

from deftly.agent import prompts as agent_prompts
from deftly.agent.events import Call, Returned, Sent, Usage
from deftly.agent.model import History
from deftly.agent.toolbox import BUILT_IN
from deftly.conversation import Message
from deftly.conversation import prompts as conversation_prompts
from deftly.diagnostics import Refusal
from deftly.evals import prompts
from deftly.evals.spending import Cost
from deftly.evals.stage import Stage
from deftly.evals.trial import Malformed, ModelName, Site
from deftly.text import estimate_tokens

MAX_REPLY_TOKENS = 2_000
_USUAL_REPLY_TOKENS = 150

_SYSTEM = agent_prompts.SYSTEM.format(project=prompts.TRIAL_PROJECT)
_TOOLS = list(BUILT_IN.values())
FRAME = _SYSTEM + json.dumps(_TOOLS)
"""In every key, so that results from a deftly that prompts differently are not mixed in."""


@dataclass(frozen=True)
class Firing:
    fired: bool
    others: list[str] = field(default_factory=list)
    """The other skills that were loaded, in order."""
    actions: list[str] = field(default_factory=list)
    """The tools that were called, in order."""


@dataclass(frozen=True)
class FiringTrial:
    """The model has the agent's own prompt and tools, but only search does anything: no body loads, nothing runs."""

    model: ModelName
    skill: str
    query: str
    opening: tuple[Message, ...]
    library: str
    steps: int
    run: int

    result_type: ClassVar[type[Any]] = Firing

    def inputs(self) -> Any:
        return vars(self), FRAME

    def estimate(self) -> Cost:
        text = FRAME + self.query + "".join(message.text for message in self.opening)
        return Cost.of(self.model.spec, Usage(estimate_tokens(text), _USUAL_REPLY_TOKENS))

    async def perform(self, site: Site) -> Firing:
        assert site.stage
        if typed := [message.skills[0] for message in self.opening if message.kind == "skill"]:
            return Firing(self.skill in typed, [name for name in typed if name != self.skill])
        history = History([*(Sent(*message) for message in self.opening), Sent("request", self.query)])
        others: list[str] = []
        actions: list[str] = []
        fault = ""
        for step in range(self.steps):
            if step:
                site.check_cap()
            model = site.model(self.model)
            reply = await model.reply(history, system=_SYSTEM, tools=_TOOLS, max_tokens=MAX_REPLY_TOKENS)
            site.spend(self.model.spec, reply.usage)
            history.append(reply)
            for call in reply.calls:
                actions.append(call.tool)
                fault = fault or _fault(call, cut=reply.finish == "length")
                text, loaded = _answer(call, site.stage)
                if loaded == self.skill:
                    return Firing(True, others, actions)
                others += [loaded] if loaded and loaded not in others else []
                history.append(Returned(call.id, call.tool, text))
            if not reply.calls:
                if reply.finish == "content_filter" or not reply.text.strip():
                    fault = fault or "an empty answer"
                elif '"Skill"' in reply.text and '"skill"' in reply.text:
                    fault = fault or "a call of Skill as text, which its server did not take for a call"
                break
        if fault:  # It may have meant to load the skill, so this is neither a hit nor a miss.
            raise Malformed(f"{self.model.spec} gave {fault}.")
        return Firing(False, others, actions)


def _fault(call: Call, *, cut: bool) -> str:
    if call.tool not in BUILT_IN:
        return "a call of a tool that does not exist"
    if call.tool == "Skill" and not isinstance(call.input.get("skill"), str):
        return "a call of Skill with no readable name"
    # A long Write that the limit on the reply cut short says as much as a whole one.
    return "a call whose input is not JSON" if call.malformed and not cut else ""


def _answer(call: Call, stage: Stage) -> tuple[str, str]:
    """What the model is told, and the skill that it loaded."""
    if call.malformed:
        return agent_prompts.MALFORMED, ""
    if call.tool == "SkillSearch":
        return stage.conversation().call_tool(call.tool, call.input).text, ""
    if call.tool != "Skill":
        return prompts.NOT_RUN, ""
    try:
        name = stage.loadable(str(call.input.get("skill", ""))).name
    except Refusal as refusal:
        return str(refusal), ""
    return conversation_prompts.LAUNCHING.format(name=name), name
