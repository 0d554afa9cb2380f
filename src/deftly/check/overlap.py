"""Pairs of skills that compete for the same requests, because their names and descriptions use the same rare words."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from math import hypot, log

from deftly.library.discovery import Progress
from deftly.library.search.vocabulary import COMMON, SMALL_TALK
from deftly.library.search.words import is_filler, is_unspaced, stems, words
from deftly.skill import Skill

THRESHOLD = 0.4
"""The cosine similarity from which two skills count as competing."""

# Each skill meets a bounded number of others, so the work grows with the library and not with its pairs.
_KEY_TERMS = 12
_NEIGHBOURS = 32
_CANDIDATES = 16

_GENERIC_WEIGHT = 0.5
# Rarity is counted as if there were this many more skills, or in a library of two every shared word would be common.
_IMAGINED_SKILLS = 100
_MAX_CHARS = 1_536
_SHARED_WORDS = 6
# Nearly every description says when it applies in these words.
_CUES = frozenset({"use", "used", "using", "user", "users", "asks", "asked", "wants", "skill", "trigger", "triggers"})

Vector = dict[str, float]


@dataclass(frozen=True)
class Overlap:
    first: str
    second: str
    similarity: float
    words: tuple[str, ...]
    """What they share, the most telling first."""


def find_overlaps(skills: Sequence[Skill], progress: Progress | None = None) -> list[Overlap]:
    """The most alike first."""
    vectors = weigh(skills)
    found = []
    for row, others in enumerate(_candidates(vectors)):
        for other in others:
            if (alike := similarity(vectors[row], vectors[other])) >= THRESHOLD:
                shared = _shared_words(skills[other], vectors[row], vectors[other])
                found.append(Overlap(skills[other].name, skills[row].name, round(alike, 2), shared))
        if progress:
            progress("Comparing descriptions", row + 1, len(skills))
    return sorted(found, key=lambda overlap: (-overlap.similarity, overlap.first, overlap.second))


def weigh(skills: Sequence[Skill]) -> list[Vector]:
    """A TF-IDF vector of unit length for each skill."""
    counts = [Counter(stems(_words(_description(skill)))) for skill in skills]
    names = [set(stems(_words(_name(skill)))) for skill in skills]
    holders = Counter(term for count, name in zip(counts, names, strict=True) for term in name.union(count))
    generic = set(stems([*SMALL_TALK, *COMMON.split()]))
    rarity = {
        term: log((len(skills) + _IMAGINED_SKILLS) / (held + 1)) * (_GENERIC_WEIGHT if term in generic else 1)
        for term, held in holders.items()
    }
    vectors = []
    for count, name in zip(counts, names, strict=True):
        # A made-up name does not tell the model how two like descriptions differ.
        count.update(sorted(term for term in name if term in count or holders[term] > 1))
        weights = {term: times**0.5 * rarity[term] for term, times in count.items()}
        length = hypot(*weights.values()) or 1
        # A word that no other skill has makes this one distinct, and is of no further use.
        vectors.append({term: weight / length for term, weight in weights.items() if holders[term] > 1})
    return vectors


def similarity(first: Vector, second: Vector) -> float:
    return sum([first[term] * second[term] for term in first.keys() & second.keys()])


def _name(skill: Skill) -> str:
    return skill.name.rpartition(":")[2]  # All of a plugin's skills share what stands before the colon.


def _description(skill: Skill) -> str:
    return f"{skill.description} {skill.when_to_use}"[:_MAX_CHARS]


def _words(text: str) -> list[str]:
    return [word for word in words(text) if word not in _CUES and not is_filler(word)]


def _candidates(vectors: Sequence[Vector]) -> Iterator[list[int]]:
    """For each skill, the earlier ones that share most of its weightiest terms."""
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for row, vector in enumerate(vectors):
        votes: Counter[int] = Counter()
        for term in nlargest(_KEY_TERMS, vector, key=vector.__getitem__):
            votes.update(holders[term][-_NEIGHBOURS:])
            holders[term].append(row)
        yield [other for other, _ in votes.most_common(_CANDIDATES)]


def _shared_words(skill: Skill, first: Vector, second: Vector) -> tuple[str, ...]:
    """As `skill` spells them, with overlapping pairs of Chinese characters joined up again."""
    typed = _words(f"{_description(skill)} {_name(skill)}")
    runs: list[tuple[str, float]] = []
    seen, adjacent = set(), False
    for word, term in zip(typed, stems(typed), strict=True):
        fresh = term in first and term in second and term not in seen
        if fresh:
            seen.add(term)
            weight = first[term] * second[term]
            if adjacent and is_unspaced(word) and runs[-1][0][-1] == word[0]:
                runs[-1] = runs[-1][0] + word[1:], runs[-1][1] + weight
            else:
                runs.append((word, weight))
        adjacent = fresh
    return tuple(word for word, _ in nlargest(_SHARED_WORDS, runs, key=lambda run: run[1]))
