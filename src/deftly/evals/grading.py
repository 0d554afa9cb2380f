"""Judging a run: each assertion with its evidence, and two runs against each other, blind."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from deftly.agent.events import Usage
from deftly.evals import prompts
from deftly.evals.assertions import Assertion, Grade, check
from deftly.evals.folders import Files, as_text, read_files
from deftly.evals.question import Question, json_in, material, text_at
from deftly.evals.runner import Plan, Runner, each
from deftly.evals.spending import Cost
from deftly.evals.suite import Task
from deftly.evals.trial import ModelName
from deftly.evals.workspace import Conditions, ScriptTrial, Work
from deftly.skill import Skill
from deftly.skill.restrictions import boolean
from deftly.text import shorten

MAX_SHOWN_CHARS = 120_000
"""Of a run's files, and again of its answer and of its actions."""
_USUAL_QUESTION = Usage(2_000, 300)


@dataclass(frozen=True)
class Preference:
    """Between the skill's run and the baseline's."""

    score: int
    """1 or -1 only if the same run won in both orders."""
    consistent: bool
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class Judge:
    """Its methods raise `DeftlyError` where they cannot decide."""

    runner: Runner
    model: ModelName
    conditions: Conditions
    checks: Files
    """The skill's `evals/`, which only scripts get to see."""

    def with_grading(self, plan: Plan, runs: Sequence[Task], blind: bool) -> Plan:
        """`plan` is of the runs alone, and `runs` has each one's task. Stored runs are taken to be graded already."""
        kinds = [[assertion.kind for assertion in task.assertions] for task in runs]
        questions = sum("statement" in own for own in kinds) + blind * len(runs)
        cost = Cost.of(self.model.spec, _USUAL_QUESTION) * (questions * (1 - plan.stored / plan.trials))
        return plan.plus(cost, questions + sum(own.count("script") for own in kinds))

    async def grade(self, task: Task, work: Work, run: int) -> list[Grade]:
        files = work.workspace(task.files)
        statements = [assertion for assertion in task.assertions if assertion.kind == "statement"]
        grades = dict(zip(statements, await self._statements(task, work, statements, run), strict=True))
        for assertion in task.assertions:
            if assertion.kind == "script":
                # Nothing that the run wrote may stand in for a checker, or for a module that one imports.
                own = {name: file for name, file in files.items() if name in task.files or name[:6] != "evals/"}
                trial = ScriptTrial(self.conditions, assertion, self.checks | own, work.answer)
                grades[assertion] = await self.runner.require(trial)
            elif assertion.kind != "statement":
                grades[assertion] = check(assertion, work.answer, files)
        return [grades[assertion] for assertion in task.assertions]

    async def compare(self, task: Task, new: Work, old: Work, run: int) -> Preference:
        """The judge sees neither transcript, since those would give the skill away."""

        if (new.answer, new.outputs, new.deleted) == (old.answer, old.outputs, old.deleted):
            return Preference(0, True, ("The results are identical.",))

        async def ask(first: Work, second: Work) -> tuple[int, str]:
            shown = material(**_task(task), A=_result(first), B=_result(second))
            question = Question(self.model, prompts.COMPARE.format(material=shown), _read_preference, run)
            score, reasons = (await self.runner.require(question)).value
            return score, reasons

        (forward, why), (backward, why_again) = await each([ask(new, old), ask(old, new)])
        consistent = forward == -backward
        return Preference(forward if consistent else 0, consistent, tuple(dict.fromkeys((why, why_again))))

    async def _statements(self, task: Task, work: Work, statements: Sequence[Assertion], run: int) -> list[Grade]:
        if not statements:
            return []
        actions = [f"{kind}: {text}" for kind, text in work.transcript if kind in ("call", "result", "error")]
        shown = material(
            **_task(task),
            actions=[shorten(action, min(max(MAX_SHOWN_CHARS // len(actions), 200), 2_000)) for action in actions],
            **_result(work),
            assertions={number: statement.text for number, statement in enumerate(statements, 1)},
        )
        question = Question(
            self.model, prompts.GRADE.format(material=shown), partial(_read_grades, len(statements)), run
        )
        verdicts = (await self.runner.require(question)).value
        return [Grade(statement.text, *verdict) for statement, verdict in zip(statements, verdicts, strict=True)]


def read_checks(skill: Skill, tasks: Sequence[Task]) -> Files:
    has_scripts = any(assertion.kind == "script" for task in tasks for assertion in task.assertions)
    return read_files(skill.folder / "evals", "evals") if has_scripts and not skill.is_command else {}


def _task(task: Task) -> dict[str, Any]:
    return {"task": task.prompt, "input_files": _shown(task.files), "what_success_looks_like": task.expected_output}


def _result(work: Work) -> dict[str, Any]:
    answer = _cut(work.answer, MAX_SHOWN_CHARS) or "(none)"
    return {"answer": answer, "files_written": _shown(work.outputs) or "(none)", "files_deleted": work.deleted}


def _shown(files: Files) -> dict[str, str]:
    """Small files whole; the large ones share the room that is left."""
    shown, room = {}, MAX_SHOWN_CHARS
    for done, (name, file) in enumerate(sorted(files.items(), key=lambda item: len(item[1].data))):
        text = as_text(file.data)
        shown[name] = f"[binary, {len(file.data):,} bytes]" if text is None else _cut(text, room // (len(files) - done))
        room = max(room - len(shown[name]), 0)
    return shown


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[{len(text) - limit:,} more characters are not shown]"


def _read_grades(count: int, text: str) -> list[tuple[bool, str]]:
    grades = json_in(text, "grades")["grades"]
    if not isinstance(grades, list) or len(grades) != count:
        raise ValueError(f'"grades" must be a list of exactly {count}.')
    read = [(text_at(grade, "evidence"), boolean(grade.get("passed"))) for grade in grades]
    if any(passed is None for _, passed in read):
        raise ValueError('Each "passed" must be true or false.')
    return [(bool(passed), evidence) for evidence, passed in read]


def _read_preference(text: str) -> tuple[int, str]:
    fields = json_in(text, "winner", "reasons")
    if (score := {"a": 1, "b": -1, "tie": 0}.get(str(fields["winner"]).strip().lower())) is None:
        raise ValueError('"winner" must be "A", "B" or "tie".')
    if isinstance(fields["reasons"], list):
        fields["reasons"] = " ".join(map(str, fields["reasons"]))
    return score, text_at(fields, "reasons")
