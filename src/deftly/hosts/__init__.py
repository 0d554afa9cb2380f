"""The library inside other agents: Claude Code's hook, MCP, and Python frameworks."""
