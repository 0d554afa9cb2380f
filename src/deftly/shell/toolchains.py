"""The programs on PATH: which folders they need, so that those under the home folder work without opening it."""

import os
import shutil
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from deftly.shell.reach import Reach, real

SYSTEM = tuple(
    map(Path, ("/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix", "/home/linuxbrew"))
)

# Version managers whose shims need the whole folder. None of them keeps credentials there.
_MANAGERS = (".pyenv", ".rbenv", ".nodenv", ".asdf", ".nvm", ".volta", ".local/share/mise", ".local/share/fnm")
_DOWNLOADS = (".rustup", ".local/share/uv/python", ".cache/ms-playwright")
_BESIDE_BIN = ("lib", "lib64", "libexec", "pyvenv.cfg")


def search_path() -> str:
    """PATH without its relative entries, which would find programs in the project."""
    return os.pathsep.join(filter(os.path.isabs, os.environ.get("PATH", os.defpath).split(os.pathsep)))


def host_program(name: str, reach: Reach) -> str | None:
    """A program that deftly runs outside the sandbox. It never comes from a folder that commands can write to."""
    for folder in search_path().split(os.pathsep):
        found = shutil.which(name, path=folder)
        if found and not any(map(reach.in_project, (Path(found), real(found)))):
            return found
    return None


def program_folders(reach: Reach, *interpreters: Path) -> list[Path]:
    """What to open for reading, beyond the system's own folders."""
    found: list[Path] = []
    for folder in map(Path, search_path().split(os.pathsep)):
        if reach.in_project(folder) or reach.in_project(real(folder)):
            interpreters += (folder / "python",)
        elif folder.is_absolute():
            found += _needed_by(folder, reach.home)
    for link in (*interpreters, reach.root / ".venv/bin/python", reach.project / ".venv/bin/python"):
        # A command can repoint a link in the project, so it only counts when it leads to a Python installation.
        target = real(link)
        if target.name.startswith(("python", "pypy")) and any(target.parent.parent.glob("lib/*/os.py")):
            found += _installation(target.parent, reach.home)
    found += [path for name in _DOWNLOADS if (path := reach.home / name).is_dir()]
    return [
        path
        for path in dict.fromkeys(found)
        if not reach.home.is_relative_to(real(path)) and not reach.in_project(real(path))
    ]


@lru_cache(maxsize=256)
def _needed_by(folder: Path, home: Path) -> tuple[Path, ...]:
    if (
        not folder.is_dir()
        or home.is_relative_to(real(folder))
        or (_is_system(folder) and not folder.is_relative_to(home))
    ):
        return ()
    needed = list(_installation(folder, home))
    if needed[0] == folder:
        # pipx and uv put links here, to environments whose interpreter is a link in turn.
        targets = {real(entry).parent for entry in folder.iterdir() if entry.is_symlink()}
        targets |= {real(target / "python").parent for target in targets}
        needed += [path for target in sorted(targets) if target.name == "bin" for path in _installation(target, home)]
    return tuple(path for path in needed if not _is_system(path) or path.is_relative_to(home))


def _installation(folder: Path, home: Path) -> Iterator[Path]:
    if manager := next((home / name for name in _MANAGERS + _DOWNLOADS if folder.is_relative_to(home / name)), None):
        yield manager
        return
    yield folder
    if folder.name == "bin" and real(folder.parent) != home:
        yield from (path for name in _BESIDE_BIN if (path := folder.parent / name).exists())


def _is_system(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in SYSTEM)
