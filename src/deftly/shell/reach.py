"""Which files commands and file tools may touch. The sandbox and the permission checks both work from this."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from deftly.files import StrPath, cache_folder, claude_folder, state_folder
from deftly.skill import Skill

LOCK_FILE = "deftly.lock"
CLOSED = (".claude", ".agents", ".mcp.json", ".envrc", LOCK_FILE)
# Besides hooks and config: the places from which git would take other hooks and another config.
CLOSED_IN_GIT = ("hooks", "config", "commondir")
CLOSED_IN_GIT_IF_USED = ("config.worktree", "gitdir", "modules", "worktrees")
MAX_SEARCHED_FOLDERS = 5_000


def real(path: StrPath) -> Path:
    return Path(os.path.realpath(path))


def closed_in_git(folder: Path) -> list[Path]:
    """Of a repository's own folder. Where that is a file, or no repository yet, it is closed whole."""
    if not os.path.exists(os.path.join(folder, "HEAD")):
        return [folder]
    always, if_used = _in_git(folder)
    return [*always, *filter(os.path.lexists, if_used)]


def is_still_there(path: Path) -> bool:
    """Whether a closed path exists, or the repository that it is a part of does."""
    return os.path.lexists(path) or os.path.exists(path.with_name("HEAD"))


@lru_cache(maxsize=64)
def _in_git(folder: Path) -> tuple[list[Path], list[Path]]:
    return [folder / name for name in CLOSED_IN_GIT], [folder / name for name in CLOSED_IN_GIT_IF_USED]


@lru_cache(maxsize=64)
def _closed_on_the_way(root: Path, project: Path) -> list[Path]:
    return [folder / name for folder in (project, *project.parents) if under(folder, [root]) for name in CLOSED]


def _links_in(path: Path) -> Iterator[StrPath]:
    if os.path.islink(path) or os.path.islink(os.path.dirname(path)):
        yield path
    if os.path.isdir(path):
        with suppress(OSError), os.scandir(path) as entries:
            yield from (entry.path for entry in entries if entry.is_symlink())


def _is_searched(entry: os.DirEntry[str]) -> bool:
    """Installed packages and tools' own folders are large, and must stay removable."""
    skipped = entry.name.startswith(".") or entry.name in ("node_modules", "site-packages")
    return not skipped and entry.is_dir(follow_symlinks=False)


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
    also_closed: tuple[Path, ...] = ()

    @classmethod
    def of(cls, root: StrPath, project: StrPath, hidden: Iterable[StrPath] = ()) -> "Reach":
        home, top = real(Path.home()), real(root)
        own = [real(folder) for folder in (state_folder(), cache_folder(), claude_folder())]
        # A repository of dotfiles, in the home folder or ~/.claude, does not make every folder below it one project.
        if home.is_relative_to(top) or top in own or not real(project).is_relative_to(top):
            top = real(project)
        private = [home, *(path for path in own if path != top / ".claude")]
        # The root of the file system is no project: it would bring the host's processes, devices and sockets along.
        private = [top] if top.parent == top else [path for path in private if under(path, [top])]
        return cls(top, real(project), home, tuple(private), tuple(map(real, hidden)))

    def in_project(self, path: Path) -> bool:
        return under(path, [self.root]) and not under(path, self.private)

    def closed(self) -> list[Path]:
        """The paths that nothing may change or create, because they grant rights or run by themselves."""
        closed = [*_closed_on_the_way(self.root, self.project), *closed_in_git(self.root / ".git"), *self.also_closed]
        linked = [real(link) for path in closed for link in _links_in(path)]
        return [path for path in dict.fromkeys([*closed, *linked]) if self.in_project(path) and path != self.root]

    def closed_in_subfolders(self) -> Iterator[Path]:
        """Those that exist now, nearest first: a package's own settings, the hooks of a repository in the project."""
        folders = [self.root] if self.in_project(self.root) else []
        for folder in islice(folders, MAX_SEARCHED_FOLDERS):
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name == ".git":
                        yield from closed_in_git(Path(entry))
                    elif entry.name in CLOSED:
                        yield Path(entry)
                    elif _is_searched(entry) and self.in_project(path := Path(entry)):
                        folders.append(path)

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
            return "is in the home folder or a folder of settings, which stay closed; start deftly in a project"
        linked = target != Path(os.path.normpath(self.project / path))
        return "is outside the project" + (" once links are followed" if linked else "")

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
        return any(part in CLOSED for part in parts) or under(path, self.closed())


def under(path: Path, folders: Iterable[Path]) -> bool:
    """Whether `path` is one of `folders` or lies in one, by spelling alone. Many times faster than pathlib's own."""
    text = os.path.normcase(path) + os.sep
    return any(text.startswith(os.path.normcase(folder).rstrip(os.sep) + os.sep) for folder in folders)
