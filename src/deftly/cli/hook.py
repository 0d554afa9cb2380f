import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import click

from deftly import DeftlyError, Library
from deftly.cli import output
from deftly.cli.options import (
    json_option,
    number,
    open_library,
    scope_option,
    skills_option,
    trust_option,
    window_option,
)
from deftly.library import DEFAULT_WINDOW, hook_entry
from deftly.library.settings_file import Place, settings_path

WAIT_SECONDS = 2.0


class _NeverBlocking(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            # To Claude Code, status 2 means "discard the prompt". With 1 it shows the message and goes on.
            output.error(error.format_message())
            ctx.exit(1)


@click.command(
    "hook",
    cls=_NeverBlocking,
    epilog=output.examples(
        "deftly hook --install", "deftly hook --uninstall", """echo '{"prompt": "merge two PDFs"}' | deftly hook"""
    ),
)
@click.option("--install", "installing", is_flag=True, help="Add the hook to Claude Code's settings.")
@click.option("--uninstall", "uninstalling", is_flag=True, help="Take it out again.")
@scope_option("local if the hook is there, else personal")
@click.option(
    "--wait",
    type=number(0, 3600, float),
    default=WAIT_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="Then the prompt goes on without matches, and indexing goes on in the background.",
)
@skills_option
@trust_option
@window_option
@json_option
def command(
    installing: bool,
    uninstalling: bool,
    scope: Place | None,
    wait: float,
    folders: Sequence[str],
    trust: bool,
    context_window: int,
    as_json: bool,
) -> None:
    """Give Claude Code the descriptions that fit each prompt.

    Reads a UserPromptSubmit event on standard input, and prints the matches that the conversation has not had yet.
    Whatever goes wrong, the prompt goes through.
    """
    if installing and uninstalling:
        raise DeftlyError("Give --install or --uninstall, not both.")
    if installing:
        _install(scope, folders, trust, context_window, wait, as_json)
    elif uninstalling:
        _uninstall(scope, as_json)
    elif sys.stdin.isatty():
        raise DeftlyError("Claude Code runs this, with an event on standard input. Set it up: deftly hook --install")
    else:
        try:
            _answer(folders, trust, context_window, wait)
        except Exception as error:
            output.error(f"No matches were added. {error if isinstance(error, DeftlyError) else repr(error)}")
            _leave()


def _answer(folders: Sequence[str], trust: bool, context_window: int, wait: float) -> None:
    gc.disable()
    from threading import Lock, Timer

    from deftly.hosts.claude_code.hook import Prompt, matches_for, reply
    from deftly.hosts.claude_code.session import Session

    prompt = Prompt.parse(sys.stdin.buffer.read())
    if prompt is None:
        return
    last_word = Lock()  # Whoever takes it ends the process.

    def give_up() -> None:
        with last_word:
            try:
                _index_in_background(prompt.project, _library_arguments(folders, trust))
                output.as_json({"systemMessage": "deftly is indexing your skills. Matches start once that is done."})
            finally:
                _leave()

    timer = Timer(wait, give_up)
    timer.daemon = True
    timer.start()
    session = Session(prompt.session_id, prompt.transcript)
    library = Library(folders or None, project=prompt.project, trust=trust)
    message = matches_for(library, prompt.text, session, context_window)
    with last_word:
        if message:
            output.as_json(reply(message))
            session.described.update(message.skills)
        session.save()
        _leave()


def _leave() -> NoReturn:
    """The prompt is waiting, and an orderly exit would free every skill and wait for the other thread."""
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(0)


def _index_in_background(project: str, arguments: list[str]) -> None:
    from subprocess import DEVNULL, Popen

    # -P keeps the project's own modules off the import path.
    search = [sys.executable, "-P", "-c", "from deftly.cli import main; main()", "search", "skill", *arguments]
    Popen(search, cwd=project, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)


def _install(
    scope: Place | None, folders: Sequence[str], trust: bool, context_window: int, wait: float, as_json: bool
) -> None:
    import shlex

    from deftly.library.claude_code import ClaudeCode

    library = open_library(folders, trust)
    # A file that a team shares must not name one person's folders. Elsewhere, Claude Code's PATH may lack deftly.
    shared = scope == "project"
    program = "deftly" if shared else Path(sys.argv[0]).absolute().as_posix()
    arguments = _library_arguments(
        folders if shared else [origin.folder for origin in library.origins if folders], trust
    )
    arguments += [f"--context-window={context_window}"] * (context_window != DEFAULT_WINDOW)
    arguments += [f"--wait={wait:g}"] * (wait != WAIT_SECONDS)
    line, path = shlex.join([program, "hook", *arguments]), _settings_file(library.root, scope)
    changed = hook_entry.install(path, line)
    library.search("skill")  # Builds the index now, so that the first prompt need not.
    if library.settings.hooks_disabled:
        output.note("Claude Code will not run the hook until you take disableAllHooks out of its settings.")
    if as_json:
        output.as_json({"settings": str(path), "command": line, "changed": changed})
        return
    host = ClaudeCode(library, as_installed=True)
    offered = [skill for skill in host.offered if host.lines.visibility(skill) == "on"]
    erased = len(offered) - len(host.listing(context_window).described)
    output.progress.clear()
    output.say(f"The hook is {'now' if changed else 'already'} in {output.short_path(path)}.")
    if erased:
        lost = f"{erased:,} of the {len(offered):,}" if erased < len(offered) else "the"
        output.say(f"Claude Code has no room to describe {lost} skills here. The hook adds those that fit each prompt.")


def _uninstall(scope: Place | None, as_json: bool) -> None:
    from deftly.library.origins import find_root

    root = find_root(Path.cwd())
    path = _settings_file(root, scope)
    changed = hook_entry.uninstall(path)
    if as_json:
        output.as_json({"settings": str(path), "changed": changed})
    else:
        output.say(f"The hook is no longer in {output.short_path(path)}." if changed else "Nothing was changed.")
    for place in hook_entry.installed_in(root):
        other = settings_path(root, place)
        remedy = "within a command of your own. Edit that" if other == path else f"as well. Give --scope {place}"
        output.note(f"{output.short_path(other)} runs the hook {remedy} to take it out.")


def _settings_file(root: Path, scope: Place | None) -> Path:
    """The shared file is changed only when it is named."""
    return settings_path(root, scope or ("local" if "local" in hook_entry.installed_in(root) else "personal"))


def _library_arguments(folders: Sequence[str], trust: bool) -> list[str]:
    return [f"--skills={folder}" for folder in folders] + ["--trust"] * trust
