"""The requests that a skill's author says should, or should not, fire it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from deftly.diagnostics import BadFile
from deftly.files import read_json
from deftly.skill.restrictions import boolean

# Keys as authors write them, less case, `-` and `_`.
_REQUEST = ("query", "prompt", "input", "text")
_LABEL = ("shouldtrigger", "expectedtrigger", "expecttrigger", "shouldactivate", "trigger")
_GROUPS = {
    **dict.fromkeys(("shouldtrigger", "positive", "positives"), True),
    **dict.fromkeys(("shouldnottrigger", "negative", "negatives", "nearmisses", "nearneighbor"), False),
}
_TASK_SIGNS = ("expectedoutput", "expectedbehavior", "expectations", "assertions")


class Trigger(NamedTuple):
    query: str
    should_trigger: bool | None
    """None where the file does not say, or says it unclearly."""
    task: dict[str, Any] | None = None
    """If the request is also a test task, its fields, by keys less case, `-` and `_`."""
    labelled: bool = False
    """The file says whether it should fire the skill; otherwise that is only implied."""


def eval_files(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / "evals").glob("*.json") if not path.name.startswith("."))


def plain_keys(data: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower().replace("_", "").replace("-", ""): value for key, value in data.items()}


def triggers_in(data: Any, group: str = "", depth: int = 0) -> Iterator[Trigger]:
    """The requests in an eval file's JSON: a list of them, or objects that hold such lists."""
    if isinstance(data, dict) and depth < 2:
        for key, inner in plain_keys(data).items():
            yield from triggers_in(inner, key, depth + 1)
    found = [_trigger(item, group) for item in data] if isinstance(data, list) else []
    if any(found):  # Then an item that is not understood is a slip, and not some other tool's data.
        yield from (trigger or Trigger("", None) for trigger in found)


def _trigger(item: Any, group: str) -> Trigger | None:
    if isinstance(item, str) and (group in _GROUPS or group == "evals"):
        item = {"query": item}
    fields = plain_keys(item) if isinstance(item, dict) else {}
    label = next((key for key in _LABEL if key in fields), None)
    has_expectations = any(key in fields for key in _TASK_SIGNS)
    is_task = has_expectations or (group == "evals" and not label)
    keys = _REQUEST if label or is_task or group in _GROUPS else _REQUEST[:2]
    query = next((fields[key] for key in keys if isinstance(fields.get(key), str)), None)
    if query is None:
        return Trigger("", None, fields if is_task else None) if label or is_task else None
    # A test task is a request that the skill is meant to handle.
    should_trigger = boolean(fields[label]) if label else _GROUPS.get(group, is_task or None)
    return Trigger(query, should_trigger, fields if is_task else None, bool(label) or group in _GROUPS)


def own_prompts(folder: Path) -> list[str]:
    """The should-trigger requests under `evals/`. A broken file is for `lint` and `eval` to report."""
    prompts: list[str] = []
    for path in eval_files(folder):
        try:
            prompts += (trigger.query for trigger in triggers_in(read_json(path)) if trigger.should_trigger)
        except BadFile:
            continue
    return prompts
