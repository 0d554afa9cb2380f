"""One skill as the rules see it. Whatever is costly is worked out once, and only if a rule asks."""

import os
from functools import cached_property
from pathlib import Path

from deftly.skill import Document, Rule, Skill
from deftly.skill.bundle import bundled_files
from deftly.skill.commands import CommandSite, find_commands
from deftly.skill.fields import Field
from deftly.skill.markdown import Regions

Span = tuple[int, int]
"""Offsets into the document's text."""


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
    def regions(self) -> Regions:
        return Regions(self.body)

    @cached_property
    def commands(self) -> list[CommandSite]:
        return list(find_commands(self.body))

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

    def field(self, name: str) -> Field | None:
        """The one that counts, where a key is repeated."""
        return next((field for field in reversed(self.fields) if field.name == name), None)

    def kind_at(self, body_offset: int) -> str:
        """`prose`, `span`, `fence` or `comment`."""
        region = self.regions.at(body_offset)
        return region.kind if region else "prose"

    def in_body(self, start: int, end: int) -> Span:
        return self.document.body_start + start, self.document.body_start + end

    def body_line(self, body_offset: int) -> str:
        start = self.body.rfind("\n", 0, body_offset) + 1
        end = self.body.find("\n", body_offset)
        return self.body[start:end] if end >= 0 else self.body[start:]

    def line_span(self, number: int) -> Span:
        *_, rest = self.text.split("\n", number - 1)
        start = len(self.text) - len(rest)
        return start, start + len(rest.partition("\n")[0])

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
