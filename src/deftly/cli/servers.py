"""The project's MCP servers, for the commands that use them."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from deftly import Library
from deftly.cli import output
from deftly.extras import require_extra

if TYPE_CHECKING:
    from deftly.hosts.mcp.client import Connection


@asynccontextmanager
async def open_servers(library: Library) -> "AsyncIterator[list[Connection]]":
    """Those that started. The rest are reported, and a project with none pays nothing."""
    from deftly.hosts.mcp.config import project_servers

    entries, diagnostics = project_servers(library)
    output.report(diagnostics)
    if not entries:
        yield []
        return
    require_extra("mcp", "mcp")
    import logging

    from deftly.hosts.mcp.client import START_SECONDS, connected

    # The SDK logs failures with their tracebacks, and the same failures arrive as diagnostics and results.
    for name in ("mcp", "client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    milliseconds = os.environ.get("MCP_TIMEOUT", "")
    output.note(f"Starting MCP servers: {', '.join(entry.name for entry in entries)}", dim=True)
    async with connected(entries, int(milliseconds) / 1000 if milliseconds.isdecimal() else START_SECONDS) as servers:
        output.report(found for server in servers for found in server.diagnostics)
        yield [server for server in servers if server.started]
