"""Folders as values, so that a trial carries its files to a machine that shares no disk with this one."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from deftly.diagnostics import DeftlyError
from deftly.files import is_within, read_bytes
from deftly.skill.bundle import bundled_files

MAX_BYTES = 100_000_000


class File(NamedTuple):
    data: bytes
    executable: bool = False


Files = dict[str, File]
"""By relative path, with forward slashes."""


def read_files(top: Path, place: str = "", wanted: Callable[[Path], bool] = lambda _: True) -> Files:
    """A file, or a folder's files, named from `place`. A link that leads out of the folder is left behind."""
    files: Files = {}
    size = 0
    for path in bundled_files(top) if top.is_dir() else [top]:
        if path.is_file() and is_within(path, top) and wanted(path):
            size += path.stat().st_size
            if size > MAX_BYTES:
                raise DeftlyError(f"{top} holds more than the {MAX_BYTES:,} bytes that a trial can carry. Trim it.")
            name = Path(place, path.relative_to(top)).as_posix()
            files[name] = File(read_bytes(path, MAX_BYTES), os.name == "posix" and os.access(path, os.X_OK))
    return files


def write_files(top: Path, files: Files) -> None:
    top.mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        path = top / name
        if not is_within(path, top):
            raise DeftlyError(f"{name} would be written outside {top}. Rename it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.data)
        if file.executable:
            path.chmod(0o755)


def digests(files: Files) -> dict[str, tuple[str, bool]]:
    return {name: (hashlib.sha256(file.data).hexdigest(), file.executable) for name, file in files.items()}


def as_text(data: bytes) -> str | None:
    """None for a file that is not UTF-8 text."""
    try:
        return None if b"\0" in data else data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None
