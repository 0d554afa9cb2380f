"""Reading a failed command's output for signs that the sandbox was the cause."""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from deftly.diagnostics import BadFile
from deftly.files import cache_folder
from deftly.library.trust import Trust
from deftly.shell import dependencies, prompts
from deftly.shell.allowances import Allowance
from deftly.shell.process import Outcome
from deftly.shell.reach import Reach, real, under
from deftly.shell.toolchains import SYSTEM, program_folders
from deftly.skill import Skill

_NO_NETWORK = re.compile(
    r"Network is unreachable|failure in name resolution|Could not resolve (?:host|proxy)|Name or service not known"
    r"|EAI_AGAIN|ENETUNREACH|ENOTFOUND|NameResolutionError|dns error|no such host|unable to resolve host"
    r"|ERR_INTERNET_DISCONNECTED|ERR_NAME_NOT_RESOLVED|error connecting to|Connection refused|ECONNREFUSED"
    r"|Failed to connect to"
)
_NO_FILE = re.compile(r"No such file|ENOENT|not found|does(?: not|n't) exist", re.IGNORECASE)
_NO_WRITE = re.compile(r"Read-only file system|EROFS|resource busy|cannot (?:create|touch)|nonexistent", re.IGNORECASE)
_PATH = re.compile(r"""(?<!\w)'([^'\n]+)'|"([^"\n]+)"|‘([^’\n]+)’|([^\s:'"‘,;()]+)""")
_NO_MODULE = re.compile(r"No module named '?(\w+)")
_VARIABLE = re.compile(r"\b[A-Z][A-Z\d]*_[A-Z\d_]+\b")
_SECRET = re.compile(r"_(?:TOKEN|KEY|SECRET|PASSWORD)$")
_SET_BY_BASH = ("PWD", "OLDPWD", "SHLVL", "SHELL", "TMPDIR", "_")
_MOST = 3


class Needs(NamedTuple):
    allowance: Allowance
    module: str
    """A Python module that could not be imported."""
    closed: tuple[str, ...]


def needs_of(script: str, outcome: Outcome, reach: Reach, network: bool, passed: Collection[str]) -> Needs:
    """A guess for the user to judge. The output is the command's own word, so nothing is opened on its strength."""
    # Programs seldom quote a path, so a space in the project's would cut it in two.
    output = f"{outcome.stdout}\n{outcome.stderr}".replace(f" {reach.project}/", " ./")
    read, write, closed = [], [], []
    for text, writing in _failed_paths(script, output) if outcome.sandboxed else ():
        path = real(reach.project / text)
        if not reach.why_unreadable(path):
            closed += [text] if writing and reach.why_unwritable(path) else []
        elif writing:
            folder = path if os.path.isdir(path) else path.parent
            write += [str(folder)] if _is_withheld(folder, reach) else []
        elif _is_withheld(path, reach):
            read.append(str(path))
    named = [*_VARIABLE.findall(output), *re.findall(r"\$\{?(\w+)", script)]
    withheld = [name for name in named if name not in (*passed, *_SET_BY_BASH)]
    variables = [name for name in withheld if name in os.environ or _SECRET.search(name)]
    offline = outcome.sandboxed and not network and bool(_NO_NETWORK.search(output))
    module = _NO_MODULE.search(output)
    return Needs(
        Allowance(offline, _few(read), _few(write), _few(variables)), module[1] if module else "", _few(closed)
    )


def advise(needs: Needs, skill: Skill | None, trust: Trust) -> str:
    more = needs.allowance
    named = ["the network"] * more.network + [*more.read, *more.write, *(f"${name}" for name in more.variables)]
    options = more.options()
    if needs.module and skill:
        named.append(f"a package that has the module `{needs.module}`")
        options += ["--dependencies"] if _declares_more(skill) else ["--package", needs.module]
    advice = [prompts.closed(list(needs.closed))] if needs.closed else []
    if named:
        advice.append(prompts.needs_more(named, allow_command(skill, options) if skill else None))
    if skill and any(more) and not trust.covers(skill):
        advice.append(prompts.needs_trust(skill.name))
    return "\n".join(advice)


def allow_command(skill: Skill, options: Iterable[str]) -> str:
    """A skill from a given folder goes by its path, because the usual folders do not know its name."""
    by_path = skill.origin.scope == "given" and not skill.is_command
    return shlex.join(["deftly", "allow", str(skill.folder) if by_path else skill.name, *options])


def _declares_more(skill: Skill) -> bool:
    try:
        return bool(dependencies.missing(skill))
    except BadFile:
        # `deftly allow --dependencies` will say what is wrong with the file.
        return True


def _few(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))[:_MOST]


def _failed_paths(script: str, output: str) -> Iterator[tuple[str, bool]]:
    """Each path in a line of complaint, and whether the command was trying to write it."""
    for line in [line[:2000] for line in output.splitlines() if _NO_FILE.search(line) or _NO_WRITE.search(line)][-20:]:
        line = re.sub(r"^\S+: (?:line \d+: |(?=.*[:'\"]))|\0", "", line)
        for text in map("".join, _PATH.findall(line)):
            redirected = re.search(rf">\s*['\"]?\S*{re.escape(os.path.basename(text))}", script)
            if "/" in text or "." in text:
                yield text, bool(_NO_WRITE.search(line) or redirected)


def _is_withheld(path: Path, reach: Reach) -> bool:
    if under(reach.home, [path]) or path == Path("/tmp") or under(path, reach.hidden):
        return False
    present = [*SYSTEM, *map(Path, ("/dev", "/proc", "/sys")), cache_folder(), *program_folders(reach, None)]
    return os.path.exists(path) and not under(path, map(real, present))
