"""The third tier, for hosts that cannot read the disk: a skill's own files, and no others."""

import mimetypes
import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

from deftly.diagnostics import BadFile, Refusal
from deftly.files import decode, is_within, read_bytes
from deftly.hosts import prompts
from deftly.skill import Skill
from deftly.skill.bundle import bundled_files
from deftly.text import shorten

ENTRY = "SKILL.md"
MAX_FILE_BYTES = 16 * 2**20
"""MCP's skills extension advises no more than this for a whole skill."""
PAGE_CHARS = 50_000
_FILES_NAMED = 100

# Python's own table, because the system's differs between the copies of a server.
_TYPES = mimetypes.MimeTypes().types_map[True] | {".md": "text/markdown", ".webp": "image/webp"}


def own_files(skill: Skill) -> dict[str, Path]:
    """By path within the skill. A client's path is only ever looked up here, and never joined to a folder."""
    files = {ENTRY: skill.path}
    if skill.is_command:
        return files
    top = skill.folder
    for file in bundled_files(top, keep=_is_public):
        path = "/".join(file.parts[len(top.parts) :])
        if path.lower() != ENTRY.lower() and os.path.isfile(file) and (not file.is_symlink() or _stays_in(file, top)):
            files[path] = file
    return files


def within(base: str, path: str) -> str:
    """A path as `own_files` has it. Bodies write theirs from the base directory, and models copy them."""
    rest = path.removeprefix(base)
    return posixpath.normpath((path if rest == path else f".{rest}").replace("\\", "/"))


def read_page(skill: Skill, path: str, offset: int = 0) -> str:
    """Some of a text file, or the files in a folder. A miss names the real files, so that the model need not guess."""
    files = own_files(skill)
    if path not in files:
        if below := [name for name in files if path == "." or name.startswith(f"{path}/")]:
            return named(below)
        raise Refusal(prompts.NO_SUCH_FILE.format(skill=skill.name, path=shorten(path, 200), files=named(files)))
    data = read_bytes(files[path], MAX_FILE_BYTES)
    try:
        text = decode(data, path)
    except BadFile:
        return prompts.NOT_TEXT.format(path=path, type=media_type(path), size=len(data))
    start = max(offset, 0)
    end = start + PAGE_CHARS
    return text[start:end] + (prompts.MORE_TEXT.format(count=len(text) - end, offset=end) if end < len(text) else "")


def named(paths: Iterable[str]) -> str:
    lines = [f"- {path}" for path in sorted(paths, key=lambda path: path.count("/"))]
    rest = [prompts.MORE_FILES.format(count=len(lines) - _FILES_NAMED)] if len(lines) > _FILES_NAMED else []
    return "\n".join(lines[:_FILES_NAMED] + rest)


def media_type(path: str, fallback: str = "application/octet-stream") -> str:
    return _TYPES.get(os.path.splitext(path)[1].lower(), fallback)


def _is_public(name: str) -> bool:
    """Dot files are where keys live, and the other names cannot stand in a URI that clients accept."""
    hidden = name.startswith(".") or name in ("__pycache__", "node_modules")
    return not hidden and name.isprintable() and "\\" not in name


def _stays_in(link: Path, top: Path) -> bool:
    return is_within(link, top) and all(map(_is_public, link.resolve().relative_to(top.resolve()).parts))
