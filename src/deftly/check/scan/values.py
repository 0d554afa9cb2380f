"""What is known of a piece of data without running anything: some of its text, and where it came from."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

HOLE = "…"
"""Stands in a value's text for whatever is not known."""
MAX_TEXT = 200_000


class Mark(NamedTuple):
    kind: Literal["decoded", "fetched", "key-file", "environment", "token", "socket", "shell", "document"]
    detail: str = ""
    """The address, the file or the variable."""


class Value(NamedTuple):
    text: str = HOLE
    marks: frozenset[Mark] = frozenset()
    name: str = ""
    """For a module, a function or what one returned: its full name, such as `socket.socket()`."""
    items: tuple["Value", ...] = ()
    """For a list, its elements."""
    fields: tuple[tuple[str, "Value"], ...] = ()
    """For a mapping, its entries."""

    def marked(self, *marks: Mark) -> "Value":
        return self._replace(marks=self.marks.union(marks))

    def having(self, *kinds: str) -> list[Mark]:
        return sorted(mark for mark in self.marks if mark.kind in kinds)

    @property
    def is_known(self) -> bool:
        return HOLE not in self.text


UNKNOWN = Value()
EMPTY = Value("")


def joined(values: Iterable[Value], separator: str = "") -> Value:
    parts = list(values)
    if len(parts) == 1:
        return parts[0]
    text = separator.join(part.text for part in parts)
    return Value(text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + HOLE, _marks(parts))


def derived(values: Iterable[Value]) -> Value:
    """The result of some unknown work on `values`."""
    return Value(HOLE, marks) if (marks := _marks(values)) else UNKNOWN


def _marks(values: Iterable[Value]) -> frozenset[Mark]:
    return frozenset().union(*(value.marks for value in values))
