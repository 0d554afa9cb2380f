"""Seeded evaluations whose truth is known, for checking the intervals. The tests and the benchmark share them."""

import math
import random
from statistics import NormalDist, fmean

from deftly.evals.statistics import cost_difference, rate, score_difference
from deftly.evals.triggers import trials_needed

_QUANTILES = [NormalDist().inv_cdf((index + 0.5) / 60) for index in range(60)]


def chance(logit):
    return 1 / (1 + math.exp(-logit))


def simulate_triggers(queries, ease, unevenness, repeats, runs=3):
    """How often the recall's interval covers the truth, with each query stopped early as the product stops it."""
    draw = random.Random(f"{queries} {ease} {unevenness}")

    def majority(p):
        return sum(math.comb(runs, k) * p**k * (1 - p) ** (runs - k) for k in range(runs // 2 + 1, runs + 1))

    def fires(p):
        right = wrong = 0
        while trials_needed(right, wrong, runs):
            right, wrong = (right + 1, wrong) if draw.random() < p else (right, wrong + 1)
        return right > runs / 2

    truth = fmean(majority(chance(ease + unevenness * z)) for z in _QUANTILES)
    counts = (sum(fires(chance(draw.gauss(ease, unevenness))) for _ in range(queries)) for _ in range(repeats))
    return fmean(rate(count, queries).low <= truth <= rate(count, queries).high for count in counts)


def simulate_tasks(tasks, runs, assertions, ease, lift, unevenness, repeats):
    """The coverage of the difference in pass rate, and how often either arm is said to win.

    Tasks differ in how hard they are and in how much the skill lifts them. A run's assertions tend to fail together.
    """
    draw = random.Random(f"{tasks} {runs} {assertions} {ease} {lift} {unevenness}")

    def score(logit):
        p = chance(logit + draw.gauss(0, 1))
        return sum(draw.random() < p for _ in range(assertions)) / assertions

    def task():
        old = draw.gauss(ease, 1.5)
        new = old + draw.gauss(lift, unevenness)
        return [(score(new), score(old)) for _ in range(runs)]

    def mean_score(centre, *deviations):
        return fmean(chance(centre + math.hypot(*deviations) * z) for z in _QUANTILES)

    truth = mean_score(ease + lift, 1, 1.5, unevenness) - mean_score(ease, 1, 1.5)
    found = [score_difference([task() for _ in range(tasks)]) for _ in range(repeats)]
    covered = fmean(each.low <= truth <= each.high for each in found)
    return covered, fmean(each.low > 0 or each.high < 0 for each in found)


def simulate_tokens(tasks, runs, factor, repeats):
    """The coverage of the difference in tokens, which are log-normal over tasks and over runs."""
    draw = random.Random(f"{tasks} {runs} {factor}")

    def task():
        size = draw.lognormvariate(0, 0.4)
        return [(factor * size * draw.lognormvariate(0, 0.3), size * draw.lognormvariate(0, 0.3)) for _ in range(runs)]

    truth = (factor - 1) * math.exp((0.4**2 + 0.3**2) / 2)
    found = [cost_difference([task() for _ in range(tasks)]) for _ in range(repeats)]
    return fmean(each.low <= truth <= each.high for each in found)


def simulate_two_kinds(tasks, runs, usual, rare, repeats):
    """The coverage of the difference when one task in five is of a rare kind. A kind is each arm's chance to pass."""
    draw = random.Random(f"{tasks} {runs} {usual} {rare}")

    def task():
        new, old = rare if draw.random() < 0.2 else usual
        return [(draw.random() < new, draw.random() < old) for _ in range(runs)]

    truth = 0.8 * (usual[0] - usual[1]) + 0.2 * (rare[0] - rare[1])
    found = [score_difference([task() for _ in range(tasks)]) for _ in range(repeats)]
    return fmean(each.low <= truth <= each.high for each in found)
