"""Commands in a body, which run before the model sees any of it."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from deftly.check.lint.arguments import dollars
from deftly.check.lint.rule import CLAUDE_CODE_FEATURE, Finding, Group
from deftly.check.lint.source import Source
from deftly.skill.render import placeholder_pattern

if TYPE_CHECKING:
    from deftly.shell.syntax import Script, SimpleCommand

COMMANDS = Group("Commands in the body")

_SURE = frozenset({"echo", "printf", "true", ":", "pwd", "date", "whoami", "id", "uname", "hostname", "env", "sleep"})
_SURE |= {"basename", "dirname", "export", "set", "nproc", "uptime", "ps", "df"}
_FILTERS = frozenset({"head", "tail", "cat", "wc", "sort", "uniq", "tr", "cut", "sed", "awk", "xargs", "tee", "column"})
_FILTERS |= {"paste", "nl", "rev", "tac", "grep", "egrep"}


@COMMANDS.rule(CLAUDE_CODE_FEATURE)
def command_can_fail(source: Source) -> Iterator[Finding]:
    """An inline command can end with a failing status, which aborts the whole load.

    `git diff` fails outside a repository, and `cat` when the file is missing. Only the script's last status counts,
    so a command is safe if it ends in `|| true` or `|| echo …`, or is piped into a filter such as `head`.
    """
    for site in source.commands:
        if site.live and (culprit := _fallible(source.body[site.script_start : site.script_end])):
            span = source.in_body(site.script_start + culprit.start, site.script_start + culprit.end)
            message = "If this command fails, the skill does not load."
            yield Finding(span, message, "End it with `|| true`, or with `|| echo` and a note for the model.")


def _fallible(text: str) -> "SimpleCommand | None":
    """The command whose failure would be the script's."""
    from deftly.shell.syntax import parse

    script = parse(text)
    commands = [command for command in script.commands if command.words and not command.substituted_in]
    # From the end: `a || b` fails only if `b` does, and `a && b` if either does.
    for command in reversed(commands):
        if _is_piped_onward(script, command):
            continue
        stage = _pipeline_start(script, command)
        if not _is_sure(command, piped=stage != command.start):
            return command
        before = next((earlier for earlier in reversed(commands) if earlier.start < stage), None)
        if not before or "&&" not in text[before.end : stage] or re.search(r"\b(?:fi|done|esac)\s*$", text):
            return None
    return None


def _pipeline_start(script: "Script", command: "SimpleCommand") -> int:
    starts = (stages[0][0].start for stages in script.pipelines if stages[0] and command in stages[-1])
    return min(starts, default=command.start)


def _is_piped_onward(script: "Script", command: "SimpleCommand") -> bool:
    return any(command in stage for stages in script.pipelines for stage in stages[:-1])


def _is_sure(command: "SimpleCommand", piped: bool) -> bool:
    program, *arguments = (word.text for word in command.words)
    if program in _SURE or (piped and program in _FILTERS) or [program, *arguments] == ["exit", "0"]:
        return True
    # Looking at the current folder, or at the skill's own files, which `missing-file` checks.
    own = [text in (".", "./") or text.startswith("${CLAUDE_") for text in arguments if not text.startswith("-")]
    if program == "find":
        return arguments[:1] == ["."] and "-exec" not in arguments
    return program in ("ls", "cat") and all(own)


@COMMANDS.rule(CLAUDE_CODE_FEATURE)
def arguments_in_command(source: Source) -> Iterator[Finding]:
    """An argument placeholder stands inside an inline command.

    deftly passes it as data. Claude Code pastes it in, whatever quotes surround it: `it's` breaks the command, and
    `x; rm -rf y` adds another.
    """
    for site in source.commands:
        pattern = placeholder_pattern(source.document.argument_names)
        for found in pattern.finditer(source.body, site.script_start, site.script_end) if site.live else ():
            is_filled = found["placeholder"] and len(found["slashes"]) % 2 == 0
            if is_filled and (not found["bare"] or found.start("bare") in dollars(source).positions):
                message = f"Claude Code pastes `{found['placeholder']}` into this command as shell code."
                advice = "Put the argument in the instructions, and let the model run the command."
                yield Finding(source.in_body(*found.span("placeholder")), message, advice)
                break


@COMMANDS.rule(CLAUDE_CODE_FEATURE)
def command_shown_only(source: Source) -> Iterator[Finding]:
    """A command stands in an example or in an HTML comment.

    deftly does not run it. Claude Code does, and the load aborts if it fails or is refused.
    """
    for site in source.commands:
        if not site.live:
            message = "Claude Code runs this command although it is in an example or a comment; deftly does not."
            advice = "Move an example into a bundled file. Move a real command out of the fence or comment."
            yield Finding(source.in_body(site.start, site.end), message, advice)
