"""A task's run: the agent alone in a new folder, with the task's inputs and at most one skill."""

import json
import tempfile
import time
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from deftly.agent import Agent, approve_confined
from deftly.agent.events import Compacted, Replied, Returned, Sent, Usage
from deftly.agent.toolbox import BUILT_IN
from deftly.conversation.events import Diagnosed, Event, unwrapped
from deftly.diagnostics import DeftlyError
from deftly.evals import limits, prompts
from deftly.evals.assertions import Assertion, Grade
from deftly.evals.firing import FRAME
from deftly.evals.folders import File, Files, digests, read_files, write_files
from deftly.evals.spending import Cost
from deftly.evals.trial import Malformed, ModelName, Site
from deftly.evals.versions import Version
from deftly.library import DEFAULT_WINDOW, Catalog
from deftly.library.settings import Settings
from deftly.shell import Shell
from deftly.shell.allowances import Allowance, allowance_of
from deftly.skill import Rule, Skill
from deftly.text import estimate_tokens, shorten

_USUAL_STEPS = 4
_USUAL_STEP = Usage(2_000, 400)
_NOT_OUTPUTS = {"node_modules", ".venv", "__pycache__", ".pytest_cache"}


def shared_allowance(skill: Skill, *, trusted: bool) -> Allowance:
    """What the user allows the skill, for both arms. No folder is writable, since runs would meet there."""
    allowance = allowance_of(skill)
    return allowance._replace(write=()) if trusted else Allowance(packages=allowance.packages)


@dataclass(frozen=True)
class Conditions:
    """What both arms share."""

    model: ModelName
    steps: int = limits.TASK_STEPS
    context_window: int = DEFAULT_WINDOW
    sandboxed: bool = True
    """Without a sandbox the agent has no Bash."""
    allowance: Allowance = Allowance()  # noqa: RUF009
    deny: tuple[Rule, ...] = ()
    shell_disabled: bool = False
    hidden: tuple[str, ...] = ()

    def inputs(self) -> Any:
        return vars(self) | {"hidden": ()}, FRAME

    @contextmanager
    def workspace(self, files: Files, version: Version | None = None) -> Iterator[tuple[Catalog, Shell]]:
        with tempfile.TemporaryDirectory(prefix="deftly-task-", ignore_cleanup_errors=True) as top:
            project = Path(top, "project")
            write_files(project, files)
            settings = Settings(deny=self.deny, shell_disabled=self.shell_disabled)
            library = Catalog([], project=project, settings=settings, trust=bool(version and version.trusted))
            library.root = library.project  # Even if temporary folders lie inside a repository.
            if version:
                library = library.under_test(version.install(library.project.with_name("skills")))
            hidden = [path for path in self.hidden if not library.project.is_relative_to(path)]
            shell = Shell(library, hidden=hidden, allowance=self.allowance)
            if self.sandboxed and shell.unconfined:
                raise DeftlyError(f"This needs a sandbox. {shell.unconfined}")
            yield library, shell


@dataclass(frozen=True)
class Work:
    """What a run left."""

    answer: str
    written: dict[str, tuple[str, bool]]
    """The new and changed files, in base 64, and whether each is executable."""
    deleted: list[str]
    transcript: list[tuple[str, str]]
    """Each entry's kind and text."""
    tool_calls: dict[str, int]
    failed_calls: int
    steps: int
    seconds: float
    notes: list[str]

    @property
    def outputs(self) -> Files:
        return {name: File(b64decode(data), executable) for name, (data, executable) in self.written.items()}

    def workspace(self, inputs: Files) -> Files:
        return {name: file for name, file in inputs.items() if name not in self.deleted} | self.outputs


