"""Results go to standard output and all else to standard error. Nobody's text reaches a terminal as a control code."""

import os
import re
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import click

from deftly.diagnostics import Diagnostic
from deftly.text import columns, counted, one_line

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
COLOURS = {"error": "red", "warning": "yellow", "info": "cyan"}
_BRIEF_DIAGNOSTICS = 5


def printable(text: str) -> str:
    """Control characters spelt out, so that they show and do nothing."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def styled(text: str, stream: TextIO | None = None, **style: Any) -> str:
    """Printable text, in a `click.style` where the stream (standard output by default) shows one."""
    shows_colour = (
        (stream or sys.stdout).isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )
    return click.style(printable(text), **style) if style and shows_colour else printable(text)


def say(text: str = "", **style: Any) -> None:
    """A line of the result, for a person."""
    print(styled(text, **style))


def labelled(label: str, text: str, **style: Any) -> None:
    """A label in that style, then a text that on a terminal wraps under its own start."""
    room = (os.get_terminal_size().columns or 80) - len(label) if sys.stdout.isatty() else 0
    lines = _wrap(one_line(text), max(room, 20)) if room else [one_line(text)]
    print(styled(label, **style) + f"\n{' ' * len(label)}".join(lines))


def _wrap(line: str, room: int) -> list[str]:
    from textwrap import wrap

    # `wrap` counts characters, so a filler stands for the second column of a wide one. A break may part the two.
    filled = "".join(character.ljust(columns(character), "\0") for character in line)
    return [each.replace("\0", "") for each in wrap(filled, room - (filled != line), break_on_hyphens=False)]


def verbatim(text: str) -> None:
    """A result for another program: exact in a pipe, made printable on a terminal."""
    print(printable(text) if sys.stdout.isatty() else text)


def as_json(value: Any) -> None:
    import json

    text = json.dumps(value, ensure_ascii=False, indent=2, default=str)
    print(re.sub("[\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", text))


def note(text: str, **style: Any) -> None:
    """A line that is not part of the result."""
    progress.clear()
    print(styled(text, sys.stderr, **style), file=sys.stderr)


def error(text: str) -> None:
    progress.clear()
    print(styled("error:", sys.stderr, fg="red", bold=True), printable(text), file=sys.stderr)


def short_path(path: str | os.PathLike[str]) -> str:
    """From the current folder or the home folder, where it lies in one."""
    text = os.fspath(path)
    for base, mark in ((os.getcwd(), ""), (os.path.expanduser("~"), f"~{os.sep}")):
        if text.startswith(base + os.sep):
            return mark + text[len(base) + 1 :]
    return text


def diagnostic_line(found: Diagnostic, stream: TextIO) -> str:
    label = styled(f"{found.severity}[{found.code}]", stream, fg=COLOURS[found.severity])
    return f"{one_line(short_path(found.path))}:{found.line}: {label} {one_line(found.full_message)}"


def report(diagnostics: Iterable[Diagnostic]) -> None:
    progress.clear()
    for found in diagnostics:
        print(diagnostic_line(found, sys.stderr), file=sys.stderr)


def report_briefly(diagnostics: Iterable[Diagnostic]) -> None:
    """For commands whose subject is not the library's health: the worst few, and a count of the rest."""
    serious = sorted((found for found in diagnostics if found.severity != "info"), key=lambda found: found.severity)
    report(serious[:_BRIEF_DIAGNOSTICS])
    if rest := serious[_BRIEF_DIAGNOSTICS:]:
        note(f"… and {counted(len(rest), 'more diagnostic')}: `deftly list` shows them all.", dim=True)


def diagnostics_json(diagnostics: Iterable[Diagnostic]) -> list[dict[str, Any]]:
    optional = Diagnostic._field_defaults
    return [
        {key: value for key, value in found._asdict().items() if value or key not in optional} for found in diagnostics
    ]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[int] = ()) -> None:
    """Aligned columns; those numbered in `right` to the right. On a terminal the last is cut to fit."""
    cells = [list(headings), *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(columns(row[index]) for row in cells) for index in range(len(headings))]
    room = os.get_terminal_size().columns or 80 if sys.stdout.isatty() else None
    for number, row in enumerate(cells):
        gaps = [" " * (width - columns(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [gaps[index] + cell if index in right else cell + gaps[index] for index, cell in enumerate(row)]
        line = "  ".join(padded).rstrip()
        if room and len(row) - 1 not in right:
            line = _cut(line, max(room, sum(widths[:-1]) + 2 * len(widths)))
        say(line, **({} if number else {"bold": True}))


def _cut(line: str, room: int) -> str:
    if columns(line) <= room:
        return line
    line = line[:room]
    while columns(line) >= room:
        line = line[:-1]
    return line + "…"


def examples(*lines: str) -> str:
    """The epilog of a command's help."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


class _ProgressLine:
    """Silent until the work has proved long. Then one updating line on a terminal, or an occasional one in a log."""

    def __init__(self) -> None:
        self._task = ""
        self._due = 0.0
        self._drawn = False

    def __call__(self, task: str, done: int, total: int) -> None:
        now = time.monotonic()
        if task != self._task:
            self._task, self._due = task, now + 0.5
        if done >= total:
            self.clear()
        elif now >= self._due:
            self._drawn = sys.stderr.isatty()
            self._due = now + (0.1 if self._drawn else 5)
            text = f"{printable(task)}: {done:,} of {total:,}"
            print(f"\r\x1b[K{text}" if self._drawn else f"{text}\n", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._drawn:
            self._drawn = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


progress = _ProgressLine()
