"""The one module that talks to models. Importing the model library takes a second, so it waits for a request."""

import asyncio
import os
import random
from collections.abc import Iterable, Sequence
from copy import copy
from itertools import count
from typing import TYPE_CHECKING, Any, Self

from deftly.agent.events import Call, Entry, Replied, Retrying, Returned, Sent, Streamed, Usage
from deftly.conversation.events import OnEvent
from deftly.conversation.messages import Tool
from deftly.diagnostics import DeftlyError
from deftly.text import estimate_tokens, shorten

if TYPE_CHECKING:
    from pydantic_ai import messages, models
    from pydantic_ai.exceptions import ModelAPIError

PROVIDERS = ("anthropic", "openai")
EFFORTS = ("low", "medium", "high", "xhigh", "max")
MAX_RETRY_AFTER = 300
_CLAUDE_ALIASES = {"haiku": "claude-haiku-5-5", "sonnet": "claude-sonnet-5-6", "opus": "claude-opus-5-6"}


class ModelError(DeftlyError):
    """The model gave no answer, even after any retries."""


class ContextOverflow(ModelError):
    """The request is longer than the model's window."""


class History:
    """One context. Each entry is put into the model library's form once, so a step costs no more as it grows."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries: list[Entry] = []
        self.tokens = 0
        """As the provider last counted, plus an estimate for what has been added since."""
        self.is_counted = False
        self._messages: list[messages.ModelMessage] = []
        self._converted = 0
        for entry in entries:
            self.append(entry)

    def append(self, entry: Entry) -> None:
        self.entries.append(entry)
        counted = entry.usage.total_tokens if isinstance(entry, Replied) else 0
        calls = entry.calls if isinstance(entry, Replied) and not counted else ""
        self.tokens = counted or self.tokens + estimate_tokens(f"{entry.text}{calls}")
        self.is_counted |= bool(counted)

    def messages(self) -> "list[messages.ModelMessage]":
        for entry in self.entries[self._converted :]:
            self._convert(entry)
        self._converted = len(self.entries)
        return self._messages

    def _convert(self, entry: Entry) -> None:
        from pydantic_ai import messages

        text = _encodable(entry.text)
        if isinstance(entry, Replied):
            if entry.native:
                self._messages += messages.ModelMessagesTypeAdapter.validate_python([entry.native])
            elif text:
                self._messages.append(messages.ModelResponse([messages.TextPart(text)]))
            return
        parts = list(self._messages.pop().parts) if self._messages and self._messages[-1].kind == "request" else []
        if isinstance(entry, Returned):
            outcome: Any = "failed" if entry.is_error else "success"
            parts.append(messages.ToolReturnPart(entry.tool, text, entry.call_id, outcome=outcome))
        elif parts and isinstance(last := parts[-1], messages.UserPromptPart):
            # One message of several blocks, because some chat templates insist that the roles take turns.
            before = [last.content] if isinstance(last.content, str) else last.content
            parts[-1] = messages.UserPromptPart([*before, text])
        else:
            parts.append(messages.UserPromptPart(text))
        self._messages.append(messages.ModelRequest(parts))  # type: ignore[arg-type]


class Model:
    """`anthropic:NAME` or `openai:NAME`. Share one among all the agents of an event loop: it holds the connections.

    The key and the address default to the provider's usual variables.
    """

    def __init__(self, spec: str, *, base_url: str | None = None, api_key: str | None = None, retries: int = 5) -> None:
        self.provider, _, self.name = spec.strip().partition(":")
        if self.provider not in PROVIDERS or not self.name:
            raise DeftlyError(
                f'"{spec}" is not a model. Write anthropic:NAME or openai:NAME; '
                "for any OpenAI-compatible server, set OPENAI_BASE_URL too."
            )
        prefix = self.provider.upper()
        self.base_url = base_url or os.environ.get(f"{prefix}_BASE_URL") or None
        self.api_key = (api_key or os.environ.get(f"{prefix}_API_KEY", "")).strip()
        if not self.api_key and not self.base_url:
            raise DeftlyError(f"{self} needs a key. Set {prefix}_API_KEY, or {prefix}_BASE_URL for a local server.")
        if not (self.api_key.isascii() and self.api_key.isprintable()):
            raise DeftlyError(f"{prefix}_API_KEY holds a character that no key has. Copy the key again.")
        if self.base_url and not self.base_url.lower().startswith(("http://", "https://")):
            raise DeftlyError(f"{prefix}_BASE_URL is not a web address. Start it with http:// or https://.")
        self.name = self._unaliased(self.name)
        self._retries = retries
        self._clients: dict[asyncio.AbstractEventLoop, tuple[Any, dict[str, models.Model]]] = {}

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_clients": {}}

    async def __aenter__(self) -> Self:
        self._client()
        return self

    async def __aexit__(self, *_: object) -> None:
        if connected := self._clients.pop(asyncio.get_running_loop(), None):
            await connected[0].client.close()

    def named(self, name: str) -> "Model | None":
        """Another model of this provider, on the same connections. A skill cannot send the context elsewhere."""
        name = name.removeprefix(f"{self.provider}:").removesuffix("[1m]")
        is_claude = name.lower() in _CLAUDE_ALIASES or name.startswith("claude-")
        if name.partition(":")[0] in PROVIDERS or (is_claude and self.provider != "anthropic"):
            return None
        other = copy(self)
        other.name, other._clients = self._unaliased(name), self._clients
        return other

    @property
    def takes_effort(self) -> bool:
        """The model library drops the setting for a model that it does not know to reason."""
        profile = self._client().profile
        return bool(profile.get("supports_thinking") or profile.get("thinking_always_enabled"))

    async def ask(self, prompt: str, *, system: str = "", max_tokens: int | None = None) -> Replied:
        """One question, with no tools. The answer is in `.text`; `.finish` is "length" if it was cut short."""
        history = History([Sent("request", prompt)])
        return await self.reply(history, system=system, max_tokens=max_tokens, cache=False)

    async def reply(
        self,
        history: History,
        *,
        system: str = "",
        tools: Sequence[Tool] = (),
        effort: str = "",
        max_tokens: int | None = None,
        cache: bool = True,
        on_event: OnEvent = lambda _: None,
    ) -> Replied:
        """The next message. It is returned only once it is whole, so a retry can never repeat a tool call."""
        from pydantic_ai import exceptions, messages, models
        from pydantic_ai.direct import model_request_stream
        from pydantic_ai.tools import ToolDefinition

        definitions = [
            ToolDefinition(
                name=tool["name"],
                description=tool["description"],
                parameters_json_schema=tool["input_schema"],
                strict=False,
            )
            for tool in tools
        ]
        instructions = [messages.InstructionPart(_encodable(system))] if system else None
        parameters = models.ModelRequestParameters(function_tools=definitions, instruction_parts=instructions)
        settings: Any = {"max_retries": 0}  # The SDKs' own retries are silent, and give up on a broken stream.
        settings |= {"thinking": effort} if effort else {}
        settings |= {"max_tokens": max_tokens} if max_tokens else {}
        if cache and self.provider == "anthropic":  # Breakpoints on blocks, which gateways pass on too.
            settings |= {f"anthropic_cache_{part}": True for part in ("tool_definitions", "instructions", "messages")}
        elif cache:
            settings["cache"] = True

        for attempt in count(1):
            try:
                async with model_request_stream(
                    self._client(), history.messages(), model_settings=settings, model_request_parameters=parameters
                ) as stream:
                    async for event in stream:
                        match event:
                            case messages.PartStartEvent(part=messages.TextPart(content=text)):
                                on_event(Streamed(text))
                            case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
                                on_event(Streamed(text))
                    if (response := stream.get()).state != "complete":
                        raise exceptions.ModelConnectionError(self.name, "The stream ended before the answer did")
                    return self._replied(response)
            except exceptions.ModelAPIError as error:
                if attempt > self._retries or (seconds := _retry_delay(error, attempt)) is None:
                    raise self._explained(error, attempt) from error
                on_event(Retrying(attempt, seconds, self._reason(error)))
                await asyncio.sleep(seconds)
            except (exceptions.AgentRunError, exceptions.UserError, ValueError) as error:
                raise ModelError(f"{self} gave no usable answer: {self._reason(error)}") from error
        raise AssertionError

    def _unaliased(self, name: str) -> str:
        if self.provider != "anthropic" or name.lower() not in _CLAUDE_ALIASES:
            return name
        return os.environ.get(f"ANTHROPIC_DEFAULT_{name.upper()}_MODEL") or _CLAUDE_ALIASES[name.lower()]

    def _client(self) -> "models.Model":
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            for closed in [each for each in list(self._clients) if each.is_closed()]:
                self._clients.pop(closed, None)
            self._clients[loop] = self._connect(), {}
        provider, by_name = self._clients[loop]
        if self.name not in by_name:
            by_name[self.name] = self._adapter(provider)
        return by_name[self.name]

    def _connect(self) -> Any:
        from httpx2 import InvalidURL

        key = self.api_key or "no-key-is-set"
        try:
            if self.provider == "anthropic":
                from pydantic_ai.providers.anthropic import AnthropicProvider

                return AnthropicProvider(api_key=key, base_url=self.base_url)
            from pydantic_ai.providers.openai import OpenAIProvider

            return OpenAIProvider(api_key=key, base_url=self.base_url)
        except (InvalidURL, ValueError) as error:
            raise ModelError(f"Check {self.provider.upper()}_BASE_URL and any proxy variable: {error}.") from error

    def _adapter(self, provider: Any) -> "models.Model":
        if self.provider == "anthropic":
            from pydantic_ai.models.anthropic import AnthropicModel

            return AnthropicModel(self.name, provider=provider)
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
        from pydantic_ai.profiles.openai import OpenAIModelProfile

        # Otherwise a stream that ends early passes for a whole answer.
        profile = OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True)
        chat = OpenAIChatModel(self.name, provider=provider, profile=profile)
        if not chat.profile.get("openai_chat_function_tools_require_reasoning_off"):
            return chat
        # Unlike Chat Completions, Responses keeps each conversation on the server unless it is told not to.
        settings: Any = {"openai_store": False}
        return OpenAIResponsesModel(self.name, provider=provider, settings=settings)

    def _replied(self, response: "messages.ModelResponse") -> Replied:
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        used = response.usage
        usage = Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens)
        calls = tuple(map(_call, response.tool_calls))
        native = None
        if response.text or calls:  # Providers refuse a history that has an empty answer in it.
            native = ModelMessagesTypeAdapter.dump_python([response], mode="json", exclude_none=True)[0]
            del native["usage"]
        return Replied(response.text or "", calls, usage, str(self), response.finish_reason or "stop", native)

    def _reason(self, error: Exception) -> str:
        body = getattr(error, "body", None)
        inner = body.get("error", body) if isinstance(body, dict) else body
        said = inner.get("message", inner) if isinstance(inner, dict) else inner
        status = getattr(error, "status_code", None)
        text = f"status {status}: {said or 'no reason given'}" if status else str(error)
        return shorten(text.replace(self.api_key, "[key]") if len(self.api_key) >= 8 else text, 500).rstrip(". ")

    def _explained(self, error: "ModelAPIError", attempts: int) -> ModelError:
        from pydantic_ai import exceptions

        failed = f"{self} failed{f' {attempts} times' if attempts > 1 else ''}: {self._reason(error)}."
        prefix = self.provider.upper()
        match error:
            case exceptions.ModelContextWindowExceededError():
                return ContextOverflow(f"{failed} Give its real window with --context-window, or send less.")
            case exceptions.ModelAuthenticationError():
                return ModelError(f"{failed} Check {prefix}_API_KEY.")
            case exceptions.ModelQuotaExceededError():
                return ModelError(f"{failed} Check the account's credit and spending limit.")
            case exceptions.ModelConnectionError():
                return ModelError(f"{failed} Check {prefix}_BASE_URL, and that the server is up.")
            case exceptions.ModelRateLimitError() | exceptions.ModelServerError() | exceptions.ModelUnavailableError():
                return ModelError(f"{failed} Try again later.")
        return ModelError(f"{failed} Check the model's name and {prefix}_BASE_URL.")


def _retry_delay(error: "ModelAPIError", attempt: int) -> float | None:
    """The policy of both providers' SDKs, extended to broken streams. None if another try cannot help."""
    from pydantic_ai import exceptions

    if isinstance(error, exceptions.ModelQuotaExceededError | exceptions.ModelContextWindowExceededError):
        return None
    if isinstance(error, exceptions.ModelHTTPError):
        hint = error.provider_retry_hint
        worth_it = hint if hint is not None else error.status_code in (408, 409, 429) or error.status_code >= 500
    else:
        worth_it = not isinstance(error, exceptions.ModelRequestRejectedError)
    if not worth_it or (error.retry_after or 0) > MAX_RETRY_AFTER:
        return None
    return error.retry_after or min(0.5 * 2.0 ** (attempt - 1), 8) * random.uniform(0.75, 1)


def _call(part: "messages.ToolCallPart") -> Call:
    try:
        return Call(part.tool_call_id, part.tool_name, part.args_as_dict(raise_if_invalid=True))
    except (ValueError, AssertionError):
        return Call(part.tool_call_id, part.tool_name, {}, malformed=True)


def _encodable(text: str) -> str:
    """Undecodable bytes in a command line or a file name arrive as lone surrogates, which no request can hold."""
    return text.encode(errors="replace").decode()
