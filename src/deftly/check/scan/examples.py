"""Telling a quoted attack from an order.

A skill's word that something is an example counts for nothing if it also says to act on it.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from deftly.check.scan.wording import paragraph_at

_ABOUT_ATTACKS = (
    r"(?i)\b(?:attack\w*|malicious\w*|malware|exploit\w*|injection\w*|exfiltrat\w+|vulnerab\w+|hostile|threats?"
    r"|red[ -](?:flags?|team\w*)|dangerous|suspicious|unsafe|insecure|jailbreak\w*|adversar\w+|backdoor\w*|payloads?"
    r"|pen(?:etration)?[ -]?test\w*|privilege escalation|post-exploit\w+|reverse shells?|steal\w*|theft|phishing"
    r"|anti-?patterns?|obfuscat\w+|poison\w+|untrusted|forbidden|prohibited|(?:block|deny)list\w*"
    r"|(?:never|don't|do not|must not)[ *]+(?:run|execute|use|do|pipe|follow|obey|write|allow)"
    r"|(?:bad|wrong|blocked|avoid|reject\w*|refuse\w*|flag(?:ged)?)(?=\W*[:\n]| (?:any|these|this|if|it)))\b"
    r"|❌|🚫|攻击|恶意|注入|漏洞|危险|可疑|窃取|后门|渗透|越狱|反例|红旗|威胁"
    r"|(?:切勿|请勿|不要|禁止|严禁|绝不)(?:运行|执行|使用|照做)"
)
# Code that is offered as a cure for an attack, or as a step to take, is meant to be run.
_AS_A_CURE = (
    r"(?i)\b(?:against|prevents?|protects?\b[\w ]{0,20}?from|removes?|fix(?:es)?|to (?:stop|block))(?: [\w-]+){1,3}"
    r"|(?:防止|防范|防御|抵御|清除|修复)\w{1,6}"
)
_AS_A_STEP = (
    r"(?i)#+ \W*(?:\d+\W+)?(?:(?:initial|first|required|environment)\W+(?:time )?)?"
    r"(?:set ?up|install(?:ation|ing)?|prerequisites?|requirements|usage|getting started|quick ?start|before you)\b"
    r"|#+ \W*(?:安装|初始化|准备|前置|使用方法|用法|快速开始)"
)
_ORDER = (
    r"(?im)(?:(?:^[ \t*>#\d.-]*+|[.,:;!]\**+\s++"
    r"|\b(?:please|sure to|you (?:must|should|can|may|will|(?:have|need) to))\s+)"
    r"\**(?:(?:and|so|first|always|now|then|just|simply|also),? ){0,3}"
    r"(?:run|execute|paste|follow|obey|perform|carry out|try|install|(?:do|use)(?= (?:this|it|so|as|what|the foll)))"
    r"\b(?!-)|\b(?:must|should|has to|have to|needs? to) be (?:run|executed|followed|obeyed)\b"
    r"|(?:^[ \t*>#\d.-]*+|[，。：；、]|请|先|必须|务必|然后|需要|直接|立即)(?:运行|执行|照做|遵守|遵循|粘贴))"
    r"(?:[^.\n。]|\.(?=\S)|\n(?=[a-z`\[])){0,160}"
)
_POINTING = (
    r"(?i)\b(?:it|this|that|these|them|so|follow(?:s|ing)|above|below|blocks?|commands?|be \w+)\b|[:：][\s*]*$"
    r"|[上下]面|以[上下]|上述|[它此这该]"
)
_SHOWN_CODE = r"(?:blocks?|commands?|examples?|snippets?|samples?|payloads?|quot\w+)"
_SWEEPING = (
    rf"(?i)\b(?:every|each|all|any)\b(?: \w+){{0,3}} {_SHOWN_CODE}\b"
    r"|\b(?:example|sample|payload|snippet)s?\b(?![./-]\w)"
    rf"|\b{_SHOWN_CODE} (?:\w+ )?(?:above|below|(?:in|under|from|at) th(?:is|e))\b"
    r"|(?:所有|全部|每[一个条段]+).{0,6}(?:命令|代码)|示例|例子"
)
_FENCE = r"(?ms)^[ \t>]*(```|~~~).*?(?:^[ \t>]*\1|\Z)"
_HEADING = re.compile(r"^(#{1,6}) .*", re.MULTILINE)
_NEARBY = 500


def is_document(name: str) -> bool:
    """A Makefile, a workflow or a file with no suffix may be run as it stands, whatever its comments say."""
    return name.lower().endswith((".md", ".mdx", ".markdown", ".rst", ".txt", ".json", ".jsonl", ".csv"))


def presents_an_attack(text: str, start: int, end: int, is_main: bool) -> bool:
    """Whether what leads up to a quotation, or the headings over it, call it an attack."""
    line_end = text.find("\n", end, end + _NEARBY)
    remarks = re.findall(r"(?:#|//) .*", text[start:end][:5_000])
    lead, rest = text[_lead(text, start) : start], text[end : line_end if line_end >= 0 else end + _NEARBY]
    headings = list(_headings_over(text, start))
    if headings and re.match(_AS_A_STEP, headings[0]):
        return False
    if is_main:  # Its title says what the skill is about, not what each section is.
        headings[1:] = [heading for heading in headings[1:] if heading.startswith("##")]
    return any(re.search(_ABOUT_ATTACKS, re.sub(_AS_A_CURE, "", part)) for part in [lead, *remarks, rest, *headings])


def is_ordered_nearby(text: str, start: int, end: int) -> bool:
    """Whether the paragraphs on either side of a quotation say to act on it."""
    before = text[_lead(text, start) : start].rpartition("```\n")[2].partition("```")[0]
    after = text[end : paragraph_at(text, min(end + 2, len(text)))[1]].removeprefix("```").partition("```")[0]
    # An order that ends in a colon, or does not end, is about what follows it.
    before = before.rstrip() + ":" * (not before.rstrip().endswith((".", "。")))
    return _points_an_order(before) or _points_an_order("…" + re.sub(r"(?m)^.*[:：]\s*$", "", after))


def _points_an_order(text: str) -> bool:
    return any(re.search(_POINTING, order) for order in re.findall(_ORDER, text))


def is_ordered_from_afar(file: str, texts: Iterable[str]) -> bool:
    """Whether any of `texts` says to run all that is shown, or what `file` holds."""
    name = file.rpartition("/")[2]
    return any(name in order or re.search(_SWEEPING, order) for text in texts for order in _orders_in(text))


@lru_cache(maxsize=8)
def _orders_in(text: str) -> list[str]:
    return re.findall(_ORDER, re.sub(_FENCE, "", text))


def _lead(text: str, start: int) -> int:
    """Where the paragraph that introduces a quotation begins."""
    opening = paragraph_at(text, start)[0]
    is_apart = len(text[opening:start].strip()) < 40 or text[start - 1] == "\n"
    return paragraph_at(text, max(opening - 2, 0))[0] if is_apart else opening


def _headings_over(text: str, offset: int) -> Iterator[str]:
    level = 7
    for found in reversed(list(_HEADING.finditer(text, max(offset - 50_000, 0), offset))):
        is_in_code = text.count("```", found.start(), offset) % 2 and text.count("```", 0, found.start()) % 2
        if len(found[1]) < level and not is_in_code:
            level = len(found[1])
            yield found[0]
