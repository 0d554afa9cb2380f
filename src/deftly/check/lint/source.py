"""One skill as the rules see it. Whatever is costly is worked out once, and only if a rule asks."""

import os
import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from deftly.skill import Document, Rule, Skill
from deftly.skill.bundle import bundled_files
from deftly.skill.commands import CommandSite, find_commands
from deftly.skill.fields import Field
from deftly.skill.markdown import Regions

Span = tuple[int, int]
"""Offsets into the document's text."""

_LINE_REACH = 1_000
_FENCE_MARK = re.compile(r"```(.*)")


class Source:
    def __init__(self, skill: Skill, document: Document, mark: bytes = b"") -> None:
        self.skill = skill
        self.document = document
        self.mark = mark
        """The file's byte order mark."""
        self.text = document.text
        self.body = document.body
        self.header = document.header

    @cached_property
    def fields(self) -> list[Field]:
        return self.document.fields

    @cached_property
    def fields_by_line(self) -> dict[int, Field]:
        return {field.line: field for field in self.fields}

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]

    @cached_property
    def regions(self) -> Regions:
        return Regions(self.body)

    @cached_property
    def _plain_fence_marks(self) -> list[int] | None:
        """Where fences open and close, if all are written in the one plain way. Then a line can be judged alone."""
        marks = list(_FENCE_MARK.finditer(self.body))
        is_plain = (
            all(self.body[mark.start() - 1 : mark.start()] in ("\n", "") and "`" not in mark[1] for mark in marks)
            and not any(closer[1] for closer in marks[1::2])
            and "~~~" not in self.body
            and "<!--" not in self.body
        )
        return [mark.start() for mark in marks] if is_plain else None

    @cached_property
    def commands(self) -> list[CommandSite]:
        return list(find_commands(self.body)) if "!" in self.body else []

    @cached_property
    def allowed_tools(self) -> tuple[Rule, ...]:
        return self.document.allowed_tools

    @cached_property
    def bundle(self) -> list[str]:
        """The skill's other files, as paths from its folder with `/` between the parts."""
        folder, own = os.path.split(self.skill.file)
        if self.skill.is_command or os.listdir(folder) == [own]:
            return []
        paths = (str(file)[len(folder) + 1 :].replace(os.sep, "/") for file in bundled_files(Path(folder)))
        return [path for path in paths if path != own]

    @property
    def is_fork(self) -> bool:
        return self.document.get("context").lower() == "fork"

    def field(self, name: str) -> Field | None:
        """The one that counts, where a key is repeated."""
        return next((field for field in reversed(self.fields) if field.name == name), None)

    def kind_at(self, body_offset: int) -> str:
        """`prose`, `span`, `fence` or `comment`."""
        marks, line = self._plain_fence_marks, self.body_line(body_offset)
        if marks is not None and bisect_right(marks, body_offset) % 2:
            return "fence"
        if marks is None or line.count("`") % 2 or "``" in line or "\\`" in line or len(line) >= _LINE_REACH:
            region = self.regions.at(body_offset)
            return region.kind if region else "prose"
        ticks_before = self.body.count("`", self.body.rfind("\n", 0, body_offset) + 1, body_offset)
        return "span" if ticks_before % 2 or self.body.startswith("`", body_offset) else "prose"

    def in_body(self, start: int, end: int) -> Span:
        return self.document.body_start + start, self.document.body_start + end

    def body_line(self, body_offset: int) -> str:
        """Of a very long line, only the part near the offset."""
        before = self.body[max(body_offset - _LINE_REACH, 0) : body_offset].rpartition("\n")[2]
        return before + self.body[body_offset : body_offset + _LINE_REACH].partition("\n")[0]

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def line_span(self, number: int) -> Span:
        number = min(number, len(self._line_starts) - 1)
        return self._line_starts[number - 1], self._line_starts[number] - 1

    def key_span(self, field: Field) -> Span:
        start = self.line_span(field.line)[0] + max(field.lines[0].find(field.key), 0)
        return start, start + len(field.key)

    def value_span(self, field: Field) -> Span:
        """Without the blank lines and comments that follow. An empty value gives the key."""
        lines = [field.lines[0][field.value_column :], *field.lines[1:]]
        while len(lines) > 1 and lines[-1].lstrip()[:1] in ("", "#"):
            lines.pop()
        value = "\n".join(lines)
        start = self.line_span(field.line)[0] + field.value_column
        if not value.strip():
            return self.key_span(field)
        return start + len(value) - len(value.lstrip()), start + len(value.rstrip())

    def span_of(self, name: str, part: str = "") -> Span:
        """A field's value, or `part` of it where that can be found as typed. The first line stands in for none."""
        if not (field := self.field(name)):
            return self.line_span(1)
        start, end = self.value_span(field)
        found = self.text.find(part, start, end) if part else -1
        return (found, found + len(part)) if found >= 0 else (start, end)
