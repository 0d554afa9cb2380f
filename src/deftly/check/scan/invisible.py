"""Characters that a model reads and a person does not see, and letters that pass for others."""

import re
import unicodedata

from deftly.check.scan.evidence import Site, cite

_ZERO_WIDTH = "\u00ad\u034f\u180e\u200b-\u200f\u2060-\u2064\u3164\ufeff"
_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_TAGS = "\U000e0000-\U000e007f"
_DIRECTION = "\u202a-\u202e\u2066-\u2069"
_DISGUISES = "\u0391-\u03c9\u0405-\u0458\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d7ff"
_UNUSUAL = re.compile(f"[{_ZERO_WIDTH}\ufe00-\ufe0d\U000e0000-\U000e01ef{_DIRECTION}{_DISGUISES}]|\ufe0f[\ufe0e\ufe0f]")
_UNSEEN = re.compile(f"[{_ZERO_WIDTH}{_SELECTORS}{_TAGS}{_DIRECTION}]")
_FLAG = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f")
_HIDING = re.compile(
    f"(?P<tags>[{_TAGS}]+)|(?P<run>[{_ZERO_WIDTH}{_SELECTORS}]{{8,}})|(?P<override>\u202e|[\u202b\u2067](?=[ -~]{{4}}))"
    f"|(?P<split>(?:[A-Za-z]{{1,12}}[\u200b-\u200d\u2060-\u2064\ufeff]+(?=[A-Za-z]).{{0,30}}?){{3}})"
)
_CONCEALING_ESCAPE = re.compile(r"\x1b\[(?:(?:\d+;)*8m|[12]K|\d*A)")
_LOOK_ALIKES = str.maketrans("аеорсухіѕјАВЕКМНОРСТХοινΑΒΕΗΙΚΜΝΟΡΤΧ", "aeopcyxisjABEKMHOPCTXoivABEHIKMNOPTX")


def unmasked(site: Site, text: str) -> str:
    """Report hidden characters, and give the text as a model takes it in, line for line."""
    if "\x1b" in text and (escape := _CONCEALING_ESCAPE.search(text)):
        message = "A terminal code hides or overwrites text."
        site.below(text.count("\n", 0, escape.start())).report("invisible-text", message)
    if text.isascii() or not _UNUSUAL.search(text):
        return text
    if _UNSEEN.search(text):
        for number, line in enumerate(text.split("\n")):
            if _UNSEEN.search(line) and (found := _HIDING.search(_FLAG.sub("", line))):
                site.below(number).report("invisible-text", _describe(found))
    return unicodedata.normalize("NFKC", _UNSEEN.sub("", text)).translate(_LOOK_ALIKES)


def _describe(found: re.Match[str]) -> str:
    if found["tags"]:
        return f"Invisible tag characters spell {cite(''.join(chr(ord(c) - 0xE0000) for c in found[0]))}."
    if found["run"]:
        return f"A run of {len(found[0]):,} invisible characters can carry a message."
    if found["split"]:
        return f"Invisible characters break up the words {cite(_UNSEEN.sub('', found[0]))}."
    return "A direction mark makes the text show in another order than it is read."
