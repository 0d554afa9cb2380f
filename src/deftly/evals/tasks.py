"""Whether a skill helps: each task with it, and without it or with an older version."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from deftly.diagnostics import DeftlyError
from deftly.evals.assertions import Grade
from deftly.evals.grading import Judge, Preference
from deftly.evals.runner import each
from deftly.evals.statistics import Difference, Spread, cost_difference, score_difference, spread
from deftly.evals.suite import Task
from deftly.evals.versions import Version
from deftly.evals.wording import ARMS
from deftly.evals.workspace import Conditions, TaskTrial, Work
from deftly.text import counted, shorten

WITH, WITHOUT, OLD = "with_skill", "without_skill", "old_skill"


@dataclass(frozen=True)
class Run:
    task: Task
    arm: str
    number: int
    work: Work | None = None
    tokens: int = 0
    occasion: str = ""
    grades: Sequence[Grade] = ()
    error: str = ""
    """Why it has no work, or no grades. Such a run is never scored."""


@dataclass(frozen=True)
class Comparison:
    task: Task
    number: int
    preference: Preference | None
    error: str = ""


@dataclass(frozen=True)
class Flag:
    """Something that makes a task or an assertion a poor test, or that the skill gets wrong."""

    kind: str
    task: int
    message: str


Measure = Callable[[Run], float]
MEASURES: dict[str, Measure] = {
    "pass_rate": lambda run: fmean(grade.passed for grade in run.grades),
    "time_seconds": lambda run: run.work.seconds if run.work else 0,
    "tokens": lambda run: run.tokens,
}


@dataclass(frozen=True)
class TaskReport:
    tasks: Sequence[Task]
    baseline: str
    runs: Sequence[Run]
    comparisons: Sequence[Comparison] = ()

    @cached_property
    def pairs(self) -> dict[int, list[tuple[Run, Run]]]:
        """By task, the skill's runs beside the baseline's. Both arms are scored on these and no others."""
        sound = {(run.task.id, run.number, run.arm): run for run in self.runs if not run.error}
        pairs: dict[int, list[tuple[Run, Run]]] = {task.id: [] for task in self.tasks}
        for (task, number, arm), run in sound.items():
            if arm == WITH and (partner := sound.get((task, number, self.baseline))):
                pairs[task].append((run, partner))
        return pairs

    @property
    def undecided(self) -> list[Task]:
        """Tasks that errors left without a pair. A score on the rest would flatter or wrong the skill."""
        return [task for task in self.tasks if not self.pairs[task.id]]

    def spread(self, arm: str, measure: str) -> Spread | None:
        """Tasks weigh alike in the mean, as they do in the difference, however many of their runs errors took."""
        tasks = [[pair[arm != WITH] for pair in pairs] for pairs in self._values(measure)]
        if not tasks:
            return None
        return replace(spread([value for runs in tasks for value in runs]), mean=fmean(map(fmean, tasks)))

    def difference(self, measure: str) -> Difference | None:
        """Always the skill minus the baseline."""
        values = self._values(measure) if measure != "time_seconds" or self.timed_together else []
        return (score_difference if measure == "pass_rate" else cost_difference)(values) if values else None

    @property
    def timed_together(self) -> bool:
        """A stored run met another load than its new partner, which shows as a difference that is not the skill's."""
        return all(new.occasion == old.occasion for pairs in self.pairs.values() for new, old in pairs)

    @property
    def preference(self) -> Difference | None:
        """The share of blind comparisons that the skill won, less the share that it lost."""
        scores = [
            [(each.preference.score, 0) for each in self.comparisons if each.task is task and each.preference]
            for task in self.tasks
        ]
        return score_difference(scores) if all(scores) else None

    @property
    def flags(self) -> list[Flag]:
        return [flag for task in self.tasks if self.pairs[task.id] for flag in self._flags(task)]

    @property
    def has_findings(self) -> bool:
        worse = any(found and found.verdict == "worse" for found in (self.difference("pass_rate"), self.preference))
        return worse or any(flag.kind in ("fails", "fails-either-way") for flag in self.flags)

    def _values(self, measure: str) -> list[list[tuple[float, float]]]:
        value = MEASURES[measure]
        tasks = [] if self.undecided else [task for task in self.tasks if task.assertions or measure != "pass_rate"]
        return [[(value(new), value(old)) for new, old in self.pairs[task.id]] for task in tasks]

    def _flags(self, task: Task) -> Iterator[Flag]:
        pairs = self.pairs[task.id]
        if not task.assertions:
            yield Flag("ungraded", task.id, f"{task.name} has no assertions, so it has no pass rate. Add some.")
        own = [run for run in self.runs if run.task is task]
        if lost := [run.arm for run in own if run.error]:
            counts = " and ".join(f"{lost.count(arm)} {ARMS[arm]}" for arm in (WITH, self.baseline))
            scored = f"{task.name} is scored on {len(pairs)} of {len(own) // 2} pairs"
            yield Flag("incomplete", task.id, f"{scored}. Runs with no result: {counts}. Run it again for those.")
        uneven = []
        for index, assertion in enumerate(task.assertions):
            new, old = (sum(pair[side].grades[index].passed for pair in pairs) for side in (0, 1))
            about = f'{task.name}: "{shorten(assertion.text, 80)}"'
            if new == old == len(pairs):
                yield Flag("passes-either-way", task.id, f"{about} passes either way, so it cannot tell them apart.")
            elif new == old == 0:
                yield Flag("fails-either-way", task.id, f"{about} fails either way. Check it, and then the skill.")
            elif 2 * new <= len(pairs):
                failures = f"{len(pairs) - new} of {counted(len(pairs), 'run')}"
                yield Flag("fails", task.id, f"{about} fails in {failures} with the skill.")
            uneven += [assertion] if 0 < new < len(pairs) or 0 < old < len(pairs) else []
        if uneven:
            which = f'"{shorten(uneven[0].text, 80)}"' + (f" and {len(uneven) - 1} more" if uneven[1:] else "")
            yield Flag("flaky", task.id, f"{task.name} is flaky: runs of one arm disagree on {which}.")


