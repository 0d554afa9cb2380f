"""Decide whether anything fits a request, and whether one skill plainly does."""

from collections.abc import Sequence
from math import log, log1p
from typing import NamedTuple

from deftly.library.search.ranking import Evidence, weighted
from deftly.library.search.request import Request
from deftly.library.search.words import is_unspaced

CONTENDERS = 3
"""Something fits if one of this many leaders does."""

_REACH = 7.0
"""A skill that scores this much less than the best is a thousand times less likely to be the one."""


class Fit(NamedTuple):
    """How well the best skills answer a request. Small talk counts for nothing."""

    advertised: float
    """How many of its terms are in a name or description."""
    topical: float
    """How many of its uncommon terms are anywhere in a skill."""
    coverage: float
    """The share of its weight that a skill holds."""
    name: float
    score: float
    lead: float
    """Over the runner-up."""
    bias: float = 1.0


# Fitted by benchmarks/routing_fit.py. Each gives the logarithm of odds: that something fits; that the best is right.
FITS = Fit(advertised=2.53, topical=1.95, coverage=3.14, name=2.22, score=2.56, lead=0.18, bias=-9.58)
CLEAR = Fit(advertised=1.22, topical=0.14, coverage=3.46, name=0.92, score=-0.39, lead=1.57, bias=-4.28)


def fitting(request: Request, ranked: Sequence[Evidence]) -> list[int]:
    """The places in `ranked` of the skills that deserve to be shown."""
    fit = measure(request, ranked, CONTENDERS)
    if fit is None or weighted(FITS, fit) < 0:
        return []
    floor = ranked[0].score - _REACH
    return [place for place, skill in enumerate(ranked) if skill.score >= floor and _telling(request, skill.held)]


def is_clear(request: Request, ranked: Sequence[Evidence]) -> bool:
    fit = measure(request, ranked, 1)
    return fit is not None and weighted(CLEAR, fit) >= clear_odds(len(ranked)) and 0 in fitting(request, ranked)


def clear_odds(rivals: int) -> float:
    """Five to one, rising to nine on a full shortlist: in a crowd, a lead is more often luck."""
    return log(5 + rivals / 10)


def measure(request: Request, ranked: Sequence[Evidence], leaders: int) -> Fit | None:
    """None when the leaders share nothing with the request but small talk."""
    best = [skill for skill in ranked[:leaders] if _telling(request, skill.held)]
    if not best:
        return None
    return Fit(
        advertised=log1p(max(len(_telling(request, skill.advertised)) for skill in best)),
        topical=log1p(max(sum(not request.terms[i].common for i in _telling(request, skill.held)) for skill in best)),
        coverage=max(_coverage(request, skill.held) for skill in best),
        name=max(skill.signals.name for skill in best),
        score=log(ranked[0].score + 0.1),
        lead=log1p(ranked[0].score - (ranked[1].score if len(ranked) > 1 else 0)),
    )


def _telling(request: Request, terms: frozenset[int]) -> list[int]:
    return [index for index in terms if not request.terms[index].small_talk]


def _coverage(request: Request, held: frozenset[int]) -> float:
    found = {request.terms[index].typed for index in _telling(request, held)}
    # Pairs of characters overlap, so those that straddle the edge of a found word are accounted for too.
    characters = {character for word in found if is_unspaced(word) for character in word}
    typed = [term for term in request.terms if term.word == term.typed]
    covered = sum(term.weight for term in typed if term.word in found or not characters.isdisjoint(term.word))
    return covered / sum(term.weight for term in typed) if covered else 0.0
