"""Stores in the user's cache folder. Any of them may be missing, damaged or unwritable, at no cost but time."""

import marshal
import os
import sys
import time
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from deftly.files import cache_folder, write_atomically
from deftly.library.entries import Survey, signature

SMALL_LIBRARY = 100
"""Below this many skills, reading them all is as quick as a cache, and nothing is stored."""

MAX_STORES = 40
MAX_IDLE_SECONDS = 30 * 86_400
_DRAFT_SECONDS = 3_600


def store_for(key: str) -> Path:
    """The folder for one purpose. Other code may read skills differently, so each version has its own."""
    return cache_folder() / "stores" / f"{zlib.crc32(os.fsencode(f'{key} {_code_version()}')):08x}"


def load_survey(folder: str) -> Survey:
    store = store_for(folder)
    try:
        data = memoryview((store / "entries").read_bytes())
        if data[:4] != _checksum(data[4:]):
            return Survey({})
        version, *fields = marshal.loads(data[4:])
    except (OSError, ValueError, EOFError, TypeError):
        return Survey({})
    mark_used(store)
    return Survey(*fields) if version == _code_version() else Survey({})


def save_survey(folder: str, survey: Survey) -> None:
    data = marshal.dumps((_code_version(), *survey))
    with suppress(OSError):
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(store_for(folder) / "entries", _checksum(data) + data, mode=0o600)
    prune()


def mark_used(store: Path) -> None:
    with suppress(OSError):
        os.utime(store)


def prune() -> None:
    """Delete the stores that have lain idle longest, and the drafts that killed writers left."""
    import shutil

    now = time.time()
    with suppress(OSError):
        top = cache_folder() / "stores"
        stores = sorted((now - store.stat().st_mtime, store) for store in top.iterdir())
        for position, (idle, store) in enumerate(stores):
            if position >= MAX_STORES or idle > MAX_IDLE_SECONDS:
                shutil.rmtree(store, ignore_errors=True)
        for draft in top.glob("*/.entries.*.tmp"):
            if now - draft.stat().st_mtime > _DRAFT_SECONDS:
                draft.unlink()


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(4)


@cache
def _code_version() -> str:
    """Taken from the files that read skills, so that it holds for a checkout as for a release."""
    package = Path(__file__).parents[1]
    sources = [package / name for name in ("files.py", "library/entries.py", "library/discovery.py")]
    sources += sorted((package / "skill").glob("*.py"))
    return f"{sys.hexversion} {signature(map(str, sources))}"
