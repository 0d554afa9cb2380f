"""The one way in which deftly says that something was skipped, repaired, cut or refused."""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "info"]


class Diagnostic(NamedTuple):
    """What happened and where. The message ends with what to do about it."""

    code: str
    severity: Severity
    path: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.severity}[{self.code}] {self.message}"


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
