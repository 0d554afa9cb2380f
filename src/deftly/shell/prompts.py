"""What a model is told about a command that ran."""

import re
from pathlib import Path

NO_OUTPUT = "(Bash completed with no output)"
UNSPELLABLE = "A command or path cannot hold a NUL character or half of a surrogate pair. Remove it."


def tidy(output: str) -> str:
    """Leading blank lines and trailing white space go; indentation stays."""
    return re.sub(r"\A(?:[ \t\r]*\n)+", "", output.rstrip())


def exit_status(status: int) -> str:
    return f"Exit code {status}"


def timed_out(seconds: float) -> str:
    return f"The command was stopped after {seconds:g} seconds, with everything that it had started."


def cut(size: int, saved: Path | None, partly: bool) -> str:
    where = f"{'Its start' if partly else 'All of it'} is in {saved}" if saved else "It could not be saved"
    return f"\n\n[The middle is left out: the output has {size:,} bytes. {where}]\n\n"


def needs_more(needs: list[str], command: str | None) -> str:
    cause = f"This looks as if it needs {' and '.join(needs)}, which commands do not get by default."
    if command is None:
        return f"{cause} The user can open that only for a skill, with `deftly allow`."
    return f"{cause} Only the user can allow that, by running:\n  {command}"


def needs_trust(skill: str) -> str:
    return f"What the user allowed for {skill} does not apply until they trust it as it is now: `deftly trust`."


def closed(paths: list[str]) -> str:
    return f"{', '.join(paths)} cannot be changed by commands. Ask the user to make that change."
