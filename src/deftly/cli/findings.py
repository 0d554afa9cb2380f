"""What `lint` and `scan` share: the paths that they take, and the formats of what they find."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from deftly.cli import output
from deftly.cli.options import json_option, open_library, skills_option, trust_option
from deftly.diagnostics import BadFile, Diagnostic
from deftly.files import read_text
from deftly.text import columns, counted, one_line

_EXCERPT_CHARS = 110
_LEAD_CHARS = 40


def path_arguments(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `[PATH]...`, `--skills` and `--trust`, and passes the command the `selection` that they describe."""

    @click.argument("paths", nargs=-1, type=click.Path(), metavar="[PATH]...")
    @skills_option
    @trust_option
    @wraps(command)
    def with_selection(paths: Sequence[str], folders: Sequence[str], trust: bool, **options: Any) -> None:
        from deftly.check.selection import select_library, select_paths

        if paths:
            selection = select_paths([*paths, *folders], trust=trust, progress=output.progress)
        else:
            selection = select_library(open_library(folders, trust))
        if not selection.skills and not paths:
            output.note("No skills were found. To check a folder or a repository, give its path.")
        command(selection=selection, **options)

    return with_selection


def format_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--output-format` and `--json`, and passes the command one `output_format`."""

    @click.option(
        "--output-format",
        type=click.Choice(["full", "concise", "json", "github", "sarif"]),
        default="full",
        show_default=True,
        help="How to print the findings.",
    )
    @json_option
    @wraps(command)
    def with_format(output_format: str, as_json: bool, **options: Any) -> None:
        command(output_format="json" if as_json else output_format, **options)

    return with_format


def show(diagnostics: Sequence[Diagnostic], output_format: str, summaries: Mapping[str, str], **extra: Any) -> None:
    """Print findings as the result. `summaries` describes each code, for SARIF; `extra` joins them in JSON."""
    output.progress.clear()
    if output_format == "json":
        output.as_json({"diagnostics": output.diagnostics_json(diagnostics), **extra})
    elif output_format == "sarif":
        output.as_json(_sarif(diagnostics, summaries))
    else:
        render = {"full": _full, "concise": _concise, "github": _github}[output_format]
        for found in diagnostics:
            print(render(found))


def tally(diagnostics: Sequence[Diagnostic]) -> str:
    """Such as `1 error, 2 warnings`."""
    counts = Counter(found.severity for found in diagnostics)
    nouns = ((counts["error"], "error"), (counts["warning"], "warning"), (counts["info"], "note"))
    return ", ".join(counted(number, noun) for number, noun in nouns if number) or "no findings"


# Thousands of findings share a few labels, rulers and paths.
@lru_cache(maxsize=1024)
def _paint(text: str, colour: str) -> str:
    return output.styled(text, fg=colour, bold=True)


@lru_cache(maxsize=4)
def _shown_path(path: str) -> str:
    return one_line(output.short_path(path))


def _place(found: Diagnostic) -> str:
    return f"{_shown_path(found.path)}:{found.line}:{found.column or 1}"


def _label(found: Diagnostic) -> str:
    label = _paint(f"{found.severity}[{found.code}]", output.COLOURS[found.severity])
    return f"{label} [*]" if found.fixable else label


def _concise(found: Diagnostic) -> str:
    return f"{_place(found)}: {_label(found)} {one_line(found.full_message)}"


def _full(found: Diagnostic) -> str:
    margin = " " * len(str(found.line))
    lines = [f"{_label(found)} {one_line(found.message)}", f"{margin}{_paint('-->', 'blue')} {_place(found)}"]
    lines += _excerpt(found, margin)
    if found.help:
        lines.append(f"{_paint('help:', 'cyan')} {one_line(found.help)}")
    return "\n".join(lines) + "\n"


def _excerpt(found: Diagnostic, margin: str) -> Iterator[str]:
    source = _lines(found.path) if found.column else []
    if not 0 < found.line <= len(source):
        return
    line = source[found.line - 1]
    start = found.column - 1
    end = found.end_column - 1 if found.end_line == found.line else len(line)
    left = start - _LEAD_CHARS if end > _EXCERPT_CHARS and start > _LEAD_CHARS else 0
    right = left + _EXCERPT_CHARS
    before, marked, after = map(_visible, (line[left:start], line[start : min(end, right)], line[end:right]))
    before = f"…{before}" if left else before
    bar = _paint(f"{margin} |", "blue")
    yield bar
    yield f"{_paint(f'{found.line} |', 'blue')} {before}{marked}{after}{'…' * (right < len(line))}"
    carets = _paint("^" * max(columns(marked), 1), output.COLOURS[found.severity])
    yield f"{bar} {' ' * columns(before)}{carets}"


def _visible(text: str) -> str:
    """Invisible characters are spelt out, since one of them may be the very thing that is pointed at."""
    text = text.replace("\t", "    ")
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\u3000" else c.encode("unicode_escape").decode() for c in text)


@lru_cache(maxsize=4)
def _lines(path: str) -> list[str]:
    try:
        return read_text(path).split("\n")
    except BadFile:
        return []


def _github(found: Diagnostic) -> str:
    """A workflow command, which GitHub Actions turns into an annotation."""
    properties: dict[str, object] = {"title": found.code, "file": _relative(found.path).as_posix(), "line": found.line}
    if found.column:
        properties["endLine"] = found.end_line
    if found.column and found.end_line == found.line:
        properties |= {"col": found.column, "endColumn": found.end_column}
    listed = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
    )
    return f"::{'notice' if found.severity == 'info' else found.severity} {listed}::{_escaped(found.full_message)}"


def _escaped(text: str) -> str:
    return one_line(text).replace("%", "%25")


def _relative(path: str) -> Path:
    """From the current folder, where the file lies in it."""
    full, here = Path(path), Path.cwd()
    return full.relative_to(here) if full.is_relative_to(here) else full


def _sarif(diagnostics: Sequence[Diagnostic], summaries: Mapping[str, str]) -> dict[str, Any]:
    from importlib.metadata import version

    codes = sorted({found.code for found in diagnostics})
    rules = [{"id": code, "shortDescription": {"text": summaries.get(code, code)}} for code in codes]
    run = {
        "tool": {"driver": {"name": "deftly", "version": version("deftly"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": list(map(_sarif_result, diagnostics)),
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _sarif_result(found: Diagnostic) -> dict[str, Any]:
    path = _relative(found.path)
    region = {"startLine": found.line}
    if found.column:
        region |= {"startColumn": found.column, "endLine": found.end_line, "endColumn": found.end_column}
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    return {
        "ruleId": found.code,
        "level": "note" if found.severity == "info" else found.severity,
        "message": {"text": found.full_message},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
    }
