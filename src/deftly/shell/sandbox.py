"""The bubblewrap sandbox: an empty file system, into which only what a command may reach is mounted."""

import os
import stat
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from deftly.diagnostics import Refusal
from deftly.shell.git import shared_folder
from deftly.shell.placeholders import links_restored, placeholder
from deftly.shell.reach import Reach, closed_paths, real
from deftly.shell.toolchains import SYSTEM

# Started by root, bubblewrap keeps every capability unless told otherwise.
ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_KERNEL = ("--proc", "/proc", "--dev", "/dev")
_TMP = Path("/tmp")


class _Mount(NamedTuple):
    path: Path
    kind: Literal["write", "read", "empty", "hidden", "link"]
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
def confine(confinement: Confinement, restored: list[Path]) -> Iterator[list[str]]:
    """bubblewrap's arguments, valid for the duration. Closed links that had to be put back are added to `restored`."""
    reach = confinement.reach
    with ExitStack() as stack:
        closed = (
            [] if confinement.frozen else [p for p in closed_paths(reach.root, reach.project) if reach.in_project(p)]
        )
        stack.enter_context(links_restored([*closed, reach.root / ".git"], restored))
        closed = [path for path in closed if real(path) == path and path.parent.is_dir()]
        for path in closed:
            try:
                stack.enter_context(placeholder(path))
            except OSError as error:
                # Where we cannot create it, neither can the command, once the folder's mode is out of its reach.
                if os.access(path.parent, os.W_OK):
                    raise Refusal(f"Cannot close {path} to the command: {error.strerror}.") from error
                closed = [path.parent if each == path else each for each in closed]
        yield _arguments(confinement, closed)


def _arguments(confinement: Confinement, closed: list[Path]) -> list[str]:
    arguments = [*ISOLATION, *(["--share-net"] if confinement.network else []), *_KERNEL]
    sealed = []
    for mount in _arranged(list(_mounts(confinement, closed)), confinement.scratch):
        path = os.fspath(mount.path)
        if mount.kind == "link":
            arguments += ["--symlink", mount.source, path]
        elif mount.kind in ("read", "write"):
            arguments += ["--ro-bind" if mount.kind == "read" else "--bind", mount.source or path, path]
        elif mount.kind == "hidden" and not mount.path.is_dir():
            arguments += ["--ro-bind", os.devnull, path]
        else:
            arguments += ["--tmpfs", path]
            sealed += ["--remount-ro", path] if mount.kind == "hidden" else []
    home = [] if confinement.reach.holds_home else ["--dir", os.fspath(confinement.reach.home)]
    return [*arguments, *home, *sealed, "--chdir", os.fspath(confinement.reach.project)]


def _mounts(confinement: Confinement, closed: list[Path]) -> Iterator[_Mount]:
    """Of two mounts on one path, the later wins."""
    reach = confinement.reach
    yield from _system()
    yield _Mount(_TMP, "write", os.fspath(confinement.scratch))
    if any(reach.home.is_relative_to(folder) for folder in SYSTEM) or reach.home.is_relative_to(_TMP):
        yield _Mount(reach.home, "empty")
    outside = [*confinement.programs, *filter(None, [shared_folder(reach.root)])]
    for path in [*outside, *([Path("/etc/resolv.conf")] if confinement.network else [])]:
        yield from _opened(path)
    # All of / would bring the host's processes, devices and sockets with it.
    if reach.root.parent != reach.root:
        yield _Mount(reach.root, "read" if confinement.frozen else "write")
    yield from (_Mount(path, "hidden") for path in reach.private if path.exists())
    for path in reach.read_only:
        yield from _opened(path)
    yield from (_Mount(path, "write") for path in reach.writable if path.exists())
    yield from (_Mount(path, "read") for path in closed)
    yield from (_Mount(path, "hidden") for path in reach.hidden if path.exists())


@cache
def _system() -> tuple[_Mount, ...]:
    mounts = [mount for folder in SYSTEM for mount in _opened(folder)]
    # Run by root, or by a member of `shadow`, a command could read what /etc keeps from other users.
    for folder in ("/etc", "/etc/ssh", "/etc/ssl"):
        for path in Path(folder).glob("*"):
            status = path.lstat()
            secret = not status.st_mode & stat.S_IROTH and status.st_size and os.access(path, os.R_OK)
            mounts += [_Mount(path, "hidden")] if secret else []
    return tuple(mounts)


def _opened(path: Path) -> Iterator[_Mount]:
    """A read-only mount of what `path` leads to, and the links on the way there."""
    if not os.path.exists(path):
        return
    here, remaining = Path(path.anchor), list(path.parts[1:])
    while remaining:
        step = Path(os.path.normpath(here / remaining.pop(0)))
        if os.path.islink(step):
            yield _Mount(step, "link", target := os.readlink(step))
            remaining[:0] = Path(target).parts
        else:
            here = step
    yield _Mount(here, "read")


def _arranged(mounts: list[_Mount], scratch: Path) -> list[_Mount]:
    """Outer before inner, without those that change nothing, and with every folder above a mount pinned."""
    kept: dict[Path, _Mount] = {}
    for mount in sorted({mount.path: mount for mount in mounts}.values(), key=lambda mount: len(mount.path.parts)):
        outer = next((kept[folder] for folder in mount.path.parents if folder in kept), None)
        if outer and outer.source and mount.path.parent != _TMP:
            # What commands leave in /tmp must not become a way for a later mount to be led astray.
            outer = kept.setdefault(top := _TMP / mount.path.parts[2], _Mount(top, "empty"))
        shown = bool(outer and outer.kind in ("read", "write") and not outer.source)
        if mount.kind == "hidden" and not shown:
            continue
        if shown and outer and mount.kind in ("link", outer.kind):
            continue
        if shown and outer and outer.kind == "write":
            # A mount point cannot be renamed, so a closed path cannot be carried off inside its folder.
            between = [folder for folder in reversed(mount.path.parents) if folder.is_relative_to(outer.path)]
            kept |= {folder: _Mount(folder, "write") for folder in between[1:]}
        kept[mount.path] = mount
    for path in kept:
        if path.parent == _TMP and (spot := scratch / path.name).is_symlink():
            spot.unlink(missing_ok=True)
    return list(kept.values())
