"""Where a body's code and comments are."""

import re
from bisect import bisect_right
from typing import Any, Literal, NamedTuple

_INDENTED_FENCE = re.compile(r"(`{3,}+|~{3,}+)[ \t]*+([^\s`]*+)[^\n`]*+\n(?s:.*?)(?:^[ \t]*+\1|\Z)", re.MULTILINE)


class Region(NamedTuple):
    start: int
    end: int
    kind: Literal["fence", "span", "comment"]
    label: str = ""
    """A fence's language, in lower case."""


class Regions:
    """The code fences, code spans and HTML comments of a text, in order. Offsets count characters."""

    def __init__(self, text: str) -> None:
        self.all = _with_comments(text, _code(text)) if "<!--" in text else _code(text)
        self._starts = [region.start for region in self.all]

    def at(self, offset: int) -> Region | None:
        index = bisect_right(self._starts, offset) - 1
        return self.all[index] if index >= 0 and offset < self.all[index].end else None


def _code(text: str) -> list[Region]:
    import pyromark

    # In ASCII, the parser's byte offsets are character offsets. Without `<` it sees no HTML blocks,
    # which would hide the code inside tags such as <example>.
    masked = text.encode("ascii", "replace").replace(b"<", b"?").decode()
    regions = []
    event: Any
    for event, place in pyromark.events_with_range(masked):
        if "Code" in event:
            regions.append(Region(place["start"], place["end"], "span"))
        elif "Start" in event and "CodeBlock" in (tag := event["Start"]) and "Fenced" in tag["CodeBlock"]:
            label = tag["CodeBlock"]["Fenced"].lower().split()
            regions.append(Region(place["start"], place["end"], "fence", label[0] if label else ""))
        elif "Start" in event and "CodeBlock" in tag:
            # To Markdown, a fence that is indented too far is part of an indented block. Its author meant a fence.
            fences = _INDENTED_FENCE.finditer(masked, place["start"], place["end"])
            regions += (Region(*fence.span(), "fence", fence[2].lower()) for fence in fences)
    return regions


def _with_comments(text: str, code: list[Region]) -> list[Region]:
    regions: list[Region] = []
    position = 0
    opener = re.compile("<!--")
    for region in [*code, Region(len(text), len(text), "span")]:
        while found := opener.search(text, position, region.start):
            close = text.find("-->", found.start() + 2)
            position = len(text) if close < 0 else close + 3
            regions.append(Region(found.start(), position, "comment"))
        if position < region.end > region.start:
            regions.append(region._replace(start=max(region.start, position)))
            position = region.end
    return regions
