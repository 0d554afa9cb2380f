"""The requests that a skill's author says should, or should not, fire it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from deftly.diagnostics import BadFile
from deftly.files import read_json
from deftly.skill.restrictions import boolean


class Trigger(NamedTuple):
    query: str
    should_trigger: bool | None
    """None where the file does not say, or says it unclearly."""


def eval_files(folder: Path) -> list[Path]:
    return sorted((folder / "evals").glob("*.json"))


def triggers_in(data: Any) -> Iterator[Trigger]:
    """The requests in an eval file's JSON: a list of them, or an object that holds such lists."""
    groups = data.items() if isinstance(data, dict) else [("", data)]
    for group, items in groups:
        # A test task is a request that the skill is meant to handle.
        implied = {"evals": True, "should_trigger": True, "should_not_trigger": False}.get(group)
        for item in items if isinstance(items, list) else ():
            if isinstance(item, str) and implied is not None:
                yield Trigger(item, implied)
            elif isinstance(item, dict) and isinstance(query := item.get("query", item.get("prompt")), str):
                yield Trigger(query, boolean(item.get("should_trigger", item.get("shouldTrigger", implied))))


def own_prompts(folder: Path) -> list[str]:
    """The should-trigger requests under `evals/`. A broken file is for `lint` and `eval` to report."""
    prompts: list[str] = []
    for path in eval_files(folder):
        try:
            prompts += (trigger.query for trigger in triggers_in(read_json(path)) if trigger.should_trigger)
        except BadFile:
            continue
    return prompts
