"""The bubblewrap sandbox: an empty file system, into which only what a command may reach is mounted."""

import json
import os
import stat
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from deftly.diagnostics import Refusal
from deftly.shell.git import Elsewhere, repository_elsewhere
from deftly.shell.placeholders import links_restored, placeholder
from deftly.shell.reach import Reach, closed_in_git, real, under
from deftly.shell.toolchains import SYSTEM

# Started by root, bubblewrap keeps every capability unless told otherwise.
ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_KERNEL = ("--proc", "/proc", "--dev", "/dev")
_TMP = Path("/tmp")
_EMPTYING_SECONDS = 10


class _Mount(NamedTuple):
    path: Path
    kind: Literal["write", "read", "empty", "spare", "hidden-file", "link"]
    source: str = ""


class Confinement(NamedTuple):
    reach: Reach
    scratch: Path
    """Becomes /tmp."""
    programs: Sequence[Path] = ()
    network: bool = False
    frozen: bool = False
    """The project is mounted read-only, so its closed paths need no care."""


@cache
def why_unusable(bwrap: str | None) -> str:
    """Empty if a sandbox can start here."""
    if sys.platform != "linux":
        return "the sandbox needs Linux"
    if not bwrap:
        return "bubblewrap is not installed (on Debian or Ubuntu: apt install bubblewrap)"
    try:
        trial = [bwrap, *ISOLATION, "--ro-bind", "/", "/", *_KERNEL, "/bin/sh", "-c", ":"]
        done = subprocess.run(trial, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start ({error})"
    return f"bubblewrap does not start ({done.stderr.decode(errors='replace').strip()})" if done.returncode else ""


@contextmanager
def confine(confinement: Confinement, restored: list[Path]) -> Iterator[tuple[list[str], int]]:
    """bubblewrap's arguments and a descriptor to pass it, valid for the duration.

    Closed links that had to be put back are added to `restored`.
    """
    reach = confinement.reach
    for folder in reach.private:
        if not under(folder, [reach.home]):
            folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        repository = repository_elsewhere(reach)
        closed = [] if confinement.frozen else [*reach.closed(), *(closed_in_git(repository.own) if repository else ())]
        stack.enter_context(links_restored([*closed, reach.root / ".git"], restored))
        held = [each for path in closed if (each := _hold(path, stack))]
        mounts, spots = _arranged(tuple(_mounts(confinement, repository, held)))
        # A link that a command left in /tmp must not lead a mount astray.
        for name in spots:
            if os.path.islink(spot := confinement.scratch / name):
                spot.unlink(missing_ok=True)
        network = ["--share-net"] if confinement.network else []
        report = stack.enter_context(_emptied())
        yield [*ISOLATION, *network, *_KERNEL, *mounts, "--chdir", str(reach.project), "--info-fd", str(report)], report


@contextmanager
def _emptied() -> Iterator[int]:
    """Gives a pipe for bubblewrap's report, and on leaving waits until the sandbox that it names holds no process.

    bubblewrap returns a moment before that, in which a process left behind could take the place of a placeholder.
    """
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    try:
        yield writing
    finally:
        with suppress(OSError, KeyError, ValueError):
            _await_end(json.loads(os.read(reading, 4096))["child-pid"])
        os.close(reading)
        os.close(writing)


def _await_end(first: int) -> None:
    """The first process of a namespace is a zombie, or gone, only when all the others have ended."""
    deadline, pause = time.monotonic() + _EMPTYING_SECONDS, 0.0001
    while time.monotonic() < deadline:
        with open(f"/proc/{first}/stat", "rb") as file:
            if file.read().rpartition(b") ")[2][:1] in b"ZX":
                return
        time.sleep(pause := min(pause * 2, 0.05))


def _hold(path: Path, stack: ExitStack) -> Path | None:
    """What to mount read-only so that `path` stays as it is. A link is held by `links_restored` and by its target."""
    folder = os.path.dirname(path)
    if os.path.islink(path) or os.path.islink(folder):
        return None
    # A link that leads nowhere yet may name a folder that is missing too.
    if not os.path.isdir(folder):
        return path.parent if os.path.lexists(folder) else _hold(path.parent, stack)
    try:
        stack.enter_context(placeholder(path))
    except OSError as error:
        if os.access(folder, os.W_OK):
            raise Refusal(f"Cannot close {path} to the command: {error.strerror}. Check that folder.") from error
        # We cannot create it, and nor can the command, so long as it cannot change the folder's mode.
        return path.parent
    return path


def _mounts(confinement: Confinement, repository: Elsewhere | None, closed: list[Path]) -> Iterator[_Mount]:
    """Of two mounts on one path, the later wins."""
    reach = confinement.reach
    yield from _system()
    yield _Mount(_TMP, "write", os.fspath(confinement.scratch))
    yield from _spare(reach.home)
    if under(reach.home, SYSTEM):
        yield _Mount(reach.home, "empty")
    outside = [*confinement.programs, *([repository.shared] if repository else [])]
    for path in [*outside, *([Path("/etc/resolv.conf")] if confinement.network else [])]:
        yield from _opened(path)
    if repository and not confinement.frozen:
        yield from (_Mount(path, "write") for path in repository.committed_to if real(path) == path and path.exists())
    if reach.root not in reach.private:
        yield _Mount(reach.root, "read" if confinement.frozen else "write")
    yield from (_hidden(path) for path in reach.private if path.exists() and path.parent != path)
    for path in reach.read_only:
        yield from _opened(path)
    yield from (_Mount(path, "write") for path in reach.writable if path.exists())
    yield from (_Mount(path, "read") for path in closed)
    yield from (_hidden(path) for path in reach.hidden if path.exists())


@lru_cache(maxsize=8)
def _spare(home: Path) -> tuple[_Mount, ...]:
    """Where programs keep what can be lost. Any other write that would be lost fails instead."""
    return tuple(_Mount(home / name, "spare") for name in (".cache", ".config", ".local", ".npm"))


@cache
def _system() -> tuple[_Mount, ...]:
    mounts = [mount for folder in SYSTEM for mount in _opened(folder)]
    # Run by root, or by a member of `shadow`, a command could read what /etc keeps from other users.
    for folder in ("/etc", "/etc/ssh", "/etc/ssl"):
        for path in Path(folder).glob("*"):
            status = path.lstat()
            secret = not status.st_mode & stat.S_IROTH and status.st_size and os.access(path, os.R_OK)
            mounts += [_hidden(path)] if secret else []
    return tuple(mounts)


def _opened(path: Path) -> Iterator[_Mount]:
    """A read-only mount of what `path` leads to, and the links on the way there."""
    if not os.path.exists(path):
        return
    here, remaining, linked = path.anchor, list(path.parts[1:]), False
    while remaining:
        step = os.path.normpath(os.path.join(here, remaining.pop(0)))
        if os.path.islink(step):
            yield _Mount(Path(step), "link", target := os.readlink(step))
            remaining[:0], linked = Path(target).parts, True
        else:
            here = step
    yield _Mount(Path(here) if linked or ".." in path.parts else path, "read")


@lru_cache(maxsize=64)
def _arranged(mounts: tuple[_Mount, ...]) -> tuple[list[str], list[str]]:
    """The arguments for these mounts, and the names that they take up in /tmp."""
    kept = _needed(mounts)
    arguments, sealed = [], []
    for mount in kept:
        path = os.fspath(mount.path)
        if mount.kind == "link":
            arguments += ["--symlink", mount.source, path]
        elif mount.kind in ("read", "write"):
            arguments += ["--ro-bind" if mount.kind == "read" else "--bind", mount.source or path, path]
        elif mount.kind == "hidden-file":
            arguments += ["--ro-bind", os.devnull, path]
        else:
            arguments += ["--tmpfs", path]
            sealed += ["--remount-ro", path] if mount.kind == "empty" else []
    spots = [mount.path.name for mount in kept if mount.path.parent == _TMP]
    return [*arguments, *sealed, "--remount-ro", "/"], spots


def _needed(mounts: Sequence[_Mount]) -> list[_Mount]:
    """Outer before inner, without those that change nothing, and with every folder above a closed path pinned."""
    kept: dict[Path, _Mount] = {}
    for mount in sorted({mount.path: mount for mount in mounts}.values(), key=lambda mount: len(mount.path.parts)):
        outer = next((kept[folder] for folder in mount.path.parents if folder in kept), None)
        if outer and outer.source and mount.path.parent != _TMP:
            # Mount points are made in a fresh folder, never among what commands have left in /tmp.
            outer = kept.setdefault(top := _TMP / mount.path.parts[2], _Mount(top, "empty"))
        if not outer or outer.source or outer.kind not in ("read", "write"):
            # Nothing of the host shows here, so there is nothing to hide.
            if mount.kind not in ("empty", "hidden-file"):
                kept[mount.path] = mount
        elif mount.kind not in ("link", "spare", outer.kind):
            # A mount point cannot be renamed, so a closed path cannot be carried off inside its folder.
            between = [folder for folder in reversed(mount.path.parents) if under(folder, [outer.path])][1:]
            kept |= {folder: _Mount(folder, "write") for folder in between if outer.kind == "write"}
            kept[mount.path] = mount
    return list(kept.values())


def _hidden(path: Path) -> _Mount:
    return _Mount(path, "empty" if path.is_dir() else "hidden-file")
