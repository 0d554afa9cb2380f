"""Results on disk, in the layout and shapes of Anthropic's skill-creator, so that its viewer opens them too."""

import json
import os
import re
import shutil
import zlib
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deftly.diagnostics import BadFile, DeftlyError
from deftly.evals.folders import File, write_files
from deftly.evals.store import key_of
from deftly.files import read_json, state_folder, write_atomically
from deftly.skill import Skill

if TYPE_CHECKING:
    from deftly.evals.suite import Task
    from deftly.evals.tasks import Run, TaskReport

FORMAT_VERSION = 1
TRIGGERS, OPTIMIZATION, BENCHMARK, FEEDBACK = "triggers.json", "optimization.json", "benchmark.json", "feedback.json"
ANSWER = "final-answer.md"
_DELTA_FORMATS = {"pass_rate": "+z.2f", "time_seconds": "+z.1f", "tokens": "+z.0f"}


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def write_json(path: Path, value: Any) -> None:
    # ASCII, since skill-creator reads these in the system's own encoding.
    write_atomically(path, json.dumps(value, indent=2).encode() + b"\n")


@dataclass(frozen=True)
class Results:
    """One skill's folder: the latest trigger results, the latest optimisation, and an iteration for each task run."""

    folder: Path

    @classmethod
    def of(cls, skill: Skill, out: Path | None = None) -> "Results":
        """Outside the project by default, where no agent at work in it finds the answers and no host finds a skill."""
        place = zlib.crc32(os.fsencode(os.path.realpath(skill.file)))
        name = re.sub(r"[^\w.-]", "-", skill.name)
        return cls(out.absolute() if out else state_folder() / "evals" / f"{name}-{place:08x}")

    @classmethod
    def latest(cls) -> "Results":
        folders = list((state_folder() / "evals").glob("*/"))
        if not folders:
            raise DeftlyError("There are no results yet. Run `deftly eval triggers` or `deftly eval tasks` first.")
        return cls(max(folders, key=lambda folder: folder.stat().st_mtime_ns))

    @property
    def exist(self) -> bool:
        return bool(self.iterations) or any((self.folder / name).is_file() for name in (TRIGGERS, OPTIMIZATION))

    @property
    def iterations(self) -> dict[int, Path]:
        """The finished ones, oldest first."""
        return {number: path for number, path in self._numbered().items() if (path / BENCHMARK).exists()}

    def read(self, name: str | Path) -> dict[str, Any] | None:
        if not (path := self.folder / name).exists():
            return None
        data = read_json(path)
        if not isinstance(data, dict) or data.get("version") != FORMAT_VERSION:
            message = "These are not results that this deftly can read. Run the evaluation again, or upgrade deftly."
            raise BadFile("results-unreadable", str(path), 1, message)
        return data

    def save(self, name: str, skill: Skill, content: dict[str, Any]) -> dict[str, Any]:
        path = self.folder / name
        if path.exists() and not (isinstance(old := read_json(path), dict) and {"version", "skill_path"} <= set(old)):
            raise DeftlyError(f"{path} is not a file of results, so it was left alone. Give --out another folder.")
        data = {"version": FORMAT_VERSION, "skill_name": skill.name, "skill_path": skill.file, **content}
        write_json(path, data | {"timestamp": now()})
        return data

    def save_tasks(self, skill: Skill, report: "TaskReport", **metadata: Any) -> tuple[Path, dict[str, Any]]:
        """The same results again stay in their iteration, with the feedback that was given on them."""
        benchmark = _benchmark(report)
        key = key_of(benchmark, metadata)
        benchmark["metadata"] = {
            "skill_name": skill.name,
            "skill_path": skill.file,
            **metadata,
            "timestamp": now(),
            "evals_run": [task.id for task in report.tasks],
            "runs_per_configuration": max(run.number for run in report.runs),
            "key": key,
        }
        last = next(reversed(self.iterations.values()), None)
        if last and read_json(last / BENCHMARK).get("metadata", {}).get("key") == key:
            os.utime(self.folder)
            return last, benchmark
        folder = self._new_iteration()
        try:
            for run in report.runs:
                _write_run(folder, run)
            write_json(folder / FEEDBACK, {"version": FORMAT_VERSION, "reviews": [], "status": "in_progress"})
            write_json(folder / BENCHMARK, benchmark)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return folder, benchmark

    def _numbered(self) -> dict[int, Path]:
        paths = (path for path in self.folder.glob("iteration-*") if path.name[10:].isdecimal())
        return dict(sorted((int(path.name[10:]), path) for path in paths))

    def _new_iteration(self) -> Path:
        while True:
            folder = self.folder / f"iteration-{max(self._numbered(), default=0) + 1}"
            try:
                folder.mkdir(parents=True)
                return folder
            except FileExistsError:  # Another run took that number.
                if not folder.exists():
                    raise


def run_folder(run: dict[str, Any]) -> Path:
    """From its iteration's folder."""
    arm = re.sub(r"\W", "_", run["configuration"])
    return Path(f"eval-{int(run['eval_id'])}", arm, f"run-{int(run['run_number'])}")


def run_id(run: dict[str, Any]) -> str:
    return "-".join(run_folder(run).parts)


