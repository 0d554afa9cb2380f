import sys
from typing import Any

import click

from deftly.cli import output
from deftly.cli.options import json_option
from deftly.cli.session import Session, interruptible, open_agent, session_options, short_id
from deftly.files import decode


@click.command(
    "run",
    epilog=output.examples(
        'deftly run "summarise this branch" --model anthropic:sonnet',
        'deftly run "/pr-summary develop" --skills examples/skills --trust',
        'deftly run "now fix the tests" --continue --allow Edit --allow "Bash(pytest *)"',
    ),
)
@click.argument("task")
@session_options
@json_option
def command(task: str, as_json: bool, **options: Any) -> None:
    """Have a model do one task, with your skills.

    With - as TASK, it is read from standard input. The status is 1 when a limit or a hook stopped the work, and 2 when
    the model could not be reached.
    """
    import asyncio

    if task == "-":
        task = decode(sys.stdin.buffer.read(), "standard input")
    sys.exit(asyncio.run(_run(task, Session(**options), as_json)))


async def _run(task: str, session: Session, as_json: bool) -> int:
    from dataclasses import asdict

    from deftly.cli.story import usage_text
    from deftly.text import counted

    async with open_agent(session, answers=not as_json) as agent:
        finished = await interruptible(agent.run(task))
    saved = f" See `deftly trace {short_id(agent)}`." if agent.trace else ""
    if finished is None:
        output.note(f"Interrupted.{saved}")
        return 130
    if as_json:
        found = output.diagnostics_json(agent.conversation.library.diagnostics + agent.conversation.diagnostics)
        where = {"id": agent.conversation.id, "trace": agent.trace.path if agent.trace else None}
        output.as_json(asdict(finished) | where | {"diagnostics": found})
    if finished.stop != "done":
        output.error(finished.detail)
    if finished.steps:
        output.note(f"{counted(finished.steps, 'step')}; {usage_text(finished.usage)}.{saved}", dim=True)
    return {"done": 0, "error": 2}.get(finished.stop, 1)
