"""The one way in which deftly says that something was skipped, repaired, cut or refused."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "info"]


class Diagnostic(NamedTuple):
    """What happened and where. What to do about it is in `help`, or else ends the message."""

    code: str
    severity: Severity
    path: str
    line: int
    message: str
    column: int = 0
    """In characters, from 1. Zero where no stretch of text is at fault."""
    end_line: int = 0
    end_column: int = 0
    """Just past the last character."""
    help: str = ""
    fixable: bool = False

    @property
    def full_message(self) -> str:
        return f"{self.message} {self.help}" if self.help else self.message

    def spanning(self, text: str, start: int, end: int) -> "Diagnostic":
        """A copy that points at `text[start:end]`, where `text` is the whole file."""
        line = text.count("\n", 0, start) + 1
        return self._replace(
            line=line,
            column=start - text.rfind("\n", 0, start),
            end_line=line + text.count("\n", start, end),
            end_column=end - text.rfind("\n", 0, end),
        )

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.severity}[{self.code}] {self.full_message}"


class DeftlyError(Exception):
    """The job could not be done. The message gives the cause and the remedy."""


class Refusal(DeftlyError):
    """The request was understood and turned down: an unknown skill, a forbidden command."""


class BadFile(DeftlyError):
    """A file that cannot be used. Callers that carry on without it report `diagnostic`."""

    def __init__(self, code: str, path: str, line: int, message: str) -> None:
        super().__init__(code, path, line, message)
        self.diagnostic = Diagnostic(code, "error", path, line, message)

    def __str__(self) -> str:
        return f"{self.diagnostic.path}:{self.diagnostic.line}: {self.diagnostic.message}"
