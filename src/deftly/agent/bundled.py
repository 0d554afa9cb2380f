"""Skills name their files from their own folder, and models copy those names as if they were the project's."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from deftly.agent import prompts
from deftly.skill import Skill
from deftly.skill.bundle import bundled_files

_MAX_LISTED = 100
_INTERPRETER = re.compile(r"python[\d.]*|node|bun|deno|tsx|bash|sh|zsh|ruby|perl|uv")


def locate(name: str, project: Path, skills: Sequence[Skill]) -> Path:
    """The project's file of that name, or failing that the latest skill's."""
    own = project / os.path.expanduser(name)
    if os.path.lexists(own):
        return own
    elsewhere = (skill.folder / name for skill in reversed(skills) if not skill.is_command)
    return next(filter(os.path.isfile, elsewhere), own)


def with_scripts_located(command: str, project: Path, skills: Sequence[Skill], readable: Callable[[Path], bool]) -> str:
    """Only a file that is being run is looked for: any other word may name one that is about to be written."""
    from deftly.shell.syntax import parse

    commands = [each for each in parse(command).commands if each.words] if skills else []
    if any(each.words[0].text in ("cd", "pushd") for each in commands):
        return command
    written = {redirect.target.text for each in commands for redirect in each.redirects}
    scripts = [each.words[0] for each in commands if "/" in each.words[0].text]
    for each in commands:
        if _INTERPRETER.fullmatch(os.path.basename(each.words[0].text)):
            scripts += islice((word for word in each.words[1:] if not re.fullmatch(r"-.*|run|python3?", word.text)), 1)
    for word in sorted(scripts, key=lambda word: -word.start):
        if word.literal and word.text not in written and not word.text.startswith("~"):
            path = locate(word.text, project, skills)
            if path != project / word.text and readable(path):
                command = command[: word.start] + shlex.quote(str(path)) + command[word.end :]
    return command


def named_in(text: str, skills: Sequence[Skill]) -> Skill | None:
    """The latest skill whose folder a path or a command mentions."""
    return next((each for each in reversed(skills) if not each.is_command and f"{each.folder}{os.sep}" in text), None)


def inventory(text: str, skills: Sequence[Skill]) -> str:
    """The real files of the skill that `text` missed, or else of the latest, so that the model need not guess again."""
    skill = named_in(text, skills) or next((each for each in reversed(skills) if not each.is_command), None)
    if skill is None:
        return ""
    files = [path.relative_to(skill.folder).as_posix() for path in islice(bundled_files(skill.folder), _MAX_LISTED + 1)]
    files[_MAX_LISTED:] = [prompts.MORE_FILES] if files[_MAX_LISTED:] else []
    return prompts.BUNDLED.format(name=skill.name, folder=skill.folder, files="\n".join(files))
