"""The skills extension (SEP-2640): a listing in pages, a digest of every file, and files as `skill://` resources."""

import hashlib
from base64 import b64encode
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote, unquote

import mcp_types as types
from mcp.extensions.skills import types as wire

from deftly.diagnostics import BadFile, Refusal
from deftly.files import read_bytes
from deftly.hosts.files import ENTRY, MAX_FILE_BYTES, media_type, own_files
from deftly.hosts.mcp.normal import MAX_DESCRIPTION_CHARS, Normal, normalise
from deftly.hosts.mcp.shelf import Listed, Shelf, report
from deftly.skill import Skill
from deftly.text import shorten

PAGE_SIZE = 200
_MAX_PAGES = 80  # The SDK's client gives up after 100.
_CURSOR = "after:"


def list_skills(shelf: Shelf, params: wire.ListSkillsRequestParams) -> wire.ListSkillsResult:
    page, cursor = _page(shelf.served(), params.cursor)
    # Each entry was validated when it was made, and the names are distinct.
    return wire.ListSkillsResult.model_construct(skills=list(_entries(shelf, page)), next_cursor=cursor)


def get_skill(shelf: Shelf, params: wire.GetSkillRequestParams) -> wire.GetSkillResult:
    name, skill, _ = _locate(shelf, params.uri)
    if params.uri != uri_of(name):
        raise _unknown(params.uri)
    return wire.GetSkillResult(skill=_entry(shelf, name, skill))


def list_resources(shelf: Shelf, params: types.PaginatedRequestParams) -> types.ListResourcesResult:
    """One for each skill. Its other files are found through its entry or its directory."""
    page, cursor = _page(shelf.served(), params.cursor)
    resources = [
        types.Resource(
            uri=uri_of(name),
            name=name,
            description=shorten(skill.description, MAX_DESCRIPTION_CHARS),
            mime_type="text/markdown",
        )
        for name, skill in page.items()
    ]
    return types.ListResourcesResult(resources=resources, next_cursor=cursor)


def list_templates(shelf: Shelf, params: types.PaginatedRequestParams) -> types.ListResourceTemplatesResult:
    template = types.ResourceTemplate(uri_template="skill://{name}/{+path}", name="skill-file")
    return types.ListResourceTemplatesResult(resource_templates=[template])


def read_resource(shelf: Shelf, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
    name, skill, path = _locate(shelf, params.uri)
    if path == ENTRY:
        data = _normal(shelf, name, skill, read_bytes(skill.file)).content
    else:
        shelf.check(skill, skill.read())
        if not (file := own_files(skill).get(path)):
            raise _unknown(params.uri)
        data = read_bytes(file, MAX_FILE_BYTES)
    # The bytes must match their digest, so text is never repaired here.
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            text = types.TextResourceContents(
                uri=params.uri, mime_type=media_type(path, "text/plain"), text=data.decode()
            )
            return types.ReadResourceResult(contents=[text])
    blob = types.BlobResourceContents(uri=params.uri, mime_type=media_type(path), blob=b64encode(data).decode())
    return types.ReadResourceResult(contents=[blob])


def read_directory(shelf: Shelf, params: wire.ReadResourceDirectoryRequestParams) -> wire.ReadResourceDirectoryResult:
    _, skill, folder = _locate(shelf, params.uri)
    shelf.check(skill, skill.read())
    prefix = f"{folder}/" if folder else ""
    below = (path.removeprefix(prefix).partition("/") for path in own_files(skill) if path.startswith(prefix))
    children = {child: "inode/directory" if slash else media_type(child) for child, slash, _ in below}
    if not children:
        raise _unknown(params.uri)
    return wire.ReadResourceDirectoryResult(
        resources=[
            types.Resource(uri=f"{params.uri}/{_quoted(child)}", name=child, mime_type=kind)
            for child, kind in children.items()
        ]
    )


def uri_of(name: str, path: str = ENTRY) -> str:
    return f"skill://{name}/{_quoted(path)}"


def _page(served: dict[str, Skill], cursor: str | None) -> tuple[dict[str, Skill], str | None]:
    """A cursor is the last name sent, so it holds on another copy of the server and while skills come and go."""
    if cursor and not cursor.startswith(_CURSOR):
        raise Refusal("This cursor did not come from this server. Start again without one.")
    names = list(served)
    start = bisect_right(names, (cursor or "").removeprefix(_CURSOR))
    end = start + max(PAGE_SIZE, len(names) // _MAX_PAGES)
    return {name: served[name] for name in names[start:end]}, _CURSOR + names[end - 1] if end < len(names) else None


def _entries(shelf: Shelf, page: dict[str, Skill]) -> Iterator[wire.Skill]:
    for name, skill in page.items():
        try:
            yield _entry(shelf, name, skill)
        except BadFile as error:
            report(error.diagnostic)
        except Refusal:  # It has become user-only since the last look.
            continue


def _entry(shelf: Shelf, name: str, skill: Skill) -> wire.Skill:
    raw = read_bytes(skill.file)
    digests, sizes = {ENTRY: _digest(raw)}, {}
    for path, file in own_files(skill).items():
        try:
            if path != ENTRY:
                data = read_bytes(file, MAX_FILE_BYTES)
                digests[path], sizes[path] = _digest(data), len(data)
        except BadFile as error:
            report(error.diagnostic)
    known = shelf.listed.get(name)
    trust = shelf.library.trust
    if known and known.digests == digests and (known.trusted is None or known.trusted == trust.covers(skill)):
        return known.entry
    normal = _normal(shelf, name, skill, raw)
    resources = [wire.SkillResource(uri=uri_of(name), digest=_digest(normal.content), size=len(normal.content))]
    resources += [wire.SkillResource(uri=uri_of(name, path), digest=digests[path], size=sizes[path]) for path in sizes]
    entry = wire.Skill(uri=uri_of(name), frontmatter=normal.frontmatter, resources=resources)
    shelf.listed[name] = Listed(entry, digests, normal.trusted)
    return entry


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _normal(shelf: Shelf, name: str, skill: Skill, raw: bytes) -> Normal:
    normal = normalise(skill, name, raw, shelf.library.trust)
    shelf.check(skill, normal.document)
    return normal


def _locate(shelf: Shelf, uri: str) -> tuple[str, Skill, str]:
    name, _, path = uri.removeprefix("skill://").partition("/")
    if uri.startswith("skill://") and (skill := shelf.served().get(name) or shelf.served(now=True).get(name)):
        return name, skill, unquote(path)
    raise _unknown(uri)


def _quoted(path: str) -> str:
    """Only what a URI requires, because clients also build these from the links in a body."""
    return quote(path, safe="/!$&'()*+,;=:@")


def _unknown(uri: str) -> Refusal:
    return Refusal(f"Unknown resource: {shorten(uri, 200)}. List the skills for their URIs.")
