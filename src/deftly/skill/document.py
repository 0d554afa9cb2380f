"""A SKILL.md or command file, read whole: its header's values, its body, and what had to be repaired."""

import re
from typing import Any, NamedTuple

from deftly.diagnostics import BadFile, Diagnostic
from deftly.files import StrPath, decode, read_bytes
from deftly.skill import restrictions, yaml
from deftly.skill.fields import KNOWN_KEYS, Field, split_fields
from deftly.skill.header import read_header
from deftly.skill.restrictions import boolean
from deftly.skill.rules import Rule, parse_rules

MAX_HEADER_CHARS = 64_000
_FALLBACK_CHARS = 100

_OPENER = re.compile(r"[\s\ufeff]*---[^\S\n]*\n")
_CLOSER = re.compile(r"\n---[^\S\n]*(?:\n\s*|\Z)")
_BEFORE_EXAMPLES = re.compile(r"(?:\s*```\w*\n(?=---))?(?:[^`]++|`(?!``))*+")
_FIELD_LINES = re.compile(r"(?:[\w-]+:.*+\n?(?:[ \t-].*+\n?)*+)*+")
_FIRST_LINE = re.compile(r"[\s#]*+(.*)")
_ARGUMENT_NAME = re.compile(r"""(?!-)[^\s,，\[\]<>$"']+""")
_PATH_PATTERN = re.compile(r"(?:\{[^{}]*\}|[^,])+")


class Document(NamedTuple):
    path: str
    text: str
    """The whole file, with LF line ends."""
    header_start: int
    header_end: int
    body_start: int
    header: dict[str, Any]
    """Values by their usual key, unknown keys too."""
    diagnostics: list[Diagnostic]

    @property
    def body(self) -> str:
        return self.text[self.body_start :]

    @property
    def fields(self) -> list[Field]:
        """The header's fields as typed, with their lines."""
        return split_fields(self.text[self.header_start : self.header_end], self.line_at(self.header_start))

    def line_at(self, offset: int) -> int:
        """The line of an offset into `text`."""
        return self.text.count("\n", 0, offset) + 1

    def line_of(self, key: str) -> int:
        return next((field.line for field in reversed(self.fields) if field.name == key), 1)

    def get(self, key: str) -> str:
        """A text field, such as `model` or `argument-hint`; empty when it is absent."""
        value: str = self.header.get(key, "")
        return value.strip()

    @property
    def description(self) -> str:
        """The header's, or else the body's first line."""
        if description := self.get("description"):
            return description
        found = _FIRST_LINE.match(self.text, self.body_start)
        line = found[1].strip() if found else ""
        return line[: _FALLBACK_CHARS - 3] + "..." if len(line) > _FALLBACK_CHARS else line or "Skill"

    @property
    def user_only(self) -> bool:
        return restrictions.USER_ONLY in self.header and boolean(self.header[restrictions.USER_ONLY]) is not False

    @property
    def user_invocable(self) -> bool:
        return "user-invocable" not in self.header or bool(boolean(self.header["user-invocable"]))

    @property
    def paths(self) -> tuple[str, ...]:
        """Patterns that hold the skill back until a matching file is touched. None means always offered."""
        if "paths" not in self.header:
            return ()
        patterns = [part.strip().strip("\"'") for item in self._items("paths") for part in _PATH_PATTERN.findall(item)]
        return () if "**" in patterns else tuple(filter(None, patterns))

    @property
    def argument_names(self) -> list[str]:
        items = self._items("arguments")
        if {"True", "False", "None"}.intersection(items):  # What YAML makes of a name such as `on` or `no`.
            items = [field.as_typed() for field in self.fields if field.name == "arguments"][-1:]
        return [name for item in items for name in _ARGUMENT_NAME.findall(item)]

    @property
    def allowed_tools(self) -> tuple[Rule, ...]:
        return parse_rules(self.header.get("allowed-tools"))

    @property
    def disallowed_tools(self) -> tuple[Rule, ...]:
        return parse_rules(self.header.get(restrictions.DISALLOWED), restricting=True)

    def _items(self, key: str) -> list[str]:
        value = self.header.get(key)
        items = value if isinstance(value, list | dict) else [] if value is None else [value]
        return [str(item.get("name", "") if isinstance(item, dict) else item) for item in items]


