"""Which files commands and file tools may touch. The sandbox and the permission checks both work from this."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from deftly.files import StrPath, cache_folder, claude_folder, state_folder
from deftly.skill import Skill

LOCK_FILE = "deftly.lock"
CLOSED = (".claude", ".agents", ".mcp.json", ".envrc", LOCK_FILE)
# Besides hooks and config: the places from which git would take other hooks and another config.
CLOSED_IN_GIT = ("hooks", "config", "commondir")
CLOSED_IN_GIT_IF_USED = ("config.worktree", "modules", "worktrees")


def real(path: StrPath) -> Path:
    return Path(os.path.realpath(path))


def closed_paths(root: Path, project: Path) -> list[Path]:
    """The paths that nothing may change or create, because they grant rights or run by themselves."""
    fixed, git, in_git, in_git_if_used = _candidates(root, project)
    if os.path.exists(os.path.join(git, "HEAD")):
        closed = [*fixed, *in_git, *filter(os.path.lexists, in_git_if_used)]
    else:
        closed = [*fixed, git]
    linked = [real(link) for path in closed for link in _links_in(path)]
    return list(dict.fromkeys([*closed, *(path for path in linked if under(path, [root]) and path != root)]))


@lru_cache(maxsize=64)
def _candidates(root: Path, project: Path) -> tuple[list[Path], Path, list[Path], list[Path]]:
    fixed = [folder / name for folder in (project, *project.parents) if under(folder, [root]) for name in CLOSED]
    git = root / ".git"
    return fixed, git, [git / name for name in CLOSED_IN_GIT], [git / name for name in CLOSED_IN_GIT_IF_USED]


def _links_in(path: Path) -> Iterator[StrPath]:
    if os.path.islink(path) or os.path.islink(os.path.dirname(path)):
        yield path
    if os.path.isdir(path):
        with suppress(OSError), os.scandir(path) as entries:
            yield from (entry.path for entry in entries if entry.is_symlink())


class Reach(NamedTuple):
    """Every path is real, except that `read_only` keeps the spelling by which commands will know a folder."""

    root: Path
    project: Path
    home: Path
    private: tuple[Path, ...] = ()
    """Folders inside the project that stay shut: the home folder, and deftly's own."""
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
        own = [real(folder) for folder in (state_folder(), cache_folder(), claude_folder())]
        private = [home, *(path for path in own if path not in (top, top / ".claude"))]
        # The root of the file system is no project: it would bring the host's processes, devices and sockets along.
        private = [top] if top.parent == top else [path for path in private if under(path, [top])]
        return cls(top, real(project), home, tuple(private), tuple(map(real, hidden)))

    @property
    def holds_home(self) -> bool:
        return under(self.home, [self.root])

    def in_project(self, path: Path) -> bool:
        return under(path, [self.root]) and not under(path, self.private)

    def parts_of(self, skill: Skill) -> list[Path]:
        """What is readable, and not writable, while a skill is loaded."""
        folders = [skill.origin.plugin_root, "" if skill.is_command else skill.folder]
        own = [Path(os.path.abspath(folder)) for folder in folders if folder]
        # A skill that is the whole project cannot be all read-only, and must not open the home folder.
        own = [path for path in own if not under(self.project, [real(path)]) and not under(self.home, [real(path)])]
        # A command may have repointed a link on the way, so the skill has to be there still.
        if not os.path.isfile(skill.file):
            return []
        return own or ([real(skill.file)] if self.in_project(real(skill.file)) else [])

    def why_unreadable(self, path: StrPath) -> str:
        """Empty if it can be read. A relative path starts at the project."""
        target = real(self.project / path)
        if under(target, self.hidden):
            return "is not available here"
        if self.in_project(target) or under(target, [*map(real, self.read_only), *self.writable]):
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
            return under(path, [real(state_folder()), real(cache_folder())])
        # By name at any depth and in any letter case, which a sandbox cannot do for paths that do not exist yet.
        parts = [part.casefold().rstrip(". ") for part in path.relative_to(self.root).parts]
        below_git = parts[parts.index(".git") + 1 :] if ".git" in parts else None
        if below_git is not None and (not below_git or below_git[0] in CLOSED_IN_GIT + CLOSED_IN_GIT_IF_USED):
            return True
        return any(part in CLOSED for part in parts) or under(path, closed_paths(self.root, self.project))


def under(path: Path, folders: Iterable[Path]) -> bool:
    """Whether `path` is one of `folders` or lies in one, by spelling alone. Many times faster than pathlib's own."""
    text = os.path.normcase(path) + os.sep
    return any(text.startswith(os.path.normcase(folder).rstrip(os.sep) + os.sep) for folder in folders)
