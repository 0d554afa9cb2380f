"""One version of a skill as a task's agent gets it: a copy with no tests, and so no expected answers."""

import io
import os
import re
import subprocess
import tarfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deftly.diagnostics import DeftlyError
from deftly.evals.folders import File, Files, digests, read_files, write_files
from deftly.files import is_within, read_bytes
from deftly.skill import Origin, Skill
from deftly.skill.bundle import bundled_files
from deftly.skill.editing import with_field

_NOT_CARRIED = {"evals", ".venv", "__pycache__"}


@dataclass(frozen=True)
class Version:
    name: str
    description: str
    files: Files
    file: str
    """The skill's own, among `files`."""
    plugin: str
    is_command: bool
    trusted: bool

    @classmethod
    def of(cls, skill: Skill, name: str, trusted: bool, answers: Collection[Path] = ()) -> "Version":
        """`answers` are places in the skill that lie outside `evals/`, yet stay behind."""
        top = _top(skill)

        def carried(path: Path) -> bool:
            place = path.resolve().relative_to(top)
            return not any(map(place.is_relative_to, answers)) and all(map(_is_carried, place.parts[:-1]))

        files = read_files(top, wanted=carried) if _has_folder(skill) else {}
        own = Path(os.path.realpath(skill.folder), skill.path.name)
        file = own.relative_to(top).as_posix() if own.is_relative_to(top) else own.name
        source = read_bytes(skill.file)
        if not skill.read().user_invocable:  # A trial starts the skill as `/name` does.
            source = with_field(source, skill.file, "user-invocable", "true")
        files[file] = File(source)
        name = re.sub(r"\s+", "-", name)
        return cls(name, skill.description, files, file, skill.origin.plugin, skill.is_command, trusted)

    def inputs(self) -> Any:
        return vars(self) | {"files": digests(self.files)}

    def install(self, parent: Path) -> Skill:
        top = parent / re.sub(r"[^\w.-]", "-", self.plugin or self.name)
        write_files(top, self.files)
        origin = Origin(str(top), "given", str(top), self.is_command, self.plugin, str(top) if self.plugin else "")
        return Skill(self.name, str(top / self.file), origin, self.description)


def places_in(skill: Skill, paths: Collection[Path]) -> list[Path]:
    """Those of `paths` that lie in the skill, from its top, so that they can be found in another version too."""
    top = _top(skill)
    return [real.relative_to(top) for real in map(Path.resolve, paths) if top in real.parents]


def links_left_behind(skill: Skill) -> list[str]:
    """A copy follows a link only to one of the skill's own files."""
    top = _top(skill)
    links = (path for path in bundled_files(top, _is_carried) if path.is_symlink()) if _has_folder(skill) else ()
    lost = (link for link in links if not (link.is_file() and is_within(link, top)))
    return [link.relative_to(top).as_posix() for link in lost if os.path.realpath(link) != os.path.realpath(skill.file)]


def sources(skill: Skill) -> list[Path]:
    """Where a run could find the instructions or the answers, if the sandbox shows the place that the skill is in."""
    return [skill.path, skill.folder / "evals", *(folder / ".git" for folder in skill.path.resolve().parents)]


def from_git(skill: Skill, revision: str, scratch: Path) -> Skill:
    """The skill as it was at `revision`, written under `scratch`."""
    top = _top(skill)
    command = ["git", "-C", str(top), "archive", "--format=tar", "--end-of-options", revision, "."]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise DeftlyError(f"{revision} is neither a skill's folder nor a git revision of {skill.name} ({said}).")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        members = ((member, archive.extractfile(member)) for member in archive if member.isfile())
        write_files(scratch, {each.name: File(file.read(), bool(each.mode & 0o100)) for each, file in members if file})
    file = scratch / Path(os.path.realpath(skill.folder), skill.path.name).relative_to(top)
    if not file.exists():
        raise DeftlyError(f"{skill.name} did not exist at {revision}. Give a later revision, or leave --against out.")
    origin = skill.origin._replace(plugin_root=str(scratch) if skill.origin.plugin else "")
    old = skill._replace(file=str(file), origin=origin)
    return old._replace(description=old.read().description)


def _top(skill: Skill) -> Path:
    """A plugin's skill comes with the whole plugin."""
    return Path(os.path.realpath(skill.origin.plugin_root or skill.folder))


def _has_folder(skill: Skill) -> bool:
    return not skill.is_command or bool(skill.origin.plugin)


def _is_carried(folder: str) -> bool:
    return folder not in _NOT_CARRIED and not folder.endswith("-workspace")
