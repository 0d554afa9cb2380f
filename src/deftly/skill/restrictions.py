"""Restrictions fail closed: wherever a header seems to state one, it holds, whatever YAML makes of the line."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from typing import Any

from deftly.skill.fields import Field
from deftly.skill.header import Warn, repaired_value
from deftly.skill.rules import parse_rules
from deftly.skill.yaml import TooComplex

USER_ONLY = "disable-model-invocation"
DISALLOWED = "disallowed-tools"
_MAX_STATEMENTS = 50

_LIKENESS = 0.85  # Allows a slip or two, and keeps out `disable-user-invocation`.

# What may be such a key: at the start of a line, after a flow mapping's bracket or comma, or run on to the field above.
_KEY = re.compile(
    r"""(?: ^[\w-]++:[^#]*[ ](?=disable-model-invocation:[ ]true[ \t]*$) | (?:^|(?<=[{,]))[^\w#`{,]*+ )
    (?P<key>d\w*+(?:[^\w:：=;,]{1,2}\w++){0,2}?)
    [^\w:：=;,#]*+(?:[:：=;]|$|(?=(?:true|yes|on)\b))""",
    re.IGNORECASE | re.VERBOSE,
)


def boolean(value: object) -> bool | None:
    """None for a value that is neither true nor false."""
    word = str(value).strip().lower() if isinstance(value, str | int) else ""
    return True if word in ("true", "yes", "on", "1") else False if word in ("false", "no", "off", "0") else None


def may_state(source: str) -> bool:
    """A quick test that nearly every header fails. The usual slips in either key leave one of these in it."""
    lowered = source.lower()
    return "invocation" in lowered or ("dis" in lowered and ("disa" in lowered or "dissal" in lowered))


def enforce(values: dict[str, Any], source: str, first_line: int, warn: Warn) -> None:
    """Add to `values` every restriction that `source` states and the parse lost."""
    for count, (name, field) in enumerate(_stated(source, first_line), 1):
        if count > _MAX_STATEMENTS:
            raise TooComplex(f"it states restrictions more than {_MAX_STATEMENTS} times")
        value = repaired_value(field)
        if name == USER_ONLY:
            if boolean(value) is None:
                message = (
                    f"`{field.key}` is neither true nor false, so the skill is user-only. Write `true` or `false`."
                )
                warn("unclear-restriction", field.line, message)
            lost = boolean(value) is not False and boolean(values.get(name, False)) is False
            if lost:
                values[name] = True
        else:
            if boolean(value):
                message = f"`{field.key}` names no tool, so every tool is refused. List the tools."
                warn("unclear-restriction", field.line, message)
                value = "*"
            kept = parse_rules(values.get(name), restricting=True)
            lost = not set(parse_rules(value, restricting=True)).issubset(kept)
            if lost:
                values[name] = [*map(str, kept), value]
        if lost:
            message = f"`{name}` is misplaced, misspelt or repeated here. It holds in deftly but not in other hosts"
            warn("misplaced-restriction", field.line, f"{message}: write it once, unindented, inside the header.")


def _stated(source: str, first_line: int) -> Iterator[tuple[str, Field]]:
    lines = source.split("\n")
    for index, line in enumerate(lines):
        for found in _KEY.finditer(line) if may_state(line) else ():
            name = _meant(found["key"])
            if not name or (found.start() and "{" not in line[: found.start()]):
                continue
            indent = len(line) - len(line.lstrip())
            following = (lines[later] for later in range(index + 1, len(lines)))
            rest = list(takewhile(lambda later: _continues(later, indent), following))  # noqa: B023
            if name == USER_ONLY and (word := re.match(r"""\s*["']?\w+["']?(?=\s*[,}#]|\s*$)""", line[found.end() :])):
                yield USER_ONLY, Field(found["key"], first_line + index, [word[0]], 0)
            else:
                yield name, Field(found["key"], first_line + index, [line, *rest], found.end())


@lru_cache(maxsize=1024)
def _meant(key: str) -> str | None:
    """The restriction that a key spells, or nearly does."""
    letters = re.sub("[^a-z]", "", key.lower())
    if re.match("disabled?modelinv", letters):
        return USER_ONLY
    if not 12 < len(letters) < 26:
        return None
    from difflib import get_close_matches

    names = {name.replace("-", ""): name for name in (USER_ONLY, DISALLOWED)}
    return next(map(names.get, get_close_matches(letters, names, n=1, cutoff=_LIKENESS)), None)


def _continues(line: str, indent: int) -> bool:
    text = line.lstrip()
    if (found := _KEY.match(line)) and _meant(found["key"]):
        return False
    return not text or len(line) - len(text) > indent or text.startswith(("-", "#"))
