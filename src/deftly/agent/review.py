"""Looking back at a conversation: what fills its context, and how far a skill got in each turn."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from deftly.agent.events import Asked, Compacted, Decided, Entry, Finished, Replied, Returned
from deftly.agent.trace import Record
from deftly.conversation.events import Diagnosed, Event, HookRan, Invoked, Listed, Matched, Reattached, Refused
from deftly.text import estimate_tokens

_PARTS = ("system and tools", "tier 1: listing", "tier 1: matches", "tier 2: body", "tier 3: files", "conversation")


class Share(NamedTuple):
    part: str
    skill: str
    tokens: int


class Stage(NamedTuple):
    """The last stage that a skill reached in one turn."""

    request: str
    stage: str
    explanation: str
    troubles: tuple[str, ...] = ()
    """What went wrong as it loaded, and from then to the end of the turn."""


def shares(overhead: str, entries: Iterable[Entry]) -> list[Share]:
    fixed, listing, matches, body, files, talk = _PARTS
    tokens = Counter({(fixed, ""): estimate_tokens(overhead)})
    for entry in entries:
        text, key = entry.text, (talk, "")
        if isinstance(entry, Replied):
            text += "".join(f"{call.tool}{call.input}" for call in entry.calls)
        elif isinstance(entry, Returned):
            key = (files, entry.skill) if entry.skill else (matches, "") if entry.tool == "SkillSearch" else key
        elif entry.kind == "skill" and entry.skills:
            key = (body, entry.skills[0])
        else:
            key = ({"listing": listing, "matches": matches}.get(entry.kind, talk), "")
        tokens[key] += estimate_tokens(text)
    found = (Share(part, skill, count) for (part, skill), count in tokens.items())
    return sorted(found, key=lambda share: (_PARTS.index(share.part), -share.tokens))


def stages(skill: str, records: Iterable[Record]) -> Iterator[Stage]:
    held = ("in context", "It was loaded in an earlier turn, and not again in this one.")
    unseen = ("unlisted", "Neither the listing nor a match showed it. `deftly show` with --request tells why.")
    offered, reached, request = unseen, None, None
    troubles: list[str] = []

    def is_it(name: object) -> bool:
        return str(name).strip().removeprefix("/").casefold() == skill.casefold()

    for _, forks, event in [*records, Record(0, (), Asked(""))]:
        is_loaded = reached is not None and reached[0] == "loaded"
        # A skill's own diagnostics come just before it is reported as loaded.
        if not is_loaded and not isinstance(event, Diagnosed | Invoked):
            troubles = []
        if (trouble := _trouble(event)) and trouble not in troubles:
            troubles.append(trouble)
        match event:
            case Asked():
                if request is not None:
                    yield Stage(request, *(reached or offered), tuple(troubles))
                request, reached, troubles = event.text, None, []
            case Compacted() if not forks:
                offered = unseen
            case Reattached() if not forks and any(map(is_it, (*event.whole, *event.cut))):
                offered = held
            case Listed() | Matched() if forks or offered is held:
                pass
            case Listed() if any(map(is_it, event.described)):
                offered = ("described", "The listing described it, and the model did not choose it.")
            case Listed() if offered is unseen and any(is_it(line[2:]) for line in event.text.splitlines()):
                offered = ("named", "The listing had room only for its name, and no match described it.")
            case Matched() if any(map(is_it, event.shown)):
                offered = ("described", "A match described it, and the model did not choose it.")
            case Matched() if offered[0] != "described" and any(map(is_it, event.scores)):
                offered = ("matched", "It fitted the request, but better matches took the room.")
            case Decided(allowed=False, call=call) if call.tool == "Skill" and is_it(call.input.get("skill")):
                reached = reached if is_loaded else ("refused", event.reason)
            case Refused() if is_it(event.skill) and not is_loaded:
                reached = ("refused", event.reason)
            case Invoked() if is_it(event.skill):
                reached = ("loaded", f"The {event.by} loaded it.")
                offered = offered if forks else held


def _trouble(event: Event) -> str:
    match event:
        case Diagnosed() if event.diagnostic.severity != "info":
            return event.diagnostic.message
        case Returned(is_error=True):
            return f"{event.tool} failed: {event.text}"
        case HookRan(outcome="blocked") if event.on != "PreToolUse":
            return event.detail
        case Finished():
            return event.detail
    return ""
