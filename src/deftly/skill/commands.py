"""The commands in a body: !`inline`, and fences that open with three backticks and `!`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from deftly.skill.markdown import Region, Regions

_OPENER = re.compile(r"(?<!\S)!`|(?<!`)```!")
_COMMAND = re.compile(r"!`([^`]+)`|```!\s*+(.*?)```", re.DOTALL)
_MARKDOWN_LABEL = re.compile(r"\W*(?:mdx?|markdown|gfm|commonmark)\b")


class CommandSite(NamedTuple):
    """Where a body holds a command. Offsets are into the body."""

    start: int
    end: int
    script_start: int
    script_end: int
    live: bool
    """False for one that is only shown: in a comment, or as part of an example in a fence."""


class Inserted(NamedTuple):
    """A value that fills a placeholder in a command. It must reach the shell as data."""

    text: str
    is_list: bool = False
    """It is all of `$ARGUMENTS`, so outside quotes it may stand for several words, or for none."""


class Command(NamedTuple):
    """A script as its author wrote it, with the inserted values kept apart."""

    parts: tuple[str | Inserted, ...]
    line: int

    def __str__(self) -> str:
        """For display only."""
        return "".join(part if isinstance(part, str) else part.text for part in self.parts).strip()


def find_commands(body: str) -> Iterator[CommandSite]:
    if "!`" not in body and "```!" not in body:
        return
    regions = Regions(body)
    position = 0
    while opener := _OPENER.search(body, position):
        position = opener.start() + 1
        region = regions.at(opener.start())
        inside = region if region and region.start < opener.start() else None
        if inside and inside.kind == "span":
            continue
        found = _COMMAND.match(body, opener.start(), inside.end if inside else len(body))
        if found and found[found.lastindex or 0].strip():
            position = found.end()
            yield CommandSite(*found.span(), *found.span(found.lastindex or 0), _is_live(found, inside))


def _is_live(command: re.Match[str], inside: Region | None) -> bool:
    if inside is None:
        return True
    if inside.kind == "comment" or _MARKDOWN_LABEL.match(inside.label):
        return False
    before = command.string[inside.start : command.start()].partition("\n")[2]
    after = command.string[command.end() : inside.end]
    return not before.strip() and bool(re.fullmatch(r"\s*(?:`{3,}|~{3,})?\s*", after))
