import sys
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

import click

from deftly import DeftlyError, Refusal
from deftly.cli import output
from deftly.cli.session import Session, interruptible, open_agent, session_options, short_id
from deftly.files import decode
from deftly.text import counted, one_line, shorten

if TYPE_CHECKING:
    from deftly.agent import Agent

COMMANDS = {
    "context": "Show what fills the context, by tier and by skill.",
    "compact": "Replace the context with a summary. Say what to keep after it.",
    "help": "List these commands.",
    "exit": "Leave. So does Ctrl-D.",
}


@click.command(
    "chat",
    epilog=output.examples(
        "deftly chat --model anthropic:sonnet", "deftly chat --continue", "deftly chat --resume 3fa9"
    ),
)
@session_options
def command(**options: Any) -> None:
    """Talk to a model that has your skills.

    Type / for the skills and commands. Ctrl-C ends the current turn. With no terminal, each line of standard input is
    one message.
    """
    import asyncio

    sys.exit(asyncio.run(_chat(Session(**options))))


async def _chat(session: Session) -> int:
    attended = sys.stdin.isatty() and sys.stdout.isatty()
    worst = 0
    async with open_agent(session) as agent:
        _greet(agent)
        async for text in _typed(agent) if attended else _piped():
            if text.strip() in ("/exit", "/quit"):
                break
            try:
                status = await interruptible(_respond(agent, text)) if text.strip() else 0
            except DeftlyError as error:
                output.error(str(error))
                status = 1 if isinstance(error, Refusal) else 2
            if status is None:
                output.note("Interrupted.")
                if not attended:
                    return 130
            worst = max(worst, status or 0)
    if agent.trace and agent.history.entries:
        output.note(f"To go on later: deftly chat --resume {short_id(agent)}", dim=True)
    return 0 if attended else worst


async def _respond(agent: "Agent", text: str) -> int:
    name, _, rest = text.strip().partition(" ")
    if any(f"/{skill.name}" == name for skill in agent.conversation.library.skills):
        name = ""
    if name == "/help":
        output.table(["command", "does"], [("/NAME", "Load a skill."), *((f"/{k}", v) for k, v in COMMANDS.items())])
    elif name == "/context":
        _show_context(agent)
    elif name == "/compact":
        if not await agent.compact(rest):
            output.note("There is nothing to summarise yet.")
    elif (finished := await agent.run(text)).stop != "done":
        output.error(finished.detail)
        return 2 if finished.stop == "error" else 1
    return 0


async def _typed(agent: "Agent") -> AsyncIterator[str]:
    from deftly.cli.completion import input_line

    line = input_line(agent.conversation.library, COMMANDS)
    while True:
        try:
            yield await line.prompt_async(handle_sigint=False)
        except KeyboardInterrupt:
            output.note("Ctrl-D leaves.", dim=True)
        except EOFError:
            return


async def _piped() -> AsyncIterator[str]:
    for line in decode(sys.stdin.buffer.read(), "standard input").split("\n"):
        yield line


def _greet(agent: "Agent") -> None:
    skills = counted(len(agent.conversation.library.skills), "skill")
    output.note(f"{agent.model}, with {skills}. Type / for skills and commands.", dim=True)
    if entries := agent.history.entries:
        output.note(f"Resumed {short_id(agent)}. It ended: {shorten(one_line(entries[-1].text), 300)}", dim=True)


def _show_context(agent: "Agent") -> None:
    shares, window = agent.shares(), agent.conversation.context_window
    total = sum(share.tokens for share in shares)
    rows = [*((share.part, share.skill, f"{share.tokens:,}") for share in shares), ("total", "", f"{total:,}")]
    output.table(["part", "skill", "tokens"], rows, right=[2])
    used = agent.history.tokens if agent.history.is_counted else total
    source = f"By the provider's last count the context holds {used:,}," if agent.history.is_counted else "That is"
    output.say(f"These are estimates. {source} {used / window:.0%} of the window of {window:,}.", dim=True)
