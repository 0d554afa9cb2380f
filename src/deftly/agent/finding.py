"""Glob and Grep. All that they report passes through `readable`, so what Read may not see, nor may they."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deftly.agent import prompts
from deftly.agent.files import MAX_BYTES, MAX_CHARS
from deftly.diagnostics import BadFile, Refusal
from deftly.files import read_text
from deftly.library.paths import expand_braces
from deftly.text import shorten

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_RESULTS = 250
_MAX_PATTERNS = 64
_SECONDS_PER_MATCH = 5
_LINE_CHARS = 500

Readable = Callable[[Path], bool]


def glob(given: Mapping[str, Any], readable: Readable, stop: threading.Event) -> str:
    found: set[Path] = set()
    for pattern in islice(expand_braces(given["pattern"]), _MAX_PATTERNS):
        parts = Path(pattern).parts
        fixed = next((index for index, part in enumerate(parts) if re.search(r"[*?\[]", part)), len(parts) - 1)
        top, rest = Path(given["path"], *parts[:fixed]), "/".join(parts[fixed:])
        if ".." in parts[fixed:] or not readable(top):
            raise Refusal(f"{pattern} leads to a folder that may not be read. Keep to the project and loaded skills.")
        for path in top.glob(f"{rest}/*" if rest.endswith("**") else rest):
            if stop.is_set():
                break
            if ".git" not in path.relative_to(top).parts[:-1] and os.path.isfile(path):
                found.add(path)
    newest_first = sorted(found, key=lambda path: (-path.stat().st_mtime, path))
    return _capped(map(str, filter(readable, newest_first)), MAX_RESULTS)


def grep(given: Mapping[str, Any], project: Path, readable: Readable, stop: threading.Event) -> str:
    import regex  # Unlike `re`, it can give up on a pattern that would take for ever.
    from pathspec import GitIgnoreSpec

    top, mode = Path(given["path"]), given.get("output_mode", "files_with_matches")
    if mode not in ("files_with_matches", "content", "count"):
        raise Refusal("`output_mode` must be files_with_matches, content or count.")
    if not top.exists():
        raise Refusal(f"{top} does not exist.")
    wanted = GitIgnoreSpec.from_lines(islice(expand_braces(given.get("glob", "*")), _MAX_PATTERNS))
    around = max(given.get("-C", 0), 0)

    def results(pattern: "regex.Pattern[str]") -> Iterator[str]:
        for path in _unignored(top, project) if top.is_dir() else [top]:
            if stop.is_set():
                return
            if path != top and not wanted.match_file(path.relative_to(top)):
                continue
            try:
                text = read_text(path, MAX_BYTES)
            except BadFile:  # Binary files are not searched, and are too common to list.
                if path == top:
                    raise
                continue
            if not pattern.search(text, timeout=_SECONDS_PER_MATCH) or not readable(path):
                continue
            lines = text.removesuffix("\n").split("\n")
            hits = [index for index, line in enumerate(lines) if pattern.search(line, timeout=_SECONDS_PER_MATCH)]
            if mode == "content":
                yield from _excerpts(path, lines, hits, around)
            elif hits:
                yield f"{path}:{len(hits)}" if mode == "count" else str(path)

    try:
        compiled = regex.compile(given["pattern"], regex.MULTILINE | (regex.IGNORECASE if given.get("-i") else 0))
        return _capped(results(compiled), max(given.get("head_limit", 0), 0) or MAX_RESULTS)
    except regex.error as error:
        raise Refusal(f"The pattern is not a regular expression: {error}.") from error
    except TimeoutError as error:
        raise Refusal("The pattern takes too long to match. Write a simpler one.") from error


def _excerpts(path: Path, lines: Sequence[str], hits: Sequence[int], around: int) -> Iterator[str]:
    matched, following = set(hits), 0
    for hit in hits:
        for index in range(max(hit - around, following), following := min(hit + around + 1, len(lines))):
            mark = ":" if index in matched else "-"
            yield f"{path}{mark}{index + 1}{mark}{shorten(lines[index], _LINE_CHARS)}"


def _unignored(top: Path, project: Path) -> Iterator[Path]:
    from pathspec import GitIgnoreSpec

    def rules_in(folder: Path) -> "list[tuple[Path, GitIgnoreSpec]]":
        with suppress(BadFile, ValueError):
            return [(folder, GitIgnoreSpec.from_lines(read_text(folder / ".gitignore").splitlines()))]
        return []

    def ignored(path: Path, rules: "list[tuple[Path, GitIgnoreSpec]]", suffix: str = "") -> bool:
        verdicts = (spec.check_file(path.relative_to(base).as_posix() + suffix).include for base, spec in rules)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    above = [rule for folder in top.parents if folder.is_relative_to(project) for rule in rules_in(folder)]
    inherited = {top: [] if ignored(top, above, "/") else above}  # A folder that is asked for by name is searched.
    for parent, folders, files in os.walk(top):
        folder = Path(parent)
        rules = rules_in(folder) + inherited.pop(folder)
        folders[:] = sorted(name for name in folders if name != ".git" and not ignored(folder / name, rules, "/"))
        inherited |= {folder / name: rules for name in folders}
        yield from (folder / name for name in sorted(files) if not ignored(folder / name, rules))


def _capped(results: Iterable[str], limit: int) -> str:
    shown: list[str] = []
    room = MAX_CHARS
    for result in results:
        if len(shown) == limit or (room := room - len(result) - 1) < 0:
            shown.append(prompts.MORE_RESULTS)
            break
        shown.append(result)
    return "\n".join(shown) or prompts.NO_RESULTS
