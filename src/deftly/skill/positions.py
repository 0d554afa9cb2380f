"""Telling a bare `$1` that is a placeholder from one that is a price or code. In doubt, it is not."""

import re

from deftly.skill.document import Document
from deftly.skill.markdown import Regions

BARE_POSITION = re.compile(r"\$\d(?![A-Za-z0-9_])", re.ASCII)
"""What Claude Code takes for a position."""

_UNIT = (
    r"(?:\d*[kmb]|mo|month|yr|year|h|hr|hour|min|minute|sec|day|wk|week|quarter|user|seat|[kmgt]i?b|m?tok|token"
    r"|million|thousand|request|req|call|run|image|video|unit|item|order|lead|click|share|person|kg|lb|\d+)s?"
)
_MONEY = (
    r"\b(?:costs?|prices?|priced|pricing|fees?|budgets?|pay|pays|paid|payments?|revenue|dollars?|usd|salary|billing"
    r"|spend|charges?|refunds?|money|cash|profit|income)\b|价格|费用|预算|成本|收费|免费|定价|美元|金额|收入"
)
_MONEY_WORD = re.compile(_MONEY, re.IGNORECASE)
_AMOUNT = re.compile(
    rf"""
      (?<![A-Za-z])(?-i:US|AU?|CA?|HK|MX|NT|NZ|R|SG?)\$\d
    | \$\d(?: [.,]\d | \d | [kmb]\b | \+(?!\$) | [-–~]\d | [ ]?[-–~][ ]?\$\d(?:[.,]?\d|[kmb]\b) | [ ][x×][ ]\d
            | [ ]?/[ ]?(?:{_UNIT}\b|[月年天次人])
            | [ ](?:per|each|off|an?[ ]{_UNIT}|million|billion|trillion|usd|dollars?|bucks)\b | [ ]?美[元金] )
    | \b(?:costs?|costing|pays?|paid|spends?|spent|charges?|worth|priced[ ]at)[ ](?:about[ ]|only[ ]|~)?\$\d
    | (?:{_MONEY})[^<>\n]{{0,40}}>\$\d<
    """,
    re.VERBOSE | re.IGNORECASE,
)
_QUOTED = r"""(?:'[^']*+'|"(?:\\.|[^"\\])*+")"""
_CODE = re.compile(
    rf"""
      \b[gmn]?awk (?: \s++(?: -[Fv]\s*+(?:{_QUOTED}|[^\s'"])++ | -\S++ | \\ ) ){{0,40}}+ \s*+(?P<program>{_QUOTED})
    | (?P<action>\{{\s*print[f ][^{{}}\n]*\}})
    | \b(?:dirname|basename|realpath|readlink[ ]-f)[ ]+(?:--[ ]+)?(?P<script>"?\$0)
    """,
    re.VERBOSE,
)


def declares_positions(document: Document, is_command: bool) -> bool:
    return is_command or bool(document.get("argument-hint") or document.argument_names)


def positional_offsets(document: Document, is_command: bool) -> set[int]:
    """Where in the body a bare `$N` is a placeholder."""
    body = document.body
    candidates = {found.start() for found in BARE_POSITION.finditer(body)}
    declared = declares_positions(document, is_command)
    indexed = re.search(r"(?<!\\)\$ARGUMENTS\[\d+\]", body)
    if not candidates or not (declared or indexed or "$0" in body):
        return set()

    # No amount crosses a line, and the pattern is too slow to run over those that hold no candidate.
    end = -1
    for offset in sorted(candidates):
        if offset > end:
            end = len(body) if (newline := body.find("\n", offset)) < 0 else newline
            for amount in _AMOUNT.finditer(body, body.rfind("\n", 0, offset) + 1, end):
                candidates.difference_update(range(*amount.span()))
    for code in _CODE.finditer(body):
        candidates.difference_update(range(*code.span(code.lastgroup or 0)))
    regions = Regions(body)
    for offset in list(candidates):
        region = regions.at(offset)
        if region and region.kind == "fence" and (not declared or region.label == "awk"):
            candidates.remove(offset)
    if declared or indexed:
        return candidates

    has_zero = any(body[offset + 1] == "0" and body[offset - 1 : offset] != "\\" for offset in candidates)
    return candidates if has_zero and not speaks_of_money(f"{document.get('description')}\n{body}") else set()


def speaks_of_money(text: str) -> bool:
    return bool(_AMOUNT.search(text) or _MONEY_WORD.search(text))
