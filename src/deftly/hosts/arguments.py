"""A tool's arguments come from a model, and nothing has checked them."""

from collections.abc import Mapping
from typing import Any, TypeVar

from deftly.diagnostics import Refusal

_Value = TypeVar("_Value", str, int)


def argument(arguments: Mapping[str, Any], key: str, kind: type[_Value], default: _Value | None = None) -> _Value:
    value = default if arguments.get(key) is None else arguments[key]
    if not isinstance(value, kind):
        raise Refusal(f"`{key}` must be {'a string' if kind is str else 'a whole number'}. Call the tool again.")
    return value
