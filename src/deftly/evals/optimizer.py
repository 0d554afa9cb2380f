"""Rewriting a description from its mistakes. One split of the queries chooses; the other only reports."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from deftly.check.lint.description import MAX_DESCRIPTION_CHARS
from deftly.diagnostics import DeftlyError
from deftly.evals import limits, prompts
from deftly.evals.question import Question, json_in, material, text_at
from deftly.evals.runner import Plan, Runner
from deftly.evals.stage import Stage
from deftly.evals.statistics import Difference, score_difference
from deftly.evals.suite import Query
from deftly.evals.trial import ModelName
from deftly.evals.triggers import Host, TriggerReport, evaluate_triggers, plan_triggers
from deftly.library import Catalog
from deftly.library.search import terms
from deftly.skill import Skill
from deftly.skill.triggers import own_prompts
from deftly.text import counted, one_line, shorten

HELD_OUT_SHARE = 0.4
NEIGHBOURS = 3
REQUESTS_PER_NEIGHBOUR = 3
_BODY_CHARS = 4_000
_QUOTED_TERMS = 6


@dataclass(frozen=True)
class Split:
    choosing: list[Query]
    held_out: list[Query]


@dataclass(frozen=True)
class Attempt:
    description: str
    report: TriggerReport | None = None
    """On the choosing split."""
    losses: Sequence[str] = ()
    """What neighbours would lose by it."""
    error: str = ""

    @property
    def right(self) -> int:
        return sum(bool(result.correct) for result in self.report.results) if self.report else 0

    def as_json(self) -> dict[str, Any]:
        scored = self.report and not self.error
        return {
            "description": self.description,
            "right": self.right if scored else None,
            "mistakes": [result.query.text for result in self.report.mistakes] if self.report and scored else [],
            "neighbours_lose": list(self.losses),
            "error": self.error,
        }


@dataclass(frozen=True)
class Optimization:
    split: Split
    history: Sequence[Attempt]
    """The original first."""
    best: Attempt
    before: TriggerReport
    after: TriggerReport
    """Both on the held-out split."""

    @property
    def changed(self) -> bool:
        return self.best is not self.history[0]

    @property
    def difference(self) -> Difference | None:
        """In the share of held-out queries that get the right verdict."""
        if not self.changed or self.before.undecided or self.after.undecided:
            return None
        pairs = zip(self.after.results, self.before.results, strict=True)
        return score_difference([[(bool(new.correct), bool(old.correct))] for new, old in pairs])

    @property
    def fell_back(self) -> bool:
        """So few queries seldom prove a rewrite worse, so getting fewer right is reason enough to keep the original."""
        return bool(self.difference and self.difference.value < 0)

    def as_json(self) -> dict[str, Any]:
        difference = self.difference
        return {
            "original": self.history[0].description,
            "description": self.best.description,
            "changed": self.changed,
            "choosing": [query.text for query in self.split.choosing],
            "history": [attempt.as_json() | {"chosen": attempt is self.best} for attempt in self.history],
            "held_out": {
                "before": self.before.as_json(),
                "after": self.after.as_json(),
                "difference": difference and vars(difference),
                "verdict": difference and difference.verdict,
            },
        }


def split_queries(queries: Sequence[Query]) -> Split:
    """Each label in proportion, by a hash of the text: the order in the file plays no part, and a rerun agrees."""
    held_out: set[Query] = set()
    for label in (True, False):
        kind = [query for query in queries if query.should_trigger == label]
        if len(kind) < 2:
            raise DeftlyError(
                f"There are too few queries with should_trigger {str(label).lower()} to choose on some and report on"
                " others. Write at least two of each kind; ten is better."
            )
        kind.sort(key=lambda query: hashlib.sha256(query.text.encode(errors="replace")).digest())
        held_out.update(kind[: round(len(kind) * HELD_OUT_SHARE)])
    return Split([query for query in queries if query not in held_out], [q for q in queries if q in held_out])


def find_neighbours(library: Catalog, skill: Skill, queries: Sequence[Query]) -> list[Skill]:
    """The skills that compete most for the same requests."""
    wording = " ".join([skill.description, *(query.text for query in queries if query.should_trigger)])
    others = [other for other in library.offered() if other.name != skill.name]
    if len(others) <= NEIGHBOURS:
        return others
    found = library.under_test(skill).search(
        wording, NEIGHBOURS, among=lambda other: other.name != skill.name and library.is_offered(other)
    )
    return [match.skill for match in found]


def neighbours_requests(neighbours: Sequence[Skill], own: Sequence[Query]) -> dict[Query, str]:
    """Each with its owner. A neighbour that has no queries is stood in for by its description."""
    taken = {query.text for query in own}
    requests = {}
    for neighbour in neighbours:
        written = own_prompts(neighbour.folder) if neighbour.has_evals else []
        texts = [text.strip() for text in written if text.strip() and text.strip() not in taken]
        for text in texts[:REQUESTS_PER_NEIGHBOUR] or [prompts.STAND_IN.format(description=neighbour.description)]:
            requests[Query(text, should_trigger=False)] = neighbour.name
    return requests


@dataclass
class Optimizer:
    runner: Runner
    host: Host
    writer: ModelName
    stage: Stage
    split: Split
    runs: int = limits.RUNS
    on_attempt: Callable[[int, Attempt], None] = lambda *_: None
    history: list[Attempt] = field(default_factory=list)

    def plan(self, rounds: int) -> Plan:
        """If every round is needed and improves on the last."""
        queries = [*self.split.choosing, *self.split.held_out]
        plan = plan_triggers(self.runner, self.host, self.stage, queries, self.runs)
        each_round = len(self.split.choosing) + len(neighbours_requests(self.stage.neighbours, queries))
        more = self.runs * (rounds * each_round + len(self.split.held_out))
        trial, question = self.host(self.stage, queries[0].text, 1)[0], self._question(Attempt(""), 0)
        return plan.plus(trial.estimate() * more + question.estimate() * rounds, more + rounds)

    async def optimize(self, rounds: int = limits.ROUNDS) -> Optimization:
        best = self._record(await self._score(self.stage))
        if best.error:
            raise DeftlyError(f"The present description could not be scored. {best.error}")
        await self._check_control(best)
        best_stage = self.stage
        for number in range(rounds):
            if best.right == len(self.split.choosing):
                break
            self.runner.expect(1)
            outcome = await self.runner.run(self._question(best, number))
            stage = self.stage.described_as(outcome.result.value) if outcome.result else None
            attempt = await self._score(stage) if stage else Attempt("", error=outcome.error)
            if stage and not attempt.error and attempt.right > best.right:
                attempt = await self._check_neighbours(attempt, stage)
                if not attempt.error and not attempt.losses:
                    best, best_stage = attempt, stage
            if self.runner.halted:
                raise DeftlyError(self.runner.halted)
            self._record(attempt)
        before = await self._measure(self.stage, self.split.held_out)
        after = before if best_stage is self.stage else await self._measure(best_stage, self.split.held_out)
        return Optimization(self.split, self.history, best, before, after)

    def _record(self, attempt: Attempt) -> Attempt:
        self.on_attempt(len(self.history), attempt)
        self.history.append(attempt)
        return attempt

    async def _measure(self, stage: Stage, queries: Sequence[Query]) -> TriggerReport:
        return await evaluate_triggers(self.runner, self.host, stage, queries, self.runs)

    async def _score(self, stage: Stage) -> Attempt:
        report = await self._measure(stage, self.split.choosing)
        return Attempt(stage.skill.description, report, error=_no_verdict(report))

    async def _check_control(self, original: Attempt) -> None:
        """If no skill ever loads, even when asked for by name, no wording can help and rewriting only spends."""
        assert original.report
        if any(run.fired or run.others for result in original.report.results for run in result.runs):
            return
        control = await self._measure(self.stage, [Query(prompts.ASK_BY_NAME.format(name=self.stage.skill.name), True)])
        if not control.results[0].fires:
            raise DeftlyError(
                "The model did not load the skill even when asked for it by name, so the description is not at fault."
                f" {_no_verdict(control) or 'Use a model and a server that support tool calls.'}"
            )

    async def _check_neighbours(self, attempt: Attempt, stage: Stage) -> Attempt:
        requests = neighbours_requests(stage.neighbours, [*self.split.choosing, *self.split.held_out])
        after = await self._measure(stage, list(requests))
        # Only a request that the rewrite takes needs to be tried with the original.
        before = await self._measure(self.stage, [result.query for result in after.mistakes])
        taken = [result.query for result in before.results if result.correct]
        crowded_out = [
            query
            for query, owner in requests.items()
            if self.stage.describes(owner, query.text) and not stage.describes(owner, query.text)
        ]
        losses = [f"{requests[query]}: {query.text}" for query in dict.fromkeys(taken + crowded_out)]
        return replace(attempt, losses=losses, error=_no_verdict(after) or _no_verdict(before))

    def _question(self, best: Attempt, number: int) -> Question:
        tried = [attempt for attempt in self.history if attempt.description]
        shown = material(
            skill=self.stage.skill.name,
            instructions=shorten(self.stage.skill.read().body, _BODY_CHARS),
            other_skills={skill.name: shorten(skill.description, 400) for skill in self.stage.neighbours},
            earlier_attempts=[_account(attempt) for attempt in tried if attempt is not best],
            best_so_far=_account(best),
        )
        descriptions, queries = [each.description for each in tried], [query.text for query in self.split.choosing]
        prompt = prompts.REWRITE.format(material=shown, limit=MAX_DESCRIPTION_CHARS)
        return Question(self.writer, prompt, partial(_read_rewrite, descriptions, queries), number)


def read_description(fields: Any) -> str:
    description = " ".join(one_line(text_at(fields, "description")).split())
    if len(description) > MAX_DESCRIPTION_CHARS:
        raise ValueError(prompts.TOO_LONG.format(length=len(description), limit=MAX_DESCRIPTION_CHARS))
    if "<" in description or ">" in description:
        raise ValueError(prompts.NO_BRACKETS)
    return description


def _read_rewrite(tried: Sequence[str], queries: Sequence[str], text: str) -> str:
    description = read_description(json_in(text, "description"))
    if _letters(description) in map(_letters, tried):
        raise ValueError(prompts.REPEATED)
    long_ones = (query for query in queries if len(list(terms(query))) >= _QUOTED_TERMS)
    if any(
        _letters(query) in _letters(description) for query in long_ones if _letters(query) not in _letters(tried[0])
    ):
        raise ValueError(prompts.QUOTES_A_REQUEST)
    return description


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _account(attempt: Attempt) -> dict[str, Any]:
    def mistakes(should_trigger: bool) -> Iterator[str]:
        for result in attempt.report.mistakes if attempt.report else ():
            if result.query.should_trigger == should_trigger:
                went = f" [went to {', '.join(result.instead)}]" if should_trigger and result.instead else ""
                yield shorten(result.query.text, 600) + went

    parts = {"missed": [*mistakes(True)], "wrongly_took": [*mistakes(False)], "took_from_other_skills": attempt.losses}
    return {"description": attempt.description} | {name: part for name, part in parts.items() if part}


def _no_verdict(report: TriggerReport) -> str:
    undecided = report.undecided
    return f"Errors left {counted(len(undecided), 'request')} undecided: {undecided[0].errors[0]}" if undecided else ""
