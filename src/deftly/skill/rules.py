"""Tool rules as headers and settings spell them: `Read`, `Bash(git diff *)`."""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Rule(NamedTuple):
    tool: str
    pattern: str | None = None
    """What stands in the brackets. None covers every use of the tool."""

    def __str__(self) -> str:
        return self.tool if self.pattern is None else f"{self.tool}({self.pattern})"


_TOOL = re.compile(r"([A-Za-z*][\w*.:-]*)([ \t]*[(（]|[\[{])?")


def parse_rules(value: object, *, restricting: bool = False) -> tuple[Rule, ...]:
    """Read a list of rules, or a string of them separated by spaces or commas.

    A rule whose brackets are empty or never close grants nothing, and restricts the whole tool.
    """
    return tuple(rule for text in _strings(value, restricting) for rule in _rules_in(text, restricting))


def _strings(value: object, restricting: bool) -> Iterator[str]:
    if isinstance(value, dict):
        # An unquoted `Bash(git commit: *)` in a YAML list is a mapping.
        for key, item in value.items():
            if restricting or item is not False:
                yield f"{key}: {' '.join(_strings(item, restricting))}"
    elif isinstance(value, list):
        texts = [text for item in value for text in _strings(item, restricting)]
        # YAML cuts `[Bash(echo a, Write, b)]` at the commas, and the pieces must not pass for grants.
        whole = ", ".join(texts)
        yield from texts if restricting or whole.count("(") != whole.count(")") else [whole]
    elif isinstance(value, str):
        yield value


def _rules_in(text: str, restricting: bool) -> Iterator[Rule]:
    position = 0
    while found := _TOOL.search(text, position):
        tool, position = found[1].rstrip(":."), found.end()
        if not found[2]:
            yield Rule(tool)
        elif (end := _closing_bracket(text, position)) and text[position:end].strip():
            yield Rule(tool, text[position:end].strip())
            position = end + 1
        elif restricting:
            yield from (Rule(rest[1].rstrip(":.")) for rest in _TOOL.finditer(text, found.start()))
            return
        else:
            return


def _closing_bracket(text: str, start: int) -> int | None:
    depth = 1
    for index in range(start, len(text)):
        depth += (text[index] in "(（") - (text[index] in ")）")
        if not depth:
            return index
    return None
