"""Whether a skill fires for the requests that it should, and only for those."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from deftly.diagnostics import DeftlyError, Refusal
from deftly.evals import limits
from deftly.evals.firing import Firing, FiringTrial
from deftly.evals.runner import Plan, Runner, each
from deftly.evals.stage import Stage
from deftly.evals.statistics import Rate, rate
from deftly.evals.suite import Query
from deftly.evals.trial import ModelName, Trial
from deftly.library.cache import SMALL_LIBRARY

_SAMPLE = 20
PROXY = "These figures come from the router alone. They are a proxy: no model was asked."

Host = Callable[[Stage, str, int], Sequence[Trial[Firing]]]
"""Gives that many trials of a query."""


@dataclass(frozen=True)
class QueryResult:
    query: Query
    runs: tuple[Firing, ...]
    errors: tuple[str, ...]
    correct: bool | None
    """None when errors left no verdict."""

    @property
    def fires(self) -> int:
        return sum(run.fired for run in self.runs)

    @property
    def instead(self) -> Counter[str]:
        """The skills that fired when this one did not."""
        return Counter(name for run in self.runs if not run.fired for name in run.others)

    def as_json(self) -> dict[str, Any]:
        return {
            "query": self.query.text,
            "should_trigger": self.query.should_trigger,
            "pass": self.correct,
            "triggers": self.fires,
            "runs": len(self.runs),
            "fired_instead": dict(self.instead.most_common()),
            "actions": [run.actions for run in self.runs],
            "errors": list(self.errors),
        }


@dataclass(frozen=True)
class TriggerReport:
    results: Sequence[QueryResult]

    @property
    def undecided(self) -> list[QueryResult]:
        return [result for result in self.results if result.correct is None]

    @property
    def mistakes(self) -> list[QueryResult]:
        return [result for result in self.results if result.correct is False]

    def fire_rate(self, should_trigger: bool) -> Rate | None:
        """Recall for True, false triggers for False.

        It counts queries, not runs: one query's runs are not independent, and stopping early would bias their rate.
        """
        verdicts = [result.correct for result in self.results if result.query.should_trigger == should_trigger]
        return rate(verdicts.count(should_trigger), len(verdicts)) if verdicts and not self.undecided else None

    def as_json(self) -> dict[str, Any]:
        recall, false_triggers = self.fire_rate(True), self.fire_rate(False)
        missed = (result for result in self.results if result.query.should_trigger)
        return {
            "recall": recall and vars(recall),
            "false_triggers": false_triggers and vars(false_triggers),
            "wrong": None if self.undecided else len(self.mistakes),
            "undecided": len(self.undecided),
            "fired_instead": dict(sum((result.instead for result in missed), Counter[str]()).most_common()),
            "queries": [result.as_json() for result in self.results],
        }


def on_model(model: ModelName, steps: int = limits.TRIGGER_STEPS) -> Host:
    def trials(stage: Stage, query: str, runs: int) -> list[FiringTrial]:
        opening = stage.opening(query)
        return [FiringTrial(model, stage.skill.name, query, opening, stage.digest, steps, run) for run in range(runs)]

    return trials


def check_can_fire(stage: Stage) -> None:
    """Trials of a skill that the model may not load would only buy a false 0%."""
    try:
        stage.loadable(stage.skill.name)
    except Refusal as refusal:
        raise DeftlyError(f"The model cannot load this skill, so there is no trigger to test. {refusal}") from None


def trials_needed(right: int, wrong: int, runs: int) -> int:
    """The fewest further runs that could settle a verdict; 0 once it is settled. Right takes more than half."""
    return max(min(runs // 2 + 1 - right, (runs + 1) // 2 - wrong), 0)


def plan_triggers(runner: Runner, host: Host, stage: Stage, queries: Sequence[Query], runs: int) -> Plan:
    """In a large library each query needs a search, so a long list is estimated from a sample."""
    stride = max(len(queries) // _SAMPLE, 1) if len(stage.library.skills) >= SMALL_LIBRARY else 1
    sample = runner.plan(trial for query in queries[::stride] for trial in host(stage, query.text, runs))
    scale = len(queries) * runs / sample.trials
    return Plan(len(queries) * runs, round(sample.stored * scale), sample.cost * scale)


async def evaluate_triggers(
    runner: Runner, host: Host, stage: Stage, queries: Sequence[Query], runs: int = limits.RUNS
) -> TriggerReport:
    async def settle(query: Query) -> QueryResult:
        waiting = list(host(stage, query.text, runs))
        firings: list[Firing] = []
        errors: list[str] = []
        right = 0
        while waiting and (needed := trials_needed(right, len(firings) - right, runs)):
            batch, waiting = waiting[:needed], waiting[needed:]
            outcomes = await each(runner.run(trial, stage) for trial in batch)
            firings += [outcome.result for outcome in outcomes if outcome.result]
            errors += [outcome.error for outcome in outcomes if outcome.error]
            right = sum(firing.fired == query.should_trigger for firing in firings)
        runner.spare(len(waiting))
        settled = not trials_needed(right, len(firings) - right, runs)
        return QueryResult(query, tuple(firings), tuple(errors), right > runs / 2 if settled else None)

    async def in_turn(query: Query) -> QueryResult:
        async with window:  # So that later queries are prepared while earlier ones wait for the model.
            return await settle(query)

    window = asyncio.Semaphore(2 * runner.jobs)
    runner.expect(len(queries) * runs)
    return TriggerReport(await each(map(in_turn, queries)))


def evaluate_offline(stage: Stage, queries: Sequence[Query]) -> TriggerReport:
    """A skill counts as fired when it is the best of those that the router finds fitting."""

    def route(query: Query) -> QueryResult:
        best = [match.skill.name for match in stage.library.index.fitting(query.text, 1, stage.library.is_offered)]
        fired = stage.skill.name in best
        return QueryResult(query, (Firing(fired, [] if fired else best),), (), fired == query.should_trigger)

    return TriggerReport(list(map(route, queries)))
