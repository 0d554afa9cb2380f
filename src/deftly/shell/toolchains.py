"""The programs on PATH: which folders they need, so that those under the home folder work without opening it."""

import os
import shutil
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from deftly.shell.reach import Reach, real, under

SYSTEM = tuple(Path("/", name) for name in "usr etc opt bin sbin lib lib32 lib64 nix home/linuxbrew".split())  # noqa: SIM905

# Version managers whose launchers need the whole folder. None of them keeps credentials there.
_MANAGERS = (".pyenv", ".rbenv", ".nodenv", ".asdf", ".nvm", ".volta", ".local/share/mise", ".local/share/uv/python")
# Programs that other programs fetch and look for under the home folder.
_DOWNLOADS = (".rustup", ".local/share/uv/python", ".cache/ms-playwright")
_BESIDE_BIN = ("lib", "lib64", "libexec", "pyvenv.cfg")


def search_path() -> str:
    """PATH without its relative entries, which would find programs in the project."""
    return os.pathsep.join(filter(os.path.isabs, os.environ.get("PATH", os.defpath).split(os.pathsep)))


def host_path(reach: Reach) -> list[str]:
    """The folders of PATH that commands cannot write to."""
    folders = filter(None, search_path().split(os.pathsep))
    return [folder for folder in folders if not any(map(reach.in_project, (Path(folder), real(folder))))]


def host_program(name: str, reach: Reach) -> str | None:
    """A program that deftly runs outside the sandbox. It never comes from a folder that commands can write to."""
    for folder in host_path(reach):
        if (found := shutil.which(name, path=folder)) and not reach.in_project(real(found)):
            return found
    return None


def program_folders(reach: Reach, packages: Path | None) -> list[Path]:
    """What to open for reading, beyond the system's own folders."""
    outside, inside = _on_path(search_path(), reach._replace(read_only=(), writable=()))
    environments = [reach.root / ".venv", reach.project / ".venv", *([packages] if packages else [])]
    found = [*outside, *([packages] if packages else [])]
    for folder in dict.fromkeys([*inside, *(environment / "bin" for environment in environments)]):
        # A command can repoint a link in the project, so it counts only when it leads to a Python installation.
        target = real(folder / "python") if os.path.islink(folder / "python") else None
        if target and target.name.startswith(("python", "pypy")) and any(target.parent.parent.glob("lib/*/os.py")):
            found += [path for path in _installation(target.parent, reach.home) if _may_open(path, reach)]
    return found


@lru_cache(maxsize=64)
def _on_path(path: str, reach: Reach) -> tuple[list[Path], list[Path]]:
    """The folders needed by PATH's entries outside the project, and its entries inside."""
    folders = [Path(entry) for entry in dict.fromkeys(path.split(os.pathsep)) if entry]
    inside = [folder for folder in folders if reach.in_project(folder) or reach.in_project(real(folder))]
    needed = [each for folder in folders if folder not in inside for each in _needed_by(folder, reach.home)]
    needed += [reach.home / name for name in _DOWNLOADS if (reach.home / name).is_dir()]
    return [each for each in dict.fromkeys(needed) if _may_open(each, reach)], inside


def _may_open(path: Path, reach: Reach) -> bool:
    already = reach.in_project(real(path)) or (under(path, SYSTEM) and not under(path, [reach.home]))
    return not already and not under(reach.home, [real(path)])


@lru_cache(maxsize=256)
def _needed_by(folder: Path, home: Path) -> tuple[Path, ...]:
    if (
        not os.access(folder, os.R_OK | os.X_OK)
        or not folder.is_dir()
        or real(folder).parent in (Path("/usr"), Path("/"))
    ):
        return ()
    needed = list(_installation(folder, home))
    if needed[0] == folder:
        # pipx and uv put links here, to environments whose interpreter is a link in turn.
        targets = {real(entry).parent for entry in folder.iterdir() if entry.is_symlink()}
        targets |= {real(target / "python").parent for target in targets}
        needed += [path for target in sorted(targets) if target.name == "bin" for path in _installation(target, home)]
    return tuple(needed)


def _installation(folder: Path, home: Path) -> Iterator[Path]:
    if manager := next((top for top in folder.parents if top.as_posix().endswith(_MANAGERS)), None):
        yield manager
    elif folder.name == "shims" and (folder.parent / "versions").is_dir():
        yield folder.parent
    else:
        yield folder
        if folder.name == "bin" and real(folder.parent) != home:
            yield from (path for name in _BESIDE_BIN if os.path.exists(path := folder.parent / name))
