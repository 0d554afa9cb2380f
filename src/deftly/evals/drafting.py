"""A model's first draft of a skill, and its revision of one after review."""

import difflib
import re
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from deftly.check.lint import lint_skill
from deftly.diagnostics import DeftlyError
from deftly.evals import prompts
from deftly.evals.folders import Files, write_files
from deftly.evals.optimizer import read_description
from deftly.evals.question import Question, json_in, material, text_at
from deftly.evals.results import BENCHMARK, Results, read_feedback, run_folder, run_id
from deftly.evals.runner import Runner, each
from deftly.evals.scaffold import skill_files
from deftly.evals.trial import ModelName
from deftly.files import decode, read_bytes, read_json, write_atomically
from deftly.skill.commands import find_commands
from deftly.skill.document import parse_document
from deftly.skill.editing import with_body
from deftly.text import shorten

_LONGEST_BODY_TOKENS = 32_000


async def draft(runner: Runner, model: ModelName, name: str, about: str) -> Files:
    question = Question(model, prompts.DRAFT_SKILL.format(name=name, about=about), partial(_read_skill, name))
    description, body = (await runner.require(question)).value
    questions = [
        Question(model, prompts.DRAFT_TRIGGERS.format(description=description), _read_triggers),
        Question(model, prompts.DRAFT_TASKS.format(description=description, body=body), _read_tasks),
    ]
    triggers, tasks = await each(map(runner.require, questions))
    positives, negatives = triggers.value
    return skill_files(name, description, body, positives, negatives, tasks.value)


@dataclass(frozen=True)
class Revision:
    """Of the body alone, so that a model can grant the skill nothing."""

    file: str
    before: bytes
    after: bytes

    @property
    def diff(self) -> str:
        old, new = (decode(data, self.file).removesuffix("\n").split("\n") for data in (self.before, self.after))
        name = Path(self.file).name
        return "\n".join(difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm=""))

    def apply(self) -> None:
        if read_bytes(self.file) != self.before:
            raise DeftlyError(f"{self.file} has changed meanwhile, so it was left alone. Ask for a new revision.")
        write_atomically(self.file, self.after)


async def revise(runner: Runner, model: ModelName, iteration: Path) -> Revision:
    benchmark, feedback = Results(iteration).read(BENCHMARK), read_feedback(iteration)
    if not benchmark or not (file := benchmark["metadata"]["skill_path"]).lower().endswith(".md"):
        raise DeftlyError(f"{iteration} does not hold a skill's results. Run `deftly eval tasks`.")
    requests = {task["eval_id"]: task["prompt"] for task in benchmark["evals"]}
    reviews = []
    for run in (*benchmark["runs"], *benchmark["unscored_runs"]):
        own = run["configuration"] == "with_skill"
        failed = [f"{g['text']} ({g['evidence']})" for g in run.get("expectations", ()) if own and not g["passed"]]
        if run["work"] and (failed or run_id(run) in feedback):
            entries = read_json(iteration / run_folder(run) / "transcript.json")["entries"]
            acts = "\n".join(shorten(entry["text"], 1_500) for entry in entries if entry["kind"] in ("reply", "call"))
            review = {"task": requests[run["eval_id"]], "used_these_instructions": own, "what_it_did": acts[-6_000:]}
            reviews.append(review | {"feedback": feedback.get(run_id(run), ""), "failed_checks": failed})
    if not reviews:
        raise DeftlyError("There is no feedback and no check failed, so there is nothing to revise from.")
    before = read_bytes(file)
    body = parse_document(decode(before, file), file).body
    prompt = prompts.REVISE.format(material=material(instructions=body, runs=reviews))
    answer = await runner.require(
        Question(model, prompt, partial(_read_revision, body), max_tokens=_LONGEST_BODY_TOKENS)
    )
    revision = Revision(file, before, with_body(before, file, answer.value))
    write_atomically(iteration / "revision.diff", f"{revision.diff}\n".encode())
    return revision


def _read_skill(name: str, text: str) -> tuple[str, str]:
    fields = json_in(text, "description", "body")
    description, body = read_description(fields), _without_new_commands(text_at(fields, "body"), "")
    with tempfile.TemporaryDirectory() as scratch:
        write_files(Path(scratch, name), skill_files(name, description, body, [], [], []))
        faults = [found.full_message for found in lint_skill(Path(scratch, name)) if found.severity != "info"]
    if faults:
        raise ValueError(" ".join(faults[:5]))
    return description, body


def _read_triggers(text: str) -> tuple[list[str], list[str]]:
    fields = json_in(text, "should_trigger", "should_not_trigger")
    positives, negatives = (_texts(fields, key) for key in ("should_trigger", "should_not_trigger"))
    if set(positives) & set(negatives):
        raise ValueError("A request is in both lists.")
    return positives, negatives


def _read_tasks(text: str) -> list[dict[str, Any]]:
    tasks = json_in(text, "evals")["evals"]
    if not isinstance(tasks, list) or not tasks:
        raise ValueError('"evals" must be a list of tasks.')
    return [
        {key: text_at(task, key) for key in ("prompt", "expected_output")}
        | {"expectations": _texts(task, "expectations")}
        for task in tasks
    ]


def _texts(fields: dict[str, Any], key: str) -> Any:
    if not isinstance(items := fields.get(key), list) or not items:
        raise ValueError(f'"{key}" must be a list of texts.')
    return [text_at({key: item}, key) for item in items]


def _read_revision(old: str, text: str) -> str:
    found = re.search(r"<revised>(.*)</revised>", text, re.DOTALL)
    if not found or not (body := found[1].strip()):
        raise ValueError("There is no text between <revised> and </revised>.")
    body = re.sub("\r\n?", "\n", body.encode(errors="replace").decode())
    if body.lstrip("\ufeff").lstrip().startswith("---"):
        raise ValueError("It starts with a header. Give the instructions alone.")
    if body == old.strip():
        raise ValueError("It changes nothing.")
    return _without_new_commands(body, old) + "\n"


def _without_new_commands(body: str, old: str) -> str:
    """Test runs' output is among what the model read, so it must not be able to plant something that runs."""

    def scripts(text: str) -> set[str]:
        return {text[site.script_start : site.script_end] for site in find_commands(text) if site.live}

    if scripts(body) - scripts(old):
        raise ValueError("It adds a command that would run when the skill loads. Write that as a step instead.")
    return body
