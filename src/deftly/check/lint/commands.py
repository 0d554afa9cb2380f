"""Commands in a body, which run before the model sees any of it."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from deftly.check.lint.arguments import dollars
from deftly.check.lint.rule import CLAUDE_CODE_FEATURE, Finding, Group
from deftly.check.lint.source import Source
from deftly.skill.render import placeholder_pattern

if TYPE_CHECKING:
    from deftly.shell.syntax import SimpleCommand

COMMANDS = Group("Commands in the body")

_SURE = frozenset({"echo", "printf", "true", ":", "pwd", "date", "whoami", "id", "uname", "hostname", "env", "sleep"})
_SURE |= {"basename", "dirname", "export", "set", "nproc", "uptime", "ps", "df"}
_FILTERS = frozenset({"head", "tail", "cat", "wc", "sort", "uniq", "tr", "cut", "sed", "awk", "tee", "column"})
_FILTERS |= {"paste", "nl", "rev", "tac", "grep", "egrep"}  # No host counts it a failure that grep finds nothing.
_STOPS_EARLY = re.compile(r"\bset +-[a-z]*e|\berrexit\b")
_GLUED = re.compile(r"!`(?<=[^\s`\\]!`)[a-z][\w.-]*(?: [^`\n]*)?`")


@COMMANDS.rule(CLAUDE_CODE_FEATURE)
def command_can_fail(source: Source) -> Iterator[Finding]:
    """An inline command can end with a failing status, which aborts the whole load.

    `git diff` fails outside a repository, and `cat` when the file is missing. Only the script's last status counts,
    so a command is safe if it ends in `|| true` or `|| echo …`, or is piped into a filter such as `head`. After
    `set -e` every command counts, and after `set -o pipefail` every stage.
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
    fed = {command.start for stages in script.pipelines for stage in stages[1:] for command in stage}
    stops_early, pipefail = bool(_STOPS_EARLY.search(text)), "pipefail" in text
    # From the end: `a || b` fails only if `b` does, `a && b` if either does, and `a | b` if `b` does.
    counts = chain_counts = True
    end = len(text)
    for command in reversed(commands):
        joint, end = text[command.end : end], command.start
        if "||" in joint or re.search(r"\b(?:then|do)\b", joint):
            counts = chain_counts = False
        elif "|" in joint:
            counts = chain_counts and pipefail
        elif "&&" in joint:
            counts = chain_counts
        elif command is not commands[-1]:
            counts = chain_counts = stops_early
        if counts and not _is_sure(command, piped=command.start in fed):
            return command
    return None


def _is_sure(command: "SimpleCommand", piped: bool) -> bool:
    program, *arguments = (word.text for word in command.words)
    if program in _SURE or (piped and program in _FILTERS) or [program, *arguments] == ["exit", "0"]:
        return True
    if program == "xargs":
        return next((text for text in arguments if text.isalpha()), "echo") in _SURE | _FILTERS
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
def command_not_run(source: Source) -> Iterator[Finding]:
    """An inline command has no space before its `!`, so no host runs it.

    This is easy to do after a full-width colon, or inside brackets. The model gets the command, not its output.
    """
    for found in _GLUED.finditer(source.body):
        if source.kind_at(found.start()) == "prose":
            message = "This command does not run, because its `!` follows other text."
            yield Finding(source.in_body(*found.span()), message, "Put a space before the `!`.")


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
