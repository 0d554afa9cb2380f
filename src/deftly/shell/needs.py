"""Reading a failed command's output for signs that the sandbox was the cause."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from deftly.shell.allowances import Allowance
from deftly.shell.reach import Reach, real
from deftly.shell.toolchains import SYSTEM

_NO_NETWORK = re.compile(
    r"Network is unreachable|failure in name resolution|Could not resolve (?:host|proxy)|Name or service not known"
    r"|EAI_AGAIN|ENETUNREACH|ENOTFOUND|NameResolutionError|dns error|no such host|unable to resolve host"
    r"|ERR_INTERNET_DISCONNECTED|ERR_NAME_NOT_RESOLVED|error connecting to|Connection refused|ECONNREFUSED"
    r"|Failed to connect to",
    re.IGNORECASE,
)
_NO_FILE = re.compile(r"No such file|ENOENT|not found|does(?: not|n't) exist", re.IGNORECASE)
_NO_WRITE = re.compile(r"Read-only file system|EROFS|resource busy|cannot (?:create|touch)|nonexistent", re.IGNORECASE)
_PATH = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|‘([^’\n]+)’|([^\s:'"‘,;()]*[/.][^\s:'",;()]+)""")
_NO_MODULE = re.compile(r"No module named '?(\w+)")
_VARIABLE = re.compile(r"\b[A-Z][A-Z\d]*_[A-Z\d_]+\b|\b[A-Z]{4,}\b")
_SECRET = re.compile(r"TOKEN|KEY|SECRET|PASSWORD|CREDENTIAL")
_MOST = 3


class Needs(NamedTuple):
    allowance: Allowance
    module: str
    """A Python module that could not be imported."""
    closed: list[str]


def needs_of(script: str, output: str, reach: Reach, network: bool, passed: Collection[str]) -> Needs:
    """A guess for the user to judge. The output is the command's own word, so nothing is opened on its strength."""
    read, write, closed = [], [], []
    for text, writing in _failed_paths(script, output):
        path = real(reach.project / text)
        if not reach.why_unreadable(path):
            closed += [text] if writing and reach.why_unwritable(path) else []
        elif writing:
            write += [str(path.parent)] if _is_withheld(path.parent, reach) else []
        elif _is_withheld(path, reach):
            read.append(str(path))
    named = dict.fromkeys([*_VARIABLE.findall(output), *re.findall(r"\$\{?(\w+)", script)])
    variables = [
        name for name in named if name not in passed and (name in os.environ or ("_" in name and _SECRET.search(name)))
    ]
    allowance = Allowance(
        not network and bool(_NO_NETWORK.search(output)),
        tuple(dict.fromkeys(read))[:_MOST],
        tuple(dict.fromkeys(write))[:_MOST],
        tuple(name for name in variables if name not in ("PWD", "OLDPWD", "_", "SHLVL"))[:_MOST],
    )
    module = _NO_MODULE.search(output)
    return Needs(allowance, module[1] if module else "", list(dict.fromkeys(closed))[:_MOST])


def _failed_paths(script: str, output: str) -> Iterator[tuple[str, bool]]:
    """Each path in a line of complaint, and whether the command was trying to write it."""
    for line in [line[:2000] for line in output.splitlines() if _NO_FILE.search(line) or _NO_WRITE.search(line)][-20:]:
        line = re.sub(r"^\S+: line \d+: |\0", "", line)
        for text in map("".join, _PATH.findall(line)):
            yield text, bool(_NO_WRITE.search(line) or re.search(rf">\s*['\"]?{re.escape(text)}", script))


def _is_withheld(path: Path, reach: Reach) -> bool:
    if reach.home.is_relative_to(path) or path == Path("/tmp") or any(map(path.is_relative_to, reach.hidden)):
        return False
    system = [*SYSTEM, *map(Path, ("/dev", "/proc", "/sys"))]
    return os.path.exists(path) and not any(map(path.is_relative_to, system))
