"""Turning search results into lines for the model, within half of the listing's budget."""

from collections.abc import Iterable

from deftly.conversation import prompts
from deftly.conversation.messages import Message
from deftly.library.listing import Lines
from deftly.skill import Skill
from deftly.text import columns

CANDIDATES = 25
"""More than can fit, because some will be in the context already."""

MIN_DESCRIPTION_CHARS = 300


def matches_message(skills: Iterable[Skill], lines: Lines, budget: int) -> Message | None:
    """As many of `skills` as fit with the opening of their descriptions; then the best get the rest of theirs."""
    room = budget // 2 - len(prompts.MATCHES.format(lines=""))
    chosen: dict[Skill, str] = {}
    for skill in skills:
        line = lines.described(skill, MIN_DESCRIPTION_CHARS + len("…"))
        if (cost := columns(line) + 1) <= room:
            chosen[skill] = line
            room -= cost
    for skill, line in chosen.items():
        whole = lines.described(skill)
        if (cost := columns(whole) - columns(line)) <= room:
            chosen[skill] = whole
            room -= cost
    if not chosen:
        return None
    text = prompts.MATCHES.format(lines="\n".join(chosen.values()))
    return Message("matches", text, tuple(skill.name for skill in chosen))
