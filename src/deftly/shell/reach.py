"""Which files commands and file tools may touch. The sandbox and the permission checks both work from this."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from deftly.files import StrPath, cache_folder, claude_folder, state_folder

LOCK_FILE = "deftly.lock"
CLOSED = (".claude", ".agents", ".mcp.json", ".envrc", LOCK_FILE)
# Besides hooks and config: the places from which git would take other hooks and another config.
CLOSED_IN_GIT = ("hooks", "config", "commondir")
CLOSED_IN_GIT_IF_USED = ("config.worktree", "modules", "worktrees")


def real(path: StrPath) -> Path:
    return Path(os.path.realpath(path))


def closed_paths(root: Path, project: Path) -> list[Path]:
    """The paths that nothing may change or create, because they grant rights or run by themselves."""
    folders = [folder for folder in (project, *project.parents) if folder.is_relative_to(root)]
    closed = [folder / name for folder in folders for name in CLOSED]
    git = root / ".git"
    if (git / "HEAD").exists():
        closed += [git / name for name in CLOSED_IN_GIT]
        closed += [git / name for name in CLOSED_IN_GIT_IF_USED if os.path.lexists(git / name)]
    else:
        closed.append(git)
    linked = [real(link) for path in closed for link in _links_in(path)]
    return list(dict.fromkeys([*closed, *(path for path in linked if path.is_relative_to(root) and path != root)]))


def _links_in(path: Path) -> Iterator[StrPath]:
    if path.is_symlink() or path.parent.is_symlink():
        yield path
    try:
        with os.scandir(path) as entries:
            yield from (entry.path for entry in entries if entry.is_symlink())
    except OSError:
        return


class Reach(NamedTuple):
    """Every path is real, except that `read_only` keeps the spelling by which commands will know a folder."""

    root: Path
    project: Path
    home: Path
    hidden: tuple[Path, ...] = ()
    read_only: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    """Folders that the user opened, besides the project."""

    @classmethod
    def of(cls, root: StrPath, project: StrPath, hidden: Iterable[StrPath] = ()) -> "Reach":
        home, top = real(Path.home()), real(root)
        # A repository of dotfiles in the home folder does not make every folder below it one project.
        if home.is_relative_to(top) or not real(project).is_relative_to(top):
            top = real(project)
        return cls(top, real(project), home, tuple(map(real, hidden)))

    @property
    def holds_home(self) -> bool:
        return self.home.is_relative_to(self.root)

    @property
    def private(self) -> list[Path]:
        """Folders that stay shut even when they lie inside the project."""
        own = [real(folder) for folder in (state_folder(), cache_folder(), claude_folder())]
        inside = [
            path for path in own if path.is_relative_to(self.root) and path not in (self.root, self.root / ".claude")
        ]
        return [*([self.home] if self.holds_home else []), *inside]

    def in_project(self, path: Path) -> bool:
        """The root of the file system is no project."""
        return self.root.parent != self.root and path.is_relative_to(self.root) and not _under(path, self.private)

    def why_unreadable(self, path: StrPath) -> str:
        """Empty if it can be read. A relative path starts at the project."""
        target = real(self.project / path)
        if _under(target, self.hidden):
            return "is not available here"
        if self.in_project(target) or _under(target, [*map(real, self.read_only), *self.writable]):
            return ""
        if target.is_relative_to(self.root):
            return "is in the home folder or deftly's own, which stay closed; start deftly in a project's folder"
        return "is outside the project" + (" once links are followed" if target != self.project / path else "")

    def why_unwritable(self, path: StrPath) -> str:
        target = real(self.project / path)
        if reason := self.why_unreadable(target):
            return self.why_unreadable(path) or reason
        if self._is_closed(target) or self._is_closed(Path(os.path.normpath(self.project / path))):
            return "is closed, because it grants rights or runs by itself; only the user can change it"
        opened = [folder for folder in self.writable if target.is_relative_to(folder)]
        opened += [self.root] if self.in_project(target) else []
        shut = [folder for folder in map(real, self.read_only) if target.is_relative_to(folder)]
        if max((len(folder.parts) for folder in shut), default=0) >= max((len(f.parts) for f in opened), default=0):
            return "is read-only: it belongs to a skill, or was opened only for reading"
        return ""

    def _is_closed(self, path: Path) -> bool:
        if not path.is_relative_to(self.root):
            return _under(path, [real(state_folder()), real(cache_folder())])
        # By name at any depth and in any letter case, which a sandbox cannot do for paths that do not exist yet.
        parts = [part.casefold().rstrip(". ") for part in path.relative_to(self.root).parts]
        below_git = parts[parts.index(".git") + 1 :] if ".git" in parts else None
        if below_git is not None and (not below_git or below_git[0] in CLOSED_IN_GIT + CLOSED_IN_GIT_IF_USED):
            return True
        return any(part in CLOSED for part in parts) or _under(path, closed_paths(self.root, self.project))


def _under(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
