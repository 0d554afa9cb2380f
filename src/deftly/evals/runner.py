"""Runs trials side by side, within a cap, and never pays for the same one twice."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

from deftly.agent.model import Model
from deftly.diagnostics import DeftlyError
from deftly.evals import limits
from deftly.evals.spending import Cost, Purse
from deftly.evals.stage import Stage
from deftly.evals.store import Store, key_of
from deftly.evals.trial import ModelName, Outcome, Result, Site, Trial, attempt

if TYPE_CHECKING:
    from deftly.evals.cluster import Cluster

MAX_FAILURES = 10
"""After this many errors with no answer between them, the setup is at fault and no more trials start."""
_DOUBT = 10

Value = TypeVar("Value")


@dataclass(frozen=True)
class Plan:
    trials: int
    """At most: settled queries stop early."""
    stored: int
    cost: Cost

    def plus(self, cost: Cost, trials: int) -> "Plan":
        return Plan(self.trials + trials, self.stored, self.cost + cost)


@dataclass
class Tally:
    planned: int = 0
    performed: int = 0
    reused: int = 0
    spared: int = 0
    """Planned, but not needed after all."""
    errors: Counter[str] = field(default_factory=Counter)

    @property
    def done(self) -> int:
        return self.performed + self.reused + self.spared


class Runner:
    """Use it with `async with`. `scheduler` is a Dask scheduler's address; `fresh` ignores the stored trials."""

    def __init__(
        self,
        *,
        jobs: int = limits.JOBS,
        purse: Purse | None = None,
        timeout: float = limits.TIMEOUT,
        fresh: bool = False,
        scheduler: str | None = None,
        store: Store | None = None,
        on_progress: Callable[[Tally], None] = lambda _: None,
    ) -> None:
        self.purse, self.tally = purse or Purse(), Tally()
        self.jobs, self._timeout, self._fresh, self._scheduler = jobs, timeout, fresh, scheduler
        self._store, self._on_progress = store or Store(), on_progress
        self._models: dict[ModelName, Model] = {}
        self._cluster: Cluster | None = None
        self._known: dict[str, asyncio.Future[Outcome[Any]]] = {}
        self._reserved: dict[str, Cost] = {}
        self._dearest: dict[type, Cost] = {}
        self._failures = 0
        self._occasion = os.urandom(8).hex()
        self._halted: Outcome[Any] | None = None

    async def __aenter__(self) -> Self:
        self._slots, self._room = asyncio.Semaphore(self.jobs), asyncio.Condition()
        self._closing = AsyncExitStack()
        if self._scheduler:
            from deftly.evals.cluster import connect

            self._cluster = await self._closing.enter_async_context(connect(self._scheduler))
        return self

    async def __aexit__(self, *_: object) -> None:
        for running in self._known.values():
            running.cancel()
        await asyncio.gather(*self._known.values(), return_exceptions=True)
        for model in self._models.values():
            await model.__aexit__()
        await self._closing.aclose()

    def plan(self, trials: Iterable[Trial[Any]]) -> Plan:
        """What running all of `trials` would take."""
        all_of_them = list(trials)
        new = [trial for trial in all_of_them if self._fresh or _key(trial) not in self._store]
        return Plan(len(all_of_them), len(all_of_them) - len(new), sum((trial.estimate() for trial in new), Cost()))

    def expect(self, trials: int) -> None:
        self.tally.planned += trials

    def spare(self, trials: int) -> None:
        self.tally.spared += trials
        self._on_progress(self.tally)

    async def run(self, trial: Trial[Result], stage: Stage | None = None) -> Outcome[Result]:
        """An error is an outcome too. It is not stored, so the next run tries again."""
        key = _key(trial)
        if key in self._known:
            self.spare(1)
        else:
            self._known[key] = asyncio.ensure_future(self._recall_or_perform(key, trial, stage))
        return await self._known[key]

    async def _recall_or_perform(self, key: str, trial: Trial[Result], stage: Stage | None) -> Outcome[Result]:
        if outcome := None if self._fresh else self._recall(key, trial):
            self.tally.reused += 1
        else:
            async with self._slots:
                outcome = await self._reserve(key, trial) or await self._perform(key, trial, stage)
        self._on_progress(self.tally)
        return outcome

    def _recall(self, key: str, trial: Trial[Result]) -> Outcome[Result] | None:
        record = self._store.get(key) or {}
        try:
            return Outcome(trial.result_type(**record["result"]), "", "", Cost(**record["cost"]), record["occasion"])
        except (KeyError, TypeError):
            return None

    async def _reserve(self, key: str, trial: Trial[Any]) -> Outcome[Any] | None:
        """Sets the trial's likely cost aside, so that those in flight cannot pass the cap together."""
        async with self._room:
            while not self._halted:
                # Until one of its kind has finished, the estimate may be far out: near the cap, it goes alone.
                seen = self._dearest.get(type(trial)) or trial.estimate() * (_DOUBT if self._reserved else 1)
                likely = max(trial.estimate(), seen, key=lambda cost: cost.tokens)
                if self.purse.affords(sum(self._reserved.values(), likely)):
                    self._reserved[key] = likely
                    return None
                if self._reserved:
                    await self._room.wait()
                else:
                    self._halted = Outcome(None, str(self.purse.refusal()), "cap")
        self.tally.spared += 1
        return self._halted

    async def _perform(self, key: str, trial: Trial[Result], stage: Stage | None) -> Outcome[Result]:
        if self._cluster:
            outcome = await self._cluster.attempt(trial, stage, self.purse, self._timeout)
            self.purse.spent += outcome.cost
        else:
            outcome = await attempt(trial, Site(self.purse, stage, self._models), self._timeout)
        outcome = replace(outcome, occasion=self._occasion)
        if outcome.result is not None:
            record = {"result": vars(outcome.result), "cost": vars(outcome.cost), "occasion": outcome.occasion}
            self._store.put(key, record)
        elif outcome.cause != "cap":
            self.tally.errors[outcome.error] += 1
        self.tally.performed += 1
        self._failures = self._failures + 1 if outcome.cause == "setup" else 0
        if outcome.cause == "cap":
            self._halted = Outcome(None, str(self.purse.refusal()), "cap")
        elif self._failures >= MAX_FAILURES:
            self._halted = Outcome(
                None, f"Stopped after {MAX_FAILURES} trials in a row had failed. Cure that, and run it again.", "setup"
            )
        if outcome.cost.tokens > self._dearest.get(type(trial), Cost()).tokens:
            self._dearest[type(trial)] = outcome.cost
        async with self._room:
            del self._reserved[key]
            self._room.notify_all()
        return outcome

    @property
    def halted(self) -> str:
        """Why no more trials start, if that is so."""
        return self._halted.error if self._halted else ""

    async def require(self, trial: Trial[Result]) -> Result:
        """For a trial that nothing can go on without."""
        self.expect(1)
        outcome = await self.run(trial)
        if outcome.result is None:
            raise DeftlyError(outcome.error)
        return outcome.result


async def each(work: Iterable[Coroutine[Any, Any, Value]]) -> list[Value]:
    return list(await asyncio.gather(*work))


def _key(trial: Trial[Any]) -> str:
    return key_of(type(trial).__name__, trial.inputs())
