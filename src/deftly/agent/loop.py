"""The loop: ask the model, run what it calls, append, repeat. A fork is the same loop on a fresh conversation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from deftly.agent import prompts
from deftly.agent.events import Call, Compacted, Entry, Replied, Returned, Sent, Stop, Switched, Usage
from deftly.agent.model import EFFORTS, ContextOverflow, History, Model
from deftly.agent.summary import summarise
from deftly.agent.toolbox import Toolbox, off_loop
from deftly.conversation import Conversation, Fork, Message, ToolResult
from deftly.diagnostics import Diagnostic
from deftly.text import counted

COMPACT_AT = 0.8
MAX_FAILED_STEPS = 10


@dataclass
class Budget:
    """What one turn may spend and has spent. Its forks draw on the same."""

    max_steps: int
    max_tokens: int | None
    until: Callable[[Call], bool] | None = None
    steps: int = 0
    usage: Usage = field(default_factory=Usage)
    calls: list[Call] = field(default_factory=list)
    reached: bool = False

    def ending(self) -> tuple[Stop, str] | None:
        if self.reached:
            return "until", "The model made the call that was waited for."
        if self.steps >= self.max_steps:
            return "steps", f"Stopped at the limit of {counted(self.max_steps, 'step')}. Raise it with --max-steps."
        if self.max_tokens and self.usage.total_tokens >= self.max_tokens:
            return "tokens", f"Stopped at the limit of {counted(self.max_tokens, 'token')}. Raise it with --max-tokens."
        return None


class Loop:
    def __init__(self, conversation: Conversation, model: Model, toolbox: Toolbox, system: str, effort: str = ""):
        self.conversation, self.model, self.toolbox, self.system = conversation, model, toolbox, system
        self.history = History()
        self.answer = ""
        self._usual_effort = effort
        self._using = (model, effort)
        self._request = self._forked = ""
        self._floor = 0

    async def turn(self, request: str, budget: Budget) -> tuple[Stop, str]:
        self.answer = self._request = ""
        self._close_calls()
        if self._is_full():
            await self.compact(budget)
        messages = await off_loop(self.conversation, self.conversation.user_turn, request)
        self._request = request
        self._send([message for message in messages if message.kind != "skill"])
        self._append(Sent("request", request))
        self._send([message for message in messages if message.kind == "skill"])
        if fork := self.conversation.take_fork():
            self.answer, stop, detail = await self._run_fork(fork, budget)
            self._append(Replied(self.answer))
            return stop, detail
        return await self._steps(budget)

    async def _steps(self, budget: Budget) -> tuple[Stop, str]:
        hooks, failed_steps = self.conversation.hooks, 0
        while not hooks.halted:
            if ending := budget.ending():
                return ending
            reply = await self._ask(budget)
            self.answer = reply.text
            budget.steps += 1
            budget.usage += reply.usage
            budget.calls += reply.calls
            self._append(reply)

            if budget.until and any(map(budget.until, reply.calls)):
                budget.reached = True
            elif reply.finish == "content_filter":
                return "declined", "The provider declined to answer. Reword the request."
            elif reply.calls:
                failed_steps = 0 if await self._run_calls(reply, budget) else failed_steps + 1
                if failed_steps >= MAX_FAILED_STEPS:
                    return "stuck", f"Every call failed for {failed_steps} steps running. `deftly trace` shows why."
            elif reply.finish == "length":
                return "length", "The answer was cut at the model's length limit. Ask it to go on."
            elif objection := await off_loop(self.conversation, self.conversation.before_stop, reply.text):
                self._append(Sent("hook", objection))
            elif not hooks.halted:
                return "done", ""
        return "hook", hooks.halted

    async def _ask(self, budget: Budget) -> Replied:
        async def request() -> Replied:
            tools, emit = self.toolbox.definitions, self.conversation.emit
            return await model.reply(self.history, system=self.system, tools=tools, effort=effort, on_event=emit)

        if self._is_full():
            await self.compact(budget)
        model, effort = self._switch()
        try:
            return await request()
        except ContextOverflow:
            if not await self.compact(budget):
                raise
            return await request()

    async def _run_calls(self, reply: Replied, budget: Budget) -> bool:
        """In order, since a skill that one call loads binds the next. Whether any of them succeeded."""
        results: list[ToolResult] = []
        try:
            for call in reply.calls:
                if self.conversation.hooks.halted or budget.reached:
                    break
                if reply.finish == "length":
                    result = ToolResult(prompts.CUT_SHORT, is_error=True)
                else:
                    result = await self.toolbox.run(self.conversation, call, lambda fork: self._answer(fork, budget))
                results.append(result)
                skill = self.toolbox.skill_behind(self.conversation, call)
                self._append(Returned(call.id, call.tool, result.text or prompts.NO_OUTPUT, result.is_error, skill))
        finally:  # Providers want every call answered before any other text.
            self._close_calls()
            self._send([message for result in results for message in result.messages])
        return not all(result.is_error for result in results)

    async def _answer(self, fork: Fork, budget: Budget) -> ToolResult:
        text, stop, detail = await self._run_fork(fork, budget)
        return fork.result(text) if stop == "done" else fork.result(detail, failed=True)

    async def _run_fork(self, fork: Fork, budget: Budget) -> tuple[str, Stop, str]:
        model, effort = self._wanted()
        if fork.role.model not in ("", "inherit"):
            model = self._named(fork.role.model, fork.skill.file, 1) or model
        tools = [tool for tool in self.toolbox.definitions if fork.conversation.offers_tool(tool["name"])]
        system = f"{prompts.SYSTEM.format(project=self.conversation.library.project)}\n\n{fork.role.instructions}"
        child = Loop(fork.conversation, model, replace(self.toolbox, definitions=tools), system, effort)
        child._request = prompts.FORK_REQUEST.format(name=fork.skill.name)
        child._using, child._forked = self._using, fork.skill.name
        child._send(fork.messages)
        stop, detail = await child._steps(budget)
        return child.answer, stop, detail

    async def compact(self, budget: Budget, focus: str = "") -> bool:
        """Replace the context with a summary. False if the model has not spoken since the last one."""
        if not any(isinstance(entry, Replied) for entry in self.history.entries):
            return False
        self._close_calls()
        model, effort = self._using
        tools, window = self.toolbox.definitions, self.conversation.context_window
        summary = await summarise(model, self.history, self.system, tools, effort, focus, window)
        budget.usage += summary.usage
        self.conversation.emit(Compacted(self.history.tokens, summary.usage))
        self.history = History()
        self._append(Sent("summary", prompts.SUMMARY.format(summary=summary.text)))
        self._send(self.conversation.compacted())
        if self._request:
            self._append(Sent("request", prompts.CONTINUE.format(request=self._request)))
        self._floor = self.history.tokens
        return True

    def interrupted(self) -> None:
        """Otherwise the cancelled request would be sent again with the next, and look like a part of it."""
        if self._request:
            self._append(Sent("note", prompts.INTERRUPTED))

    def end_turn(self) -> None:
        self._request, self.conversation.active = "", []

    def _is_full(self) -> bool:
        # If even a fresh summary nearly fills the window, another at every step would only cost money.
        return self.history.tokens > max(COMPACT_AT * self.conversation.context_window, 1.25 * self._floor)

    def _switch(self) -> tuple[Model, str]:
        model, effort = self._wanted()
        self.conversation.hooks.facts |= {"model": model.name, "effort": {"level": effort or "high"}}
        if (str(model), effort) != (str(self._using[0]), self._using[1]):
            asking = self.conversation.asking_for("model") or self.conversation.asking_for("effort")
            cached = any(isinstance(entry, Replied) and entry.model for entry in self.history.entries)
            lost = self.history.tokens if cached else 0
            self.conversation.emit(Switched(str(model), effort, asking.skill.name if asking else self._forked, lost))
            self._using = model, effort
        return model, effort

    def _wanted(self) -> tuple[Model, str]:
        model, effort = self.model, self._usual_effort
        if asking := self.conversation.asking_for("model"):
            document = asking.document
            model = self._named(document.get("model"), document.path, document.line_of("model")) or model
        if asking := self.conversation.asking_for("effort"):
            if (level := asking.document.get("effort").lower()) not in EFFORTS:
                code, remedy = "unknown-effort", f"Use one of: {', '.join(EFFORTS)}."
            elif not model.takes_effort:
                code, remedy = "effort-unavailable", f"{model} is not known to take it. Choose a reasoning model."
            else:
                return model, level
            message, line = f"`effort: {level}` is ignored. {remedy}", asking.document.line_of("effort")
            self.conversation.warn(Diagnostic(code, "warning", asking.skill.file, line, message))
        return model, effort

    def _named(self, name: str, file: str, line: int) -> Model | None:
        if (model := self.model.named(name)) is None:
            message = f"`model: {name}` is another provider's, so {self.model} goes on. Choose it with --model."
            self.conversation.warn(Diagnostic("model-unavailable", "warning", file, line, message))
        return model

    def _close_calls(self) -> None:
        """Answer the calls that a limit, Ctrl-C or a kill left open. They are never run again."""
        for answered, entry in enumerate(reversed(self.history.entries)):
            if not isinstance(entry, Returned):
                for call in entry.calls[answered:] if isinstance(entry, Replied) else ():
                    self._append(Returned(call.id, call.tool, prompts.UNFINISHED, is_error=True))
                return

    def _send(self, messages: Sequence[Message]) -> None:
        for message in messages:
            self._append(Sent(*message))

    def _append(self, entry: Entry) -> None:
        self.history.append(entry)
        self.conversation.emit(entry)
