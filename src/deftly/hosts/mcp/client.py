"""A project's MCP servers as tools for the agent, under Claude Code's names: `mcp__server__tool`."""

import asyncio
import json
import re
import tempfile
import zlib
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TextIO, cast

import anyio
import httpx2
import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from deftly.agent.toolbox import ExtraTool
from deftly.conversation import ToolResult
from deftly.conversation.messages import Tool
from deftly.diagnostics import Diagnostic
from deftly.hosts import prompts
from deftly.hosts.mcp.config import ServerEntry
from deftly.text import estimate_tokens, one_line, shorten

START_SECONDS = 30.0
CALL_SECONDS = 600.0
_MAX_NAME_CHARS = 64  # OpenAI's limit, and the shorter of the two APIs'.


@dataclass(frozen=True)
class Catalogue:
    """What a server's tools add to every request: their names, descriptions and schemas, as compact JSON."""

    server: str
    tools: int
    chars: int
    estimated_tokens: int


@dataclass
class Connection:
    """A server that did not start has no tools, and a diagnostic."""

    entry: ServerEntry
    tools: list[ExtraTool] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    started: bool = False

    @property
    def catalogue(self) -> Catalogue:
        tools = (Tool(name=t.name, description=t.description, input_schema=t.input_schema) for t in self.tools)
        text = "".join(json.dumps(tool, ensure_ascii=False, separators=(",", ":")) for tool in tools)
        return Catalogue(self.entry.name, len(self.tools), len(text), estimate_tokens(text))


@asynccontextmanager
async def connected(entries: Sequence[ServerEntry], patience: float = START_SECONDS) -> AsyncIterator[list[Connection]]:
    """They start side by side, each in a task of its own, so that a failure reaches no other."""
    connections = list(map(Connection, entries))
    settled = [asyncio.Event() for _ in entries]
    scopes = [anyio.CancelScope(deadline=anyio.current_time() + patience) for _ in entries]
    tasks = [asyncio.create_task(_hold(*each, patience)) for each in zip(connections, settled, scopes, strict=True)]
    try:
        for event in settled:
            await event.wait()
        yield connections
    finally:
        for scope in scopes:
            scope.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _hold(connection: Connection, settled: asyncio.Event, scope: anyio.CancelScope, patience: float) -> None:
    entry, reason = connection.entry, f"it did not answer within {patience:g} s"
    # A server's own log is no part of the conversation, and must not write to the terminal.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            with scope:
                async with AsyncExitStack() as stack:
                    transport = await _transport(entry, stack, cast(TextIO, log))
                    client = await stack.enter_async_context(Client(transport))
                    _offer(connection, client, await _listed(client))
                    connection.started, scope.deadline = True, float("inf")
                    settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            reason = _cause(error)
        finally:
            if not connection.started:
                log.seek(0)
                said = f" Its last words: {last}" if (last := one_line(log.read()[-300:]).strip()) else ""
                message = f"The server {entry.name} is left out: {reason}. Check that it runs by hand.{said}"
                connection.diagnostics.append(entry.warning("mcp-server-failed", message))
            settled.set()


async def _transport(entry: ServerEntry, stack: AsyncExitStack, log: TextIO) -> Any:
    if entry.transport == "stdio":
        # The SDK passes on only a few variables, such as PATH and HOME, so a model's key stays here.
        program = StdioServerParameters(command=entry.target, args=entry.args, env=entry.env, cwd=entry.file.parent)
        return stdio_client(program, log)
    if entry.transport == "sse":
        return sse_client(entry.target, entry.headers)
    http = httpx2.AsyncClient(headers=entry.headers, timeout=httpx2.Timeout(START_SECONDS, read=CALL_SECONDS))
    client = await stack.enter_async_context(http)
    return streamable_http_client(entry.target, http_client=client, keep_open_on_network_error=True)


async def _listed(client: Client) -> list[types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor = None
    while client.server_capabilities.tools:
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            break
    # In a fixed order, since any change to the tools voids the prompt cache.
    return [tools[name] for name in sorted(tools)]


def _offer(connection: Connection, client: Client, tools: Sequence[types.Tool]) -> None:
    entry, taken = connection.entry, set()
    for tool in tools:
        whole = f"mcp__{entry.name}__{tool.name}"
        name = re.sub(r"[^\w-]", "_", whole, flags=re.ASCII)
        if len(name) > _MAX_NAME_CHARS or name in taken or not whole.isascii():
            name = f"{name[: _MAX_NAME_CHARS - 9]}_{zlib.crc32(whole.encode(errors='replace')):08x}"
            message = f"A model's API would refuse the name {whole}, so it is {name}. Use that in rules."
            connection.diagnostics.append(entry.warning("mcp-tool-renamed", message))
        taken.add(name)
        run = partial(_call, client, entry.name, tool.name)
        connection.tools.append(ExtraTool(name, tool.description or "", tool.input_schema, run))


async def _call(client: Client, server: str, tool: str, arguments: Mapping[str, Any]) -> ToolResult:
    try:
        result = await client.call_tool(tool, dict(arguments), read_timeout_seconds=CALL_SECONDS)
    except Exception as error:  # Transports raise their own kinds, and none may end the conversation.
        return ToolResult(prompts.CALL_FAILED.format(server=server, reason=_cause(error)), is_error=True)
    text = "\n".join(map(_as_text, result.content))
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    return ToolResult(text, result.is_error)


def _as_text(part: types.ContentBlock) -> str:
    match part:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{part.name}: {part.uri}"
    return prompts.PART_LEFT_OUT.format(kind=part.type)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # A URL may hold a key that a variable put there.
    return shorten(re.sub(r"https?://[^\s'\"]+", "its URL", one_line(str(error))) or type(error).__name__, 300)
