"""The programs that a skill relies on, read from its text. Nothing is run."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deftly.shell.programs import invocations
from deftly.shell.syntax import parse
from deftly.skill import Document, Skill
from deftly.skill.bundle import bundled_files
from deftly.skill.commands import find_commands

_BUILTINS = frozenset(
    """
    alias bg bind break builtin caller cd command compgen complete continue declare dirs disown echo enable eval exec
    exit export false fc fg for getopts hash help history if jobs kill let local logout mapfile popd printf pushd pwd
    read readarray readonly return set shift shopt source test time times trap true type typeset ulimit umask unalias
    unset wait while
    """.split()  # noqa: SIM905
)
_NAME = re.compile(r"[A-Za-z][\w.+-]*", re.ASCII)
_PROBE = re.compile(r"\b(?:command -v|which|type|hash) +([\w.+-]+)")
_SHEBANG = re.compile(rb"#! *(?:\S*/env +(?:-\S+ +)*|\S*/)([\w.+-]+)")


@dataclass(frozen=True)
class Need:
    program: str
    reason: str
    certain: bool = True
    """False where the skill is only allowed to use it, and may do without."""


class Programs:
    """Looks each program up on `PATH` once."""

    def __init__(self) -> None:
        self._present: dict[str, bool] = {}

    def missing(self, skill: Skill, document: Document) -> list[Need]:
        first: dict[str, Need] = {}
        for need in _needs(skill, document):
            if _NAME.fullmatch(need.program) and need.program not in _BUILTINS and not self._has(need.program):
                first.setdefault(need.program, need)
        return list(first.values())

    def _has(self, program: str) -> bool:
        if program not in self._present:
            self._present[program] = shutil.which(program) is not None
        return self._present[program]


def load_commands(document: Document) -> list[str]:
    """The scripts that run when the skill loads."""
    body = document.body
    return [body[site.script_start : site.script_end].strip() for site in find_commands(body) if site.live]


def hook_commands(document: Document) -> list[str]:
    return [found for found in _under(document.header.get("hooks"), "command") if isinstance(found, str)]


def _needs(skill: Skill, document: Document) -> Iterator[Need]:
    for reason, scripts in (("runs on loading", load_commands(document)), ("runs in a hook", hook_commands(document))):
        yield from (Need(program, reason) for script in scripts for program in _started_by(script))
    # OpenClaw's convention: metadata.<host>.requires.bins.
    for requires in _under(document.header.get("metadata"), "requires"):
        if isinstance(requires, dict) and isinstance(programs := requires.get("bins"), list):
            yield from (Need(str(program), "declared in metadata") for program in programs)
    if not skill.is_command and os.path.isdir(folder := os.path.join(os.path.dirname(skill.file), "scripts")):
        for path in filter(os.path.isfile, bundled_files(Path(folder))):
            with suppress(OSError), open(path, "rb") as file:
                if found := _SHEBANG.match(file.read(200)):
                    yield Need(found[1].decode(), f"runs {path.name}")
    for rule in document.allowed_tools:
        if rule.tool == "Bash" and (granted := re.match(r"([\w.+-]+)(?:[ :]|$)", rule.pattern or "")):
            yield Need(granted[1], "named in allowed-tools", certain=False)


def _started_by(source: str) -> Iterator[str]:
    """Without the script's own functions, and the programs that it looks for before it uses them."""
    script = parse(source)
    own = {*script.functions, *_PROBE.findall(source)}
    started = (invocation.words[0] for invocation in invocations(script))
    return (word.text for word in started if word.literal and word.text not in own)


def _under(value: Any, key: str) -> Iterator[Any]:
    """Every value of that key, at any depth."""
    if isinstance(value, dict) and key in value:
        yield value[key]
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _under(inner, key)
