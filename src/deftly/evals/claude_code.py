"""Trigger trials through the user's own `claude` command."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from deftly.agent.events import Usage
from deftly.diagnostics import DeftlyError
from deftly.evals import limits, prompts
from deftly.evals.firing import Firing
from deftly.evals.spending import Cost
from deftly.evals.stage import Stage
from deftly.evals.trial import Malformed, Site
from deftly.evals.triggers import Host
from deftly.files import claude_folder, read_json
from deftly.text import one_line, shorten

_USUAL = Usage(16_000, 150)
_LONGEST_LINE = 64_000_000
# Personal settings would bring in hooks, permissions and the installed copy of the skill. These only choose a model.
_KEPT_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "effortLevel", "env", "model")
_ISOLATION = [
    *("--setting-sources", "project", "--strict-mcp-config", "--no-session-persistence"),
    *("--permission-mode", "dontAsk", "--tools", "Skill,Read,Write,Edit,Glob,Grep,Bash"),
]


@dataclass(frozen=True)
class ClaudeCodeTrial:
    client: tuple[str, ...]
    """Its version, and the user's choice of model and server."""
    model: str
    skill: str
    query: str
    library: str
    steps: int
    run: int

    result_type: ClassVar[type[Any]] = Firing

    def inputs(self) -> Any:
        return vars(self)

    def estimate(self) -> Cost:
        return Cost.of(f"anthropic:{self.model}", _USUAL)

    async def perform(self, site: Site) -> Firing:
        assert site.stage
        with _settings_file() as settings, tempfile.TemporaryFile() as log:
            process = await asyncio.create_subprocess_exec(
                *(_executable(), "--print", "--output-format", "stream-json", "--verbose", *_ISOLATION),
                *("--max-turns", str(self.steps), "--settings", settings),
                *([f"--model={self.model}"] if self.model else []),
                cwd=site.stage.scratch(_lay_out),
                # Set inside a session of Claude Code, where it stops another from starting.
                env={name: value for name, value in os.environ.items() if name != "CLAUDECODE"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                limit=_LONGEST_LINE,
            )
            assert process.stdin
            assert process.stdout
            try:
                process.stdin.write(self.query.encode(errors="replace"))
                process.stdin.close()
                watch = _Watch(self.skill, site)
                async for line in process.stdout:
                    if firing := watch.hear(line):
                        return firing
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.communicate()
            log.seek(0)
            said = shorten(one_line(log.read().decode(errors="replace").strip()), 300)
            raise DeftlyError(
                f"claude ended with no result: {said or 'it gave no reason'}. Check that `claude -p hi` works."
            )


class _Watch:
    """Reads the client's stream of events."""

    def __init__(self, skill: str, site: Site) -> None:
        self._skill, self._site = skill, site
        self._others: dict[str, str] = {}
        self._actions: list[str] = []
        self._charged: set[str] = set()
        self._malformed = False

    def hear(self, line: bytes) -> Firing | None:
        try:
            event = json.loads(line)
            kind = event["type"]
        except (ValueError, KeyError, TypeError):
            return None
        if kind == "system" and event.get("subtype") == "init" and _folder_name(self._skill) not in event["skills"]:
            raise DeftlyError(f"Claude Code did not find {self._skill}. Check whether a policy switches skills off.")
        if kind == "system" and event.get("subtype") == "model_fallback":
            raise DeftlyError(f"Claude Code changed the model: {event.get('content')}.")
        if kind == "assistant" and not event.get("is_api_error_message") and self._fires(event["message"]):
            return self._firing(True)
        if kind == "user" and isinstance(blocks := event["message"]["content"], list):
            for refused in (block for block in blocks if block.get("is_error")):
                self._others.pop(refused.get("tool_use_id"), None)
        if kind != "result":
            return None
        if event.get("is_error") and event.get("subtype") != "error_max_turns":
            raise DeftlyError(f"Claude Code failed: {shorten(str(event.get('result') or event.get('subtype')), 300)}")
        if not self._charged:
            raise DeftlyError("Claude Code took the query for one of its commands, and asked no model. Reword it.")
        if self._malformed:
            raise Malformed("Claude Code's model gave a call of Skill with no readable name.")
        return self._firing(False)

    def _fires(self, message: dict[str, Any]) -> bool:
        # Each block of a message is an event of its own, and repeats the message's usage.
        if message["id"] not in self._charged and message["model"] != "<synthetic>":
            self._charged.add(message["id"])
            kinds = ("input", "output", "cache_read_input", "cache_creation_input")
            fresh, output, read, written = (message["usage"].get(f"{kind}_tokens") or 0 for kind in kinds)
            self._site.spend(f"anthropic:{message['model']}", Usage(fresh + read + written, output, read, written))
        for call in (block for block in message["content"] if block["type"] == "tool_use"):
            self._actions.append(call["name"])
            if call["name"] != "Skill":
                continue
            if not isinstance(name := call["input"].get("skill"), str):
                self._malformed = True
            elif (name := name.strip().removeprefix("/")) in self._names():
                return True
            else:
                self._others[call["id"]] = name
        return False

    def _names(self) -> set[str]:
        assert self._site.stage
        alias = self._site.stage.skill.alias
        taken = not alias or any(skill.name == alias for skill in self._site.stage.library.skills)
        return {_folder_name(self._skill), *([] if taken else [alias])}

    def _firing(self, fired: bool) -> Firing:
        return Firing(fired, list(dict.fromkeys(self._others.values())), self._actions)


def on_claude_code(model: str = "", steps: int = limits.TRIGGER_STEPS) -> Host:
    """`model` is a name as `claude --model` takes it; by default, the user's own choice."""
    settings = _personal_settings()
    variables = os.environ | {name: str(value) for name, value in settings.get("env", {}).items()}
    choices = (variables.get(name, "") for name in ("ANTHROPIC_MODEL", "ANTHROPIC_BASE_URL"))
    client = (_version(_executable()), str(settings.get("model")), str(settings.get("effortLevel")), *choices)

    def trials(stage: Stage, query: str, runs: int) -> list[ClaudeCodeTrial]:
        return [
            ClaudeCodeTrial(client, model, stage.skill.name, query, stage.digest, steps, run) for run in range(runs)
        ]

    return trials


def _lay_out(stage: Stage, project: Path) -> None:
    """Headers only, so that loading a skill runs nothing. The trials can write nothing, so they share the folder."""
    overrides = {}
    for skill in stage.library.offered():
        fields = {"name": skill.alias, "description": skill.description, "when_to_use": skill.when_to_use}
        lines = (f"{key}: {json.dumps(one_line(text), ensure_ascii=False)}\n" for key, text in fields.items() if text)
        folder = project / ".claude/skills" / _folder_name(skill.name)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "SKILL.md").write_text(f"---\n{''.join(lines)}---\n{prompts.NO_BODY}\n", "utf-8")
        if stage.library.lines.visibility(skill) == "name-only":
            overrides[folder.name] = "name-only"
    settings = stage.library.settings
    listing = {
        "skillOverrides": overrides,
        "skillListingBudgetFraction": settings.budget_fraction,
        "skillListingMaxDescChars": settings.description_cap,
    }
    (project / ".claude/settings.json").write_text(json.dumps(listing))


def _folder_name(name: str) -> str:
    return re.sub(r"[/\\:]" if os.name == "nt" else "/", "-", name)


@contextmanager
def _settings_file() -> Iterator[str]:
    """A private file, since the values may be secret and arguments are not."""
    with tempfile.TemporaryDirectory(prefix="deftly-") as folder:
        path = Path(folder, "settings.json")
        path.write_text(json.dumps(_personal_settings()))
        yield str(path)


def _personal_settings() -> dict[str, Any]:
    path = claude_folder() / "settings.json"
    settings = read_json(path) if path.exists() and path.stat().st_size else {}
    kept = {key: settings[key] for key in _KEPT_SETTINGS if isinstance(settings, dict) and key in settings}
    return kept if isinstance(kept.get("env", {}), dict) else kept | {"env": {}}


def _executable() -> str:
    if not (found := shutil.which("claude")):
        raise DeftlyError("There is no `claude` command on PATH. Install Claude Code, or leave --host out.")
    return found


@cache
def _version(executable: str) -> str:
    done = subprocess.run([executable, "--version"], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return done.stdout.decode(errors="replace").strip()
