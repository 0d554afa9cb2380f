"""Score a shortlist of skills by reading them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice, repeat
from math import log, sqrt
from typing import NamedTuple

from deftly.library.search.content import Content
from deftly.library.search.request import Request
from deftly.library.search.vocabulary import FILLER

PANEL = 40
"""A term is distinctive if few of this many skills, at the head of the shortlist, hold it."""

_PASSAGE_WORDS = 60
_OTHER_WORD = 0
_OTHER_FILLER = 255
_HEADER_BOOST = 8
_PROMPTS_BOOST = 4
_SATURATION = 6
_TYPICAL_DESCRIPTION_BYTES = 330
_TYPICAL_PROMPTS_BYTES = 1_000


class Signals(NamedTuple):
    """How a skill resembles a request. All but `name` are divided by the root of the request's weight."""

    frequency: float
    """BM25F over name, description, own prompts and body."""
    topic: float
    """The same, counting each term by its salience."""
    passage: float
    """The terms of the one passage that holds the most."""
    pairs: float
    """Neighbouring terms of the request that are neighbours here, and in few others on the shortlist."""
    phrases: float
    """Runs of three words in common."""
    distinction: float
    """Terms that few others on the shortlist hold."""
    billing: float
    """Terms that it advertises, and few others on the shortlist do."""
    name: float
    """The share of the name's words that the request has."""


# Fitted by benchmarks/routing_fit.py. A score is the logarithm of a skill's odds against the others.
WEIGHTS = Signals(
    frequency=1.15, topic=1.95, passage=1.07, pairs=0.83, phrases=2.17, distinction=1.09, billing=0.91, name=1.62
)


def weighted(weights: Sequence[float], signals: Sequence[float]) -> float:
    return sum(weight * signal for weight, signal in zip(weights, signals, strict=True))


class Evidence(NamedTuple):
    score: float
    signals: Signals
    held: frozenset[int]
    """Indexes of the request's terms that the skill holds anywhere."""
    advertised: frozenset[int]
    """Those in its name, description or own prompts."""
    named: frozenset[int]


class _Reading(NamedTuple):
    frequencies: dict[int, float]
    advertised: frozenset[int]
    named: frozenset[int]
    passage: float
    pairs: list[bytes]
    phrases: int
    name: float


class _Alphabet:
    """Spells text with one byte a word, so that counting terms and finding phrases are single calls on bytes.

    Term `i` is byte `i + 1`. The request's filler words take the bytes after those.
    """

    def __init__(self, request: Request) -> None:
        count = len(request.terms)
        self._codes = dict.fromkeys(map(str.encode, FILLER), _OTHER_FILLER)
        terms = {form.encode(): code for code, term in enumerate(request.terms, 1) for form in term.forms}
        filler = dict.fromkeys(word for word in map(str.encode, request.words) if word not in terms)
        self._codes |= dict(zip(filler, range(count + 1, _OTHER_FILLER), strict=False)) | terms
        self._filler = bytes(range(count + 1, _OTHER_FILLER + 1))
        self._not_terms = self._filler + bytes([_OTHER_WORD])
        self._weights = [0.0, *(term.weight for term in request.terms)]
        spelled = self._spell(" ".join(request.words).encode())
        self._pairs = _runs(spelled.translate(None, self._filler), 2)
        self._phrases = [run for run in _runs(spelled, 3) if run.translate(None, self._filler)]

    def _spell(self, text: bytes) -> bytes:
        return bytes(map(self._codes.get, text.split(), repeat(_OTHER_WORD)))

    def _terms(self, spelled: bytes) -> frozenset[int]:
        return frozenset(code - 1 for code in set(spelled.translate(None, self._not_terms)))

    def _best_passage(self, dense: bytes) -> float:
        passages = {
            dense[start : start + _PASSAGE_WORDS].replace(b"\0", b"")
            for start in range(0, len(dense), _PASSAGE_WORDS // 2)
        }
        return max((sum(map(self._weights.__getitem__, set(passage))) for passage in passages), default=0.0)

    def read(self, content: Content) -> _Reading:
        name, description, prompts, body = parts = list(map(self._spell, content))
        whole = bytes([_OTHER_WORD]).join(parts)
        held = set(whole.translate(None, bytes([_OTHER_WORD])))
        dense = whole.translate(None, self._filler)
        per_description = _HEADER_BOOST / (0.5 + 0.5 * len(content.description) / _TYPICAL_DESCRIPTION_BYTES)
        per_prompts = _PROMPTS_BOOST / (0.5 + 0.5 * len(content.prompts) / _TYPICAL_PROMPTS_BYTES)
        per_body = 1 / content.bulk
        frequencies = {
            code - 1: _HEADER_BOOST * (code in name)
            + per_description * description.count(code)
            + per_prompts * prompts.count(code)
            + per_body * body.count(code)
            for code in bytes(sorted(held)).translate(None, self._filler)
        }
        return _Reading(
            frequencies,
            self._terms(name + description + prompts),
            self._terms(name),
            self._best_passage(dense),
            [pair for pair in self._pairs if held.issuperset(pair) and pair in dense],
            sum(map(whole.__contains__, filter(held.issuperset, self._phrases))),
            len(name.translate(None, self._not_terms)) / max(1, len(name.translate(None, self._filler))),
        )


def _runs(spelled: bytes, length: int) -> list[bytes]:
    runs = (spelled[start : start + length] for start in range(len(spelled) - length + 1))
    return [run for run in dict.fromkeys(runs) if _OTHER_WORD not in run and len(set(run)) > 1]


def weigh(request: Request, shortlist: Sequence[Content]) -> list[Evidence]:
    """The evidence for each skill."""
    readings = list(map(_Alphabet(request).read, shortlist))
    pair_rarity = _rarities(reading.pairs for reading in readings)
    term_rarity = _rarities(reading.frequencies for reading in readings)
    billing_rarity = _rarities(reading.advertised for reading in readings)
    weights = [term.weight for term in request.terms]
    saliences = [term.salience for term in request.terms]
    scale = sqrt(sum(term.weight for term in request.terms if term.holders)) or 1

    def evidence(content: Content, reading: _Reading) -> Evidence:
        shares = {term: weights[term] * count / (count + _SATURATION) for term, count in reading.frequencies.items()}
        signals = Signals(
            frequency=sum(shares.values()) / scale,
            topic=sum(saliences[term] * share for term, share in shares.items()) / scale,
            passage=reading.passage / scale,
            pairs=sum(map(pair_rarity, reading.pairs)) / content.bulk**0.3 / scale,
            phrases=reading.phrases / scale,
            distinction=sum(map(term_rarity, shares)) / scale,
            billing=sum(map(billing_rarity, reading.advertised)) / scale,
            name=reading.name,
        )
        return Evidence(weighted(WEIGHTS, signals), signals, frozenset(shares), reading.advertised, reading.named)

    return list(map(evidence, shortlist, readings))


def _rarities(holdings: Iterable[Iterable[object]]) -> Callable[[object], float]:
    holders = Counter(chain.from_iterable(islice(holdings, PANEL)))
    return lambda held: log((PANEL + 1) / holders.get(held, 1))
