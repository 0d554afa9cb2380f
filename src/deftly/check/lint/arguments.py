"""Placeholders that are not filled as their author thinks, and text that is taken for one."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from deftly.check.lint.rule import CLAUDE_CODE_FEATURE, Finding, Group
from deftly.check.lint.source import Source
from deftly.skill.positions import BARE_POSITION, declares_positions, positional_offsets, speaks_of_money

ARGUMENTS = Group("Arguments")

# What Claude Code leaves alone, as seen in its requests.
_SPARED_AMOUNT = re.compile(r"(?<=[A-Z])\$\d|\$\d(?:\.\d|,\d{3})")
_SPARED_AWK = re.compile(r"""awk +(?:-F *\S+ +)?'\{ *print \$\d+(?:[ ,]+\$\d+)* *\}'""")
_MAX_WEIGHED = 100
_OF_CODE = re.compile(r"(?i)placeholder|syntax|paramet|posix|bash|shell|sql|regex|captur|awk|script|\$[@#*?]|^\s*\|")


class Dollars(NamedTuple):
    """Where in the body Claude Code fills a bare `$N`."""

    positions: list[int]
    accidents: list[int]


@lru_cache(maxsize=1)
def dollars(source: Source) -> Dollars:
    body, document = source.body, source.document
    if "$" not in body:
        return Dollars([], [])
    filled = [
        found.start()
        for found in BARE_POSITION.finditer(body)
        if body[found.start() - 1 : found.start()] != "\\" and not _SPARED_AMOUNT.match(body, found.start())
    ]
    if not filled:
        return Dollars([], [])
    spared = {offset for found in _SPARED_AWK.finditer(body) for offset in range(*found.span())}
    filled = [offset for offset in filled if offset not in spared]
    meant = positional_offsets(document, source.skill.is_command)
    if not meant and not declares_positions(document, source.skill.is_command):
        meant = set() if "$0" in body else _undeclared_positions(source, filled[:_MAX_WEIGHED])
    meant -= _script_parameters(source, meant)
    return Dollars([at for at in filled if at in meant], [at for at in filled if at not in meant])


def _undeclared_positions(source: Source, filled: list[int]) -> set[int]:
    """deftly leaves these alone, being in doubt, but a `$1` in prose that is far from any talk of money is one."""
    body = source.body
    running = [range(site.start, site.end) for site in source.commands if site.live]

    def is_plain(offset: int) -> bool:
        region = source.regions.at(offset)
        stands_alone = region is None or (region.kind == "span" and region.end - region.start == len("`$1`"))
        nearby = f"{source.skill.description}\n{body[max(offset - 200, 0) : offset + 200]}"
        return any(offset in site for site in running) or (
            stands_alone and not speaks_of_money(nearby) and not _OF_CODE.search(source.body_line(offset))
        )

    if not any(body[offset + 1] == "1" and is_plain(offset) for offset in filled):
        return set()
    return set(filter(is_plain, filled)) & positional_offsets(source.document, is_command=True)


def _script_parameters(source: Source, offsets: set[int]) -> set[int]:
    """Those in a fenced program that has parameters of its own: a script, a shell function, SQL, a regex."""
    own = set()
    for offset in sorted(offsets)[:_MAX_WEIGHED]:
        if (region := source.regions.at(offset)) and region.kind == "fence":
            is_shell = region.label in ("", "!", "bash", "sh", "shell", "zsh", "console", "text", "markdown", "md")
            before = source.body[max(region.start, offset - 2_000) : offset]
            if not is_shell or re.search(r"#!/|\(\)\s*\{|\bfunction \w|\b(?:SELECT|INSERT|UPDATE|DELETE)\b", before):
                own.add(offset)
    return own


@ARGUMENTS.rule(CLAUDE_CODE_FEATURE)
def position_from_one(source: Source) -> Iterator[Finding]:
    """The body uses `$1` and never `$0`.

    Positions start at zero, so `$1` is the second argument. With one argument it stays as written.
    """
    body = source.body
    if "$" not in body:
        return
    places = [(at, at + 2, body[at + 1]) for at in dollars(source).positions]
    places += [(*found.span(), found[1]) for found in re.finditer(r"\$ARGUMENTS\[(\d+)\]", body)]
    names = source.document.argument_names if places else []
    numbers = {number for _, _, number in places}
    if "1" in numbers and "0" not in numbers and not (names and f"${names[0]}" in body):
        start, end, _ = min(place for place in places if place[2] == "1")
        message = f"`{body[start:end]}` is the second argument, and nothing takes the first."
        yield Finding(source.in_body(start, end), message, "Count from `$0`, and declare `argument-hint`.")


@ARGUMENTS.rule(CLAUDE_CODE_FEATURE)
def dollar_overwritten(source: Source) -> Iterator[Finding]:
    """A price or a piece of code holds a `$N` that Claude Code replaces with an argument.

    `costs $5 per month`, `WHERE id = $1` and `awk 'NR>1 {print $1}'` all become words from the request, whenever the
    skill is given enough arguments. Claude Code spares only amounts such as `$1.50` and `$100`, and the plainest awk.
    The first is reported. It is not fixed for you, because a host with no arguments would show the backslash.
    """
    if offsets := dollars(source).accidents:
        first = source.body[offsets[0] : offsets[0] + 2]
        others = f", as it does {len(offsets) - 1} more below" if offsets[1:] else ""
        message = f"Claude Code replaces this `{first}` with an argument{others}."
        advice = f"Write `\\{first}`, or move the text into a bundled file."
        yield Finding(source.in_body(offsets[0], offsets[0] + 2), message, advice)
