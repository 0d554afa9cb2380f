"""What must hold after a task. Code decides wherever it can; a sentence goes to a model."""

import json
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from deftly.evals.folders import Files, as_text
from deftly.skill.triggers import plain_keys
from deftly.text import shorten

Kind = Literal["statement", "file", "pattern", "script"]

# An assertion's `type`, as authors write it: the key that its value belongs under, and whether it is negated.
_TYPES = {
    **dict.fromkeys(("file", "fileexists"), ("file", False)),
    **dict.fromkeys(("filenotexists", "fileabsent"), ("file", True)),
    **dict.fromkeys(("contains", "filecontains", "outputcontains"), ("contains", False)),
    **dict.fromkeys(("notcontains", "filenotcontains", "outputnotcontains"), ("contains", True)),
    **dict.fromkeys(("regex", "pattern", "matches"), ("pattern", False)),
    **dict.fromkeys(("notregex", "notmatches"), ("pattern", True)),
    **dict.fromkeys(("script", "command"), ("script", False)),
}
_SPELLINGS = {"path": "file", "fileexists": "file", "regex": "pattern", "command": "script"}


@dataclass(frozen=True)
class Assertion:
    text: str
    kind: Kind = "statement"
    file: str = ""
    """A path or a glob. A pattern without one is looked for in the final answer."""
    pattern: str = ""
    script: str = ""
    status: int = 0
    absent: bool = False


@dataclass(frozen=True)
class Grade:
    text: str
    passed: bool
    evidence: str


def read_assertion(written: Any) -> Assertion:
    """Raises `ValueError`, saying what to write instead."""
    if isinstance(written, str) and written.strip():
        return Assertion(written.strip())
    shown = shorten(json.dumps(written, ensure_ascii=False), 80)
    fields = plain_keys(written) if isinstance(written, dict) else {}
    fields = {_SPELLINGS.get(key, key): value for key, value in fields.items()}
    text = next((str(fields[key]) for key in ("text", "description", "assertion", "check") if fields.get(key)), "")
    absent = fields.get("absent", False)
    if label := re.sub("[-_]", "", str(fields.get("type", "")).lower()):
        if label in _TYPES:
            key, negated = _TYPES[label]
            absent = absent or negated
            if key == "contains" and "pattern" in fields:
                key = "pattern"
            fields.setdefault(key, fields.get("value", fields.get("expected", fields.get("target"))))
        if label not in _TYPES or fields[key] is None:  # Then the type is only the author's category.
            fields = {key: fields[key] for key in ("name",) if key in fields and label not in _TYPES}
    file, literal, pattern, script = (_text(fields, key, shown) for key in ("file", "contains", "pattern", "script"))
    status = fields.get("status", 0)
    if type(status) is not int or type(absent) is not bool:
        raise ValueError(f'in {shown}, "status" must be a whole number and "absent" true or false.')
    if bool(literal) + bool(pattern) + bool(script) > 1:
        raise ValueError(f"{shown} asks for several checks. Write one assertion for each.")
    if script:
        return Assertion(text or f"`{script}` ends with status {status}", "script", script=script, status=status)
    file = file.replace("\\", "/").removeprefix("./")
    if literal or pattern:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern} is not a regular expression: {error}. Correct it.") from None
        claim = f"{'lacks' if absent else 'has'} {json.dumps(literal, ensure_ascii=False) if literal else pattern}"
        text = text or f"{file or 'The answer'} {claim}"
        return Assertion(text, "pattern", file, pattern or re.escape(literal), absent=absent)
    if file:
        return Assertion(text or f"{file} {'does not exist' if absent else 'exists'}", "file", file, absent=absent)
    if text or fields.get("name"):
        # A name alone may not say what to check, so the grader gets all that the author wrote.
        return Assertion(text or json.dumps(written, ensure_ascii=False))
    raise ValueError(f'{shown} is not an assertion. Write a sentence, or use "file", "pattern" or "script".')


def check(assertion: Assertion, answer: str, files: Files) -> Grade:
    """Decide a `file` or a `pattern`, given the final answer and the workspace as the run left it."""
    names = [name for name in files if name == assertion.file or fnmatchcase(name, assertion.file)]
    if assertion.file and not names:
        there = shorten(", ".join(files), 200) or "nothing"
        holds = assertion.absent and assertion.kind == "file"
        return Grade(assertion.text, holds, f"There is no {assertion.file}. The workspace holds {there}.")
    if assertion.kind == "file":
        return Grade(assertion.text, not assertion.absent, f"{names[0]} has {len(files[names[0]].data):,} bytes.")
    texts = {name: as_text(files[name].data) or files[name].data.decode("latin-1") for name in names}
    for name, text in (texts or {"The answer": answer}).items():
        if found := re.search(assertion.pattern, text.replace("\r\n", "\n"), re.MULTILINE):
            line = found.string.count("\n", 0, found.start()) + 1
            return Grade(assertion.text, not assertion.absent, f"{name}, line {line}: {shorten(found[0], 200)}")
    return Grade(assertion.text, assertion.absent, f"No match in {shorten(', '.join(names), 200) or 'the answer'}.")


def _text(fields: dict[str, Any], key: str, shown: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str | int | float) or isinstance(value, bool):
        raise ValueError(f'in {shown}, "{key}" must be text. Write one assertion for each check.')
    return str(value)
