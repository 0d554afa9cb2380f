"""The short list of commands that need no grant. Options are listed, so that an unknown one is never harmless."""

import glob
import os
import re
import shutil
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from deftly.shell.syntax import Script, Word
from deftly.shell.toolchains import search_path

MAX_MATCHES = 10_000
DEVICES = ("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr")


class _Options(NamedTuple):
    flags: str
    valued: str
    """Letters that take a value, which is never a file."""
    long_flags: str
    """Each may carry `=value`."""
    long_valued: str = ""


_DIFF = (
    "stat numstat shortstat dirstat summary compact-summary name-only name-status patch no-patch raw color no-color "
    "word-diff color-words minimal patience histogram unified find-renames find-copies no-renames relative no-prefix "
    "ignore-all-space ignore-space-change ignore-blank-lines ignore-space-at-eol ignore-cr-at-eol function-context "
    "no-ext-diff no-textconv abbrev full-index check exit-code quiet stat-width diff-filter ignore-submodules"
)
_OPTIONS = {
    "ls": _Options(
        "1AaBCcdFfGghiklmnopQqRrSstUuvXx",
        "",
        "all almost-all classify color directory full-time group-directories-first human-readable ignore inode "
        "recursive reverse size sort time time-style",
    ),
    "cat": _Options("AbEensTtuv", "", "number number-nonblank show-all show-ends show-tabs squeeze-blank"),
    "head": _Options("qvz0123456789", "cn", "quiet silent verbose", "bytes lines"),
    "grep": _Options(
        "abcEFGHhIiLlnoPqrsTvwxZz0123456789",
        "ABCem",
        "basic-regexp binary-files byte-offset color colour count extended-regexp files-with-matches "
        "files-without-match fixed-strings ignore-case invert-match line-number line-regexp no-filename no-messages "
        "null only-matching perl-regexp quiet recursive silent text with-filename word-regexp",
        "after-context before-context context exclude exclude-dir include max-count regexp",
    ),
    "date": _Options("Ru", "d", "iso-8601 rfc-3339 rfc-email universal utc", "date"),
    "git status": _Options(
        "bsvz",
        "",
        "ahead-behind branch ignore-submodules ignored long no-ahead-behind no-renames porcelain renames short "
        "show-stash untracked-files verbose",
    ),
    "git diff": _Options("abCMpRsUuWwz0123456789", "GS", f"{_DIFF} cached staged merge-base"),
    "git log": _Options(
        "abCEFgiMmpsUuWwz0123456789",
        "GnS",
        f"{_DIFF} abbrev-commit all all-match ancestry-path boundary branches cherry cherry-mark cherry-pick "
        "decorate first-parent follow format full-history graph invert-grep left-only left-right merges no-decorate "
        "no-merges no-walk not oneline parents pretty regexp-ignore-case relative-date remotes reverse right-only "
        "date-order simplify-by-decoration source tags topo-order walk-reflogs",
        "after author before committer date grep max-count since skip until",
    ),
    "git branch": _Options(
        "ailqrv",
        "",
        "abbrev all color column contains ignore-case list merged no-abbrev no-color no-column no-contains no-merged "
        "remotes show-current verbose",
        "format points-at sort",
    ),
}
# With one of these, what follows `git branch` is a pattern or a commit. Without, it is a branch to create.
_BRANCH_FILTERS = {"l", "list", "contains", "no-contains", "merged", "no-merged"}
_ATTACHED = {"date": r"-I[a-z]*", "git status": r"-u(?:no|normal|all)?"}
_WORDS_ONLY = ("echo", "pwd", "true")
# Bash runs these itself, whatever program of the same name is on PATH.
_BUILTINS = {"time", "command", "exec", "eval", "source", ".", "builtin", "coproc"}


class Looks(NamedTuple):
    """What a read-only command looks at. The caller decides whether it may."""

    paths: tuple[Path, ...] = ()
    recursive: bool = False
    repository: Path | None = None


def changes_nothing(script: Script, folder: Path) -> bool:
    """Whether every part is on the list, so that the project need not be writable."""
    return not script.doubts and all(
        (not command.words or looks(command.words, folder))
        and not any(redirect.writes and redirect.target.text not in DEVICES for redirect in command.redirects)
        for command in script.commands
    )


