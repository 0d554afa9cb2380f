"""Keeping closed paths closed while a command runs, in the two cases that a read-only mount cannot cover alone.

A path that does not exist needs something to mount on. Removing that would undo the mount in every sandbox that
uses it, so each user holds a shared lock on it and the last one out removes it. It is known by its mode, so one
that a killed process left behind goes when deftly next starts there.
"""

import _thread
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from deftly.shell.reach import CLOSED, CLOSED_IN_GIT

_MODE = stat.S_ISVTX | 0o555
# Git ignores an empty folder, but fails on these unless they are files that change nothing.
_CONTENT = {"commondir": b".\n", "config": b"", "config.worktree": b""}


@contextmanager
def placeholder(path: Path) -> Iterator[None]:
    """Makes sure that `path` exists for the duration."""
    import fcntl

    descriptor = _claim(path)
    try:
        yield
    finally:
        if descriptor is not None:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(status := os.fstat(descriptor), os.lstat(path)):
                    (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(path)
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            # Closing frees the removed file's disk block, which can take longer than the command did.
            _thread.start_new_thread(os.close, (descriptor,))


def clear_leftovers(folder: Path) -> None:
    """In `folder` and above it. One that a running command holds stays."""
    names = (*CLOSED, ".git", *(f".git/{name}" for name in (*CLOSED_IN_GIT, "config.worktree")))
    for path in (os.path.join(each, name) for each in (folder, *folder.parents) for name in names):
        with suppress(OSError):
            if _is_placeholder(path):
                with placeholder(Path(path)):
                    pass


def _claim(path: Path) -> int | None:
    """A locked descriptor, or None if the path is the user's own."""
    import fcntl

    while True:
        created = False
        if not os.path.lexists(path):
            with suppress(FileExistsError):
                _create(path)
                created = True
        try:
            if not created and not _is_placeholder(path):
                return None
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        except FileNotFoundError:
            continue
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), os.lstat(path)):
                return descriptor
        os.close(descriptor)


def _is_placeholder(path: Path | str) -> bool:
    status = os.lstat(path)
    marked = status.st_mode & (stat.S_ISVTX | stat.S_IWUSR) == stat.S_ISVTX
    return marked and (stat.S_ISDIR(status.st_mode) or (os.path.basename(path) in _CONTENT and status.st_size <= 2))


def _create(path: Path) -> None:
    if path.name not in _CONTENT or not path.with_name("HEAD").exists():
        os.mkdir(path, _MODE)
        return
    draft = path.with_name(f"{path.name}.{os.urandom(6).hex()}")
    try:
        draft.write_bytes(_CONTENT[path.name])
        draft.chmod(_MODE)
        os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def links_restored(paths: Sequence[Path], restored: list[Path]) -> Iterator[None]:
    """Nothing can be mounted on a link, so one that a command replaced is put back, and the replacement set aside."""
    targets = {path: os.readlink(path) for path in paths if path.is_symlink()}
    try:
        yield
    finally:
        for path, target in targets.items():
            if not path.is_symlink() or os.readlink(path) != target:
                with suppress(FileNotFoundError):
                    path.rename(path.with_name(f"refused-{os.urandom(3).hex()}{path.name}"))
                with suppress(FileExistsError):
                    path.symlink_to(target)
                restored.append(path)
