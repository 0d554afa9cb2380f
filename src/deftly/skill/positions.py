"""Telling a bare `$1` that is a placeholder from one that is a price or code. In doubt, it is not."""

import re

from deftly.skill.document import Document
from deftly.skill.markdown import Regions

BARE_POSITION = re.compile(r"\$\d(?![A-Za-z0-9_])", re.ASCII)
"""What Claude Code takes for a position."""

_UNIT = (
    r"(?:\d*[kmb]|mo|month|yr|year|h|hr|hour|min|minute|sec|day|wk|week|quarter|user|seat|[kmgt]i?b|m?tok|token"
    r"|million|thousand|request|req|call|run|image|video|unit|item|order|lead|click|share|person|kg|lb|\d+"
    r"|night|head|piece|ticket|visit|session|member|license|device|message|query|gallon|lit(?:er|re)|mile|km)s?"
)
_MONEY = (
    r"\b(?:cost(?:ing)?|priced?|pricing|fee|budget(?:ed|ing)?|pay(?![ ]+attention)|paid|payment|revenue|dollar|usd"
    r"|salary|wage|billing|billed|spend|charge|refund|money|cash|profit|income|discount|invoice|subscription|expense"
    r"|fare|tax|purchase|free[ ](?:plan|tier))s?\b|[€£¥￥₹][ ]?\d|\d[ ]?[€元]"
    r"|价格|价钱|[定售单]价|费[用率]|[收免付]费|预算|成本|美元|金额|收入|價格|費用|預算"
)
# These are left for `re` to compile on first use: that takes 9 ms, and few bodies hold a `$N`.
_MONEY_WORD = f"(?ai){_MONEY}"
_AMOUNT = rf"""(?xi)
      (?<![A-Za-z])(?-i:US|AU?|CA?|HK|MX|NT|NZ|R|SG?|(?:US|AU|CA|HK|NZ|SG)D[ ]?)\$\d
    | \$\d(?: [.,]\d | \d | [kmb]\b | \+(?!\$) | [-–~]\d | [ ]?[-–~][ ]?\$\d(?:[.,]?\d|[kmb]\b) | [ ][x×][ ]\d
            | (?<![a-z.]/..)[*`]{{0,2}}[ ]?/[ ]?(?:{_UNIT}\b(?!\.[a-z])|[月年天次人])
            | [*`]{{0,2}}[ \xa0](?:per(?![ ]the\b)|each(?![ ]time)|(?<!0.)off|apiece|monthly|yearly|annually
                                  |an?[ ](?!call){_UNIT}|million|billion|trillion|bn|usd|dollars?|bucks|fee|tip)\b
            | [ ]?(?:美[元金]|元(?![素数])|每[月年]) )
    | \b(?:costs?|costing|pays?|paid|spends?|spent|charges?|worth|priced[ ]at)[ ](?:about[ ]|only[ ]|~)?\$\d
    | (?:{_MONEY})[^<>\n]{{0,40}}>\$\d<
    """
_LIKELY_AMOUNT = re.compile(r"(?i)(?:\b(?:an?|under|only|just|saves?|than) |每[月年] ?)\$[2-9]|\$[2-9](?:/[a-z]|–\$)")
_QUOTED = r"""(?:'[^']*+'|"(?:\\.|[^"\\])*+")"""
_CODE = rf"""(?x)
      \b[gmn]?awk (?: \s++(?: -[Fvi]\s*+(?:{_QUOTED}|\$\([^()]*+\)|[^\s'"])++ | -\S++ | \\ ) ){{0,40}}+ \s*+
        (?P<program>{_QUOTED}(?:{_QUOTED}|\\.|\$\w++)*+)
    | (?P<action>\{{\s*print[f ][^{{}}\n]*\}})
    | \b(?:dirname|basename|realpath|readlink[ ]-f)[ ]+(?:--[ ]+)?(?P<script>"?\$0)
    """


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
            for amount in re.compile(_AMOUNT).finditer(body, body.rfind("\n", 0, offset) + 1, end):
                candidates.difference_update(range(*amount.span()))
    for code in re.finditer(_CODE, body):
        candidates.difference_update(range(*code.span(code.lastgroup or 0)))
    regions = Regions(body)
    for offset in list(candidates):
        region = regions.at(offset)
        if region and region.kind == "fence" and (not declared or region.label == "awk"):
            candidates.remove(offset)
    if declared or indexed:
        return candidates - _likely_prices(document, candidates)

    has_zero = any(body[offset + 1] == "0" and body[offset - 1 : offset] != "\\" for offset in candidates)
    text = "\n".join([document.get("description"), document.get("when_to_use"), body])
    return candidates if has_zero and not speaks_of_money(text) else set()


def _likely_prices(document: Document, candidates: set[int]) -> set[int]:
    """A `$5` in a paragraph about money, when nothing shows that the skill takes six arguments."""
    body = document.body
    hinted = re.findall(r"<[^<>]*>|\[[^][]*\]|\S+", document.get("argument-hint"))
    indexes = map(int, re.findall(r"\$ARGUMENTS\[(\d{1,9})\]", body))
    last = max(1, len(hinted) - 1, len(document.argument_names) - 1, *indexes)  # Many authors count from 1.
    used = {int(body[offset + 1]) for offset in candidates}
    while last + 1 in used:
        last += 1
    prices: set[int] = set()
    for paragraph in re.finditer(r"(?:.++\n?)++", body) if max(used, default=0) > last else ():
        beyond = [found.start() for found in BARE_POSITION.finditer(body, *paragraph.span()) if int(found[0][1]) > last]
        if beyond and (speaks_of_money(paragraph[0]) or _LIKELY_AMOUNT.search(paragraph[0])):
            prices.update(beyond)
    return prices


def speaks_of_money(text: str) -> bool:
    return bool(re.search(_AMOUNT, text) or re.search(_MONEY_WORD, text))
