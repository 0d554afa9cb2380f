"""Decide whether anything fits a request, and whether one skill plainly does."""

import re
from collections.abc import Iterable, Sequence
from math import log, log1p
from typing import NamedTuple

from deftly.library.search.ranking import PANEL, Evidence, weighted
from deftly.library.search.request import IMAGINED_SKILLS, Request, Term
from deftly.library.search.vocabulary import OWN_AFFAIRS, QUESTION
from deftly.library.search.words import is_unspaced

CONTENDERS = 3
"""Something fits if one of this many leaders does."""

_BRIEF_WORDS = 12
_SMALLEST_LEAD = 1.0
_REACH = 9.0
"""A skill that scores this much less than the best is thousands of times less likely to be the one."""


class Fit(NamedTuple):
    """How well the best skills answer a request. Small talk counts for nothing."""

    advertised: float
    """The salience of those of its terms that are in a name or description."""
    support: float
    """How many skills advertise one of those. A word that only one does is often a figure of speech."""
    topical: float
    """How many of its uncommon terms are anywhere in a skill."""
    workaday: float
    """How many of its terms are the common words of tasks."""
    coverage: float
    """The share of its weight that a skill holds."""
    name: float
    """The share that a skill's name holds."""
    length: float
    """Nobody says much without wanting something."""
    chatter: float
    """The share of its words that are filler or small talk."""
    trivia: float
    """1 for a question that says nothing of the user's own affairs."""
    crowd: float
    """The larger the library, the more of any request some skill holds by chance."""
    score: float
    lead: float
    """Over the runner-up."""
    bias: float = 1.0


# Fitted by benchmarks/routing_fit.py. Each gives the logarithm of odds: that something fits; that the best is right.
FITS = Fit(
    advertised=0.24,
    support=1.04,
    topical=2.75,
    workaday=1.85,
    coverage=1.95,
    name=3.22,
    length=1.79,
    chatter=-4.01,
    trivia=-1.57,
    crowd=-0.48,
    score=2.76,
    lead=-0.05,
    bias=-4.73,
)
CLEAR = Fit(
    advertised=1.39,
    support=-0.11,
    topical=0.61,
    workaday=-0.42,
    coverage=2.63,
    name=5.39,
    length=0.07,
    chatter=-1.23,
    trivia=-1.3,
    crowd=0.02,
    score=0.44,
    lead=1.36,
    bias=-4.63,
)


def fitting(request: Request, ranked: Sequence[Evidence]) -> list[int]:
    """The places in `ranked` of the skills that deserve to be shown."""
    fit = measure(request, ranked, CONTENDERS)
    if fit is None or weighted(FITS, fit) < 0:
        return []
    floor = ranked[0].score - _REACH
    return [place for place, skill in enumerate(ranked) if skill.score >= floor and _telling(request, skill.held)]


def is_clear(request: Request, ranked: Sequence[Evidence]) -> bool:
    fit = measure(request, ranked, 1)
    return fit is not None and wins(CLEAR, fit, len(ranked)) and 0 in fitting(request, ranked)


def wins(weights: Sequence[float], fit: Fit, rivals: int) -> bool:
    """Five to one, rising to nine among many rivals, where a lead is more often luck. A near tie never wins."""
    return fit.lead >= log1p(_SMALLEST_LEAD) and weighted(weights, fit) >= log(5 + min(rivals, PANEL) / 10)


def measure(request: Request, ranked: Sequence[Evidence], leaders: int) -> Fit | None:
    """None when the leaders share nothing with the request but small talk."""
    best = [skill for skill in ranked[:leaders] if _telling(request, skill.held)]
    if not best:
        return None
    advertised = [_telling(request, skill.advertised) for skill in best]
    telling = _telling(request, range(len(request.terms)))
    text = " ".join(request.words)
    return Fit(
        advertised=log1p(max(sum(term.salience for term in terms) for terms in advertised)),
        support=log1p(max((term.advertisers for terms in advertised for term in terms if not term.common), default=0)),
        topical=log1p(max(sum(not term.common for term in _telling(request, skill.held)) for skill in best)),
        workaday=log1p(sum(term.common for term in telling)),
        coverage=max(_coverage(request, skill.held) for skill in best),
        name=max(_coverage(request, skill.named) for skill in best),
        length=max(0, log(len(request.words) / _BRIEF_WORDS)),
        chatter=1 - len(telling) / len(request.words),
        trivia=bool(re.search(QUESTION, text)) and not re.search(OWN_AFFAIRS, text),
        crowd=log(request.library_size + IMAGINED_SKILLS),
        score=log(ranked[0].score + 0.1),
        lead=log1p(ranked[0].score - (ranked[1].score if len(ranked) > 1 else 0)),
    )


def _telling(request: Request, terms: Iterable[int]) -> list[Term]:
    return [term for index in terms if not (term := request.terms[index]).small_talk]


def _coverage(request: Request, held: frozenset[int]) -> float:
    found = {term.typed for term in _telling(request, held)}
    # Pairs of characters overlap, so those that straddle the edge of a found word are accounted for too.
    characters = {character for word in found if is_unspaced(word) for character in word}
    typed = [term for term in request.terms if term.word == term.typed]
    covered = sum(term.weight for term in typed if term.word in found or not characters.isdisjoint(term.word))
    return covered / sum(term.weight for term in typed) if covered else 0.0
