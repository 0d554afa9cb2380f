"""The one stream that says what happened. Commands, traces and evaluations all read it."""

from collections.abc import Callable
from dataclasses import dataclass, field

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
    text: str = field(default="", compare=False, repr=False)
    is_update: bool = field(default=False, compare=False)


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
    instructions: str = field(default="", compare=False, repr=False)
    """The body less the request that it served. A restored conversation re-attaches this."""


@dataclass(frozen=True)
class Refused(Event):
    skill: str
    by: str
    reason: str


@dataclass(frozen=True)
class Diagnosed(Event):
    diagnostic: Diagnostic


@dataclass(frozen=True)
class Touched(Event):
    """A project file was read or changed for the first time."""

    path: str


@dataclass(frozen=True)
class HookRan(Event):
    skill: str
    on: str
    command: str
    outcome: str
    """One of "passed", "blocked" and "failed"."""
    detail: str


@dataclass(frozen=True)
class Reattached(Event):
    """What became of each loaded skill at a compaction."""

    whole: tuple[str, ...]
    cut: tuple[str, ...]
    dropped: tuple[str, ...]


@dataclass(frozen=True)
class InFork(Event):
    """Something happened in the conversation that `skill` runs in, not in this one."""

    skill: str
    event: Event


def unwrapped(event: Event) -> tuple[tuple[str, ...], Event]:
    """The forks that an event happened in, outermost first, and the event itself."""
    forks: tuple[str, ...] = ()
    while isinstance(event, InFork):
        forks, event = (*forks, event.skill), event.event
    return forks, event
