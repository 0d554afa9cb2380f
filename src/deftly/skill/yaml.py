"""YAML from strangers, within limits that keep the parser's time and stack bounded."""

import re
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any

MAX_ALIASES = 16
MAX_NESTING = 64
MAX_VALUES = 50_000

INVALID: Any = object()

_ANCHOR = re.compile(r"&([\w-]+)")
_ALIAS = re.compile(r"\*([\w-]+)")
_BRACKET = re.compile(r"[][{}]")
_INLINE_BLOCKS = re.compile(rf"(?:[-?:][ \t]+){{{MAX_NESTING}}}")


class TooComplex(ValueError):
    """The text is past a limit; the message says which."""


def load(source: str) -> Any:
    """The value as plain lists, dictionaries and scalars, or `INVALID`."""
    aliased = "&" in source and "*" in source and _check_aliases(source)
    if len(source) > 2_000:  # Anything shorter cannot nest deeply enough to exhaust a stack.
        _check_nesting(source)
    parse = _parser()
    try:
        value = parse(source)
    except Exception:  # Beside its own errors, ryaml passes on whatever building a date or a number raises.
        return INVALID
    return plain(value) if aliased else value


@cache
def _parser() -> Callable[[str], Any]:
    import ryaml  # Late, since a start from the cache parses nothing.

    return ryaml.loads


def plain(value: Any) -> Any:
    """A copy that JSON can hold: dates and other special scalars become text."""
    remaining = MAX_VALUES

    def copy(item: Any, depth: int) -> Any:
        nonlocal remaining
        remaining -= 1
        if remaining < 0 or depth > MAX_NESTING:
            raise TooComplex(f"it expands to more than {MAX_VALUES:,} values or {MAX_NESTING} levels")
        if isinstance(item, dict):
            return {str(key): copy(inner, depth + 1) for key, inner in item.items()}
        if isinstance(item, list | tuple | set):
            return [copy(inner, depth + 1) for inner in item]
        return item if item is None or isinstance(item, str | int | float) else str(item)

    return copy(value, 0)


def _check_aliases(source: str) -> bool:
    anchors = set(_ANCHOR.findall(source))
    count = sum(name in anchors for name in _ALIAS.findall(source))
    if count > MAX_ALIASES:
        raise TooComplex(f"it uses {count} YAML aliases and the limit is {MAX_ALIASES}")
    return count > 0


def _check_nesting(source: str) -> None:
    steps = (1 if bracket in "[{" else -1 for bracket in _BRACKET.findall(source))
    depths = accumulate(steps, lambda depth, step: max(depth + step, 0), initial=0)
    if max(depths) > MAX_NESTING or _INLINE_BLOCKS.search(source):
        raise TooComplex(f"it nests more than {MAX_NESTING} levels deep")
