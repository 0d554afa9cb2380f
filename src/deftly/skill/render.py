"""Filling a body's placeholders, in one pass, so that inserted text is never scanned again."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from deftly.diagnostics import Diagnostic, Refusal
from deftly.skill.arguments import split_arguments
from deftly.skill.commands import Command, Inserted, find_commands
from deftly.skill.document import Document
from deftly.skill.positions import BARE_POSITION, positional_offsets

MAX_COMMANDS = 200


class Template(NamedTuple):
    """A body whose placeholders are filled and whose commands have yet to run."""

    parts: list[str | Command]
    arguments: str
    arguments_in_text: bool
    arguments_in_commands: bool
    diagnostics: list[Diagnostic]

    @property
    def commands(self) -> list[Command]:
        return [part for part in self.parts if isinstance(part, Command)]

    def fill(self, outputs: Sequence[str], *, ran: bool = True) -> str:
        """The finished body, given one text for each command. Arguments that nothing took are appended."""
        remaining = iter(outputs)
        text = "".join(part if isinstance(part, str) else next(remaining) for part in self.parts)
        taken = self.arguments_in_text or (ran and self.arguments_in_commands)
        return text if taken or not self.arguments.strip() else f"{text}\n\nARGUMENTS: {self.arguments}"


def prepare(document: Document, arguments: str, variables: Mapping[str, str], *, is_command: bool = False) -> Template:
    """`variables` holds the `${CLAUDE_*}` names that apply; any other is left as written."""
    body = document.body
    positions = positional_offsets(document, is_command) if arguments else set()
    in_text = _Substitution(document, arguments, variables, positions)
    in_commands = _Substitution(document, arguments, variables, positions)
    parts: list[str | Command] = []
    diagnostics = []
    position = 0
    for count, site in enumerate(find_commands(body), 1):
        line = document.line_at(document.body_start + site.start)
        if count > MAX_COMMANDS:
            raise Refusal(f"{document.path}:{line}: A body may hold {MAX_COMMANDS} commands. Move them to a script.")
        if site.live:
            parts.append(in_text.text(position, site.start))
            parts.append(Command(tuple(in_commands.parts(site.script_start, site.script_end)), line))
            position = site.end
        else:
            message = "This command is in a comment or an example, so it was not run. Move it out if it should be."
            diagnostics.append(Diagnostic("command-shown-only", "info", document.path, line, message))
    parts.append(in_text.text(position, len(body)))
    return Template(parts, arguments, in_text.took_arguments, in_commands.took_arguments, diagnostics)


def placeholder_pattern(names: Sequence[str]) -> re.Pattern[str]:
    """Matches a variable, or an argument placeholder with the backslashes before it."""
    usable = [re.escape(name) for name in sorted(names, key=len, reverse=True) if name and not name.isdigit()]
    return re.compile(
        r"\$\{(?P<variable>CLAUDE_\w+)\}"
        r"|(?<!\\)(?P<slashes>\\*+)(?P<placeholder>"
        r"\$ARGUMENTS\[(?P<index>\d{1,9})\]"
        rf"|\$(?P<name>{'|'.join(usable) or '(?!)'})(?![\w\[])"
        r"|(?P<all>\$ARGUMENTS)"
        rf"|(?P<bare>{BARE_POSITION.pattern}))",
        re.ASCII,
    )


class _Substitution:
    def __init__(self, document: Document, arguments: str, variables: Mapping[str, str], positions: set[int]) -> None:
        self._body = document.body
        self._names = document.argument_names
        self._pattern = placeholder_pattern(self._names)
        self._arguments = arguments
        self._words = split_arguments(arguments)
        self._variables = variables
        self._positions = positions
        self.took_arguments = False

    def text(self, start: int, end: int) -> str:
        return "".join(part if isinstance(part, str) else part.text for part in self.parts(start, end))

    def parts(self, start: int, end: int) -> Iterator[str | Inserted]:
        for found in self._pattern.finditer(self._body, start, end):
            slashes = found["slashes"] or ""
            if len(slashes) == 1:
                yield self._body[start : found.start()] + found["placeholder"]
            elif len(slashes) % 2 == 0 and (value := self._value(found)):
                yield self._body[start : found.start()] + slashes
                yield value
            else:
                continue
            start = found.end()
        yield self._body[start:end]

    def _value(self, found: re.Match[str]) -> Inserted | None:
        if name := found["variable"]:
            return Inserted(self._variables[name]) if name in self._variables else None
        if found["all"]:
            self.took_arguments = True
            return Inserted(self._arguments, is_list=True)
        if found["bare"] and found.start("bare") not in self._positions:
            return None
        index = self._names.index(found["name"]) if found["name"] else int(found["index"] or found["bare"][1])
        if index >= len(self._words):
            return Inserted("") if found["name"] else None
        self.took_arguments = True
        return Inserted(self._words[index])
