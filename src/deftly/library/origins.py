"""The folders that skills come from, in order of precedence."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from deftly.diagnostics import DeftlyError
from deftly.files import StrPath, claude_folder
from deftly.skill import Origin


def find_root(project: Path) -> Path:
    """The top of the git repository around `project`, or else `project`."""
    return next((folder for folder in (project, *project.parents) if os.path.exists(folder / ".git")), project)


def usual_origins(project: Path, root: Path) -> list[Origin]:
    """Any skill beats any command file, personal beats project, nearer beats farther, `.claude` beats `.agents`."""
    chain = [project, *project.parents]
    if os.path.exists(root / ".git"):
        chain = chain[: chain.index(root) + 1]
    bases = [(base, root if base.is_relative_to(root) else base) for base in chain]
    personal = [Origin(str(folder / "skills"), "personal") for folder in (claude_folder(), Path.home() / ".agents")]
    origins = [
        *personal,
        *(origin for base, boundary in bases for origin in project_origins(base, boundary)),
        Origin(str(claude_folder() / "commands"), "personal", commands=True),
        *(Origin(str(base / ".claude/commands"), "project", str(boundary), True) for base, boundary in bases),
    ]
    # A project under the home folder meets the personal folders again on the way up.
    first = {origin.folder: origin for origin in reversed(origins)}
    return [origin for origin in origins if first[origin.folder] is origin]


def project_origins(base: Path, boundary: Path) -> Iterator[Origin]:
    return (Origin(str(base / host / "skills"), "project", str(boundary)) for host in (".claude", ".agents"))


def given_origins(folders: Iterable[StrPath], project: Path, root: Path) -> list[Origin]:
    origins = []
    for given in folders:
        folder = Path(os.path.abspath(project / os.path.expanduser(given)))
        if folder.name.lower() == "skill.md":
            folder = folder.parent
        if not os.path.isdir(folder):
            raise DeftlyError(f"{given} is not a folder. Give a folder that holds skills, or one skill's folder.")
        real = Path(os.path.realpath(folder))
        own_project = real.is_relative_to(root) and not Path.home().is_relative_to(root)
        origins.append(Origin(str(folder), "given", str(root if own_project else real)))
    return origins
