"""Rank a library's skills for a request: the postings give a shortlist, and reading it gives the order."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from deftly.library.search import gate
from deftly.library.search.content import Content, read_content
from deftly.library.search.ranking import Evidence, weigh
from deftly.library.search.request import Request, parse_request
from deftly.library.search.store import Progress, indexed
from deftly.skill import Skill

Among = Callable[[Skill], bool]

# For each field that holds a term, times the term's weight.
_POINTS = {"name": 120, "summary": 140, "opening": 50, "text": 150}
_MIN_SHORTLIST = 30
_MAX_SHORTLIST = 80


class Match(NamedTuple):
    skill: Skill
    score: float
    """Higher is better. Scores compare within one search."""


class Shortlist(NamedTuple):
    """The likeliest skills for a request, best first, with the evidence for each."""

    request: Request
    skills: list[Skill]
    evidence: list[Evidence]

    def match(self, place: int) -> Match:
        return Match(self.skills[place], self.evidence[place].score)


class Index:
    """A search over `skills`, which several threads may share. It is kept in the folder `store`, or else in memory.

    The skills named in `held_out` are being evaluated: their own test requests do not help to find them, and their
    descriptions may differ from their files'.
    """

    def __init__(
        self,
        skills: Sequence[Skill],
        store: Path | None = None,
        *,
        held_out: Collection[str] = (),
        progress: Progress | None = None,
    ) -> None:
        self._held_out = frozenset(held_out)
        by_key = {
            f"{skill.file}\0{skill.name}\0{skill.stamp}{_on_trial(skill) if skill.name in held_out else ''}": skill
            for skill in skills
        }
        self._postings, keys = indexed(by_key, lambda key: self._content(by_key[key]), store, progress)
        self._rows = list(map(by_key.get, keys))
        self._size = len(by_key)
        self._latest: Shortlist | None = None

    def search(self, query: str, k: int, among: Among) -> list[Match]:
        """The best `k` skills that share a word with the request, best first."""
        shortlist = self.shortlist(query, among)
        matches = [shortlist.match(place) for place in range(len(shortlist.skills))]
        if k > len(matches) == _depth(shortlist.request):
            # The rest keep the postings' order, so asking for more never changes the first.
            last, *rest = islice(self._recall(shortlist.request, among), len(matches) - 1, min(k, self._size))
            matches += [Match(skill, score / last.score * matches[-1].score) for skill, score in rest]
        return matches[: max(k, 0)]

    def fitting(self, query: str, k: int, among: Among) -> list[Match]:
        """Up to `k` skills that deserve to be shown to the model; none for small talk or a task that none covers."""
        shortlist = self.shortlist(query, among)
        return [shortlist.match(place) for place in gate.fitting(shortlist.request, shortlist.evidence)[:k]]

    def clear_winner(self, query: str, among: Among) -> Match | None:
        """The skill that fits so plainly, and so much better than the rest, that it can be included unasked."""
        shortlist = self.shortlist(query, among)
        return shortlist.match(0) if gate.is_clear(shortlist.request, shortlist.evidence) else None

    def matched_words(self, query: str, skill: Skill) -> list[str]:
        """The request's words that the skill holds, in some form or in translation."""
        request = parse_request(query, self._postings, self._size)
        held = set(b" ".join(self._content(skill)).decode().split())
        return list(dict.fromkeys(term.typed for term in request.terms if not held.isdisjoint(term.forms)))

    def shortlist(self, query: str, among: Among) -> Shortlist:
        request = parse_request(query, self._postings, self._size)
        skills = [match.skill for match in islice(self._recall(request, among), _depth(request))]
        # One turn asks several questions about one request, and reading the skills is most of the work.
        latest = self._latest
        if latest and latest.request == request and set(latest.skills) == set(skills):
            return latest
        evidence = weigh(request, list(map(self._content, skills)))
        order = sorted(range(len(skills)), key=lambda place: -evidence[place].score)
        self._latest = latest = Shortlist(request, [skills[i] for i in order], [evidence[i] for i in order])
        return latest

    def _recall(self, request: Request, among: Among) -> Iterator[Match]:
        clauses = [
            (field, term.forms, max(1, round(term.weight * points)))
            for term in request.terms
            if term.holders
            for field, points in _POINTS.items()
        ]
        for batch in self._postings.ranked(clauses, 2 * _depth(request)):
            matches = [Match(skill, score) for score, row in batch if (skill := self._rows[row]) and among(skill)]
            yield from sorted(matches, key=lambda match: (-match.score, match.skill.name, match.skill.file))

    def _content(self, skill: Skill) -> Content:
        return read_content(skill, with_prompts=skill.has_evals and skill.name not in self._held_out)


def _on_trial(skill: Skill) -> str:
    """The stamp speaks for the files, but a description on trial is in no file."""
    return ascii((skill.description, skill.when_to_use))


def _depth(request: Request) -> int:
    """How many skills to read. The more terms a request has, the more skills share some by chance."""
    return min(max(_MIN_SHORTLIST, 4 * len(request.terms)), _MAX_SHORTLIST)
