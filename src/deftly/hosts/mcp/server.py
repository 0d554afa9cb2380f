"""The MCP server. It reads files and runs nothing."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from importlib.metadata import version
from typing import Any, TypeVar

import anyio
import anyio.to_thread
import mcp_types as types
from mcp.extensions.skills.server import Skills
from mcp.server import Server, apply_extensions
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from deftly.diagnostics import DeftlyError
from deftly.hosts import prompts
from deftly.hosts.mcp import extension, tools
from deftly.hosts.mcp.shelf import Shelf
from deftly.library import Catalog

_Params = TypeVar("_Params")
_Result = TypeVar("_Result")


def create_server(library: Catalog, *, local: bool = False) -> Server[Any]:
    """With `local`, clients share this machine's disk, so they are told where a skill's folder is."""
    shelf = Shelf(library, local=local)
    # Requests take turns. Several threads would only hand the interpreter back and forth at each file that they read.
    worker = anyio.CapacityLimiter(1)
    # Only one long request stands in that line at a time, so a load never waits for everybody's searches.
    long_turn = anyio.Lock()
    definitions = tools.definitions()
    schemas = {tool.name: tool.input_schema for tool in definitions}

    def handler(answer: Callable[[Shelf, _Params], _Result]) -> Callable[[Any, Any], Awaitable[_Result]]:
        async def handle(context: Any, params: _Params) -> _Result:
            try:
                async with long_turn if _is_long(answer, params) else nullcontext():
                    return await anyio.to_thread.run_sync(answer, shelf, params, limiter=worker)
            except DeftlyError as error:
                raise MCPError(code=types.INVALID_PARAMS, message=shelf.explain(error)) from error

        return handle

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=definitions)

    server: Server[Any] = Server(
        "deftly",
        version=version("deftly"),
        instructions=prompts.INSTRUCTIONS,
        get_tool_input_schema=schemas.get,
        on_list_tools=list_tools,
        on_call_tool=handler(tools.call_tool),
        on_list_prompts=handler(tools.list_prompts),
        on_get_prompt=handler(tools.get_prompt),
        on_list_resources=handler(extension.list_resources),
        on_list_resource_templates=handler(extension.list_templates),
        on_read_resource=handler(extension.read_resource),
    )
    skills = Skills(
        list_skills=handler(extension.list_skills),
        get_skill=handler(extension.get_skill),
        read_directory=handler(extension.read_directory),
    )
    apply_extensions(server, [skills])
    return server


def _is_long(answer: object, params: Any) -> bool:
    """A search or a page of the listing reads dozens of skills, and any other request reads one."""
    return answer is extension.list_skills or (answer is tools.call_tool and params.name == "search_skills")


async def serve_stdio(library: Catalog) -> None:
    """Until the client closes standard input."""
    server = create_server(library, local=True)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
