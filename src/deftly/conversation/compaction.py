"""Which loaded skills return after the context has been replaced by a summary."""

from collections.abc import Sequence
from typing import NamedTuple

from deftly.conversation import prompts
from deftly.conversation.invocation import Invocation
from deftly.conversation.messages import Message
from deftly.text import estimate_tokens

TOKENS_EACH = 5_000
TOKENS_IN_ALL = 25_000


class Reattachment(NamedTuple):
    messages: list[Message]
    whole: dict[str, str]
    cut: tuple[str, ...]
    dropped: tuple[str, ...]


def reattach(loaded: Sequence[Invocation], active: Sequence[Invocation], context_window: int) -> Reattachment:
    """Only an active skill keeps its arguments: any other's belong to a request that is over."""
    room = min(TOKENS_IN_ALL, context_window // 4)
    each = min(TOKENS_EACH, room)
    messages, whole, cut, dropped = [], {}, [], []
    for invocation in reversed(loaded):
        name = invocation.skill.name
        full = invocation.text if invocation in active else invocation.instructions
        text = _within(full, each)
        if estimate_tokens(text) > room:
            dropped.append(name)
            continue
        room -= estimate_tokens(text)
        messages.append(Message("skill", prompts.REATTACHED_SKILL.format(name=name, text=text), (name,)))
        if text == full:
            whole[name] = full
        else:
            cut.append(name)
    if loaded:
        note = f" {prompts.DROPPED.format(names=', '.join(dropped))}" if dropped else ""
        messages.insert(0, Message("skill", prompts.REATTACHED + note))
    return Reattachment(messages, whole, tuple(cut), tuple(dropped))


def kept_chars(text: str, tokens: int = TOKENS_EACH) -> int:
    """How much of a skill's text returns."""
    if estimate_tokens(text) <= tokens:
        return len(text)
    return len(text.encode(errors="replace")[: max(4 * tokens - len(prompts.CUT), 0)].decode(errors="ignore"))


def _within(text: str, tokens: int) -> str:
    kept = kept_chars(text, tokens)
    return text if kept == len(text) else text[:kept] + prompts.CUT
