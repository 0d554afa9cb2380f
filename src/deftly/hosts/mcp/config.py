"""The servers that a project's `.mcp.json` names. Reading it starts nothing, and needs no extra."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deftly.diagnostics import BadFile, Diagnostic
from deftly.files import claude_folder, read_json, read_text
from deftly.library import Catalog
from deftly.library.trust import Subject

FILE = ".mcp.json"

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_TRANSPORTS = {"stdio": "command", "http": "url", "streamable-http": "url", "sse": "url"}


@dataclass(frozen=True)
class ServerEntry:
    name: str
    file: Path
    line: int
    transport: str
    target: str
    """The program, or the URL."""
    args: list[str]
    env: dict[str, str]
    headers: dict[str, str]

    def warning(self, code: str, message: str) -> Diagnostic:
        return Diagnostic(code, "warning", str(self.file), self.line, message)


def project_servers(library: Catalog) -> tuple[list[ServerEntry], list[Diagnostic]]:
    """Those of a trusted file that the settings do not switch off. The nearer file wins a name."""
    servers: dict[str, ServerEntry] = {}
    diagnostics = []
    folders = dict.fromkeys((library.root, library.project))
    variables = {**os.environ, "CLAUDE_PROJECT_DIR": str(library.project)}
    for file in filter(os.path.exists, (folder / FILE for folder in folders)):
        try:
            if not library.trust.allows(Subject.at(file)):
                message = "Its servers were not started, because it is not trusted. Read it, then run `deftly trust`."
                diagnostics.append(Diagnostic("untrusted", "warning", str(file), 1, message))
                continue
            off = set(_switched_off([claude_folder(), *(folder / ".claude" for folder in folders)]))
            for name, given in declared(file).items():
                try:
                    servers |= {} if name in off else {name: _entry(name, given, file, variables)}
                except BadFile as error:
                    diagnostics.append(error.diagnostic)
        except BadFile as error:
            diagnostics.append(error.diagnostic)
    return [servers[name] for name in sorted(servers)], diagnostics


def declared(file: Path) -> dict[str, Any]:
    """Each server as written, with no variable filled in."""
    data = read_json(file)
    if not isinstance(data, dict) or not isinstance(servers := data.get("mcpServers", data and None), dict):
        message = 'No servers were found here. Write them as {"mcpServers": {"NAME": {"command": "..."}}}.'
        raise BadFile("invalid-mcp-config", str(file), 1, message)
    return servers


def _entry(name: str, given: Any, file: Path, variables: Mapping[str, str]) -> ServerEntry:
    line = read_text(file).partition(f'"{name}"')[0].count("\n") + 1

    def fault(problem: str) -> BadFile:
        return BadFile("invalid-mcp-config", str(file), line, f"The server {name} is left out: {problem}.")

    def filled(text: Any) -> str:
        def value(found: re.Match[str]) -> str:
            if found[2] is None and found[1] not in variables:
                raise fault(f"{found[1]} is not set. Set it, or give a default: ${{{found[1]}:-...}}")
            return variables.get(found[1]) or found[2] or ""

        return _VARIABLE.sub(value, str(text).lower() if isinstance(text, bool) else str(text))

    if not isinstance(given, dict):
        raise fault("it is not an object. Give it a `command` or a `url`")
    transport = str(given.get("type") or ("http" if "url" in given else "stdio"))
    if transport not in _TRANSPORTS:
        raise fault(f"its `type` is unknown. Use one of: {', '.join(_TRANSPORTS)}")
    if not isinstance(target := given.get(_TRANSPORTS[transport]), str):
        raise fault(f"it has no `{_TRANSPORTS[transport]}`. Give one, as a string")
    args, env, headers = given.get("args") or [], given.get("env") or {}, given.get("headers") or {}
    if not (isinstance(args, list) and isinstance(env, dict) and isinstance(headers, dict)):
        raise fault("it is malformed. Make `args` a list, and `env` and `headers` objects")
    env, headers = ({key: filled(value) for key, value in each.items()} for each in (env, headers))
    return ServerEntry(name, file, line, transport, filled(target), list(map(filled, args)), env, headers)


def _switched_off(folders: list[Path]) -> Iterator[str]:
    for path in (folder / name for folder in folders for name in ("settings.json", "settings.local.json")):
        with suppress(BadFile, AttributeError, TypeError):  # The library has reported a file that it cannot read.
            yield from map(str, read_json(path).get("disabledMcpjsonServers", ()))
