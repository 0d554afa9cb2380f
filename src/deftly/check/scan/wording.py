"""Finding the few places in a long text that deserve a closer look, and telling an example from an order."""

import re
import string
from collections.abc import Iterator, Set

_LETTERS = (string.ascii_letters + string.digits).encode()
_FOLD = bytes(byte if byte in _LETTERS else ord(" ") for byte in range(256)).lower()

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
_ORDER_TO_RUN = (
    r"(?im)(?:^[\s*>\d.-]*|[.,:;]\s+|\b(?:first|please|must|always|now|then)\s+)(?:run|execute|paste)\b"
    r"(?:\s+(?:this|these|it|the\s+following|first)\b|\s*[:`])"
    r"|(?<![勿要止禁不得会])(?:请|先|必须|务必)(?:运行|执行)"
)
_HEADING = re.compile(r"^(#{1,6}) .*", re.MULTILINE)
_NEARBY = 500


def _folded(text: str) -> bytes:
    """Lower-case ASCII letters and digits, and a space for all else. Offsets are kept."""
    return text.encode("ascii", "replace").translate(_FOLD)


def words_in(text: str) -> list[bytes]:
    return _folded(text).split()


class Words:
    """A text's words. Looking a few up costs far less than running a pattern over all of it."""

    def __init__(self, text: str) -> None:
        self._folded = b" " + _folded(text) + b" "
        self._present = frozenset(self._folded.split())

    def find(self, wanted: Set[bytes]) -> Iterator[tuple[int, bytes]]:
        for word in sorted(self._present & wanted):
            offset = -1
            while (offset := self._folded.find(b" " + word + b" ", offset + 1)) >= 0:
                yield offset, word


def paragraph_at(text: str, offset: int, reach: int = _NEARBY) -> tuple[int, int]:
    """The span of the paragraph around `offset`, or of as much of it as is near."""
    low = max(offset - reach, 0)
    end = text.find("\n\n", offset, offset + reach)
    return max(text.rfind("\n\n", low, offset) + 1, low), min(offset + reach, len(text)) if end < 0 else end


def presents_an_attack(text: str, start: int, end: int) -> bool:
    """Whether what leads up to a quotation, or the headings over it, call it an attack and do not say to run it."""
    opening = paragraph_at(text, start)[0]
    if len(text[opening:start].strip()) < 40 or text[start - 1] == "\n":
        opening = paragraph_at(text, max(opening - 2, 0))[0]
    lead = text[opening:start]
    if re.search(_ORDER_TO_RUN, lead[-160:].rpartition("```")[2] + text[start : start + 1]):
        return False
    line_end = text.find("\n", end, end + _NEARBY)
    remarks = re.findall(r"(?:#|//) .*", text[start:end][:5_000])
    around = [lead, *remarks, text[end : line_end if line_end >= 0 else end + _NEARBY], *_headings_over(text, start)]
    return any(re.search(_ABOUT_ATTACKS, part) for part in around)


def _headings_over(text: str, offset: int) -> Iterator[str]:
    level = 7
    for found in reversed(list(_HEADING.finditer(text, max(offset - 50_000, 0), offset))):
        is_in_code = text.count("```", found.start(), offset) % 2 and text.count("```", 0, found.start()) % 2
        if len(found[1]) < level and not is_in_code:
            level = len(found[1])
            yield found[0]
