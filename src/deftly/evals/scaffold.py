"""A new skill with its eval files: a frame to fill in, or a model's draft."""

import json
from pathlib import Path
from typing import Any

from deftly.check.lint.cues import find_cue
from deftly.check.lint.header import MAX_NAME_CHARS, nearest_name
from deftly.diagnostics import Refusal
from deftly.evals.folders import File, Files, write_files
from deftly.skill import yaml
from deftly.skill.editing import scalar
from deftly.text import one_line, shorten

_BODY = """\
# {title}

## Steps

1. Replace these steps with your own, in order. Give the reason for any that is not obvious.
2. Leave out what a capable agent knows already.

## A good result

Say what the user should have at the end, and how to check it.
"""


def check_name(name: str, parent: Path) -> None:
    nearest = nearest_name(name)[:MAX_NAME_CHARS].strip("-")
    if not name or name != nearest:
        raise Refusal(
            f"A skill's name is at most {MAX_NAME_CHARS} lower-case letters, digits and single hyphens."
            f" Try {nearest or 'one such as release-notes'}."
        )
    if (parent / name).exists() or (parent / name).is_symlink():
        raise Refusal(f"{parent / name} exists already, and was left alone. Choose another name.")


def frame(name: str, about: str = "") -> Files:
    topic = name.replace("-", " ")
    summary = shorten(" ".join(one_line(about).replace("<", "").replace(">", "").split()), 200)
    description = summary or f"Helps with {topic}"
    if find_cue(description) is None:
        description += f"{'.' if description[-1].isalnum() else ''} Use when the user asks for help with {topic}."
    task = {
        "prompt": f"Help me with {topic}.",
        "expected_output": "Replace this task with a real request, and say here what success looks like.",
        "expectations": [f"The answer is about {topic}"],
    }
    body = _BODY.format(title=topic.capitalize())
    return skill_files(name, description, body, [f"Help me with {topic}."], ["What is the capital of Peru?"], [task])


def skill_files(
    name: str, description: str, body: str, positives: list[str], negatives: list[str], tasks: list[dict[str, Any]]
) -> Files:
    labelled = dict.fromkeys(positives, True) | dict.fromkeys(negatives, False)
    triggers = [{"query": query, "should_trigger": label} for query, label in labelled.items()]
    evals = {"skill_name": name, "evals": [{"id": id, **task, "files": []} for id, task in enumerate(tasks, 1)]}
    typed_name = name if yaml.load(name) == name else json.dumps(name, ensure_ascii=False)
    texts = {
        "SKILL.md": f"---\nname: {typed_name}\ndescription: {scalar(description)}\n---\n\n{body.strip()}",
        "evals/triggers.json": json.dumps(triggers, ensure_ascii=False, indent=2),
        "evals/evals.json": json.dumps(evals, ensure_ascii=False, indent=2),
    }
    return {path: File(f"{text}\n".encode(errors="replace")) for path, text in texts.items()}


def create(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True)
    write_files(folder, files)
