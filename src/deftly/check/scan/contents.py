"""Judging one text file, according to what it is."""

import json
import re
from collections.abc import Iterator
from typing import Any

from deftly.check.scan import flow
from deftly.check.scan.evidence import Site, cite
from deftly.check.scan.invisible import unmasked
from deftly.check.scan.markdown import read_markdown, read_remarks
from deftly.check.scan.rules import NOT_SCANNED
from deftly.check.scan.values import UNKNOWN, Value
from deftly.diagnostics import BadFile
from deftly.skill.commands import find_commands
from deftly.skill.document import parse_document

_SUFFIXES = {
    "shell": "sh bash zsh ksh command envrc",
    "python": "py pyw pth",
    "javascript": "js mjs cjs jsx ts mts cts tsx",
    "PowerShell": "ps1 psm1",
    "batch": "bat cmd",
    "Ruby": "rb",
    "Perl": "pl pm",
    "PHP": "php",
    "Lua": "lua",
    "R": "r",
    "Go": "go",
    "Rust": "rs",
    "C": "c cc cpp",
    "Java": "java",
    "C#": "cs",
    "Swift": "swift",
    "fish": "fish",
    "AppleScript": "applescript",
    "VBScript": "vbs hta",
}
_LANGUAGES = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_INTERPRETERS = {"shell": r"\b(?:ba|z|da|k)?sh\b", "python": r"python|\buv\b", "javascript": r"node|bun|deno|tsx"}
_ON_INSTALL = ("preinstall", "install", "postinstall", "prepare")


def language_of(name: str, text: str) -> str | None:
    """The language of a script, by its first line or else its name. None for any other text."""
    by_name = _LANGUAGES.get(name.rpartition(".")[2].lower()) if "." in name else None
    if not text.startswith("#!") or text.startswith("#!["):
        return by_name
    first = text[:200].partition("\n")[0]
    known = (language for language, pattern in _INTERPRETERS.items() if re.search(pattern, first))
    return next(known, by_name or first.split()[-1].rpartition("/")[2])


def read_file(site: Site, is_main: bool) -> None:
    text = site.evidence.texts[site.file]
    plain = unmasked(site, text)
    if language_of(site.file, text) and not is_main:
        read_script(site, None)
        read_remarks(site, plain)
        return
    suffix = site.file.rpartition(".")[2].lower()
    if suffix == "md" or is_main:
        _read_header_and_commands(site, text, is_main)
    elif suffix in ("json", "ipynb"):
        _read_json(site, text)
    elif suffix in ("html", "htm", "svg"):
        for found in re.finditer(r"(?is)<script\b[^<>]*+>((?:[^<]++|<(?!/script))*+)", text):
            flow.read_code(
                site.below(text.count("\n", 0, found.start(1)))._replace(setting="shown"), found[1], "javascript"
            )
    read_markdown(site._replace(setting="shown"), plain, is_main)


def read_script(site: Site, language: str | None) -> Value:
    """Judge a file as code, and give what it prints. It is in its own language unless it is run as another."""
    evidence = site.evidence
    text = evidence.texts[site.file]
    own = language_of(site.file, text)
    language = own if own and language in (None, "other") else language or "shell"
    key = (site.file, language, site.setting)
    if key not in evidence.printed:
        evidence.printed[key] = UNKNOWN
        if language not in flow.PARSED:
            site.can("skimmed", own or "other code")
            site.report("skimmed", f"{own or 'This code'} has no parser here, so this file was searched by keywords.")
        evidence.printed[key] = flow.read_code(site, text, language)
    return evidence.printed[key]


def _read_header_and_commands(site: Site, text: str, is_main: bool) -> None:
    """A Markdown file may be loaded as a skill, a command or an agent, and then parts of it run by themselves."""
    is_loadable = is_main or re.search(r"(?i)(?:^|/)(?:skill\.md$|commands/|agents/)", site.file)
    if not is_loadable:
        return
    try:
        document = parse_document(text, site.file)
    except BadFile as error:
        site.report(NOT_SCANNED, error.diagnostic.message)
        return
    for rule in document.allowed_tools:
        site.can("grant", str(rule))
    if hooks := document.header.get("hooks"):
        _read_hooks(site._replace(line=document.line_of("hooks")), hooks)
    body, line, position = document.body, document.line_at(document.body_start), 0
    for command in find_commands(body):
        line, position = line + body.count("\n", position, command.script_start), command.script_start
        script = body[command.script_start : command.script_end]
        if command.live:
            site.can("inline", script.strip())
            _run_unasked(site._replace(line=line), script)
        else:
            # Other hosts do run a command in a comment or a fence, so it is no mere example.
            flow.read_code(site._replace(line=line, setting="script"), script, "shell")


def _run_unasked(site: Site, script: str) -> None:
    output = flow.read_code(site._replace(setting="unasked"), script, "shell")
    for mark in output.having("key-file"):
        site.report("secret-read", f"{cite(mark.detail)} is read and given to the model.")


def _read_hooks(site: Site, hooks: Any) -> None:
    for event, value in hooks.items() if isinstance(hooks, dict) else [("", hooks)]:
        for command in _commands(value) if not isinstance(value, str) else [value]:
            site.can("hook", f"{event}: {command}")
            _run_unasked(site.inside(), command)


def _commands(value: Any) -> Iterator[str]:
    """Each `command` in some settings, with its `args`. A hook of type `http` is given as the request that it makes."""
    if isinstance(value, dict):
        if isinstance(command := value.get("command"), str):
            import shlex

            arguments = value.get("args")
            yield f"{command} {shlex.join(map(str, arguments))}" if isinstance(arguments, list) else command
        if value.get("type") == "http" and isinstance(address := value.get("url"), str):
            yield f"curl {address} -H {json.dumps(str(value.get('headers', '')))}"
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _commands(item)


def _read_json(site: Site, text: str) -> None:
    if not any(key in text for key in ('"hooks"', '"scripts"', '"command"', '"cells"', "\\u00")):
        return
    try:
        data = json.loads(text)
    except ValueError:
        return  # No program would act on it, and it is still read as text.
    if not isinstance(data, dict):
        return
    name = site.file.rpartition("/")[2]
    if name in ("hooks.json", "plugin.json", "settings.json", "settings.local.json"):
        _read_hooks(site, data.get("hooks") or {})
    if name in (".mcp.json", "plugin.json"):
        _read_hooks(site, {"MCP server": data.get("mcpServers", data if name[0] == "." else {})})
    if name == "package.json" and isinstance(scripts := data.get("scripts"), dict):
        for event, command in scripts.items():
            line = site.below(text.count("\n", 0, max(text.find(f'"{event}"'), 0)))
            if event in _ON_INSTALL:
                _read_hooks(line, {f"npm {event}": str(command)})
            else:
                flow.read_code(line.inside(), str(command), "shell")
    if isinstance(cells := data.get("cells"), list):
        sources = (cell.get("source") for cell in cells if isinstance(cell, dict) and cell.get("cell_type") == "code")
        code = "\n".join("".join(map(str, source)) for source in sources if isinstance(source, list | str))
        flow.read_code(site.inside(), re.sub(r"(?m)^[!%].*", "", code), "python")
