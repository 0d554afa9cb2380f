"""What a run adds to the conversation's events. `Sent`, `Replied` and `Returned` are the model's context itself."""

from dataclasses import dataclass, field
from typing import Any, Literal

from deftly.conversation.events import Event

Stop = Literal[
    "done", "until", "steps", "tokens", "length", "declined", "hook", "stuck", "refused", "error", "interrupted"
]


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """Those read from the cache and written to it are included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(value + getattr(other, name) for name, value in vars(self).items()))


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    input: dict[str, Any]
    malformed: bool = False
    """The model's input was not a JSON object, so `input` is empty."""


@dataclass(frozen=True)
class Started(Event):
    """A conversation began, or was resumed."""

    id: str
    project: str
    model: str
    folders: tuple[str, ...] = ()
    """The folders of skills that replaced the usual ones, if any did."""


@dataclass(frozen=True)
class Asked(Event):
    text: str


@dataclass(frozen=True)
class Sent(Event):
    """Text entered the context in the user's role."""

    kind: str
    """A conversation's "listing", "matches" or "skill"; or "request", "hook", "note" or "summary"."""
    text: str
    skills: tuple[str, ...] = ()


@dataclass(frozen=True)
class Streamed(Event):
    """A piece of an answer that is still arriving. `Retrying` voids the pieces before it."""

    text: str


@dataclass(frozen=True)
class Retrying(Event):
    attempt: int
    seconds: float
    reason: str


@dataclass(frozen=True)
class Replied(Event):
    text: str
    calls: tuple[Call, ...] = ()
    usage: Usage = Usage()
    model: str = ""
    """Empty when a fork's result stands in for the answer."""
    finish: str = "stop"
    native: dict[str, Any] | None = field(default=None, repr=False)
    """The model library's own record, since signed reasoning has to go back unchanged."""


@dataclass(frozen=True)
class Decided(Event):
    call: Call
    allowed: bool
    reason: str


@dataclass(frozen=True)
class Returned(Event):
    call_id: str
    tool: str
    text: str
    is_error: bool = False
    skill: str = ""
    """The loaded skill whose file was read or run, if any."""


@dataclass(frozen=True)
class Switched(Event):
    """The model or its effort changed. The prompt cache does not carry over."""

    model: str
    effort: str
    skill: str
    """Empty when the skill that asked for a change has lapsed."""
    uncached_tokens: int


@dataclass(frozen=True)
class Compacted(Event):
    """The context was emptied. The summary follows as a `Sent`."""

    tokens: int
    usage: Usage


@dataclass(frozen=True)
class Finished(Event):
    """How a turn ended."""

    text: str
    """The model's last words."""
    stop: Stop
    detail: str = ""
    """Unless the turn is "done": why not, and what to do."""
    usage: Usage = Usage()
    steps: int = 0
    calls: tuple[Call, ...] = ()
    """All that the model asked for, run or not, those of forks too."""
    skills: tuple[str, ...] = ()
    """Those that were loaded."""


Entry = Sent | Replied | Returned
