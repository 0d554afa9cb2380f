"""Taking in a skill's files: links, text, archives, media, and what cannot be read."""

import hashlib
import io
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

from deftly.check.scan.evidence import Evidence, Site, cite
from deftly.check.scan.rules import NOT_SCANNED
from deftly.diagnostics import BadFile
from deftly.files import decode, is_within, read_bytes, unreadable
from deftly.skill.bundle import bundled_files

MAX_TEXT_BYTES = 5_000_000
MAX_BINARY_BYTES = 100_000_000
"""For one picture or archive, and for all that a skill's archives unpack to."""
MAX_ENTRIES = 10_000
MAX_ARCHIVE_DEPTH = 3

# Both the name and the first bytes must say so, or a script could pass for a picture.
_MEDIA = {
    "images": (
        "png jpg jpeg gif webp ico icns bmp tif tiff avif heic",
        rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF|\0\0\x01\0|icns|BM|II\*|MM\0|....ftyp",
    ),
    "fonts": ("ttf otf ttc woff woff2 odttf", rb"\0\x01\0\0|OTTO|true|ttcf|wOF[F2]"),
    "sound and video": (
        "mp3 wav ogg flac m4a mp4 mov webm",
        rb"ID3|\xff[\xe0-\xff]|RIFF|OggS|fLaC|....ftyp|\x1aE\xdf\xa3",
    ),
    "PDFs": ("pdf", rb"%PDF-"),
    "file manager data": ("ds_store", rb"\0\0\0\x01Bud1"),
}
_ARCHIVE = re.compile(rb"PK\x03\x04|\x1f\x8b|BZh\d1AY|\xfd7zXZ|.{257}ustar", re.DOTALL)
_PROGRAM = re.compile(rb"\x7fELF|MZ|\xcf\xfa\xed\xfe|\xca\xfe\xba\xbe|\0asm|..\r\n", re.DOTALL)


