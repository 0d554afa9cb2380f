"""Putting a skill's arguments into its commands as data.

A value is spelt with `$'\\xNN'` escapes, so the script never holds a character of it that bash could act on. The
result is then parsed again, to refuse the places where a program would run even well-quoted text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from deftly.diagnostics import Refusal
from deftly.shell import programs
from deftly.shell.syntax import Script, SimpleCommand, Word, parse
from deftly.shell.words import Quoting
from deftly.skill.commands import Command, Inserted
from deftly.text import shorten

_STAND_IN = "%"
_HARMLESS = re.compile(r"[\w@%+:,./-]*")
_NUMBER = re.compile(r"-?\d*", re.ASCII)
_NEEDS_ESCAPE = re.compile(r"[^A-Za-z0-9_@%+=:,./\x80-\U0010ffff-]")
_SPELLINGS: dict[Quoting, str] = {"bare": "$'{}'", "single": "'$'{}''", "double": "\"$'{}'\"", "ansi": "'$'{}'$'"}
_KEEP_THEIR_ARGUMENTS = {"set", "read", "export", "declare", "typeset", "local", "readonly", "mapfile", "readarray"}


class _Edit(NamedTuple):
    start: int
    end: int
    text: str
    value: str | None = None

    def touches(self, start: int, end: int) -> bool:
        return self.start < end and start < self.end


def bind(command: Command) -> str:
    """The script to run. Raises `Refusal` if a value would be run as code."""
    source, slots = "", {}
    for part in command.parts:
        if isinstance(part, Inserted):
            slots[len(source)] = part
        source += _STAND_IN if isinstance(part, Inserted) else part
    if not slots:
        return source
    if any("\0" in value.text for value in slots.values()):
        raise Refusal("An argument holds a NUL character, which no command can receive. Remove it.")
    speller = _Speller(parse(source))
    edits = [speller.spell(offset, value) for offset, value in slots.items()]
    script, placed = _apply(source, sorted([*edits, *speller.unquote_heredocs(slots)]), "".join(speller.preamble))
    bound = parse(script)
    for each in placed:
        _check(bound, each)
    return script


class _Speller:
    def __init__(self, template: Script) -> None:
        self._template = template
        self._understood = all(doubt.evaluates for doubt in template.doubts)
        self.preamble: list[str] = []

    def spell(self, offset: int, value: Inserted) -> _Edit:
        around = [stretch for stretch in self._template.stretches if stretch.start <= offset < stretch.end]
        quoting = min(around, key=lambda stretch: stretch.end - stretch.start).quoting if around else None
        edit = _Edit(offset, offset + 1, value.text, value.text)
        if quoting == "comment":
            return edit._replace(text="", value=None)
        if quoting is None or not self._understood:
            _require(_HARMLESS, value.text, "stands in shell syntax that deftly cannot follow")
            return edit
        if quoting == "expansion":
            plain = _HARMLESS.fullmatch(value.text)
            return edit if plain else edit._replace(text=f'"{self._variable(value.text)}"')
        if quoting in _SPELLINGS:
            words = self._words(offset, value, quoting)
            text = " ".join(_SPELLINGS[quoting].format(_escape(word)) for word in words)
        else:
            text = self._variable(value.text)
        # The author's own `$` just before the value must not make `$$` of ours.
        if quoting in ("bare", "heredoc") and re.search(r"(?<![\\$])\$\Z", self._template.source[:offset]):
            return edit._replace(start=offset - 1, text=f"\\${text}")
        return edit._replace(text=text)

    def _words(self, offset: int, value: Inserted, quoting: Quoting) -> list[str]:
        command = _command_at(self._template, offset)
        words = command.words if command else ()
        index = next((index for index, word in enumerate(words) if word.start <= offset < word.end), None)
        name = words[0].text if index is not None else ""
        if name == "printf" and index == 1:
            return [value.text.replace("\\", "\\\\").replace("%", "%%")]
        looped = bool(re.search(r"\bfor\s+\w+\s+in\s[^;\n]*\Z", self._template.source[:offset]))
        if not (value.is_list and quoting == "bare") or name in ("[[", *_KEEP_THEIR_ARGUMENTS - {"set"}):
            return [value.text]
        if name == "echo":
            return [value.text] if value.text else []
        return _literal_words(value.text) if name or looped else [value.text]

    def _variable(self, text: str) -> str:
        """For the places where `$'...'` means nothing."""
        self.preamble.append(f"_argument{len(self.preamble)}=$'{_escape(text)}'\n")
        return f"${{_argument{len(self.preamble) - 1}}}"

    def unquote_heredocs(self, slots: dict[int, Inserted]) -> Iterator[_Edit]:
        """A quoted heredoc expands no variable, so one that takes a value becomes the same text with escapes."""
        source = self._template.source
        for heredoc in self._template.heredocs if self._understood else ():
            start, end = heredoc.body
            if heredoc.quoted and any(start <= offset < end for offset in slots):
                yield _Edit(*heredoc.delimiter, source[end : heredoc.end].strip())
                for special in re.compile(r"[\\$`]").finditer(source, start, end):
                    yield _Edit(*special.span(), "\\" + special[0])


def _escape(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def _literal_words(text: str) -> list[str]:
    """The words in `text` if a shell would read it as literal words and nothing else; otherwise `text` whole."""
    source = f"command {text}"
    script = parse(source)
    if len(script.commands) != 1 or script.doubts or script.commands[0].redirects:
        return [text]
    words = script.commands[0].words
    plain = all(word.literal for word in words) and not source[words[-1].end :].strip(" \t\n")
    return [word.text for word in words[1:]] if plain else [text]


def _apply(source: str, edits: list[_Edit], script: str) -> tuple[str, list[_Edit]]:
    """The edited script, and where each value has come to stand in it."""
    position, placed = 0, []
    for edit in edits:
        script += source[position : edit.start]
        if edit.value:
            placed.append(edit._replace(start=len(script), end=len(script) + len(edit.text)))
        script, position = script + edit.text, edit.end
    return script + source[position:], placed


def _command_at(script: Script, offset: int) -> SimpleCommand | None:
    return next((command for command in reversed(script.commands) if command.start <= offset < command.end), None)


def _check(script: Script, placed: _Edit) -> None:
    value = placed.value or ""

    def holds(word: Word) -> bool:
        return placed.touches(word.start, word.end)

    for doubt in script.doubts:
        if doubt.evaluates and placed.touches(doubt.start, doubt.end):
            _require(_NUMBER, value, "would be evaluated by the shell", "a whole number")
        elif not doubt.evaluates:
            _require(_HARMLESS, value, "stands in shell syntax that deftly cannot follow")
    evaluates = bool(script.doubts)
    invocations = list(programs.invocations(script))
    for each in invocations:
        code = [*programs.shell_code(each.words, each.command), *programs.other_code(each.words, each.command)]
        names = list(programs.evaluated(each.words))
        evaluates |= each.opaque or not all(word.literal for word in (*code, *names))
        evaluates |= programs.interprets_input(each.words) and not code
        name = each.words[0]
        wholly = not each.nested and placed.start <= name.start and name.end <= placed.end
        if wholly or (
            name.text == value
            and (placed.touches(each.command.start, each.command.end) if each.nested else holds(name))
        ):
            raise Refusal(f"The argument {_shown(value)} would be run as a command. The skill must name the program.")
        if not each.nested and any(map(holds, [*code, *names])):
            _require(_HARMLESS, value, f"would be run as code by `{each.program}`")
    if evaluates and _travels(script, placed):
        _require(_HARMLESS, value, "may reach a part of this command that runs text as code")


def _travels(script: Script, placed: _Edit) -> bool:
    """Whether another part of the script can come by the value: through a variable, a pipe or a file."""
    command = _command_at(script, placed.start)
    if command is None or not command.words or command.substituted_in or "${_argument" in placed.text:
        return True
    piped = any(command in stage for pipeline in script.pipelines for stage in pipeline[:-1])
    written = any(r.writes and r.target.text != "/dev/null" for each in script.commands for r in each.redirects)
    kept = command.words[0].text in (*_KEEP_THEIR_ARGUMENTS, *script.functions) or command.words[0].start > placed.start
    name = programs.program_name(command.words[0])
    return piped or written or kept or bool(script.functions) or name in programs.SHELLS or name == "printf"


def _require(harmless: re.Pattern[str], value: str, danger: str, remedy: str = "one plain word") -> None:
    if not harmless.fullmatch(value):
        raise Refusal(
            f"The argument {_shown(value)} {danger}. Give {remedy}, or have the skill pass it to a program as an "
            "ordinary argument."
        )


def _shown(value: str) -> str:
    return repr(shorten(value, 60))