def read_feedback(iteration: Path) -> dict[str, str]:
    """By run, from either viewer."""
    path = iteration / FEEDBACK
    try:
        reviews = read_json(path)["reviews"] if path.exists() else []
        return {str(review["run_id"]): review["feedback"] for review in reviews if review["feedback"].strip()}
    except (KeyError, TypeError, AttributeError) as error:
        message = 'Feedback must be {"reviews": [{"run_id": "...", "feedback": "..."}]}. Correct or delete the file.'
        raise BadFile("invalid-feedback", str(path), 1, message) from error


def save_feedback(iteration: Path, run: str, text: str) -> None:
    """One run's at a time, so that two open pages do not undo each other."""
    from filelock import FileLock

    with FileLock(iteration / ".feedback.lock"):
        others = read_json(iteration / FEEDBACK)["reviews"] if read_feedback(iteration) else []
        reviews = [review for review in others if review["run_id"] != run]
        reviews += [{"run_id": run, "feedback": text, "timestamp": now()}] if text.strip() else []
        write_json(iteration / FEEDBACK, {"version": FORMAT_VERSION, "reviews": reviews, "status": "in_progress"})


def _benchmark(report: "TaskReport") -> dict[str, Any]:
    summary: dict[str, Any] = {}
    differences = {measure: report.difference(measure) for measure in _DELTA_FORMATS}
    if not report.undecided:
        # The viewer takes the first arm for the skill's.
        for arm in ("with_skill", report.baseline):
            summary[arm] = {name: vars(found) for name in _DELTA_FORMATS if (found := report.spread(arm, name))}
        new, old = summary.values()
        summary["delta"] = {name: format(new[name]["mean"] - old[name]["mean"], _DELTA_FORMATS[name]) for name in new}
    verdict, preference = differences["pass_rate"], report.preference
    ordered = sorted(report.runs, key=lambda run: (report.tasks.index(run.task), run.arm != "with_skill", run.number))
    return {
        "version": FORMAT_VERSION,
        "metadata": {},
        "verdict": verdict and verdict.verdict,
        "difference": {name: found and vars(found) for name, found in differences.items()},
        "timed_together": report.timed_together,
        "baseline": report.baseline,
        "run_summary": summary,
        "evals": [_metadata(task) for task in report.tasks],
        "runs": [_scored(run) for run in ordered if run.grades],
        "unscored_runs": [_identity(run) | {"error": run.error} for run in ordered if not run.grades],
        "preference": preference and vars(preference) | {"verdict": preference.verdict},
        "comparisons": [
            {"eval_id": each.task.id, "run_number": each.number, "error": each.error}
            | (asdict(each.preference) if each.preference else {})
            for each in report.comparisons
        ],
        "flags": [vars(flag) for flag in report.flags],
        "notes": [flag.message for flag in report.flags],
    }


def _metadata(task: "Task") -> dict[str, Any]:
    assertions = [assertion.text for assertion in task.assertions]
    return {"eval_id": task.id, "eval_name": task.name, "prompt": task.prompt, "assertions": assertions}


def _identity(run: "Run") -> dict[str, Any]:
    return {
        "eval_id": run.task.id,
        "eval_name": run.task.name,
        "configuration": run.arm,
        "run_number": run.number,
        "notes": run.work.notes if run.work else [],
        # So that other work makes another iteration, whatever its grades.
        "work": run.work and key_of(vars(run.work))[:16],
    }


def _summary(run: "Run") -> dict[str, Any]:
    passed, total = sum(grade.passed for grade in run.grades), len(run.grades)
    return {"passed": passed, "failed": total - passed, "total": total, "pass_rate": passed / total}


def _scored(run: "Run") -> dict[str, Any]:
    assert run.work
    costs = {
        "time_seconds": round(run.work.seconds, 3),
        "tokens": run.tokens,
        "tool_calls": sum(run.work.tool_calls.values()),
        "errors": run.work.failed_calls,
    }
    return _identity(run) | {"result": _summary(run) | costs, "expectations": [vars(grade) for grade in run.grades]}


def _write_run(iteration: Path, run: "Run") -> None:
    folder = iteration / run_folder(_identity(run))
    for parent in folder.parents[:2]:  # The viewer looks one level above a run, and the aggregator two.
        write_json(parent / "eval_metadata.json", _metadata(run.task))
    if not (work := run.work):
        return
    outputs, answer = work.outputs, ANSWER
    while answer in outputs:
        answer = f"_{answer}"
    write_files(folder / "outputs", outputs | {answer: File(work.answer.encode(errors="replace"))})
    entries = [{"kind": kind, "text": text} for kind, text in work.transcript]
    write_json(folder / "transcript.json", {"version": FORMAT_VERSION, "answer_file": answer, "entries": entries})
    timing = {"total_tokens": run.tokens, "duration_ms": round(work.seconds * 1000)}
    write_json(folder / "timing.json", {"version": FORMAT_VERSION, **timing, "total_duration_seconds": work.seconds})
    if run.grades:
        metrics = {
            "tool_calls": work.tool_calls,
            "total_tool_calls": sum(work.tool_calls.values()),
            "total_steps": work.steps,
            "errors_encountered": work.failed_calls,
        }
        grading = {"expectations": [vars(grade) for grade in run.grades], "summary": _summary(run)}
        write_json(folder / "grading.json", {"version": FORMAT_VERSION, **grading, "execution_metrics": metrics})