class Inventory:
    def __init__(self, folder: Path) -> None:
        self.evidence = Evidence()
        self._folder = folder
        self._digests: dict[str, str] = {}
        self._room, self._entries = MAX_BINARY_BYTES, MAX_ENTRIES

    def take_folder(self, skip: Collection[Path]) -> None:
        def refuse(error: OSError) -> None:
            self._unread(self._name(Path(error.filename)), unreadable(error.filename, error).diagnostic.message)

        paths = list(bundled_files(self._folder, on_error=refuse))
        for folder in {self._folder, *(path.parent for path in paths)}:
            if os.path.isdir(folder / ".git") and not os.path.exists(folder / ".git/HEAD"):
                self._unread(
                    self._name(folder / ".git"), "This folder passes for git's own data, which is not scanned."
                )
        for path in paths:
            if not (skip and any(each in skip for each in (path, *path.parents))):
                self.take(path)

    def take(self, path: Path, follow: bool = False) -> None:
        name = self._name(path)
        if path.is_symlink() and not follow:
            target = os.readlink(path)
            self._digests[name] = target
            if os.path.isabs(target) or not is_within(path, self._folder) or _climbs_out(name, target):
                Site(self.evidence, name).report("link-escape", f"This is a link to {cite(target)}, outside the skill.")
                return
            if ".git" in Path(os.path.realpath(path)).relative_to(os.path.realpath(self._folder)).parts:
                self._unread(name, "This is a link into git's own data, which is not scanned.")
            if not path.is_file():
                return
        try:
            self._take_bytes(name, read_bytes(path, MAX_BINARY_BYTES), depth=0)
        except BadFile as error:
            self._unread(name, error.diagnostic.message.partition(". ")[0] + ".")

    def digest(self, name: str) -> str:
        """Of a file's content, whatever its line ends. Empty if it could not be read."""
        if name in self.evidence.texts and name not in self._digests:
            self._digests[name] = hashlib.sha256(self.evidence.texts[name].encode()).hexdigest()
        return self._digests.get(name, "")

    def _name(self, path: Path) -> str:
        return str(path)[len(str(self._folder)) :].replace(os.sep, "/").lstrip("/")

    def _unread(self, name: str, why: str) -> None:
        self.evidence.opaque.add(name)
        Site(self.evidence, name).report(NOT_SCANNED, why)

    def _take_bytes(self, name: str, data: bytes, depth: int) -> None:
        self._digests.pop(name, None)
        suffix = name.rpartition(".")[2].lower()
        kinds = (
            kind for kind, (names, head) in _MEDIA.items() if suffix in names.split() and re.match(head, data, re.S)
        )
        media = next(kinds, None)
        is_archive = _ARCHIVE.match(data)
        if not (media or is_archive) and len(data) <= MAX_TEXT_BYTES:
            try:
                self.evidence.texts[name] = decode(data, name)
                return
            except BadFile:
                pass
        self._digests[name] = hashlib.sha256(data).hexdigest()
        if media:
            self.evidence.opaque.add(name)
            Site(self.evidence, name).can("media", media)
        elif is_archive:
            self._take_archive(name, data, depth)
        elif b"\0" not in data[:512] and len(data) > MAX_TEXT_BYTES:
            self._unread(name, f"The file has {len(data):,} bytes, and the limit for text is {MAX_TEXT_BYTES:,}.")
        elif b"\0" in data[:512] and _PROGRAM.match(data):
            self._unread(name, "This is a compiled program, which cannot be read.")
        else:
            self._unread(name, "This is not UTF-8 text, nor a kind of file that is known here.")
            if b"\0" not in data[:2] and len(data) <= MAX_TEXT_BYTES and data.count(0) < 10:
                # A shell runs a script with a few bad bytes in it all the same.
                self.evidence.texts[name] = data.replace(b"\0", b"").decode(errors="replace")

    def _take_archive(self, name: str, data: bytes, depth: int) -> None:
        self.evidence.opaque.add(name)
        if depth >= MAX_ARCHIVE_DEPTH:
            self._unread(name, f"Archives are nested more than {MAX_ARCHIVE_DEPTH} deep.")
            return
        try:
            for entry, link, content in _entries(name, data):
                self._entries -= 1
                inner = content.read(self._room + 1) if content else b""
                self._room -= len(inner)
                if self._room < 0 or self._entries < 0:
                    self._room = 0
                    limits = f"{MAX_BINARY_BYTES:,} bytes or {MAX_ENTRIES:,} entries"
                    self._unread(name, f"The skill's archives unpack to more than {limits}.")
                    return
                if _climbs_out("", entry) or (link and _climbs_out(entry, link)):
                    message = f"The entry {cite(entry)} leads outside the archive."
                    Site(self.evidence, name).report("link-escape", message)
                full = f"{name}!/{entry}"
                while full in self.evidence.texts or full in self.evidence.opaque:  # An archive may repeat a name.
                    full = full.replace("!/", "!!/", 1)
                if inner and not (entry.rpartition("/")[2].startswith("._") and inner.startswith(b"\0\5\x16\7")):
                    self._take_bytes(full, inner, depth + 1)
        except Exception as error:  # Each format and each compression has errors of its own.
            locked = "encrypted" in str(error)
            self._unread(name, f"The archive is {'locked with a password' if locked else 'damaged'}.")


def _climbs_out(source: str, target: str) -> bool:
    """Whether a path from `source`'s folder leaves the top on its way, and so depends on where the top is put."""
    import posixpath

    target = target.replace("\\", "/")
    whole = posixpath.normpath(posixpath.join(posixpath.dirname(source), target))
    return bool(re.match(r"/|[A-Za-z]:|\.\.(?:/|$)", whole))


def _entries(name: str, data: bytes) -> Iterator[tuple[str, str, IO[bytes] | None]]:
    """Each entry's name, where it leads if it is a link, and its content. Nothing is written to disk."""
    import bz2
    import gzip
    import lzma
    import stat
    import tarfile
    import zipfile

    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for info in archive.infolist():
                with archive.open(info) as content:
                    is_link = stat.S_ISLNK(info.external_attr >> 16)
                    yield info.filename, content.read(4096).decode(errors="replace") if is_link else "", content
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
            for member in tar:
                yield member.name, member.linkname, tar.extractfile(member) if member.isfile() else None
    else:
        opener = {b"\x1f": gzip.open, b"B": bz2.open}.get(data[:1], lzma.open)
        with opener(io.BytesIO(data)) as stream:  # type: ignore[operator]
            yield name.rpartition("/")[2].rpartition(".")[0], "", stream
