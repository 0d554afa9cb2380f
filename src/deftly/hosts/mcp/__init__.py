"""Serving skills over MCP, and using a project's MCP servers. Needs the `mcp` extra."""