def looks(words: Sequence[Word], folder: Path) -> Looks | None:
    """None unless this command, started in `folder`, is on the list."""
    name, texts = words[0].text, [word.text for word in words[1:]]
    if not words[0].literal or re.search(r"[/\\]", name):
        return None
    if name in _WORDS_ONLY:
        return _listed(words[1:], folder)
    if name == "printf":
        # `-v` and `%n` assign to a variable, which could be PATH.
        plain = (
            bool(texts)
            and words[1].literal
            and not re.match(r"-v|.*%[^%a-km-zA-Z]*n", texts[0].replace("%%", ""), re.S)
        )
        return _listed(words[2:], folder) if plain and texts[0] != "--" else None
    if texts == ["--version"] and words[1].literal:
        return Looks() if name not in _BUILTINS and shutil.which(name, path=search_path()) else None
    arguments = _expand(words[1:], folder)
    if arguments is None:
        return None
    return _git(arguments, folder) if name == "git" else _program(name, arguments, folder)


def _listed(words: Sequence[Word], folder: Path) -> Looks | None:
    """Even `echo` lists a folder, when it is given a pattern."""
    names = _expand([word for word in words if word.glob], folder)
    return None if names is None else Looks(tuple((folder / name).parent for name in names))


def _expand(words: Sequence[Word], folder: Path) -> list[str] | None:
    """The arguments as the program would get them. A file named like an option then counts as that option."""
    arguments = []
    for word in words:
        if word.glob is not None and not re.search(r"\[[:^=.]|(?:^|/)\.[*?\[]|^/|\.\.", word.glob):
            pattern = re.sub(r"\*+", "*", word.glob)
            matches = list(islice(glob.iglob(pattern, root_dir=folder), MAX_MATCHES + 1))
            if len(matches) > MAX_MATCHES:
                return None
            arguments += sorted(matches) or [word.text]
        elif word.literal:
            arguments.append(word.text)
        else:
            return None
    return arguments


def _split(name: str, arguments: Sequence[str]) -> tuple[set[str], list[str]] | None:
    """The options used and the operands, or None at an option that is not listed."""
    known = _OPTIONS[name]
    used: set[str] = set()
    operands: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            operands += remaining
        elif argument.startswith("--"):
            option, equals, _ = argument[2:].partition("=")
            if option not in (*known.long_flags.split(), *known.long_valued.split()):
                return None
            if option in known.long_valued.split() and not equals and not _is_value(name, next(remaining, "")):
                return None
            used.add(option)
        elif argument.startswith("-") and argument != "-":
            if re.fullmatch(_ATTACHED.get(name, ""), argument):
                continue
            for index, letter in enumerate(argument[1:], 2):
                used.add(letter)
                if letter in known.valued:
                    if index == len(argument) and not _is_value(name, next(remaining, "")):
                        return None
                    break
                if letter not in known.flags:
                    return None
        else:
            operands.append(argument)
    return used, operands


def _is_value(name: str, text: str) -> bool:
    """Git may take an option's value for an option, and BSD's `head` may take it for a file."""
    return bool(re.fullmatch(r"[-+]?\d+[a-zA-Z]*", text)) if name == "head" else not text.startswith("--")


def _program(name: str, arguments: list[str], folder: Path) -> Looks | None:
    if name not in _OPTIONS or " " in name or not (split := _split(name, arguments)):
        return None
    used, operands = split
    if name == "date":
        return Looks() if all(operand.startswith("+") for operand in operands) else None
    if name == "grep" and not used & {"e", "regexp"}:
        operands = operands[1:]
    recursive = name == "grep" and bool(used & {"r", "recursive"})
    default = ["."] if recursive or name == "ls" else []
    return Looks(tuple(folder / operand for operand in operands or default if operand != "-"), recursive)


def _git(arguments: list[str], folder: Path) -> Looks | None:
    while arguments[:1] in (["--no-pager"], ["--no-optional-locks"], ["-P"]) or (
        arguments[:1] == ["-C"] and arguments[1:]
    ):
        folder, arguments = (folder / arguments[1], arguments[2:]) if arguments[0] == "-C" else (folder, arguments[1:])
    name = " ".join(["git", *arguments[:1]])
    if name not in _OPTIONS or not (split := _split(name, arguments[1:])):
        return None
    used, operands = split
    if name == "git branch":
        return Looks((folder,), repository=folder) if not operands or used & _BRANCH_FILTERS else None
    # `%G?` runs gpg. A revision is checked as if it were a path, which does no harm.
    if any("%G" in argument for argument in arguments):
        return None
    return Looks(
        (folder, *(folder / operand.rpartition(":")[2] for operand in operands), *(folder / o for o in operands)),
        repository=folder,
    )


def walk(folder: Path, accept: Callable[[Path], bool]) -> bool:
    """Whether every file below `folder` is accepted. False too if there are too many to look at."""
    files = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
    seen = list(islice(files, 5 * MAX_MATCHES + 1))
    return len(seen) <= 5 * MAX_MATCHES and all(map(accept, seen))
