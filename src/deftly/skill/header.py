"""From a header's text to its values, recovering field by field where the YAML is at fault."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from deftly.skill import yaml
from deftly.skill.fields import PROSE_KEYS, TEXT_KEYS, Field, canonical, split_fields

Warn = Callable[[str, int, str], None]
"""Takes a code, a line and a message."""

_HASH_IN_TEXT = re.compile(r"[ \t]#\S")
_TAB_INDENT = re.compile(r"^[\t\xa0\u3000 ]+")


def read_header(source: str, first_line: int, warn: Warn) -> dict[str, Any]:
    """Values by their usual key. Those of `TEXT_KEYS` are always strings."""
    whole = yaml.load(source)
    if not isinstance(whole, dict):
        return dict(_recover(source, first_line, warn))
    if _needs_no_repair(whole, source):
        return whole
    fields = {field.key: field for field in split_fields(source, first_line)}
    values = {}
    for key, value in whole.items():
        field = fields.get(key) or Field(str(key), first_line, [_joined(value)], 0)
        if field.name == field.key or field.name not in whole:
            values[field.name] = _settle(field, value, warn)
        else:
            warn("key-spelling", field.line, f"`{field.key}` is ignored, because `{field.name}` is set. Remove one.")
    return values


def _needs_no_repair(values: dict[Any, Any], source: str) -> bool:
    if (text_keys := _text_keys(tuple(values))) is None:
        return False
    for key in text_keys:
        if type(values[key]) is not str:
            return False
    return "#" not in source or not _HASH_IN_TEXT.search(source)


@lru_cache(maxsize=1024)  # Libraries repeat a few sets of keys.
def _text_keys(keys: tuple[Any, ...]) -> frozenset[str] | None:
    """None if any key needs repair."""
    return TEXT_KEYS.intersection(keys) if all(type(key) is str and canonical(key) == key for key in keys) else None


def _recover(source: str, first_line: int, warn: Warn) -> Iterator[tuple[str, Any]]:
    blamed = False
    for field in split_fields(source, first_line):
        value = _value("\n".join(field.lines))
        if value is yaml.INVALID or field.lines[0][0].isspace():
            blamed = True
            message = f"`{field.key}` is not valid YAML, so other hosts may drop the whole header."
            value = repaired_value(field)
            warn("invalid-yaml", field.line, f"{message} It was read as typed. Quote the value or fix its layout.")
        yield field.name, _settle(field, value, warn)
    if not blamed and any(line.strip()[:1] not in ("", "#") for line in source.split("\n")):
        message = "The header is not a valid YAML mapping. Its `key: value` lines were read; remove the others."
        warn("invalid-yaml", first_line, message)


def repaired_value(field: Field) -> Any:
    """The value of one field alone: as YAML once its spacing is put right, or else as typed."""
    first, *rest = field.value_lines
    rest = [_TAB_INDENT.sub(lambda indent: " " * len(indent[0].expandtabs(2)), line) for line in rest]
    value = _value("\n".join([f"key: {first}", *rest]))
    if value is not yaml.INVALID:
        return value
    return (field.name not in TEXT_KEYS and field.items_as_typed()) or field.as_typed()


def _value(source: str) -> Any:
    loaded = yaml.load(source)
    return next(iter(loaded.values())) if isinstance(loaded, dict) and len(loaded) == 1 else yaml.INVALID


def _settle(field: Field, value: Any, warn: Warn) -> Any:
    if field.key != field.name:
        message = f"`{field.key}` was read as `{field.name}`. Claude Code ignores this spelling: rename it."
        warn("key-spelling", field.line, message)
    if field.name not in TEXT_KEYS:
        return value
    typed = field.as_typed()
    if isinstance(value, list | dict):
        if field.name != "argument-hint":
            message = f"YAML takes `{field.key}` for a list or a mapping, which other hosts ignore. Quote it as text."
            warn("not-text", field.line, message)
        return _joined(value) if typed.startswith("- ") else typed
    hash_is_text = field.name in PROSE_KEYS and field.is_plain and _HASH_IN_TEXT.search(f" {typed}")
    if hash_is_text and typed != value:
        message = f"Other hosts cut `{field.key}` at the `#`, taking it for a comment. Quote the value."
        warn("hash-in-text", field.line, message)
    return typed if hash_is_text or not isinstance(value, str) else value


def _joined(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_joined(item)}" for key, item in yaml.plain(value).items())
    if isinstance(value, list):
        return "; ".join(map(_joined, yaml.plain(value)))
    return "" if value is None else str(value)
