"""What commands share, so that an option has one name and one meaning everywhere."""

import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, get_args

import click

from deftly import DeftlyError, Library, Refusal, Skill
from deftly.cli import output
from deftly.extras import require_extra
from deftly.library import DEFAULT_WINDOW
from deftly.library.settings_file import Place

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from deftly.agent import Model


def number(least: float, most: float = math.inf, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    """The type of a numeric option. Unlike click's ranges, it states its bounds only to someone who passes them."""

    def convert(text: str) -> float:
        with suppress(ValueError):
            if least <= (value := kind(text)) <= most:
                return value
        bounds = f"from {least:,} to {most:,}" if most < math.inf else f"of at least {least:,}"
        raise click.BadParameter(f"Give a {'whole ' if kind is int else ''}number {bounds}, not {text!r}.")

    return convert


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Answer yes instead of asking.")
window_option = click.option(
    "--context-window",
    type=number(1, 10**9),
    default=DEFAULT_WINDOW,
    show_default=True,
    metavar="N",
    help="The model's window in tokens; the listing gets 1% of it.",
)
skills_option = click.option(
    "--skills",
    "folders",
    multiple=True,
    type=click.Path(),
    metavar="DIR",
    help="Use this folder of skills instead of the usual ones. May repeat.",
)
model_option = click.option(
    "--model",
    envvar="DEFTLY_MODEL",
    metavar="PROVIDER:NAME",
    help="anthropic:NAME, or openai:NAME for any compatible server. Defaults to $DEFTLY_MODEL.",
)
trust_option = click.option("--trust", is_flag=True, help="Trust the project, or those folders, for this run.")


def scope_option(default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """For a command that edits Claude Code's settings. `default` tells how it chooses when given no scope."""
    whose = "Whose settings to change: yours everywhere, the project's shared ones, or yours in this project."
    scope = click.option("--scope", type=click.Choice(get_args(Place)), help=f"{whose}  [default: {default}]")
    user = click.option("--user", "scope", flag_value="personal", help="The same as --scope personal.")
    return lambda command: scope(user(command))


def complete_skill(ctx: click.Context, _: click.Parameter, typed: str) -> "list[CompletionItem[str]]":
    """For the shell: the names that start as typed, or else files, since a skill may be given by its path."""
    from click.shell_completion import CompletionItem

    names = []
    with suppress(DeftlyError, OSError):
        names = [skill.name for skill in Library(ctx.params.get("folders") or None).skills]
    # Bash puts a completion on the line unquoted, and a folder's name can hold anything.
    fitting = sorted(name for name in names if name.startswith(typed) and re.fullmatch(r"\w[\w.:-]*", name))
    return [CompletionItem(name) for name in fitting] or [CompletionItem(typed, type="file")]


_kept_until_exit: list[Library] = []  # Freeing ten thousand skills would add a twentieth to a command's time.


def open_library(folders: Sequence[str], trust: bool = False) -> Library:
    library = Library(folders or None, trust=trust, progress=output.progress)
    output.progress.clear()
    _kept_until_exit[:] = [library]
    return library


def open_model(spec: str | None, instead: str = "", api_key: str | None = None) -> "Model":
    """`instead` tells a user who has no model what works without one."""
    if not spec:
        raise DeftlyError(
            "No model is set. Pass --model, or set DEFTLY_MODEL, to one of:\n"
            "  anthropic:NAME  with ANTHROPIC_API_KEY\n"
            "  openai:NAME     with OPENAI_API_KEY, or OPENAI_BASE_URL for a local or other compatible server"
            + (instead and f"\n{instead}")
        )
    require_extra("models", "pydantic_ai", "anthropic", "openai", "prompt_toolkit", "regex")
    import warnings

    from deftly.agent import Model

    # The model library warns of a retiring model or a dropped setting at every request, with a line of its own source.
    tell_once = cache(lambda text: output.note(f"warning: {text}", fg="yellow"))
    warnings.showwarning = lambda message, *_, **__: tell_once(str(message))
    return Model(spec, api_key=api_key)


def library_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--skills` and `--trust`, and passes the command the `library` that they describe."""

    @skills_option
    @trust_option
    @wraps(command)
    def with_library(folders: Sequence[str], trust: bool, **options: Any) -> None:
        command(library=open_library(folders, trust), **options)

    return with_library


def find_skill(library: Library, name_or_path: str) -> Skill:
    """The skill that a `SKILL` argument means. A name wins over a folder of the same name, unless written as a path."""
    if not os.path.exists(name_or_path) or any(skill.name == name_or_path for skill in library.skills):
        return library.get(name_or_path)
    real = os.path.realpath(name_or_path)
    folder = os.path.basename(real if os.path.isdir(real) else os.path.dirname(real))
    for skill in library.skills:
        if folder in skill.file and real in (os.path.realpath(skill.file), os.path.realpath(skill.folder)):
            return skill
    alone = Library([name_or_path], project=library.project, trust=library.trust.assumed)
    if len(alone.skills) != 1:
        errors = [str(found) for found in alone.diagnostics if found.severity == "error"]
        raise Refusal(errors[0] if errors else f"{name_or_path} is not one skill. Give a folder that has a SKILL.md.")
    return alone.skills[0]


def confirm(question: str, yes: bool) -> None:
    """Returns only on a yes. With no terminal, nothing waits for an answer."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise Refusal("There is no terminal to ask on, so nothing was changed. Pass --yes to go ahead.")
    if not click.confirm(output.printable(question), err=True):
        raise Refusal("Nothing was changed.")
