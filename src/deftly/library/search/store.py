"""Keep an index on disk in step with a library. It is only a cache: whatever goes wrong, it is built again.

A store holds a `manifest`, a `lock` and one folder of tantivy's files. The manifest is replaced last, and has a
checksum of each of those files, so damage and an unfinished write look the same. Only writers take the lock.
"""

import marshal
import os
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import tantivy

from deftly.files import write_atomically
from deftly.library.search.content import Content
from deftly.library.search.postings import Postings

_TANTIVY = tantivy.__version__  # type: ignore[attr-defined]
# Raise the number with any change to what is indexed, or how.
_SIGNATURE = f"deftly index 2, {_TANTIVY}, marshal {marshal.version}\n".encode()
_LOCK_SECONDS = 20
_CHUNK_BYTES = 1 << 18
_VACANT = ""

Reader = Callable[[str], Content]
Progress = Callable[[int, int], None]


class Indexed(NamedTuple):
    postings: Postings
    keys: list[str]
    """What each row holds."""


class _Manifest(NamedTuple):
    folder: str
    checksums: dict[str, int]
    keys: list[str]


def indexed(keys: Collection[str], read: Reader, store: Path | None, progress: Progress | None) -> Indexed:
    """An index of exactly these keys. A key must change whenever the content that `read` gives for it does."""
    if store is not None:
        # tantivy reports every failure as ValueError. The lock's timeout is an OSError.
        with suppress(OSError, ValueError):
            return _current(store, keys) or _update(store, keys, read, progress)
    return _fill(Indexed(Postings(), []), keys, read, progress)


def _current(store: Path, keys: Collection[str]) -> Indexed | None:
    manifest = _read_manifest(store)
    if manifest is None or _live(manifest.keys) != len(keys) or sum(map(keys.__contains__, manifest.keys)) != len(keys):
        return None
    return _open(store, manifest)


def _update(store: Path, keys: Collection[str], read: Reader, progress: Progress | None) -> Indexed:
    # Both are slow to import, and a current store needs neither.
    import shutil

    from filelock import FileLock

    store.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(store / "lock", timeout=_LOCK_SECONDS):
        if current := _current(store, keys):
            return current
        manifest = _read_manifest(store)
        old = _open(store, manifest) if manifest and _worth_keeping(manifest.keys, keys) else None
        folder = store / (manifest.folder if manifest and old else os.urandom(8).hex())
        for path in store.iterdir():
            if path.is_dir() and path != folder:
                # Windows refuses while another process has the files open. A later update removes them.
                shutil.rmtree(path, ignore_errors=True)
            elif path.suffix == ".tmp":
                path.unlink()
        folder.mkdir(exist_ok=True)
        new = _fill(old or Indexed(Postings(folder), []), keys, read, progress)
        checksums = {path.name: _checksum(path) for path in folder.iterdir() if path.suffix != ".lock"}
        data = marshal.dumps((folder.name, checksums, new.keys))
        write_atomically(store / "manifest", _SIGNATURE + zlib.crc32(data).to_bytes(4) + data)
        return new


def _live(rows: list[str]) -> int:
    return len(rows) - rows.count(_VACANT)


def _worth_keeping(rows: list[str], keys: Collection[str]) -> bool:
    """Rows are never reused, so start afresh once a third would be vacant."""
    vacant = len(rows) - sum(map(keys.__contains__, rows))
    return vacant <= len(keys) / 2


def _fill(old: Indexed, keys: Collection[str], read: Reader, progress: Progress | None) -> Indexed:
    stale = [row for row, key in enumerate(old.keys) if key != _VACANT and key not in keys]
    held = set(old.keys)
    rows = [key if key in keys else _VACANT for key in old.keys] + [key for key in keys if key not in held]
    added = range(len(old.keys), len(rows))

    def read_row(row: int) -> Content:
        content = read(rows[row])
        if progress:
            progress(row - added.start + 1, len(added))
        return content

    old.postings.write(added, read_row, stale)
    return Indexed(old.postings, rows)


def _read_manifest(store: Path) -> _Manifest | None:
    with suppress(OSError), open(store / "manifest", "rb") as file:
        signature, checksum, data = file.read(len(_SIGNATURE)), file.read(4), file.read()
        if signature == _SIGNATURE and checksum == zlib.crc32(data).to_bytes(4) and data:
            return _Manifest(*marshal.loads(data))
    return None


def _open(store: Path, manifest: _Manifest) -> Indexed | None:
    folder = store / manifest.folder
    with suppress(OSError, ValueError):
        # tantivy trusts its files: given damaged ones it panics, or answers wrongly.
        if all(_checksum(folder / name) == checksum for name, checksum in manifest.checksums.items()):
            postings = Postings(folder)
            # Another process may have committed since the check.
            if _checksum(folder / "meta.json") == manifest.checksums["meta.json"]:
                return Indexed(postings, manifest.keys)
    return None


def _checksum(path: Path) -> int:
    checksum = 0
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