def read_document(path: StrPath) -> Document:
    """Raises `BadFile` for a file that is not text or is past a limit. Any other fault is repaired and reported."""
    return parse_document(decode(read_bytes(path), path), str(path))


def read_body(path: StrPath) -> str:
    """The same as `read_document(path).body`, without the cost of parsing a header that has both its ends."""
    text = decode(read_bytes(path), path)
    if (opener := _OPENER.match(text)) and (closer := _find_closer(text, opener.end())):
        return text[closer.end() :]
    return parse_document(text, str(path)).body


def parse_document(text: str, path: str) -> Document:
    diagnostics: list[Diagnostic] = []

    def warn(code: str, line: int, message: str) -> None:
        diagnostics.append(Diagnostic(code, "warning", path, line, message))

    start = end = body_start = 0
    first_line = 1
    closer = None
    if opener := _OPENER.match(text):
        start = opener.end()
        first_line = text.count("\n", 0, start) + 1
        if text[0] != "-":
            warn("late-header", first_line - 1, "Other hosts need `---` at the very start. Remove the space before it.")
        if closer := _find_closer(text, start):
            end, body_start = max(closer.start(), start), closer.end()
        else:
            end = _end_of(_FIELD_LINES, text, start)
            body_start = end if end > start else 0
            warn(
                "unclosed-header", first_line - 1, "The header never closes. Add a line of `---` after its last field."
            )
    if end - start > MAX_HEADER_CHARS:
        message = f"The header has {end - start:,} characters and the limit is {MAX_HEADER_CHARS:,}. Shorten it."
        raise BadFile("header-too-large", path, first_line, message)

    # A restriction may sit just past a header that closed early, or anywhere in the opening of a file whose header
    # has no proper ends. One in a code fence is an example, unless the whole file was pasted with its fence.
    reach = _end_of_stray_fields(text, body_start) if closer else _end_of(_BEFORE_EXAMPLES, text, 0)
    reach = min(reach, end + MAX_HEADER_CHARS)
    try:
        header = read_header(text[start:end], first_line, warn)
        if restrictions.may_state(source := text[start : reach if reach > body_start else end]):
            restrictions.enforce(header, source, first_line, warn)
    except yaml.TooComplex as error:
        raise BadFile("header-too-complex", path, first_line, f"The header is refused: {error}. Simplify it.") from None

    document = Document(path, text, start, end, body_start, header, diagnostics)
    if "user-invocable" in header and boolean(header["user-invocable"]) is None:
        message = "`user-invocable` is neither true nor false, so `/name` is refused. Write `true` or `false`."
        warn("unclear-restriction", document.line_of("user-invocable"), message)
    return document


def _find_closer(text: str, start: int) -> re.Match[str] | None:
    closer = _CLOSER.search(text, start - 1)
    if closer and text.find("#", start, closer.start()) > 0 and _holds_a_body(text[start : closer.start()]):
        return None
    return closer


def _holds_a_body(header: str) -> bool:
    """Whether a heading and prose follow the fields, so that the `---` after them is only a rule in the body."""
    rest = header[_end_of(_FIELD_LINES, header, 0) :]
    has_prose = re.match(r"\n+#{1,6} ", rest) and re.search(r"(?m)^[^\s#-][^:\n]*+$", rest)
    return bool(has_prose) and not any(field.name in KNOWN_KEYS for field in split_fields(rest, 1))


def _end_of_stray_fields(text: str, body_start: int) -> int:
    """Those that open the body, or all of a first paragraph that ends as a header does."""
    if text.startswith("#", body_start):  # As nearly every body does.
        return body_start
    second_closer = text.find("\n---", body_start, text.find("\n\n", body_start))
    if second_closer > 0 and "```" not in text[body_start:second_closer]:
        return second_closer
    return _end_of(_FIELD_LINES, text, body_start)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
