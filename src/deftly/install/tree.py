"""A skill's files in memory: what is fetched, hashed, compared, merged and written."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from difflib import unified_diff
from pathlib import Path
from typing import Literal, NamedTuple

from deftly.diagnostics import Refusal
from deftly.files import read_bytes
from deftly.skill.bundle import bundled_files

MAX_SKILL_BYTES = 100_000_000
MAX_SKILL_FILES = 10_000

# Made by running or browsing a skill. They are never installed, so leaving them out of the hash hides nothing.
_LITTER = frozenset({"__pycache__", ".DS_Store", "Thumbs.db", "__MACOSX"})
_UNSAFE_PART = re.compile(r"|\.\.?|(?:\.git|git~\d)[. ]*|[a-z]:.*|.*[\\\x00-\x1f].*", re.IGNORECASE | re.DOTALL)


class File(NamedTuple):
    data: bytes
    """For a link, its target: what git writes in its place where links cannot be made."""
    kind: Literal["file", "program", "link"] = "file"

    @property
    def is_text(self) -> bool:
        return b"\0" not in self.data

    @property
    def canonical(self) -> bytes:
        """The same on every platform, whatever git did to the line ends."""
        return self.data.replace(b"\r\n", b"\n") if self.is_text else self.data


Tree = dict[str, File]
"""By path from the skill's folder, with forward slashes."""


def is_litter(path: str) -> bool:
    return not _LITTER.isdisjoint(path.split("/"))


def parents(path: str) -> Iterator[str]:
    """The top is the empty string."""
    parts = path.split("/")
    return ("/".join(parts[:depth]) for depth in range(len(parts)))


def check_size(name: str, sizes: Iterable[int]) -> None:
    """Called with the sizes that a source declares, before any content is read."""
    sizes = list(sizes)
    if sum(sizes) > MAX_SKILL_BYTES or len(sizes) > MAX_SKILL_FILES:
        raise Refusal(
            f"{name} has {len(sizes):,} files and {sum(sizes):,} bytes; the limits for a skill are {MAX_SKILL_FILES:,}"
            f" and {MAX_SKILL_BYTES:,}. Ask its author to leave the bulk out."
        )


def check_paths(paths: Iterable[str], source: str) -> None:
    """Refuse any path that could land outside its folder, on any platform, by itself or through a link."""
    files = {unicodedata.normalize("NFC", path).casefold(): path for path in paths}
    for folded, path in files.items():
        beneath_file = any(parent in files for parent in parents(folded))
        if beneath_file or any(map(_UNSAFE_PART.fullmatch, path.split("/"))):
            raise Refusal(
                f"{source} holds the path {path!r}, which could be written outside its folder. Do not use it."
            )


def content_hash(tree: Tree) -> str:
    whole = hashlib.sha256()
    for path, file in sorted((unicodedata.normalize("NFC", path), file) for path, file in tree.items()):
        whole.update(path.encode(errors="surrogateescape") + b"\0" + hashlib.sha256(file.canonical).digest())
    return f"sha256:{whole.hexdigest()}"


def read_file(path: Path) -> File:
    if path.is_symlink():
        return File(os.fsencode(path.readlink().as_posix()), "link")
    return File(read_bytes(path, MAX_SKILL_BYTES), "program" if path.stat().st_mode & 0o100 else "file")


def read_tree(folder: Path) -> Tree:
    paths = {path.relative_to(folder).as_posix(): path for path in bundled_files(folder)}
    return {name: read_file(path) for name, path in paths.items() if not is_litter(name)}


def write_tree(tree: Tree, folder: Path) -> None:
    """`folder` is new, and the paths have passed `check_paths`."""
    for parent in {os.path.dirname(path) for path in tree}:
        os.makedirs(folder / parent, exist_ok=True)
    for path, file in tree.items():
        if file.kind == "link" and os.name == "posix":
            os.symlink(file.data, os.fsencode(folder / path))
        else:
            mode = 0o777 if file.kind == "program" else 0o666
            with open(folder / path, "xb", opener=lambda name, flags, mode=mode: os.open(name, flags, mode)) as out:  # type: ignore[misc]
                out.write(file.data)


def differences(old: Tree, new: Tree, name: str) -> Iterator[str]:
    """The lines of a unified diff."""
    for path in sorted(old.keys() | new.keys()):
        before, after = old.get(path, File(b"")), new.get(path, File(b""))
        labels = [f"{side}/{name}/{path}" if path in tree else "/dev/null" for side, tree in (("a", old), ("b", new))]
        if before.kind != after.kind and path in old and path in new:
            yield f"{name}/{path} was a {before.kind} and is now a {after.kind}"
        if before.canonical == after.canonical:
            continue
        if before.is_text and after.is_text:
            texts = [file.canonical.decode(errors="replace").splitlines() for file in (before, after)]
            yield from unified_diff(texts[0], texts[1], labels[0], labels[1], lineterm="")
        else:
            yield f"Binary files {labels[0]} and {labels[1]} differ"
