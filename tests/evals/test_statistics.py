import itertools

import pytest
from simulation import simulate_tasks, simulate_tokens, simulate_triggers, simulate_two_kinds

from deftly.evals.statistics import cost_difference, rate, score_difference, spread
from deftly.evals.triggers import trials_needed


@pytest.mark.parametrize(
    ("count", "total", "low", "high"), [(7, 10, 0.3475, 0.9333), (0, 10, 0, 0.3085), (20, 20, 0.8316, 1)]
)
def test_a_rate_has_the_exact_binomial_interval(count, total, low, high):
    found = rate(count, total)
    assert (found.low, found.high) == pytest.approx((low, high), abs=1e-4)


@pytest.mark.parametrize(("tasks", "t"), [(2, 12.706), (3, 4.303), (4, 3.182), (10, 2.262), (31, 2.042)])
def test_the_end_that_decides_is_students(tasks, t):
    values = [100 + number for number in range(tasks)]
    found = cost_difference([[(value, 0)] for value in values])
    assert (found.value - found.low) / (spread(values).stddev / tasks**0.5) == pytest.approx(t, abs=1e-3)


def test_the_difference_is_new_minus_old():
    assert score_difference([[(1, 0)] * 3] * 3).verdict == "better"
    assert score_difference([[(0, 1)] * 3] * 3).verdict == "worse"


def test_two_lucky_runs_are_no_evidence():
    assert score_difference([[(1, 0)], [(1, 0)]]).verdict == "no evidence of a difference"


def test_many_runs_of_one_helped_task_say_nothing_of_the_others():
    assert score_difference([[(1, 0)] * 50, [(1, 1)] * 50, [(0, 0)] * 50]).verdict == "no evidence of a difference"


@pytest.mark.parametrize("runs", range(1, 7))
def test_stopping_early_never_changes_a_verdict(runs):
    for outcomes in itertools.product((True, False), repeat=runs):
        seen = 0
        while needed := trials_needed(sum(outcomes[:seen]), seen - sum(outcomes[:seen]), runs):
            seen += needed
        assert seen <= runs
        assert (sum(outcomes[:seen]) > runs / 2) == (sum(outcomes) > runs / 2)


@pytest.mark.parametrize(("queries", "ease"), [(4, 0), (10, 1), (10, 4), (40, 0)])
def test_the_interval_of_recall_covers_the_truth(queries, ease):
    assert simulate_triggers(queries, ease, 2, 400) >= 0.93


@pytest.mark.parametrize(("tasks", "runs", "assertions"), [(3, 3, 1), (5, 5, 4), (12, 3, 2)])
def test_the_interval_of_a_difference_covers_the_truth_and_a_skill_seldom_beats_itself(tasks, runs, assertions):
    assert simulate_tasks(tasks, runs, assertions, -1, 3, 2, 300)[0] >= 0.93
    assert simulate_tasks(tasks, runs, assertions, 0, 0, 0, 300)[1] <= 0.07


@pytest.mark.parametrize(("tasks", "runs"), [(3, 10), (5, 3), (8, 3)])
def test_the_interval_covers_a_skill_that_matters_on_few_tasks(tasks, runs):
    assert simulate_two_kinds(tasks, runs, (0.9, 0.9), (1, 0), 300) >= 0.93


def test_a_real_lift_is_found():
    assert simulate_tasks(10, 3, 4, -1, 3, 2, 100)[1] >= 0.8


def test_the_interval_of_skewed_costs_covers_the_truth():
    assert simulate_tokens(5, 3, 3, 500) >= 0.93
