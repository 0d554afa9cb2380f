"""For clients without the extension: tools for the model, and prompts for the skills that only a user may start."""

import posixpath
from base64 import b64encode
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import mcp_types as types

from deftly.conversation.prompts import NOTHING_FOUND
from deftly.diagnostics import BadFile, DeftlyError, Refusal
from deftly.files import decode, read_bytes
from deftly.hosts import prompts
from deftly.hosts.mcp.extension import uri_of
from deftly.hosts.mcp.files import ENTRY, MAX_FILE_BYTES, media_type, own_files
from deftly.hosts.mcp.shelf import Shelf
from deftly.library import DEFAULT_WINDOW
from deftly.library.usage import use_scores
from deftly.text import shorten

PAGE_CHARS = 50_000
_FILES_NAMED = 100
_MAX_RESULTS = 50
_MAX_IMAGE_BYTES = 3_750_000  # Five million in base64, the most that Anthropic's API takes.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_Value = TypeVar("_Value", str, int)


def definitions() -> list[types.Tool]:
    harmless = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
    return [types.Tool(**tool, annotations=harmless) for tool in prompts.tools()]


def call_tool(shelf: Shelf, params: types.CallToolRequestParams) -> types.CallToolResult:
    """A failure is a result, so that the model reads it and can do better."""
    tool = {"search_skills": _search, "load_skill": _load, "read_skill_file": _read}.get(params.name)
    if tool is None:
        raise Refusal(f"Unknown tool: {shorten(params.name, 200)}.")
    try:
        return types.CallToolResult(content=tool(shelf, params.arguments or {}))
    except DeftlyError as error:
        return types.CallToolResult(content=_texts(shelf.explain(error)), is_error=True)


def list_prompts(shelf: Shelf, params: types.PaginatedRequestParams) -> types.ListPromptsResult:
    shelf.served()
    return types.ListPromptsResult(
        prompts=[
            types.Prompt(
                name=skill.name,
                description=skill.description,
                arguments=[types.PromptArgument(name="arguments", description=skill.argument_hint or None)],
            )
            for skill in shelf.library.skills
            if skill.user_invocable and shelf.library.lines.visibility(skill) == "user-invocable-only"
        ]
    )


def get_prompt(shelf: Shelf, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    skill, document = shelf.open(params.name, "user")
    text = shelf.render(skill, document, (params.arguments or {}).get("arguments", "").strip(), "user")
    return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=types.TextContent(text=text))])


def _search(shelf: Shelf, arguments: Mapping[str, Any]) -> list[types.ContentBlock]:
    query, limit = _argument(arguments, "query", ""), _argument(arguments, "limit", 8)
    skills, lines = list(shelf.served().values()), shelf.library.lines
    if not skills:
        return _texts(prompts.NO_SKILLS)
    if not query.strip():
        listing = lines.listing(skills, lines.budget(DEFAULT_WINDOW), use_scores)
        whole = len(listing.named) == len(skills)
        return _texts(listing.text if whole else prompts.TOO_MANY_TO_LIST.format(count=len(skills)))
    found = shelf.library.search(query, min(max(limit, 1), _MAX_RESULTS), among=shelf.offers)
    return _texts("\n".join(lines.described(match.skill) for match in found) or NOTHING_FOUND)


def _load(shelf: Shelf, arguments: Mapping[str, Any]) -> list[types.ContentBlock]:
    skill, document = shelf.open(_argument(arguments, "skill", ""))
    body = shelf.render(skill, document, _argument(arguments, "args", ""), "model")
    others = [path for path in own_files(skill) if path != ENTRY]
    return _texts(body, prompts.FILES.format(files=_named(others))) if others else _texts(body)


def _read(shelf: Shelf, arguments: Mapping[str, Any]) -> list[types.ContentBlock]:
    skill, _ = shelf.open(_argument(arguments, "skill", ""))
    given, offset = _argument(arguments, "path", ""), max(_argument(arguments, "offset", 0), 0)
    # A body writes its paths from the base directory, and the model copies them.
    path = given.removeprefix(shelf.base(skill))
    path = posixpath.normpath((path if path == given else f".{path}").replace("\\", "/"))
    files = own_files(skill)
    if path not in files:
        if below := [name for name in files if path == "." or name.startswith(f"{path}/")]:
            return _texts(_named(below))
        raise Refusal(prompts.NO_SUCH_FILE.format(skill=skill.name, path=shorten(given, 200), files=_named(files)))
    data, kind = read_bytes(files[path], MAX_FILE_BYTES), media_type(path)
    if kind in _IMAGES and len(data) <= _MAX_IMAGE_BYTES:
        return [types.ImageContent(data=b64encode(data).decode(), mime_type=kind)]
    try:
        text = decode(data, path)
    except BadFile:
        uri = uri_of(shelf.name_of(skill), path)
        return _texts(prompts.BINARY_FILE.format(path=path, type=kind, size=len(data), uri=uri))
    end = offset + PAGE_CHARS
    rest = prompts.MORE_TEXT.format(count=len(text) - end, offset=end) if end < len(text) else ""
    return _texts(text[offset:end] + rest)


def _named(paths: Iterable[str]) -> str:
    lines = [f"- {path}" for path in sorted(paths, key=lambda path: path.count("/"))]
    rest = [prompts.MORE_FILES.format(count=len(lines) - _FILES_NAMED)] if len(lines) > _FILES_NAMED else []
    return "\n".join(lines[:_FILES_NAMED] + rest)


def _argument(arguments: Mapping[str, Any], key: str, default: _Value) -> _Value:
    value = arguments.get(key)
    if value is None and key in ("skill", "path"):
        raise Refusal(f"`{key}` is missing. Call the tool again with it.")
    if value is not None and not isinstance(value, type(default)):
        raise Refusal(f"`{key}` must be {'a string' if isinstance(default, str) else 'a whole number'}. Call again.")
    return default if value is None else value


def _texts(*texts: str) -> list[types.ContentBlock]:
    return [types.TextContent(text=text) for text in texts]
