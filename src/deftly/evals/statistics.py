"""95% intervals that hold for the handful of queries and tasks that authors really write."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist, fmean, pvariance, stdev
from typing import Literal

_TAIL = 0.025
_Z = NormalDist().inv_cdf(1 - _TAIL)

Verdict = Literal["better", "worse", "no evidence of a difference"]
Pairs = Sequence[Sequence[tuple[float, float]]]
"""For each task, its runs as (new, old)."""


@dataclass(frozen=True)
class Rate:
    count: int
    total: int
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Spread:
    mean: float
    stddev: float
    min: float
    max: float


@dataclass(frozen=True)
class Difference:
    """New minus old."""

    value: float
    low: float
    high: float

    @property
    def verdict(self) -> Verdict:
        """For a score, where more is better."""
        return "better" if self.low > 0 else "worse" if self.high < 0 else "no evidence of a difference"


@cache
def rate(count: int, total: int) -> Rate:
    """With the exact interval of Clopper and Pearson. Wilson's covers as little as 84% near 0 and 1."""

    def lowest(count: int) -> float:
        return _solve(lambda chance: _at_least(count, total, chance), _TAIL, 1) if count else 0.0

    return Rate(count, total, count / total, lowest(count), 1 - lowest(total - count))


def spread(values: Sequence[float]) -> Spread:
    return Spread(fmean(values), stdev(values) if len(values) > 1 else 0.0, min(values), max(values))


def cost_difference(tasks: Pairs) -> Difference | None:
    """For tokens and time. It takes two tasks."""
    return _student(_task_means(tasks)) if len(tasks) > 1 else None


def score_difference(tasks: Pairs) -> Difference:
    """For scores from 0 to 1: Student's interval over tasks, since the runs of one task are not independent.

    A few tasks often agree exactly, which leaves that interval no width. So it is widened to allow for luck in the
    runs, and for luck in the choice of tasks.
    """
    means = _task_means(tasks)
    value = fmean(means)
    # Bonett and Price's interval over the pairs of runs, which adds one win and one loss to what was seen.
    padded = [1.0, -1.0, *(new - old for runs in tasks for new, old in runs)]
    centre, margin = fmean(padded), _Z * math.sqrt(pvariance(padded) / len(padded))
    # So few tasks may all have missed a kind of task, which makes up as much as this share of what users ask.
    missed = 1 - _TAIL ** (1 / len(tasks))
    ends = [value, centre - margin, centre + margin, value * (1 - missed)]
    if len(tasks) > 1:
        over_tasks = _student(means)
        ends += over_tasks.low, over_tasks.high
    # On that kind the skill may do nothing, as above, or decide everything in any direction not yet ruled out.
    ends += [value * (1 - missed) + way * missed for way in (1, -1) if any(end * way >= 0 for end in ends)]
    return Difference(value, max(min(ends), -1.0), min(max(ends), 1.0))


def _student(values: Sequence[float]) -> Difference:
    """Longer on the side away from zero: most of an effect lies in a few tasks, which a small sample misses."""
    mean, error = fmean(values), stdev(values) / math.sqrt(len(values))
    near, far = (_t_quantile(len(values) - 1, tail) * error for tail in (_TAIL, _TAIL / 10))
    return Difference(mean, mean - near, mean + far) if mean >= 0 else Difference(mean, mean - far, mean + near)


def _task_means(tasks: Pairs) -> list[float]:
    return [fmean(new - old for new, old in runs) for runs in tasks]


def _at_least(count: int, total: int, chance: float) -> float:
    """The binomial's upper tail, in logarithms so that thousands of queries do not overflow."""
    whole, hit, miss = math.lgamma(total + 1), math.log(chance), math.log1p(-chance)
    return sum(
        math.exp(whole - math.lgamma(k + 1) - math.lgamma(total - k + 1) + k * hit + (total - k) * miss)
        for k in range(count, total + 1)
    )


@cache
def _t_quantile(freedom: int, tail: float) -> float:
    """With t = sqrt(freedom) tan(angle), the angle's density is a power of its cosine."""

    def area(angle: float) -> float:
        total = math.sin(angle) if freedom % 2 == 0 else angle
        for power in range(3 - freedom % 2, freedom, 2):
            total = (math.cos(angle) ** (power - 1) * math.sin(angle) + (power - 1) * total) / power
        return total

    return math.sqrt(freedom) * math.tan(_solve(area, (1 - 2 * tail) * area(math.pi / 2), math.pi / 2))


def _solve(rising: Callable[[float], float], target: float, high: float) -> float:
    low = 0.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if rising(middle) < target else (low, middle)
    return (low + high) / 2
