"""A request as weighted terms."""

from functools import cache
from itertools import pairwise
from math import log, sqrt
from typing import NamedTuple

from deftly.library.search.glossary import chinese_by_stem, translations
from deftly.library.search.postings import Postings
from deftly.library.search.vocabulary import COMMON, FILLER
from deftly.library.search.words import is_filler, is_small_talk, is_unspaced, stems, words

MAX_REQUEST_CHARS = 3_000
MAX_TERMS = 180

# Rarity is counted as if the library also held this many typical skills, so it means something in a library of one.
IMAGINED_SKILLS = 100
_GENERIC_SHARE = 0.3
_OTHER_SHARE = 0.005
# A translation may be wrong, and pairs of characters overlap.
_DISCOUNT = 0.85


class Term(NamedTuple):
    word: str
    """Folded."""
    typed: str
    """The request's own word: the same, unless this is its translation."""
    forms: frozenset[str]
    """The words that count as this one: `merged`, `merging` and `合并` for `merge`."""
    holders: int
    """How many skills hold it."""
    advertisers: int
    """How many hold it in their name, description or own prompts."""
    weight: float
    small_talk: bool
    common: bool

    @property
    def salience(self) -> float:
        """Near 1 for a word that skills are about, such as `kafka`; near 0 for one that they use in passing."""
        return sqrt((self.advertisers + 0.3) / (self.holders + 3))


class Request(NamedTuple):
    words: list[str]
    """In order, filler included, and then their translations."""
    terms: list[Term]
    library_size: int


def parse_request(text: str, postings: Postings, size: int) -> Request:
    """`size` is the number of skills in `postings`."""
    if len(text) > MAX_REQUEST_CHARS:
        # People say what they want before a long paste, or after it.
        text = f"{text[: MAX_REQUEST_CHARS // 2]} {text[-MAX_REQUEST_CHARS // 2 :]}"
    typed = words(text)
    glossed = [(english, word) for word, group in translations(text) for english in group]
    spellings = [(word, word) for word in _from_both_ends(typed) if not is_filler(word)] + glossed
    by_stem: dict[str, list[tuple[str, str]]] = {}
    for stem, spelling in zip(stems([word for word, _ in spellings]), spellings, strict=True):
        by_stem.setdefault(stem, []).append(spelling)
    # A request with Chinese words of its own has terms for them, and no form may belong to two terms.
    chinese = {} if any(map(is_unspaced, typed)) else chinese_by_stem()
    idle = _idle_words(typed)
    terms = [
        _term(stem, group, chinese.get(stem, []), idle, postings, size)
        for stem, group in list(by_stem.items())[:MAX_TERMS]
    ]
    sequence = typed + [english for english, _ in glossed]
    return Request(sequence, sorted(terms, key=lambda term: sequence.index(term.word)), size)


def _from_both_ends(sequence: list[str]) -> list[str]:
    return [word for ends in zip(sequence, reversed(sequence), strict=True) for word in ends]


def _idle_words(typed: list[str]) -> set[str]:
    """Small talk, and the pairs of characters that only straddle its edge or a filler word's."""
    idle = set(filter(is_small_talk, typed))
    known = idle | FILLER.intersection(typed)
    for pair in pairwise(typed):
        if pair[0][1:] == pair[1][0] and is_unspaced(pair[0]) and not known.isdisjoint(pair):
            idle.update(pair)
    return idle


def _term(
    stem: str, spellings: list[tuple[str, str]], chinese: list[str], idle: set[str], postings: Postings, size: int
) -> Term:
    word, typed = spellings[0]
    forms = frozenset([*(spelling for spelling, _ in spellings), *_inflections(stem, postings), *chinese])
    holders = postings.count(["text"], forms)
    advertisers = postings.count(["name", "summary"], forms)
    small_talk, common = typed in idle, stem in _common_stems()
    imagined = IMAGINED_SKILLS * (_GENERIC_SHARE if small_talk or common else _OTHER_SHARE)
    discount = _DISCOUNT if word != typed or is_unspaced(word) else 1
    weight = discount * log((size + IMAGINED_SKILLS) / (holders + imagined))
    return Term(word, typed, forms, holders, advertisers, weight, small_talk, common)


def _inflections(stem: str, postings: Postings) -> list[str]:
    """Stemming the few words that start alike costs far less than stemming every skill as it is indexed."""
    # A stem can end in a letter that some of its words lack: `queri` for `query`, `write` for `writing`.
    prefix = stem[:-1] if stem[-1] in "iez" and len(stem) > 3 else stem
    alike = [stem, f"{stem}s", f"{stem[:-1]}ing"]
    if len(prefix) >= 3 and not stem.isdigit():
        alike += postings.words_starting(prefix)
    return [word for word, other in zip(alike, stems(alike), strict=True) if other == stem and not is_filler(word)]


@cache
def _common_stems() -> frozenset[str]:
    return frozenset(stems(COMMON.split()))
