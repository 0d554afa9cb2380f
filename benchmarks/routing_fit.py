"""Fit the weights of the ranking and of the two gates, and cross-validate them by repository.

    uv run --with numpy python benchmarks/routing_fit.py POOL_OF_10000 POOL_OF_1000

The gates are fitted on the scores of the ranking that is in the source, so after changing that, run this again.
"""

import argparse
import random
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import print_table
from routing import Case, cases_for, read_pool, samples

from deftly.library.search import Index, gate, ranking

# Library size, how many such libraries to draw, and the share of unwanted requests to try on each.
SMALL = ((1, 100, 0.02), (4, 100, 0.03), (50, 10, 0.25), (200, 2, 1.0))
# Our own requests are scarce here and common in use, and a missing match costs more than a needless one.
# Another skill's request is often a fair one for a drawn library.
IMPORTANCE = {"corpus": 4.0, "short": 5.0, "chat": 3.0, "follow-ups": 3.0, "uncovered": 2.0, "absent": 0.07}
FOLDS = 5
RIDGE = 2.0


class Trial(NamedTuple):
    case: Case
    size: int
    signals: np.ndarray
    right: np.ndarray
    fit: gate.Fit | None
    leader: gate.Fit | None


def try_cases(skills, cases) -> list[Trial]:
    index = Index(skills)
    trials = []
    for case in cases:
        request, found, evidence = index.shortlist(case.text, lambda _: True)
        signals = np.array([skill.signals for skill in evidence])
        right = np.array([skill.name in case.right for skill in found], dtype=bool)
        fits = (gate.measure(request, evidence, leaders) for leaders in (gate.CONTENDERS, 1))
        trials.append(Trial(case, len(skills), signals, right, *fits))
    return trials


def newton(derivatives, width: int) -> np.ndarray:
    """Minimise a convex loss, given its gradient and Hessian. Half steps at first keep it from overshooting."""
    weights = np.zeros(width)
    for step in range(16):
        gradient, hessian = derivatives(weights)
        weights -= np.linalg.solve(hessian, gradient) * (0.5 if step < 6 else 1)
    return weights


def fit_ranking(trials: list[Trial]) -> np.ndarray:
    """Make the right skill likeliest under a softmax over each shortlist."""
    width = len(ranking.WEIGHTS)

    def derivatives(weights):
        gradient, hessian = RIDGE * weights, RIDGE * np.eye(width)
        for trial in (trial for trial in trials if trial.right.any()):
            scores = trial.signals @ weights
            chances = np.exp(scores - scores.max())
            chances /= chances.sum()
            mean = chances @ trial.signals
            gradient += mean - trial.signals[trial.right].mean(axis=0)
            hessian += (trial.signals.T * chances) @ trial.signals - np.outer(mean, mean)
        return gradient, hessian

    return newton(derivatives, width)


def fit_gate(rows: list[tuple[Trial, gate.Fit, bool]], importance: dict[str, float]) -> np.ndarray:
    """Logistic regression."""
    signals = np.array([fit for _, fit, _ in rows])
    labels = np.array([label for _, _, label in rows])
    counts = np.array([importance.get(trial.case.kind, 1.0) for trial, _, _ in rows])
    ridge = np.diag([0.0 if name == "bias" else RIDGE / 6 for name in gate.Fit._fields])

    def derivatives(weights):
        chances = 1 / (1 + np.exp(-signals @ weights))
        gradient = signals.T @ (counts * (chances - labels)) + ridge @ weights
        return gradient, (signals.T * counts * chances * (1 - chances)) @ signals + ridge

    return newton(derivatives, len(ridge))


def fit_all(trials: list[Trial]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    largest = max(trial.size for trial in trials)
    ranked = fit_ranking([trial for trial in trials if trial.size == largest and trial.case.kind == "corpus"])
    # A request whose skill ranks too low to be shown says nothing about the gate.
    decisive = [trial for trial in trials if trial.fit and (not trial.case.right or trial.right[:13].any())]
    fits = fit_gate([(trial, trial.fit, bool(trial.case.right)) for trial in decisive], IMPORTANCE)
    # A short request has many right answers, and its label misses some, so only its hits count.
    led = [trial for trial in trials if trial.leader and (trial.case.kind != "short" or trial.right[0])]
    return ranked, fits, fit_gate([(trial, trial.leader, trial.right[0]) for trial in led], {"short": 3.0})


def folds_of(trials: list[Trial]) -> dict[str, int]:
    """Deal owners of repositories into folds of about equal size."""
    sizes, folds = [0] * FOLDS, {}
    for owner, count in Counter(trial.case.owner for trial in trials if trial.case.owner).most_common():
        folds[owner] = sizes.index(min(sizes))
        sizes[folds[owner]] += count
    return folds


def cross_validate(trials: list[Trial], sizes: list[int]) -> None:
    folds = folds_of(trials)
    results = {size: [] for size in sizes}
    for fold in range(FOLDS):
        ranked, fits, clear = fit_all([trial for trial in trials if folds.get(trial.case.owner) != fold])
        for trial in trials:
            if trial.case.kind == "corpus" and trial.size in results and folds[trial.case.owner] == fold:
                right = trial.right[np.argsort(-trial.signals @ ranked, kind="stable")] if trial.fit else trial.right
                passes = trial.fit is not None and fits @ trial.fit >= 0
                wins = trial.leader is not None and gate.wins(clear, trial.leader, len(trial.right))
                hits = [right[:k].any() for k in (1, 5, 10)]
                results[trial.size].append([*hits, passes, wins, trial.right[0] if wins else np.nan])
    print_table(
        ["Skills", "Hit@1", "Hit@5", "Hit@10", "Something fits", "Clear winner", "Which is right"],
        [[size, *(100 * np.nanmean(np.array(rows, dtype=float), axis=0)).round(1)] for size, rows in results.items()],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pools", type=Path, nargs=2)
    chance = random.Random(0)
    trials, sizes = [], []
    for pool in parser.parse_args().pools:
        skills, corpus = read_pool(pool)
        trials += try_cases(skills, cases_for(skills, corpus, chance, tuning=True))
        sizes.append(len(skills))
    for size, count, share in SMALL:
        for drawn in samples(skills, size, count, chance):
            trials += try_cases(drawn, cases_for(drawn, corpus, chance, tuning=True, share=share))

    shapes = {"WEIGHTS": ranking.Signals, "FITS": gate.Fit, "CLEAR": gate.Fit}
    for (name, shape), weights in zip(shapes.items(), fit_all(trials), strict=True):
        print(name, "=", shape._make(weights.round(2).tolist()))
    print("\nOn repositories that the weights were not fitted to:\n")
    cross_validate(trials, sizes)


if __name__ == "__main__":
    main()
