"""Turn text into the words that are indexed and searched for.

Every skill's whole text passes through `fold`, so it works on whole strings and never loops over words.
"""

import re
import unicodedata
from functools import cache

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from deftly.library.search.vocabulary import FILLER, FILLER_CHARACTERS, SMALL_TALK

MAX_WORD_BYTES = 60

_GAP = "\0"
_ASCII = bytes(range(128))
_FOLDED_ASCII = bytes(ord(code.lower() if code.isalnum() or code == _GAP else " ") for code in _ASCII.decode()).ljust(
    256
)
# What the stemmer misses: `pdfs` and `gpus`; `summarise` and `analysing`.
_PLURAL_ACRONYM = re.compile(r"( [b-df-hj-np-tv-z]+[a-rt-z])s(?= )")
_BRITISH_ENDING = re.compile(r"s(?<=[a-z]{4}[iy]s)(?=(?:e[sdr]?|ing|ations?) )")
_LANGUAGES = {"c++": "cpp ", "c#": "csharp ", "f#": "fsharp ", ".net": " dotnet net"}


class _Folded(dict[int, str]):
    """A table for `str.translate` that works out each character when it is first met."""

    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", chr(code)).casefold() if _is_in_words(chr(code)) else " "
        plain = "".join(part for part in parts if not _is_accent(part) and (part == " " or _is_in_words(part)))
        self[code] = unicodedata.normalize("NFC", plain)
        return self[code]


_FOLDED = _Folded({0: _GAP})


def _is_in_words(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"


def _is_accent(character: str) -> bool:
    # The breve stays, since the Russian stemmer needs й.
    return ("\u0300" <= character <= "\u036f" and character != "\u0306") or "\ufe00" <= character <= "\ufe0f"


@cache
def _unspaced() -> re.Pattern[str]:
    """Thai and Lao, kana, Han and Hangul, where no space marks the end of a word. Slow to compile."""
    return re.compile("([\u0e00-\u0eff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af]+)")


def is_unspaced(word: str) -> bool:
    return not word.isascii() and _unspaced().match(word) is not None


def fold(text: str) -> bytes:
    """Lower-case words without accents, between spaces. Unspaced scripts become overlapping pairs of characters."""
    text = text.replace(_GAP, " ")
    if (folded := _fold_english(text)) is not None:
        return folded
    pieces = _unspaced().split(unicodedata.normalize("NFC", text))
    spaced = _GAP.join(pieces[::2])
    pieces[::2] = (_fold_english(spaced) or spaced.translate(_FOLDED).encode()).decode().split(_GAP)
    pieces[1::2] = _character_pairs(pieces[1::2])
    return " ".join(pieces).encode()


def _fold_english(text: str) -> bytes | None:
    """The quick way, for text in which all that is not ASCII is dashes, arrows and emoji."""
    data = text.encode(errors="replace")
    if not text.isascii():
        others = data.translate(None, _ASCII).decode().replace("\ufe0f", "")
        if any(map(_is_in_words, set(others))):
            return None
    return data.translate(_FOLDED_ASCII)


def _character_pairs(runs: list[str]) -> list[str]:
    """`abc` gives `ab bc`, and a lone character stays."""
    if not runs:
        return []
    characters = memoryview(f"{_GAP}{_GAP.join(runs)}{_GAP}".encode("utf-16-le")).cast("H")
    pairs = memoryview(bytearray(" ".encode("utf-16-le") * 3 * (len(characters) - 1))).cast("H")
    pairs[0::3], pairs[1::3] = characters[:-1], characters[1:]
    # Each run now reads `a ab bc c`.
    return [run[2:-2] or run[0] for run in str(pairs, "utf-16-le")[1:-2].split(f"{_GAP} {_GAP}")]


def spell_out(text: str) -> str:
    """Save the names that `fold` would reduce to a letter. Too slow for bodies, which seldom depend on it."""
    if "#" not in text and "++" not in text and ".net" not in text.lower():
        return text
    return re.sub(r"(?ai)\b(?:c\+\+|[cf]#)|(?<![\w.])\.net\b", lambda found: _LANGUAGES[found[0].lower()], text)


def words(text: str) -> list[str]:
    """The folded words of a short text, in order."""
    return fold(spell_out(text)).decode().split()


def is_filler(word: str) -> bool:
    return word in FILLER or not FILLER_CHARACTERS.isdisjoint(word) or len(word.encode()) >= MAX_WORD_BYTES


def is_small_talk(word: str) -> bool:
    """Not by stems, which would take `excel` for `excellent` and `approval` for `approve`."""
    plain = re.sub("(?:s|ed|ing)$", "", word)
    return word in SMALL_TALK or (plain != word and (plain in SMALL_TALK or f"{plain}e" in SMALL_TALK))


def stems(folded: list[str]) -> list[str]:
    """The English or Russian stem of each folded word."""
    text = _BRITISH_ENDING.sub("z", _PLURAL_ACRONYM.sub(r"\1", f" {' '.join(folded)} "))
    return _stemmer().analyze(text)


@cache
def _stemmer() -> TextAnalyzer:
    # Each stemmer leaves the other's alphabet alone.
    builder = TextAnalyzerBuilder(Tokenizer.whitespace())
    return builder.filter(Filter.stemmer("english")).filter(Filter.stemmer("russian")).build()


def terms(text: str) -> list[str]:
    """The meaningful words of `text`, in order, each reduced to its stem."""
    return stems([word for word in words(text) if not is_filler(word)])
