"""From the paths that a user names to the skills in them, with those that are shadowed or do not load."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from deftly.diagnostics import DeftlyError, Diagnostic
from deftly.files import StrPath
from deftly.library import Catalog
from deftly.library.discovery import Discovery, Progress
from deftly.library.origins import find_root, given_origins
from deftly.library.plugins import MANIFEST
from deftly.library.trust import Trust
from deftly.skill import Origin, Skill

_HOST_FOLDERS = (".claude/skills", ".agents/skills", ".claude/commands")


class Selection(NamedTuple):
    skills: list[Skill]
    """One that did not load has an empty description, and its `read()` raises `BadFile`."""
    diagnostics: list[Diagnostic]
    """What discovery had to say."""


def select_library(library: Catalog) -> Selection:
    return _with_unloadable([*library.skills, *library.shadowed], library.diagnostics)


def select_paths(paths: Sequence[StrPath], *, trust: bool = False, progress: Progress | None = None) -> Selection:
    """Each path is a skill's folder or any file in one, a command file, a folder of skills or a repository.

    The skills need not be meant for one library, so a name that two of them share is no fault.
    """
    project = Path(os.path.realpath("."))
    root = find_root(project)
    places = [_place(path) for path in paths]
    discovery = Discovery(Trust(assumed=trust), {}, progress)
    discovery.search(origin for place in places for origin in _origins(place, project, root))
    # Discovery stops at a plugin's own parts, but a repository that is a plugin may hold other skills too.
    beside = [child for place in places if (place / MANIFEST).exists() for child in _subfolders(place)]
    discovery.search(given_origins(beside, project, root))

    # In a repository, loose Markdown and deep folders are ordinary.
    repositories = tuple(f"{place}{os.sep}" for place in places if _is_repository(place))
    diagnostics = [
        found
        for found in discovery.diagnostics
        if not (found.code in ("loose-file", "too-deep") and found.path.startswith(repositories))
    ]
    # A repository may link one SKILL.md into a folder for each host. Its bundled files are beside the real one.
    moved = {
        skill.file: real
        for skill in discovery.skills
        if skill.file.startswith(repositories)
        and os.path.islink(skill.file)
        and (real := os.path.realpath(skill.file)).startswith(repositories)
        and real.endswith(f"{os.sep}SKILL.md")
    }
    selection = _with_unloadable(
        [skill._replace(file=moved[skill.file]) if skill.file in moved else skill for skill in discovery.skills],
        [found._replace(path=moved.get(found.path, found.path)) for found in diagnostics],
    )
    if not selection.skills and all(found.severity == "info" for found in diagnostics):
        names = ", ".join(map(str, paths))
        raise DeftlyError(f"No skills were found in {names}. A skill is a folder that holds a SKILL.md.")
    return selection


def _place(given: StrPath) -> Path:
    """The folder to search, or the command file."""
    path = Path(os.path.abspath(os.path.expanduser(given)))
    if not os.path.lexists(path):
        raise DeftlyError(f"{given} does not exist. Give a skill, a folder of skills or a repository.")
    if path.name.lower() == "skill.md":
        return path.parent
    if path.is_dir() or _holds_commands(path):
        return path
    for folder in path.parents:
        if (folder / "SKILL.md").exists() or (folder / "skill.md").exists():
            return folder
    raise DeftlyError(f"{given} is not part of a skill. Give a SKILL.md, or a folder that holds skills.")


def _holds_commands(path: Path) -> bool:
    return any(
        folder.name == "commands" and (folder.parent.name == ".claude" or (folder.parent / MANIFEST).exists())
        for folder in (path, *path.parents)
    )


def _origins(place: Path, project: Path, root: Path) -> Iterator[Origin]:
    [origin] = given_origins([place if place.is_dir() else place.parent], project, root)
    for part in [place / part for part in _HOST_FOLDERS] + [place / "commands"] * (place.name == ".claude"):
        yield origin._replace(folder=str(part), commands=part.name == "commands")
    yield origin._replace(folder=str(place), commands=_holds_commands(place))


def _subfolders(folder: Path) -> list[Path]:
    return sorted(
        child
        for child in folder.iterdir()
        if child.is_dir() and not child.is_symlink() and child.name[0] != "." and child.name != "node_modules"
    )


def _is_repository(place: Path) -> bool:
    return any(os.path.exists(place / mark) for mark in (".git", ".claude", ".agents", ".claude-plugin", "skills"))


def _with_unloadable(skills: list[Skill], diagnostics: list[Diagnostic]) -> Selection:
    files = [Path(found.path) for found in diagnostics if found.severity == "error"]
    unloadable = [
        Skill(file.parent.name, str(file), Origin(str(file.parent), "given", str(file.parent)), "")
        for file in dict.fromkeys(files)
        if file.name.lower() == "skill.md"
    ]
    return Selection(skills + unloadable, diagnostics)
