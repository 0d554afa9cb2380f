"""What the parser finds in a script. Offsets count characters."""

import re
from typing import NamedTuple

from deftly.shell.words import Stretch, Word


class Redirect(NamedTuple):
    operator: str
    target: Word
    """The file or descriptor; for `<<` and `<<<`, the text."""

    @property
    def is_text(self) -> bool:
        return self.operator.startswith("<<")

    @property
    def opens_file(self) -> bool:
        duplicates = "&" in self.operator[1:] and re.fullmatch(r"\d*-?", self.target.text)
        return not (self.is_text or duplicates)

    @property
    def writes(self) -> bool:
        return self.opens_file and ">" in self.operator


class SimpleCommand(NamedTuple):
    """Assignments alone, a loop's variable and the redirects of a compound command each make one with no words."""

    words: tuple[Word, ...]
    assignments: tuple[Word, ...]
    redirects: tuple[Redirect, ...]
    start: int
    end: int
    substituted_in: tuple[int, int] | None = None
    """The span of the `$(...)`, backticks or `<(...)` that takes its output."""


class Heredoc(NamedTuple):
    delimiter: tuple[int, int]
    body: tuple[int, int]
    end: int
    quoted: bool


class Doubt(NamedTuple):
    """A place where more may run than `commands` shows."""

    start: int
    end: int
    evaluates: bool = False
    """It was understood, but bash evaluates a value there, as in arithmetic on a variable."""


class Script(NamedTuple):
    source: str
    commands: tuple[SimpleCommand, ...]
    """In order of position, with those in substitutions, loops and functions."""
    pipelines: tuple[tuple[tuple[SimpleCommand, ...], ...], ...]
    """Each pipeline as its stages, and each stage as the commands in it."""
    doubts: tuple[Doubt, ...]
    stretches: tuple[Stretch, ...] = ()
    heredocs: tuple[Heredoc, ...] = ()
    functions: tuple[str, ...] = ()
    unread: str = ""
    """The limit that it passed, if it was not parsed at all. It is then one doubt from end to end."""
