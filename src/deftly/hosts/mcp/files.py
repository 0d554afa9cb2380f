"""Which of a skill's files may leave the machine."""

import mimetypes
import os
from pathlib import Path

from deftly.files import is_within
from deftly.skill import Skill
from deftly.skill.bundle import bundled_files

ENTRY = "SKILL.md"
MAX_FILE_BYTES = 16 * 2**20
"""The extension advises no more than this for a whole skill."""

# Python's own table, because the system's differs between the copies of a server.
_TYPES = mimetypes.MimeTypes().types_map[True] | {".md": "text/markdown", ".webp": "image/webp"}


def own_files(skill: Skill) -> dict[str, Path]:
    """By path within the skill. A client's path is only ever looked up here, and never joined to a folder."""
    files = {ENTRY: skill.path}
    if skill.is_command:
        return files
    top = Path(os.path.realpath(skill.folder))
    for file in bundled_files(top, keep=_is_public):
        path = file.relative_to(top).as_posix()
        if path.lower() != ENTRY.lower() and os.path.isfile(file) and (not file.is_symlink() or _stays_in(file, top)):
            files[path] = file
    return files


def media_type(path: str, fallback: str = "application/octet-stream") -> str:
    return _TYPES.get(os.path.splitext(path)[1].lower(), fallback)


def _is_public(name: str) -> bool:
    """Dot files are where keys live, and the other names cannot stand in a URI that clients accept."""
    hidden = name.startswith(".") or name in ("__pycache__", "node_modules")
    return not hidden and name.isprintable() and "\\" not in name


def _stays_in(link: Path, top: Path) -> bool:
    return is_within(link, top) and all(map(_is_public, link.resolve().relative_to(top).parts))
