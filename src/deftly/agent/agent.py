"""`Agent`: a model, a library and tools, joined for one conversation."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from typing import Self

from deftly.agent import prompts
from deftly.agent.approval import Approve
from deftly.agent.events import Asked, Call, Entry, Finished, Sent, Started, Stop
from deftly.agent.loop import Budget, Loop
from deftly.agent.model import History, Model, ModelError
from deftly.agent.review import Share, shares
from deftly.agent.toolbox import BUILT_IN, ExtraTool, Toolbox
from deftly.agent.trace import Trace, TraceWriter, traces_folder
from deftly.conversation import Conversation
from deftly.conversation.events import Event, Invoked, OnEvent, unwrapped
from deftly.diagnostics import DeftlyError
from deftly.library import DEFAULT_WINDOW, Catalog
from deftly.shell import Shell
from deftly.skill import Rule

DEFAULT_STEPS = 100


class Agent:
    """It works in `library.project`, and leaves no record unless `trace` or `record_use` says so.

    `tools` chooses among the built-in ones. A call that no rule or grant covers goes to `approve`, and without that is
    refused; `allow` adds rules. The limits hold for each `run`, forks included. `until` ends a run at the first call
    that it accepts, before any call of that step runs. `resume` continues a saved conversation.
    """

    def __init__(
        self,
        library: Catalog,
        model: Model,
        *,
        tools: Collection[str] = tuple(BUILT_IN),
        extra_tools: Sequence[ExtraTool] = (),
        approve: Approve | None = None,
        allow: Sequence[Rule] = (),
        shell: Shell | None = None,
        max_steps: int = DEFAULT_STEPS,
        max_tokens: int | None = None,
        until: Callable[[Call], bool] | None = None,
        context_window: int = DEFAULT_WINDOW,
        on_event: OnEvent | None = None,
        record_use: bool = False,
        trace: bool = False,
        resume: Trace | None = None,
    ) -> None:
        if unknown := set(tools) - set(BUILT_IN):
            raise DeftlyError(f"There is no tool {min(unknown)}. Choose from: {', '.join(BUILT_IN)}.")
        self.model, self.shell = model, shell or Shell(library)
        self.conversation = Conversation(
            library,
            context_window=context_window,
            shell=self.shell,
            forks=True,
            allow=allow,
            on_event=self._emit,
            record_use=record_use,
        )
        extra = {tool.name: tool for tool in extra_tools}
        definitions = {name: BUILT_IN[name] for name in BUILT_IN if name in tools}
        definitions |= {name: tool.definition for name, tool in extra.items()}
        toolbox = Toolbox(self.shell, approve, extra, list(definitions.values()))
        self._loop = Loop(self.conversation, model, toolbox, prompts.SYSTEM.format(project=library.project))
        self._limits = (max_steps, max_tokens, until)
        self._on_event = on_event
        self._loaded: list[str] = []
        self.trace: TraceWriter | None = None
        if resume:
            self._restore(resume)
        if trace:
            path = resume.path if resume else traces_folder() / f"{self.conversation.id}.jsonl"
            self.trace = TraceWriter(path, [model.api_key])
            self.conversation.hooks.facts["transcript_path"] = str(path)
        folders = tuple(origin.folder for origin in library.origins if origin.scope == "given")
        self._started: Started | None = Started(self.conversation.id, str(library.project), str(model), folders)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.trace:
            self.trace.close()

    @property
    def history(self) -> History:
        return self._loop.history

    def shares(self) -> list[Share]:
        """What fills the context, by tier and by skill."""
        return shares(f"{self._loop.system}{self._loop.toolbox.definitions}", self.history.entries)

    async def run(self, request: str) -> Finished:
        """One turn. A model's failure is the stop "error"; a `/name` that cannot be loaded raises `Refusal`."""
        if not request.strip():
            raise DeftlyError("The request is empty. Say what you want done.")
        budget = Budget(*self._limits)
        self._loaded = []
        if self._started:
            self._emit(self._started)
            self._started = None
        self._emit(Asked(request))
        try:
            return self._finish(budget, *await self._loop.turn(request, budget))
        except ModelError as error:
            return self._finish(budget, "error", str(error))
        except DeftlyError as error:
            self._finish(budget, "refused", str(error))
            raise
        except asyncio.CancelledError:
            self._loop.interrupted()
            self._finish(budget, "interrupted", "Interrupted.")
            raise
        finally:
            self._loop.end_turn()

    async def compact(self, focus: str = "") -> bool:
        """Replace the context with a summary, if there is anything to summarise. Raises `ModelError`."""
        return await self._loop.compact(Budget(*self._limits), focus)

    def _finish(self, budget: Budget, stop: Stop, detail: str) -> Finished:
        skills = tuple(dict.fromkeys(self._loaded))
        finished = Finished(self._loop.answer, stop, detail, budget.usage, budget.steps, tuple(budget.calls), skills)
        self._emit(finished)
        return finished

    def _restore(self, trace: Trace) -> None:
        self.conversation.id = trace.started.id if trace.started else trace.id
        entries: list[Entry] = []
        for event in trace.events:
            if isinstance(event, Sent) and event.kind == "summary":
                entries = []
            if isinstance(event, Entry):
                entries.append(event)
        self._loop.history = History(entries)
        self.conversation.restore(trace.events)
        if not any(isinstance(entry, Sent) and entry.kind == "listing" for entry in entries):
            self.conversation.forget()  # A kill came between building the listing and sending it.

    def _emit(self, event: Event) -> None:
        if isinstance(inner := unwrapped(event)[1], Invoked):
            self._loaded.append(inner.skill)
        if self.trace:
            self.trace(event)
        if self._on_event:
            self._on_event(event)
