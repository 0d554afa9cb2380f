"""Skills for a LangChain agent: `create_agent(model, middleware=[Skills(library)])`. Needs the `langchain` extra."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Annotated, Any, NotRequired, Unpack

from deftly.extras import require_extra

require_extra("langchain", "langchain")

from langchain.agents.middleware import AgentMiddleware, AgentState, hook_config
from langchain.agents.middleware.types import PrivateStateAttr, ToolCallRequest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.channels.untracked_value import UntrackedValue
from langgraph.types import Command

from deftly.conversation import ConversationOptions, Message, ToolResult
from deftly.conversation.messages import Ruling
from deftly.diagnostics import Refusal
from deftly.hosts import guest
from deftly.hosts.guest import Answered, Approve, Guest, Said
from deftly.library import Catalog

_Result = ToolMessage | Command[Any]


class _State(AgentState[Any]):
    deftly_guest: NotRequired[Annotated[Guest, UntrackedValue, PrivateStateAttr]]


class Skills(AgentMiddleware[_State, Any]):
    """Adds the listing, the matches for each message, `/name`, and tools to load a skill and read its files.

    `options` are those of `Library.conversation`. `approve` is asked about calls of the agent's own tools that
    nothing has allowed or denied. Without it they go ahead, unless a hook or a rule says to ask.
    Put this after any middleware that summarises.
    """

    state_schema = _State

    def __init__(
        self, library: Catalog, *, approve: Approve | None = None, **options: Unpack[ConversationOptions]
    ) -> None:
        self._library, self._approve, self._options = library, approve, options
        # They have no function, because `wrap_tool_call` answers them.
        self.tools = [
            StructuredTool(name=tool["name"], description=tool["description"], args_schema=tool["input_schema"])
            for tool in guest.tools()
        ]

    def before_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        """Starts before a summary can take the history away, so that loaded skills come back after it."""
        return {"deftly_guest": self._started(state)}

    def before_model(self, state: _State, runtime: Any) -> dict[str, Any]:
        run, messages = self._started(state), state["messages"]
        news = [*_undelivered(messages), *run.before_model(list(_history(messages)))]
        return {"deftly_guest": run, "messages": list(map(_as_human, news))}

    @hook_config(can_jump_to=["model"])
    def after_model(self, state: _State, runtime: Any) -> dict[str, Any] | None:
        answer = state["messages"][-1]
        is_final = isinstance(answer, AIMessage) and not answer.tool_calls
        objection = self._started(state).before_stop(answer.text) if is_final else None
        return {"messages": [_as_human(objection)], "jump_to": "model"} if objection else None

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]) -> _Result:
        run = self._started(request.state)
        if isinstance(ruling := self._before(run, request), ToolMessage):
            return ruling
        return _after(run, ruling, handler(_rewritten(request, ruling)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        run = self._started(request.state)
        if isinstance(ruling := await asyncio.to_thread(self._before, run, request), ToolMessage):
            return ruling
        return await asyncio.to_thread(_after, run, ruling, await handler(_rewritten(request, ruling)))

    def _before(self, run: Guest, request: ToolCallRequest) -> ToolMessage | Ruling:
        name, arguments, call_id = request.tool_call["name"], request.tool_call["args"], request.tool_call["id"] or ""
        if any(tool.name == name for tool in self.tools):
            result = run.call_tool(name, arguments, call_id)
        else:
            try:
                return run.before_tool(name, arguments, call_id)
            except Refusal as refusal:
                result = ToolResult(str(refusal), is_error=True)
        # Providers want every result before any other message, so a skill's body waits here for `before_model`.
        waiting = [{"text": message.text, **guest.mark(message)} for message in result.messages]
        status = "error" if result.is_error else "success"
        return ToolMessage(result.text, name=name, tool_call_id=call_id, status=status, artifact=waiting or None)

    def _started(self, state: Mapping[str, Any]) -> Guest:
        """A run that continues after an interrupt has lost what is not in a checkpoint."""
        run: Guest | None = state.get("deftly_guest")
        return run or Guest(self._library, list(_history(state["messages"])), self._approve, self._options)


def _rewritten(request: ToolCallRequest, ruling: Ruling) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": dict(ruling.input)})


def _after(run: Guest, ruling: Ruling, result: _Result) -> _Result:
    if isinstance(result, ToolMessage) and result.status != "error" and (added := run.after_tool(ruling, result.text)):
        content = result.content
        more = f"{content}\n\n{added}" if isinstance(content, str) else [*content, {"type": "text", "text": added}]
        return result.model_copy(update={"content": more})
    return result


def _as_human(message: Message) -> HumanMessage:
    return HumanMessage(message.text, additional_kwargs=guest.mark(message))


def _undelivered(messages: Sequence[AnyMessage]) -> list[Message]:
    results = list(takewhile(lambda message: isinstance(message, ToolMessage), reversed(messages)))
    artifacts = (
        result.artifact for result in reversed(results) if isinstance(result, ToolMessage) and result.name == "Skill"
    )
    return [found for items in artifacts for item in items or () if (found := guest.marked(item["text"], item))]


def _history(messages: Sequence[AnyMessage]) -> Iterator[Message | Said | Answered]:
    for message in messages:
        if isinstance(message, AIMessage):
            yield Answered()
        elif isinstance(message, HumanMessage) and message.additional_kwargs.get("lc_source") != "summarization":
            yield guest.marked(message.text, message.additional_kwargs) or Said(message.text)
    yield from _undelivered(messages)