@dataclass(frozen=True)
class TaskTrial:
    """It is not given the task's assertions, so they are no part of its key and cannot reach the agent."""

    conditions: Conditions
    version: Version | None
    prompt: str
    files: Files
    run: int

    result_type: ClassVar[type[Any]] = Work

    def inputs(self) -> Any:
        version = self.version and self.version.inputs()
        return self.conditions.inputs(), version, self.prompt, digests(self.files), self.run

    def estimate(self) -> Cost:
        body = len(self.version.files[self.version.file].data) // 4 if self.version else 0
        step = _USUAL_STEP + Usage(body + estimate_tokens(self.prompt))
        return Cost.of(self.conditions.model.spec, step) * min(_USUAL_STEPS, self.conditions.steps)

    async def perform(self, site: Site) -> Work:
        conditions = self.conditions
        model = await site.model(conditions.model).__aenter__()  # Connected before the clock starts.
        with conditions.workspace(self.files, self.version) as (library, shell):
            record = _Record(site, conditions.model.spec, library.project)
            agent = Agent(
                library,
                model,
                tools=[tool for tool in BUILT_IN if tool != "Bash" or conditions.sandboxed],
                approve=approve_confined,
                shell=shell,
                max_steps=conditions.steps,
                context_window=conditions.context_window,
                on_event=record.hear,
            )
            start = time.perf_counter()
            finished = await agent.run(self._request())
            seconds = time.perf_counter() - start
            if finished.stop == "error":
                raise DeftlyError(finished.detail)
            top = library.project
            after = read_files(top, wanted=lambda path: _NOT_OUTPUTS.isdisjoint(path.relative_to(top).parts))
        written = {name: file for name, file in after.items() if self.files.get(name) != file}
        garbled = any(call.malformed or call.tool not in BUILT_IN for call in finished.calls)
        if finished.stop in ("length", "declined") or (garbled and finished.stop != "done"):
            raise Malformed(f"{model} did not finish, and its answers were cut short or malformed.")
        if finished.stop == "done" and not finished.text.strip() and not finished.calls:
            raise Malformed(f"{model} gave an empty answer.")
        return Work(
            record.portable(finished.text),
            {name: (b64encode(file.data).decode(), file.executable) for name, file in sorted(written.items())},
            [name for name in self.files if name not in after],
            record.transcript,
            dict(Counter(call.tool for call in finished.calls)),
            sum(kind == "error" for kind, _ in record.transcript),
            finished.steps,
            seconds,
            [*dict.fromkeys(record.notes), *filter(None, [finished.detail])],
        )

    def _request(self) -> str:
        if not self.files:
            return self.prompt
        return prompts.INPUT_FILES.format(prompt=self.prompt, names=shorten(", ".join(self.files), 2_000))


class _Record:
    def __init__(self, site: Site, model: str, project: Path) -> None:
        self.transcript: list[tuple[str, str]] = []
        self.notes: list[str] = []
        self._site, self._model, self._top = site, model, str(project.parent)

    def portable(self, text: str) -> str:
        """The same on every machine, though the temporary folder is not."""
        return text.replace(self._top, "")

    def hear(self, event: Event) -> None:
        match unwrapped(event)[1]:
            case Sent(kind, text):
                self._add(kind, text)
            case Returned(text=text, is_error=is_error):
                self._add("error" if is_error else "result", text)
            case Compacted(usage=usage):
                self._site.spend(self._model, usage)
            case Diagnosed(diagnostic):
                self.notes.append(self.portable(diagnostic.message))
            case Replied(text, calls, usage):
                self._site.spend(self._model, usage)
                self._add("reply", text)
                for call in calls:
                    self._add("call", f"{call.tool} {json.dumps(call.input, ensure_ascii=False)}")
                if calls:
                    self._site.check_cap()

    def _add(self, kind: str, text: str) -> None:
        if text:
            self.transcript.append((kind, self.portable(text)))


@dataclass(frozen=True)
class ScriptTrial:
    """Runs a script assertion in a sandboxed copy of the workspace, with the final answer as its input."""

    conditions: Conditions
    assertion: Assertion
    files: Files
    answer: str

    result_type: ClassVar[type[Any]] = Grade

    def inputs(self) -> Any:
        return self.conditions.allowance, vars(self.assertion), digests(self.files), self.answer

    def estimate(self) -> Cost:
        return Cost()

    async def perform(self, site: Site) -> Grade:
        with self.conditions.workspace(self.files) as (library, shell):
            if shell.unconfined:
                raise DeftlyError(f"A script assertion needs a sandbox. {shell.unconfined}")
            outcome = await shell.run_async(self.assertion.script, stdin=self.answer)
        if outcome.timed_out:
            raise DeftlyError(f"The script `{shorten(self.assertion.script, 80)}` did not end. Make it quicker.")
        said = outcome.stdout.replace(str(library.project.parent), "").strip()[-1_000:]
        evidence = f"Status {outcome.status}. {said}".strip()
        return Grade(self.assertion.text, outcome.status == self.assertion.status, evidence)
