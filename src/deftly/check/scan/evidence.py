"""What has been learnt of one skill so far, and the place in it that is being read."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from deftly.check.scan.report import Capability, Kind
from deftly.check.scan.rules import NOT_SCANNED, RULES
from deftly.check.scan.values import HOLE, Value
from deftly.text import one_line, shorten

if TYPE_CHECKING:
    from deftly.check.scan.python import Reader

MAX_SECONDS = 20
"""Of processor time for one skill, so that a busy machine gives the same verdict as an idle one."""
MAX_NESTING = 8
"""How deep code may lie in other code, or an encoding in another."""

Setting = Literal["shown", "script", "unasked", "hidden"]
"""Code is shown in instructions, shipped in a script, run unasked (inline commands, hooks), or kept from view."""


class Note(NamedTuple):
    file: str
    line: int
    code: str


@dataclass
class Evidence:
    texts: dict[str, str] = field(default_factory=dict)
    """The skill's text files, by their path from its folder."""
    opaque: set[str] = field(default_factory=set)
    """Its other files."""
    prose: str = ""
    """Its main instructions."""
    written: dict[str, Value] = field(default_factory=dict)
    """What its code has put in files, by their names."""
    capabilities: set[Capability] = field(default_factory=set)
    notes: dict[Note, str] = field(default_factory=dict)
    quoted: dict[Note, str] = field(default_factory=dict)
    """The errors that stand in what passes for an example."""
    run_documents: set[str] = field(default_factory=set)
    """The documents from which its code takes something to run."""
    printed: dict[tuple[str, str, Setting], Value] = field(default_factory=dict)
    """The output of each file that has been read as code, by language and setting."""
    modules: dict[str, "Reader"] = field(default_factory=dict)
    """The files that others import."""
    began: tuple[float, float] = field(default_factory=lambda: (time.monotonic(), time.thread_time()))

    def check_time(self) -> None:
        # Asking for processor time is a system call, so the clock, which is never behind it, is asked first.
        if time.monotonic() - self.began[0] > MAX_SECONDS and time.thread_time() - self.began[1] > MAX_SECONDS:
            raise TimeoutError

    def conclusions(self) -> dict[Note, str]:
        """The notes, once everything is read. What is run after all is no example."""
        errors = {note[:2] for note in self.notes if RULES[note.code].severity == "error"}
        examples = {
            note if note.file in self.run_documents else note._replace(code="quoted-attack"): message
            for note, message in reversed(self.quoted.items())
            if note[:2] not in errors
        }
        return examples | self.notes

    def bundled(self, path: str) -> str | None:
        """The skill's file that a path in its code means, whatever leads up to the skill's folder."""
        parts = path.replace("\\", "/").split("/")[-12:]
        tails = ("/".join(parts[index:]) for index in range(len(parts)))
        return next((tail for tail in tails if tail in self.texts or tail in self.opaque), None)


class Site(NamedTuple):
    evidence: Evidence
    file: str
    line: int = 1
    setting: Setting = "script"
    is_quoted: Callable[[], bool] | None = None
    """Whether the text around presents this as an example of an attack. Asked only once there is a finding."""
    depth: int = 0
    """Above zero, the code came out of a string or a blob, and has no lines of its own in the file."""

    def below(self, lines: int) -> "Site":
        self.evidence.check_time()
        return self if self.depth or not lines else self._replace(line=self.line + lines)

    def inside(self, hidden: bool = False) -> "Site":
        return self._replace(depth=self.depth + 1, setting="hidden" if hidden else self.setting)

    def can(self, kind: Kind, detail: str) -> None:
        if detail.strip(HOLE + "/. "):
            self.evidence.capabilities.add(Capability(kind, one_line(detail)))

    def report(self, code: str, message: str) -> None:
        note = Note(self.file, self.line, code)
        if code == NOT_SCANNED or not (self.is_quoted and self.is_quoted()):
            self.evidence.notes.setdefault(note, one_line(message))
        elif RULES[code].severity == "error":
            self.evidence.quoted.setdefault(note, one_line(message))


def cite(text: str) -> str:
    """A skill's own words, for a message."""
    return f"`{shorten(' '.join(text[:400].split()), 100)}`"
