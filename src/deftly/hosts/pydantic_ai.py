"""Skills for a Pydantic AI agent: `Agent(model, capabilities=[Skills(library)])`. Needs the `pydantic-ai` extra."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self, Unpack

from deftly.extras import require_extra

require_extra("pydantic-ai", "pydantic_ai")

from anyio.to_thread import run_sync
from pydantic_ai import RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextContent,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import FunctionToolset

from deftly.conversation import ConversationOptions, Message, Ruling
from deftly.diagnostics import Refusal
from deftly.hosts import guest, prompts
from deftly.hosts.guest import Answered, Approve, Guest, Said
from deftly.library import Catalog


class Skills(AbstractCapability[Any]):
    """Adds the listing, the matches for each prompt, `/name`, and tools to load a skill and read its files.

    `options` are those of `Library.conversation`. `approve` is asked about calls of the agent's own tools that
    nothing has allowed or denied. Without it they go ahead, unless a hook or a rule says to ask.
    """

    def __init__(
        self, library: Catalog, *, approve: Approve | None = None, **options: Unpack[ConversationOptions]
    ) -> None:
        self._library, self._approve, self._options = library, approve, options
        self._guest: Guest | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        """A library cannot be written in an agent's spec."""

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        run = copy(self)
        run._guest = None
        return run

    def get_toolset(self) -> FunctionToolset[Any]:
        async def call(ctx: RunContext[Any], /, **arguments: Any) -> ToolReturn:
            run = self._started(ctx.messages)
            result = await run_sync(run.call_tool, ctx.tool_name or "", arguments, ctx.tool_call_id or "")
            if result.is_error:
                raise ToolFailed(result.text)
            return ToolReturn(result.text, content=_content(result.messages) or None)

        return FunctionToolset(
            [
                Tool.from_schema(call, tool["name"], tool["description"], tool["input_schema"], takes_ctx=True)
                for tool in guest.tools()
            ]
        )

    async def process_history(self, ctx: RunContext[Any], messages: list[ModelMessage]) -> list[ModelMessage]:
        last = messages[-1]
        if not isinstance(last, ModelRequest):
            return messages
        news = await run_sync(self._started(messages).before_model, list(_history(messages)))
        return (
            [*messages[:-1], replace(last, parts=[*last.parts, UserPromptPart(_content(news))])] if news else messages
        )

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        run = self._started(ctx.messages)
        if not response.tool_calls and (objection := await run_sync(run.before_stop, response.text or "")):
            ctx.enqueue(*_content([objection]))
        return response

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        """An external tool is handed to the caller to run, and never reaches `wrap_tool_execute`."""
        if tool_def.kind == "external" and (await self._allowed(ctx, call)).input != call.args_as_dict():
            raise ToolFailed(prompts.NOT_REWRITTEN)
        return args

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        if any(tool["name"] == call.tool_name for tool in guest.tools()):
            return await handler(args)
        run, ruling = self._started(ctx.messages), await self._allowed(ctx, call)
        result = await handler(args if ruling.input == call.args_as_dict() else _validated(ctx, ruling))
        if added := await run_sync(run.after_tool, ruling, str(result)):
            ctx.enqueue(*_content([Message("matches", added)]))
        return result

    async def _allowed(self, ctx: RunContext[Any], call: ToolCallPart) -> Ruling:
        run = self._started(ctx.messages)
        try:
            return await run_sync(run.before_tool, call.tool_name, call.args_as_dict(), call.tool_call_id)
        except Refusal as refusal:
            raise ToolFailed(str(refusal)) from refusal

    def _started(self, messages: Sequence[ModelMessage]) -> Guest:
        """A run that continues after an approval begins with a tool call, and not with a request."""
        if self._guest is None:
            self._guest = Guest(self._library, list(_history(messages)), self._approve, self._options)
        return self._guest


def _validated(ctx: RunContext[Any], ruling: Ruling) -> Any:
    """A hook's input replaces the model's, and is JSON too, while the tool takes the types that it declares."""
    assert ctx.tool_manager and ctx.tool_manager.tools
    validator = ctx.tool_manager.tools[ruling.tool].args_validator
    try:
        return validator.validate_python(dict(ruling.input), context=ctx.validation_context)
    except ValueError as error:
        raise ToolFailed(f"{prompts.NOT_REWRITTEN} {error}") from error


def _content(messages: Iterable[Message]) -> list[TextContent]:
    return [TextContent(message.text, metadata=guest.mark(message)) for message in messages]


def _history(messages: Sequence[ModelMessage]) -> Iterator[Message | Said | Answered]:
    for message in messages:
        if isinstance(message, ModelResponse):
            yield Answered()
            continue
        # What tools send beside their results has the user's role too, and must never pass for a `/name`.
        # The result that closes a structured answer sends nothing, and is merged with the user's next prompt.
        from_user = not any(isinstance(part, ToolReturnPart) and part.tool_kind != "output" for part in message.parts)
        for part in message.parts:
            if isinstance(part, UserPromptPart):
                items = [part.content] if isinstance(part.content, str) else part.content
                texts = [TextContent(item) if isinstance(item, str) else item for item in items]
                found = [(t.content, guest.marked(t.content, t.metadata)) for t in texts if isinstance(t, TextContent)]
                if ours := [each for _, each in found if each]:
                    yield from ours
                elif from_user:
                    yield Said("\n".join(text for text, _ in found))
