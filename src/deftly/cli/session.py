"""What `run` and `chat` share: their options, and the agent that those describe."""

import os
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

from deftly import DeftlyError, Refusal
from deftly.cli import output
from deftly.cli.options import (
    model_option,
    number,
    open_library,
    open_model,
    skills_option,
    trust_option,
    window_option,
)
from deftly.skill import Rule
from deftly.skill.rules import parse_rules

if TYPE_CHECKING:
    from deftly.agent import Agent

T = TypeVar("T")


class Session(NamedTuple):
    model: str | None
    folders: Sequence[str]
    trust: bool
    allow: Sequence[str]
    yes: bool
    resume: str | None
    latest: bool
    max_steps: int
    max_tokens: int | None
    context_window: int
    no_trace: bool


def session_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds an option for each field of `Session`."""
    count = number(1)
    options = [
        model_option,
        skills_option,
        trust_option,
        click.option(
            "--allow", multiple=True, metavar="RULE", help="Do not ask about these, as in 'Bash(npm test *)'."
        ),
        click.option("--yes", "-y", is_flag=True, help="Approve all edits in the project and all sandboxed commands."),
        click.option("--continue", "-c", "latest", is_flag=True, help="Resume this folder's last conversation."),
        click.option("--resume", metavar="ID", help="Resume the conversation whose id starts like this."),
        click.option("--max-steps", type=count, default=100, show_default=True, metavar="N", help="Requests a turn."),
        click.option("--max-tokens", type=count, metavar="N", help="Tokens a turn, in and out, cached ones too."),
        window_option,
        click.option("--no-trace", is_flag=True, help="Do not save the conversation."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@asynccontextmanager
async def open_agent(session: Session, *, answers: bool = True) -> "AsyncIterator[Agent]":
    from pathlib import Path

    from deftly.agent import Agent
    from deftly.agent.trace import find_trace
    from deftly.cli.approvals import Approvals
    from deftly.cli.servers import open_servers
    from deftly.cli.story import Live

    project, spec, folders = Path(os.path.realpath(".")), session.model, session.folders
    past = find_trace(session.resume or "last", project) if session.resume or session.latest else None
    if past and (started := past.started):
        if started.project != str(project):
            raise Refusal(f"That conversation took place in {started.project}. Resume it from there.")
        spec, folders = spec or started.model, folders or started.folders
        output.report(past.diagnostics)
    model = open_model(spec, "`deftly prompt` needs no model: it prints the context, to pipe into one.")
    library = open_library(folders, session.trust)
    output.report_briefly(library.diagnostics)
    async with model, open_servers(library) as servers:
        with Agent(
            library,
            model,
            extra_tools=[tool for server in servers for tool in server.tools],
            approve=Approvals(session.yes),
            allow=[rule for text in session.allow for rule in _rules(text)],
            max_steps=session.max_steps,
            max_tokens=session.max_tokens,
            context_window=session.context_window,
            on_event=Live(answers=answers),
            record_use=True,
            trace=not session.no_trace,
            resume=past,
        ) as agent:
            if why := agent.shell.unconfined:
                output.note(f"Commands will run with no sandbox. {why}", fg="yellow")
            yield agent


async def interruptible(work: Coroutine[Any, Any, T]) -> T | None:
    """None after Ctrl-C, which ends the work and its commands. Being told to quit does that too, and then quits."""
    import asyncio
    import signal

    task, loop = asyncio.create_task(work), asyncio.get_running_loop()
    received: list[int] = []

    def cancel(number: int, _: object) -> None:
        if not received:
            loop.call_soon_threadsafe(task.cancel)
        received.append(number)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # `nohup` has a process ignore SIGHUP, and means it.
    heeded = [number for number in numbers if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, cancel) for number in heeded}
    try:
        await asyncio.wait([task])
    finally:
        for signum, handler in before.items():
            signal.signal(signum, handler)
    if fatal := set(received) - {signal.SIGINT}:
        raise click.exceptions.Exit(128 + fatal.pop())
    return None if task.cancelled() else task.result()


def short_id(agent: "Agent") -> str:
    return agent.conversation.id[:8]


def _rules(text: str) -> tuple[Rule, ...]:
    from deftly.agent.toolbox import BUILT_IN

    rules = parse_rules(text)
    if not rules or not all(rule.tool in BUILT_IN or rule.tool.startswith("mcp__") for rule in rules):
        raise DeftlyError(f"--allow {text} is not a rule. Write a tool's name, as in Edit or 'Bash(git diff *)'.")
    return rules
