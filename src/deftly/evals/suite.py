"""A skill's trigger queries and test tasks, checked so that no slip in a file becomes a score."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from deftly.diagnostics import BadFile, DeftlyError, Diagnostic
from deftly.evals.assertions import Assertion, read_assertion
from deftly.evals.folders import Files, read_files
from deftly.files import is_within, read_json, read_text
from deftly.skill import Skill
from deftly.skill.triggers import Trigger, eval_files, triggers_in
from deftly.text import shorten


@dataclass(frozen=True)
class Query:
    text: str
    should_trigger: bool


@dataclass(frozen=True)
class Task:
    id: int
    name: str
    prompt: str
    files: Files
    """The inputs, by their place in the workspace."""
    expected_output: str
    assertions: tuple[Assertion, ...]


def read_queries(skill: Skill, given: Sequence[Path] = ()) -> tuple[list[Query], list[Diagnostic]]:
    """Every labelled request, once. The tasks' prompts stand in only where none should fire the skill."""
    entries = list(_entries(skill, given))
    labelled = [(path, entry) for path, entry in entries if entry.task is None or entry.labelled]
    implied = [(path, entry) for path, entry in entries if entry.task is not None and not entry.labelled]
    stand_ins = [] if any(entry.should_trigger for _, entry in labelled) else implied
    queries: dict[str, Query] = {}
    diagnostics = []
    for path, entry in labelled + stand_ins:
        text = entry.query.strip()
        if not text:
            number = [each for source, each in entries if source == path].index(entry) + 1
            raise _fault(path, "", f'Entry {number} has no request. Give it a "query".')
        if entry.should_trigger is None:
            raise _fault(path, text, f'"{shorten(text, 60)}" needs "should_trigger": true or false.')
        if text in queries and queries[text].should_trigger != entry.should_trigger:
            raise _fault(path, text, f'"{shorten(text, 60)}" is listed as firing and as not firing. Keep one.')
        if text in queries:
            message = f'"{shorten(text, 60)}" is listed again, and counts once. Remove the repeat.'
            diagnostics.append(Diagnostic("repeated-query", "warning", str(path), _line_of(path, text), message))
        queries[text] = Query(text, entry.should_trigger)
    if not queries:
        example = '[{"query": "...", "should_trigger": true}]'
        raise DeftlyError(f"{skill.name} has no trigger queries. Write {example} in {_home(skill, given, 'triggers')}.")
    if stand_ins:
        message = "No query should fire the skill, so the tasks' prompts are used. Write some in evals/triggers.json."
        diagnostics.append(Diagnostic("no-trigger-queries", "warning", str(stand_ins[0][0]), 1, message))
    return list(queries.values()), diagnostics


def read_tasks(skill: Skill, given: Sequence[Path] = (), only: Sequence[str] = ()) -> list[Task]:
    """`only` chooses tasks by id or name. Ids that are not distinct whole numbers become names."""
    found = list(_entries(skill, given))
    with_tasks = {path for path, entry in found if entry.task is not None}
    # An entry with no request, in a file of tasks, is a task with a slip in it.
    entries = [
        (path, entry.query, entry.task or {})
        for path, entry in found
        if (entry.task is not None and entry.should_trigger is not False) or (not entry.query and path in with_tasks)
    ]
    if not entries:
        example = '{"evals": [{"id": 1, "prompt": "...", "expectations": ["..."]}]}'
        raise DeftlyError(f"{skill.name} has no test tasks. Write {example} in {_home(skill, given, 'evals')}.")
    ids = [str(fields.get("id", "")) for *_, fields in entries]
    numbered = all(re.fullmatch(r"0|[1-9][0-9]{0,8}", each) for each in ids) and len(set(ids)) == len(ids)
    tasks, unmet = [], set(only)
    for position, ((path, prompt, fields), own) in enumerate(zip(entries, ids, strict=True), 1):
        number = int(own) if numbered else position
        name = str(fields.get("name") or fields.get("evalname") or (own if not own.isdecimal() else ""))
        if only and not {str(number), name} & set(only):
            continue
        unmet -= {str(number), name}
        try:
            tasks.append(_task(number, name or f"task {number}", prompt.strip(), fields, skill.folder, path))
        except ValueError as error:
            raise _fault(path, prompt, f"Task {name or number}: {error}") from None
    if unmet:
        raise DeftlyError(f"{skill.name} has no task {min(unmet)}. Give a task's id or name.")
    return tasks


def _task(number: int, name: str, prompt: str, fields: dict[str, Any], folder: Path, source: Path) -> Task:
    if not prompt:
        raise ValueError('it has no "prompt". Write the request there.')
    expected = "\n".join(map(str, _listed(fields, "expectedoutput")))
    written = _listed(fields, "expectations", "assertions", "expectedbehavior") or ([expected] if expected else [])
    files: Files = {}
    for wanted in _listed(fields, "files", "inputfiles"):
        files |= _inputs(wanted, prompt, folder, source)
    return Task(number, name, prompt, files, expected, tuple(dict.fromkeys(map(read_assertion, written))))


def _inputs(wanted: Any, prompt: str, folder: Path, source: Path) -> Files:
    if not isinstance(wanted, str):
        raise ValueError(f'{shorten(json.dumps(wanted), 60)} is not a path. List paths under "files".')
    written = PurePosixPath(wanted.replace("\\", "/"))
    bases = (folder, source.parent, source.parent / "files")
    path = next((base / written for base in bases if (base / written).exists()), None)
    # The file may be a stranger's, and whatever it names is sent to the model.
    if path is None or not (is_within(path, folder) or is_within(path, source.parent)):
        raise ValueError(f"its input {wanted} is not in the skill's folder. Put it under evals/files/.")
    if is_within(source, path):
        raise ValueError(f"its input {wanted} holds the expected answers. Name the input files themselves.")
    if written.is_absolute() or ".." in written.parts:
        place = path.resolve().name
    else:
        place = str(written) if str(written) in prompt else re.sub(r"^(evals/)?(files(/|$))?", "", str(written))
    return read_files(path, place)


def _listed(fields: dict[str, Any], *keys: str) -> list[Any]:
    values = (fields[key] for key in keys if fields.get(key))
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _entries(skill: Skill, given: Sequence[Path]) -> Iterator[tuple[Path, Trigger]]:
    for path in given or ([] if skill.is_command else eval_files(skill.folder)):
        if not given and not is_within(path, skill.folder):
            raise BadFile("link-leaves-skill", str(path), 1, "This links out of the skill. Name it with --file.")
        yield from ((path, entry) for entry in triggers_in(read_json(path)))


def _home(skill: Skill, given: Sequence[Path], stem: str) -> Path | str:
    if skill.is_command and not given:
        return "a file, and name it with --file"
    return given[0] if given else skill.folder / "evals" / f"{stem}.json"


def _fault(path: Path, near: str, message: str) -> BadFile:
    return BadFile("invalid-eval", str(path), _line_of(path, near), message)


def _line_of(path: Path, text: str) -> int:
    source = read_text(path, 1 << 30)
    offset = max(source.rfind(json.dumps(text, ensure_ascii=escaped)[1:-1]) for escaped in (False, True))
    return source.count("\n", 0, offset) + 1 if text and offset > 0 else 1
