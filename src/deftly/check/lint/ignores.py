"""Comments that switch rules off: `# deftly: ignore[code]` in a header, `<!-- deftly: ignore[code] -->` in a body."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from deftly.check.lint.source import Source, Span

_COMMENT = re.compile(r"(?:(?P<yaml>#)|<!--)[ \t]*deftly:[ \t]*ignore(?P<file>-file)?[ \t]*(?:\[(?P<codes>[^]\n]*)\])?")
_BLANK = re.compile(r"[ \t]*+")


class Ignore(NamedTuple):
    codes: list[str]
    lines: range | None
    """None for the whole skill."""
    span: Span

    def covers(self, code: str, line: int | None) -> bool:
        """`line` is None for a finding in another file of the skill."""
        return code in self.codes and (self.lines is None or line in self.lines)


def read_ignores(source: Source) -> Iterator[Ignore]:
    """A comment covers its own line, or the next if it stands alone. In a header it covers that line's whole field."""
    document = source.document
    for found in _COMMENT.finditer(source.text) if "deftly:" in source.text else ():
        in_header = found.start() < document.body_start
        if in_header != bool(found["yaml"]):
            continue
        if not in_header and source.kind_at(found.start() - document.body_start) != "comment":
            continue
        line = source.line_at(found.start())
        start, end = source.line_span(line)
        if _BLANK.fullmatch(source.text, start, found.start()):
            line += 1 + (source.text[end : end + 2] == "\n\n")
        fields = (range(field.line, field.line + len(field.lines)) for field in source.fields)
        lines = next((lines for lines in fields if line in lines), range(line, line + 1))
        yield Ignore(re.findall(r"[^\s,]+", found["codes"] or ""), None if found["file"] else lines, found.span())
