"""How far the user has widened the sandbox, skill by skill. It is kept where no project or command can write."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from deftly.diagnostics import BadFile, Refusal
from deftly.files import cache_folder, claude_folder, read_json, state_folder, write_atomically
from deftly.shell.reach import real, under
from deftly.skill import Skill

FORMAT_VERSION = 1
# They would act on bubblewrap itself, or undo what the sandbox sets.
_RESERVED = re.compile(r"LD_.*|PATH|HOME|TMPDIR")


class Allowance(NamedTuple):
    network: bool = False
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    """Names only. The values come from deftly's environment when a command runs."""
    packages: tuple[str, ...] = ()
    """The requirements that the user agreed to install."""

    def plus(self, other: "Allowance") -> "Allowance":
        lists = (tuple(dict.fromkeys(a + b)) for a, b in zip(self[1:], other[1:], strict=True))
        return Allowance(self.network or other.network, *lists)

    def minus(self, other: "Allowance") -> "Allowance":
        lists = (tuple(item for item in a if item not in b) for a, b in zip(self[1:], other[1:], strict=True))
        return Allowance(self.network and not other.network, *lists)

    def options(self) -> list[str]:
        """As `deftly allow` takes them."""
        named = zip(("--read", "--write", "--env", "--package"), self[1:], strict=True)
        return ["--network"] * self.network + [word for name, items in named for item in items for word in (name, item)]


def key_of(skill: Skill) -> str:
    """A place, not a name: another project's skill of the same name gets nothing."""
    return os.path.realpath(skill.file if skill.is_command else skill.folder)


def read_allowances() -> dict[str, Allowance]:
    if not os.path.exists(_file()):
        return {}
    data = read_json(_file())
    try:
        if data["version"] != FORMAT_VERSION:
            raise ValueError
        return {
            key: Allowance(entry["network"] is True, *(tuple(map(str, entry[name])) for name in Allowance._fields[1:]))
            for key, entry in data["skills"].items()
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        message = "This is not a record that this deftly can read. Upgrade deftly, or delete it and allow again."
        raise BadFile("allowances-unreadable", str(_file()), 1, message) from error


def allowance_of(skill: Skill) -> Allowance:
    allowances = read_allowances()
    return allowances.get(key_of(skill), Allowance()) if allowances else Allowance()


def check(more: Allowance) -> None:
    """Raises `Refusal` at anything that cannot be allowed."""
    for path in (*more.read, *more.write):
        if not os.path.exists(path):
            raise Refusal(f"{path} does not exist. Check the spelling, or create it first.")
    for name in more.variables:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or _RESERVED.fullmatch(name):
            shown = name.partition("=")[0]
            raise Refusal(f"{shown} cannot be passed on. Give a variable's name alone, other than PATH, HOME or LD_*.")
    own = [real(folder) for folder in (state_folder(), cache_folder(), claude_folder())]
    for folder in map(Path, more.write):
        if under(folder, own) or any(under(each, [folder]) for each in own):
            raise Refusal(f"Writing to {folder} would let the skill change what it is allowed. Name a narrower folder.")


def widen(skill: Skill, more: Allowance) -> None:
    check(more)
    _change(key_of(skill), lambda allowance: allowance.plus(more))


def set_packages(skill: Skill, packages: tuple[str, ...]) -> None:
    _change(key_of(skill), lambda allowance: allowance._replace(packages=packages))


def narrow(key: str, less: Allowance | None = None) -> None:
    """Takes back `less`, or everything."""
    _change(key, lambda allowance: Allowance() if less is None else allowance.minus(less))


def _file() -> Path:
    return state_folder() / "allowances.json"


def _change(key: str, change: Callable[[Allowance], Allowance]) -> None:
    import json

    from filelock import FileLock

    _file().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(_file().with_suffix(".lock")):
        allowances = read_allowances()
        allowances[key] = change(allowances.get(key, Allowance()))
        skills = {key: allowance._asdict() for key, allowance in allowances.items() if any(allowance)}
        write_atomically(_file(), json.dumps({"version": FORMAT_VERSION, "skills": skills}, indent=1).encode(), 0o600)
