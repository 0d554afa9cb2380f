"""Putting the agent's questions to the user."""

import asyncio
import difflib
import json
import os
import sys
from contextlib import suppress

from deftly.agent import MayInstall, MayRun, Question, approve_confined
from deftly.cli import output
from deftly.cli.story import call_text
from deftly.diagnostics import BadFile
from deftly.files import read_text
from deftly.shell.needs import allow_command
from deftly.text import counted, one_line

_PREVIEW_LINES = 40


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


class Approvals:
    """`yes` answers for whatever stays confined. Anything else needs a person, and with no terminal is refused."""

    def __init__(self, yes: bool) -> None:
        self._yes, self._hinted = yes, False
        self._always: set[str] = set()

    async def __call__(self, question: Question) -> bool:
        if self._yes and await approve_confined(question):
            return True
        if isinstance(question, MayInstall):
            return await self._may_install(question)
        ruling = question.ruling
        is_command = ruling.tool == "Bash"
        key = f"Bash {ruling.input['command']}" if is_command else ruling.tool
        if key in self._always and not ruling.insisted:
            return True
        if not has_terminal():
            if not self._hinted and not ruling.insisted:
                self._hinted = True
                either = " or --yes" if await approve_confined(question) else ""
                output.note(f"There is no terminal to ask on. To approve calls beforehand, pass --allow RULE{either}.")
            return False
        _show(question)
        always = f", [a]lways for {'this command' if is_command else one_line(ruling.tool)} in this conversation"
        answer = await _ask(f"Allow it? [y]es, [N]o{'' if ruling.insisted else always}: ")
        if answer in ("a", "always"):
            self._always.add(key)
        return answer in ("y", "yes", "a", "always")

    async def _may_install(self, question: MayInstall) -> bool:
        skill = question.skill
        output.note(one_line(f"The scripts of {skill.name} need: {', '.join(question.packages)}"), bold=True)
        if not has_terminal():
            output.note(f"To install them in an environment of their own: {allow_command(skill, ['--dependencies'])}")
            return False
        if agreed := await _ask("Install them with uv, in an environment of their own? [y/N]: ") in ("y", "yes"):
            output.note("Installing.", dim=True)
        return agreed


def _show(question: MayRun) -> None:
    """A command is shown whole, since any part that is left out could be the part that matters."""
    tool, given = question.ruling.tool, question.ruling.input
    output.note(one_line(question.ruling.reason), dim=True)
    if tool == "Bash":
        title, lines = "Run this command:", str(given["command"]).split("\n")
    elif tool in ("Write", "Edit"):
        old, new = str(given.get("old_string", "")), str(given.get("new_string" if tool == "Edit" else "content"))
        title = f"{call_text(tool, given)}:"
        if tool == "Write" and os.path.exists(path := str(given.get("file_path"))):
            title = f"{call_text(tool, given)}, replacing the file:"
            with suppress(BadFile):
                old = read_text(path)
        lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[3:]
        if rest := lines[_PREVIEW_LINES:]:
            lines[_PREVIEW_LINES:] = [f"… and {counted(len(rest), 'more line')}"]
    else:
        title, lines = f"Call {tool}:", json.dumps(given, ensure_ascii=False, indent=2).split("\n")
    output.note(one_line(title), bold=True)
    for line in lines:
        output.note(f"  {line}")
    if question.unconfined:
        output.note(f"It would run with no sandbox, and could do whatever you can. {question.unconfined}", fg="red")


async def _ask(prompt: str) -> str:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.input.typeahead import clear_typeahead
    from prompt_toolkit.output import create_output

    session: PromptSession[str] = PromptSession(output=create_output(sys.stderr))
    # What was typed before the question appeared is no answer to it.
    clear_typeahead(session.input)
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    try:
        return (await session.prompt_async(prompt, handle_sigint=False)).strip().lower()
    except EOFError:
        return ""
    except KeyboardInterrupt:
        raise asyncio.CancelledError from None