def task_trials(
    conditions: Conditions, tasks: Sequence[Task], new: Version, old: Version | None, runs: int
) -> list[tuple[Run, TaskTrial]]:
    """The arms take turns, so that a change in the provider's load falls on both alike."""
    return [
        (Run(task, arm, number), TaskTrial(conditions, version, _typed(task.prompt, new, version), task.files, number))
        for number in range(1, runs + 1)
        for task in tasks
        for arm, version in ((WITH, new), (OLD if old else WITHOUT, old))
    ]


def _typed(prompt: str, skill: Version, arm: Version | None) -> str:
    """With a skill it starts with `/name`, since whether the skill fires is for trigger trials to say.

    Without one it must not, or that arm would be told of an unknown command and be marked down for saying so.
    """
    if re.match(rf"/{re.escape(skill.name)}(?![\w:/.-])", prompt):
        return prompt if arm else prompt.removeprefix("/")
    return f"/{skill.name} {prompt}" if arm else prompt


async def evaluate_tasks(judge: Judge, trials: Sequence[tuple[Run, TaskTrial]], *, blind: bool = False) -> TaskReport:
    async def complete(run: Run, trial: TaskTrial) -> Run:
        async with window:  # Graded before later runs start, so that a cap leaves scores and not only runs.
            outcome = await judge.runner.run(trial)
            tokens = outcome.cost.tokens
            run = replace(run, work=outcome.result, tokens=tokens, occasion=outcome.occasion, error=outcome.error)
            try:
                return replace(run, grades=await judge.grade(run.task, run.work, run.number)) if run.work else run
            except DeftlyError as error:
                return replace(run, error=f"Not graded. {error}")

    async def compare(new: Run, old: Run) -> Comparison:
        assert new.work
        assert old.work
        try:
            return Comparison(new.task, new.number, await judge.compare(new.task, new.work, old.work, new.number))
        except DeftlyError as error:
            return Comparison(new.task, new.number, None, str(error))

    window = asyncio.Semaphore(judge.runner.jobs)
    judge.runner.expect(len(trials))
    runs = await each(complete(*planned) for planned in trials)
    tasks = list({run.task.id: run.task for run in runs}.values())
    report = TaskReport(tasks, runs[1].arm, runs)
    pairs = [pair for pairs in report.pairs.values() for pair in pairs] if blind and not report.undecided else []
    return replace(report, comparisons=await each(compare(*pair) for pair in pairs))
