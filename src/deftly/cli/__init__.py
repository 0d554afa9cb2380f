"""Thin commands over the library. All printing happens in this package."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from deftly.cli import output
from deftly.diagnostics import DeftlyError, Refusal

# Each command is `command` in the module of its name, imported only when it is used.
SECTIONS = {
    "Use skills": ["prompt", "list", "search", "load", "show"],
    "Run them": ["run", "chat", "trace", "trust", "allow"],
    "Check them": ["cost", "lint", "scan", "doctor", "switch"],
    "Make and prove one": ["new", "eval", "optimize", "view"],
    "Install and ship": ["add", "update", "sync", "remove", "pack"],
    "From other agents": ["serve", "hook"],
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"deftly.cli.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        names = self.list_commands(ctx)
        if args[0] not in names and not args[0].startswith("-") and not ctx.resilient_parsing:
            raise click.NoSuchCommand(args[0], possibilities=names, ctx=ctx)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = [(name, command) for name in names if (command := self.get_command(ctx, name))]
            with formatter.section(title):
                formatter.write_dl([(f"{name:9}", command.get_short_help_str(100)) for name, command in commands])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _failures_reported(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _failures_reported(ctx):
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()  # Click ends quietly on a closed pipe. Python, flushing at exit, complains.


@contextmanager
def _failures_reported(ctx: click.Context) -> Iterator[None]:
    """Every failure ends alike: one `error:` line, and a status."""
    try:
        yield
    except (BrokenPipeError, click.exceptions.NoArgsIsHelpError):
        raise
    except KeyboardInterrupt:
        output.note("Interrupted.")
        ctx.exit(130)
    except click.UsageError as error:
        if ctx.resilient_parsing:
            raise
        output.error(error.format_message())
        output.note(f"See `{(error.ctx or ctx).command_path} --help`.")
        ctx.exit(2)
    except DeftlyError as error:
        output.error(str(error))
        ctx.exit(1 if isinstance(error, Refusal) else 2)
    except OSError as error:
        output.error(_in_words(error))
        ctx.exit(2)


def _in_words(error: OSError) -> str:
    try:
        os.getcwd()
    except FileNotFoundError:
        return "The current folder has been deleted. Change to one that exists."
    if not error.strerror:
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    remedy = " Check its permissions, and its folder's." if place and isinstance(error, PermissionError) else ""
    return f"{place}{error.strerror}.{remedy}"


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=output.examples('deftly prompt "merge two PDFs" --skills ./skills', "deftly list"),
)
@click.version_option(package_name="deftly", message="deftly %(version)s")
def deftly() -> None:
    """An engine and workbench for Agent Skills."""
    from deftly.shell.placeholders import clear_leftovers

    with suppress(FileNotFoundError):  # The current folder has been deleted.
        clear_leftovers(Path.cwd())


def main() -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # The caller closed it.
            setattr(sys, name, open(os.devnull, "r+", encoding="utf-8"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Reading a large library makes many small objects and no cycles, so frequent collection only costs time.
    gc.set_threshold(200_000)
    if sys.argv[1:2] in (["prompt"], ["search"], ["list"], ["load"]):
        # If PyYAML happens to be installed, ryaml spends 15 ms importing it, only to subclass its errors.
        sys.modules.setdefault("yaml", None)  # type: ignore[arg-type]
    status: list[int] = []
    atexit.register(_leave_at_once, status)  # The first to be registered, so the last to run.
    try:
        deftly(prog_name="deftly")
    except SystemExit as leaving:
        status += [leaving.code] if isinstance(leaving.code, int) else []
        raise


def _leave_at_once(status: list[int]) -> None:
    """Threads have ended and the other exit handlers have run. All that is skipped is freeing every object."""
    with suppress(OSError, ValueError):  # The usual way out reports output that could not be written.
        sys.stdout.flush()
        sys.stderr.flush()
        if status:
            os._exit(status[0])
