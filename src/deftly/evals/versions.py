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
from deftly.files import read_bytes
from deftly.skill import Origin, Skill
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
        """`answers` lie outside `evals/`, yet stay behind. A plugin's skill comes with the whole plugin."""
        top = Path(os.path.realpath(skill.origin.plugin_root or skill.folder))
        hidden = {path.resolve() for path in answers if top in path.resolve().parents}

        def carried(path: Path) -> bool:
            real = path.resolve()
            return not any(map(real.is_relative_to, hidden)) and not any(
                part in _NOT_CARRIED or part.endswith("-workspace") for part in real.relative_to(top).parts[:-1]
            )

        files = {} if skill.is_command and not skill.origin.plugin else read_files(top, wanted=carried)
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


def from_git(skill: Skill, revision: str, scratch: Path) -> Skill:
    """The skill as it was at `revision`, written under `scratch`."""
    top = Path(os.path.realpath(skill.origin.plugin_root or skill.folder))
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
