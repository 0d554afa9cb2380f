"""Asking the model for the summary that replaces its context."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from deftly.agent import prompts
from deftly.agent.events import Entry, Replied, Returned, Sent, Usage
from deftly.agent.model import ContextOverflow, History, Model, ModelError
from deftly.conversation.messages import Tool
from deftly.text import shorten

_ENTRY_CHARS = 4_000
_LEAST_CHARS = 2_000


async def summarise(
    model: Model, history: History, system: str, tools: Sequence[Tool], effort: str, focus: str, window: int
) -> Replied:
    """The usual request with one more message, so that the cache serves it. Failing that, an abridged transcript."""
    question = "\n\n".join([prompts.SUMMARISE, *([prompts.SUMMARY_FOCUS.format(focus=focus)] if focus else [])])
    spent = Usage()
    with suppress(ContextOverflow):
        asked = History([*history.entries, Sent("request", question)])
        reply = await model.reply(asked, system=system, tools=tools, effort=effort)
        if _is_summary(reply):
            return reply
        spent = reply.usage

    transcript = "\n\n".join(map(_line, history.entries))
    room = min(len(transcript), 2 * window)
    while True:
        abridged = prompts.ABRIDGED.format(start=transcript[: room // 4], end=transcript[room // 4 - room :])
        try:
            reply = await model.ask(f"{abridged}\n\n{question}")
        except ContextOverflow:
            if (room := room // 2) < _LEAST_CHARS:
                raise
            continue
        if not _is_summary(reply):
            raise ModelError(f"{model} wrote no whole summary, so the context is as it was. Try again.")
        return replace(reply, usage=spent + reply.usage)


def _is_summary(reply: Replied) -> bool:
    return bool(reply.text.strip()) and not reply.calls and reply.finish == "stop"


def _line(entry: Entry) -> str:
    if isinstance(entry, Replied):
        calls = "".join(f"\n{call.tool} {call.input}" for call in entry.calls)
        return shorten(f"You: {entry.text}{calls}", _ENTRY_CHARS)
    if isinstance(entry, Returned):
        return shorten(f"{entry.tool} returned: {entry.text}", _ENTRY_CHARS)
    return f"({entry.kind} omitted)" if entry.kind in ("listing", "matches", "skill") else f"User: {entry.text}"
