"""For clients without the extension: tools for the model, and prompts for the skills that only a user may start."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any

import mcp_types as types

from deftly.conversation.prompts import NOTHING_FOUND
from deftly.diagnostics import DeftlyError, Refusal
from deftly.files import read_bytes
from deftly.hosts import prompts
from deftly.hosts.arguments import argument
from deftly.hosts.files import ENTRY, media_type, named, own_files, read_page, within
from deftly.hosts.mcp.shelf import Shelf
from deftly.library import DEFAULT_WINDOW
from deftly.library.usage import use_scores
from deftly.text import shorten

_MAX_RESULTS = 50
_MAX_IMAGE_BYTES = 3_750_000  # Five million in base64, the most that Anthropic's API takes.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def definitions() -> list[types.Tool]:
    harmless = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
    return [types.Tool(**tool, annotations=harmless) for tool in prompts.mcp_tools()]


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
    query, limit = argument(arguments, "query", str, ""), argument(arguments, "limit", int, 8)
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
    skill, document = shelf.open(argument(arguments, "skill", str))
    body = shelf.render(skill, document, argument(arguments, "args", str, ""), "model")
    others = [path for path in own_files(skill) if path != ENTRY]
    return _texts(body, prompts.FILES.format(tool="read_skill_file", files=named(others))) if others else _texts(body)


def _read(shelf: Shelf, arguments: Mapping[str, Any]) -> list[types.ContentBlock]:
    skill, _ = shelf.open(argument(arguments, "skill", str))
    path = within(shelf.base(skill), argument(arguments, "path", str))
    if (kind := media_type(path)) in _IMAGES and (file := own_files(skill).get(path)):
        return [types.ImageContent(data=b64encode(read_bytes(file, _MAX_IMAGE_BYTES)).decode(), mime_type=kind)]
    return _texts(read_page(skill, path, argument(arguments, "offset", int, 0)))


def _texts(*texts: str) -> list[types.ContentBlock]:
    return [types.TextContent(text=text) for text in texts]
