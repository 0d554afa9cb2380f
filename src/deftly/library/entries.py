"""What discovery keeps of each skill file, and how it tells that this is still true without reading the file."""

import os
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from stat import S_ISLNK
from typing import Any, NamedTuple

from deftly.diagnostics import Diagnostic
from deftly.files import decode, read_bytes
from deftly.skill.document import Document, parse_document
from deftly.skill.sidecar import SIDECAR, read_sidecar

# Bare tuples, so that the cache loads straight into them.
Entry = tuple[
    int,  # the signature of the watched paths, or UNSETTLED
    tuple[str, ...],  # the watched paths: the folder, if it is a skill's, and then its files
    str,  # the skill's file
    bool,  # whether that file is a link
    tuple[Any, ...],  # the fields of `Skill`, from the description on
    tuple[tuple[Any, ...], ...],  # the fields of each diagnostic
]
UNSETTLED = 0

SIDE_FOLDERS = frozenset({"agents", "evals", ".claude-plugin"})
"""Those of a skill's subfolders in which a new file changes what discovery finds."""

_FINE_TICK_NS = 50_000_000
_COARSE_TICK_NS = 2_000_000_000  # For a file system that keeps whole seconds.

_identity = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


def signature(paths: Iterable[str]) -> int | None:
    """Changes when any of the files does. The change time is part of it, and no tool can set that back."""
    try:
        return hash(tuple(map(_identity, map(os.stat, paths))))
    except OSError:
        return None


class Survey(NamedTuple):
    """What a walk found in one skills folder."""

    entries: dict[str, Entry]
    """By the path of each skill's folder, or of each command file, in the listing's order."""
    groups: dict[str, int] | None = None
    """The `layout` of each folder that was listed. Kept only if the entries and these tell all that the walk found."""


def layout(folder: str, names: Iterable[str]) -> int:
    """Changes with a folder's list of names. Its times alone would miss that on some file systems."""
    return hash((signature([folder]), zlib.crc32(os.fsencode("/".join(names)))))


# All that the disk has to say about one skill.
Reading = tuple[
    str,  # its file
    bool,  # whether that is a link
    bytes,  # its content
    list[str],  # its folder and those of its side files; none for a command file
    Sequence[str],  # its sidecars
    Sequence[str],  # its eval files
    list[os.stat_result],  # the status of each folder and file
    int,  # when they were taken
]


def read_files(file: str, folder: str | None, siblings: Collection[str]) -> Reading:
    """Read the skill in `folder`, which holds `siblings`, or a command file, which has no folder."""
    now = time.time_ns()
    folders = [folder] if folder else []
    has_sides = folder and siblings and not SIDE_FOLDERS.isdisjoint(siblings)
    if has_sides:
        folders += filter(os.path.isdir, (f"{folder}{os.sep}{name}" for name in sorted(SIDE_FOLDERS)))
    # Every status is taken before the content that it vouches for is read.
    statuses = [*map(os.stat, folders), own := os.lstat(file)]
    if is_link := S_ISLNK(own.st_mode):
        statuses[-1] = own = os.stat(file)
    sidecars: Sequence[str] = ()
    evals: Sequence[str] = ()
    if has_sides:
        sidecars, evals = _side_files(Path(folders[0]))
        statuses += map(os.stat, (*sidecars, *evals))
    return file, is_link, read_bytes(file, status=own), folders, sidecars, evals, statuses, now


def make_entry(reading: Reading, name: str, before: Entry | None) -> Entry:
    file, is_link, data, folders, sidecars, evals, statuses, read_at = reading
    identities = tuple(map(_identity, statuses))
    # A file changed within the file system's current clock tick could change again and look the same.
    settled = True
    for changed, modified, _, _ in identities:
        tick = _FINE_TICK_NS if changed % 1_000_000_000 else _COARSE_TICK_NS
        if not abs(read_at - changed) > tick < abs(read_at - modified):
            settled = False
    document = parse_document(decode(data, file), file)
    user_only, diagnostics = document.user_only, document.diagnostics
    for sidecar in sidecars:
        restricted, found = read_sidecar(sidecar)
        user_only |= restricted
        diagnostics += found
    description = document.get("description")
    if folders and not (description and file.endswith("SKILL.md")):
        diagnostics += folder_skill_diagnostics(document)

    stamp = hash(identities[len(folders) :])
    if not settled or (before and before[0] == UNSETTLED):
        stamp = hash((stamp, zlib.crc32(data), *(zlib.crc32(Path(path).read_bytes()) for path in evals)))
    alias = document.get("name")
    fields = (
        description or document.description,
        document.get("when_to_use"),
        "" if alias == name else alias,
        document.get("argument-hint"),
        user_only,
        document.user_invocable,
        document.paths,
        bool(evals),
        stamp,
    )
    watched = (*folders, file, *sidecars, *evals)
    found_fields = tuple(map(tuple, diagnostics)) if diagnostics else ()
    return hash(identities) if settled else UNSETTLED, watched, file, is_link, fields, found_fields


def folder_skill_diagnostics(document: Document) -> Iterator[Diagnostic]:
    """What is asked of a skill and not of a command file."""
    if not document.get("description"):
        remedy = "Add one that says when to use the skill."
        if not document.header_start and "description:" in document.text[:500]:
            remedy = "To make a header, put a line of `---` at the very start and another after the fields."
        message = f"There is no description, so the body's first line stands in. {remedy}"
        yield Diagnostic("no-description", "warning", document.path, 1, message)
    if not document.path.endswith("SKILL.md"):
        message = "Other hosts look only for SKILL.md, in capitals. Rename the file."
        yield Diagnostic("file-name", "warning", document.path, 1, message)


def _side_files(folder: Path) -> tuple[Sequence[str], Sequence[str]]:
    from deftly.skill.triggers import eval_files

    sidecars = [str(folder / SIDECAR)] if os.path.exists(folder / SIDECAR) else []
    return sidecars, [str(path) for path in eval_files(folder) if os.access(path, os.R_OK) and path.is_file()]
