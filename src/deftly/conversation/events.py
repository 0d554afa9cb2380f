"""The one stream that says what happened. Commands, traces and evaluations all read it."""

from collections.abc import Callable
from dataclasses import dataclass

from deftly.diagnostics import Diagnostic


@dataclass(frozen=True)
class Event:
    pass


OnEvent = Callable[[Event], None]


@dataclass(frozen=True)
class Listed(Event):
    """A listing was sent: the first, or one of new and changed skills."""

    offered: int
    named: int
    described: tuple[str, ...]
    chars: int
    budget: int


@dataclass(frozen=True)
class Matched(Event):
    """The library was searched, for the user's request or by the model."""

    query: str
    by: str
    scores: dict[str, float]
    """The skills that fit, best first."""
    shown: tuple[str, ...]
    """Those whose descriptions were sent. The others were in the context already, or found no room."""


@dataclass(frozen=True)
class Invoked(Event):
    skill: str
    by: str
    arguments: str
    chars: int
    repeated: bool


@dataclass(frozen=True)
class Refused(Event):
    skill: str
    by: str
    reason: str


@dataclass(frozen=True)
class Diagnosed(Event):
    diagnostic: Diagnostic
