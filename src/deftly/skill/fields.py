"""The fields of a header as they were typed: their names, their lines and their text."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

PROSE_KEYS = frozenset({"description", "when_to_use", "argument-hint"})
TEXT_KEYS = PROSE_KEYS | {"name", "model", "effort", "context", "agent", "shell", "license", "compatibility"}
KNOWN_KEYS = TEXT_KEYS | {
    "allowed-tools",
    "arguments",
    "background",
    "disable-model-invocation",
    "disallowed-tools",
    "hooks",
    "metadata",
    "paths",
    "user-invocable",
}

_SEPARATORS = str.maketrans("", "", "-_")
_BY_LETTERS = {key.translate(_SEPARATORS): key for key in KNOWN_KEYS}
_KEY = re.compile(r"""(?P<indent>[^\S\n]*)(["']?)(?P<key>\w[\w.-]*)\2[ \t]*(?P<colon>:(?![^ \t])|[:：])""")
_COMMENT = re.compile(r"(?:^|[ \t])#.*")
_PROSE_COMMENT = re.compile(r"(?:^|[ \t])#(?:[ \t].*)?$")
_BLOCK_MARK = re.compile(r"[|>][-+\d]{0,2}(?:[ \t]+|$)")


class Field(NamedTuple):
    key: str
    """As typed."""
    line: int
    """Of the key, in the file."""
    lines: list[str]
    """From the key's line to the line before the next key."""
    value_column: int

    @property
    def name(self) -> str:
        return canonical(self.key)

    @property
    def value_lines(self) -> list[str]:
        return [self.lines[0][self.value_column :].strip(), *self.lines[1:]]

    @property
    def is_plain(self) -> bool:
        """Neither quoted nor a block, so that YAML takes ` #` in it for a comment."""
        return not "".join(self.value_lines).lstrip().startswith(("'", '"', "|", ">", "&", "*"))

    def as_typed(self) -> str:
        """The value's one obvious reading as text, whether or not it is valid YAML."""
        lines = [line for line in self.value_lines[1:] if not line.startswith("#")]
        first = self.value_lines[0]
        if mark := _BLOCK_MARK.match(first):
            return _fold([_COMMENT.sub("", first[mark.end() :]), *lines])
        if (quoted := _unquote(_fold([first, *lines]))) is not None:
            return quoted
        comment = _PROSE_COMMENT if self.name in PROSE_KEYS else _COMMENT
        return _fold([comment.sub("", line) for line in (first, *lines)])

    def items_as_typed(self) -> list[str]:
        """The same for a list, such as one of unquoted `*.py` patterns. Empty if the value is not laid out as one."""
        lines = [text for line in self.value_lines if (text := _COMMENT.sub("", line).strip())]
        if all(line.startswith("- ") for line in lines):
            return [_unquote(item := line[2:].strip()) or item for line in lines]
        text = _fold(lines)
        return [text[1:-1]] if text.startswith("[") and text.endswith("]") else []


@lru_cache(maxsize=1024)
def canonical(key: str) -> str:
    """The usual spelling of a key that differs from a known one only in case, `-` or `_`."""
    return _BY_LETTERS.get(key.lower().translate(_SEPARATORS), key)


def split_fields(source: str, first_line: int) -> list[Field]:
    """Cut a header into its top-level fields. A line with no key of its own continues the field before it."""
    fields: list[Field] = []
    for number, line in enumerate(source.split("\n"), first_line):
        found = _KEY.match(line)
        if found and _starts_field(found, fields[-1] if fields else None):
            fields.append(Field(found["key"], number, [line], found.end()))
        elif fields:
            fields[-1].lines.append(line)
    return fields


def _starts_field(found: re.Match[str], previous: Field | None) -> bool:
    known = canonical(found["key"]) in KNOWN_KEYS
    if previous and len(found["indent"]) > len(previous.lines[0]) - len(previous.lines[0].lstrip()):
        # Nothing can nest under a finished one-line value, so a known key there was indented by mistake.
        value = previous.value_lines[0]
        finished = value[-1:] == value[:1] if value[:1] in "\"'" else value[0] not in "|>&#[{"
        return found["key"] in KNOWN_KEYS and len(previous.lines) == 1 and bool(value) and finished
    return known or (found["colon"] == ":" and found.string[found.end() : found.end() + 1] in " \t")


def _fold(lines: list[str]) -> str:
    return " ".join(filter(None, map(str.strip, lines)))


def _unquote(text: str) -> str | None:
    """`'it's fine'` is one quoted value; `"a" and "b"` is not."""
    found = re.fullmatch(r"""(["'])(.*)\1(?:[ \t]+#[^"']*)?""", text)
    if not found:
        return None
    quote, inner = found[1], found[2]
    inner_quote = re.search(rf"(?<!\\){quote}", inner)
    if inner_quote and re.match(rf"\S{quote}[\s,;]", inner[max(inner_quote.start() - 1, 0) :]):
        return None
    if quote == '"' and "\\ud" in inner.lower():
        import json

        # JSON writes an emoji as a pair of escapes, which YAML refuses. Encoding refuses half a pair.
        with suppress(ValueError):
            return str(json.loads(f'"{inner}"')).encode().decode()
    return inner.replace('\\"', '"') if quote == '"' else inner.replace("''", "'")
