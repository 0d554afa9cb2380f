"""One skill: where it comes from, what the model sees of it, what it may do, and how it fares with a request."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from deftly.check.cost import SkillCost, skill_cost
from deftly.check.doctor import describe_origin, description_faults, is_trusted
from deftly.check.programs import Programs, hook_commands, load_commands
from deftly.conversation import Conversation, events
from deftly.conversation.invocation import Invoker, check_access
from deftly.diagnostics import DeftlyError, Diagnostic, Refusal
from deftly.library import DEFAULT_WINDOW, Catalog, Listing
from deftly.library.claude_code import ClaudeCode
from deftly.library.hook_entry import installed_in
from deftly.library.listing import Lines
from deftly.skill import Document, Skill

SEARCH_DEPTH = 1_000
_RIVALS = 5


@dataclass(frozen=True)
class Sight:
    """What one host's model is told of the skill at the start of a conversation."""

    line: str | None
    reason: str


@dataclass(frozen=True)
class Powers:
    trusted: bool
    allowed_tools: Sequence[str]
    disallowed_tools: Sequence[str]
    commands: Sequence[str]
    hooks: Sequence[str]
    settings: dict[str, str]
    """The header's `context`, `agent`, `model` and `effort`."""
    missing_programs: Sequence[str]


@dataclass(frozen=True)
class Contender:
    name: str
    rank: int | None
    score: float
    matched_words: Sequence[str]


@dataclass(frozen=True)
class Standing(Contender):
    """How the skill fares with one request."""

    beaten_by: Sequence[Contender]
    """The best few of those that rank higher."""
    offered: bool
    """Whether the model has its description when it answers."""
    reason: str


@dataclass(frozen=True)
class Explanation:
    name: str
    path: str
    origin: str
    shadowed_by: str | None
    shadows: Sequence[str]
    refusals: dict[Invoker, str]
    """Why the user or the model cannot load it."""
    deftly: Sight
    claude_code: Sight
    description_faults: Sequence[str]
    powers: Powers
    cost: SkillCost
    request: Standing | None
    diagnostics: Sequence[Diagnostic]


def explain(
    library: Catalog, skill: Skill, request: str | None = None, context_window: int = DEFAULT_WINDOW
) -> Explanation:
    """`skill` may be a shadowed one, or one from outside the library, which is judged as if it were added."""
    real = os.path.realpath(skill.file)
    namesakes = [other for other in (*library.skills, *library.shadowed) if other.name == skill.name]
    known = next((other for other in namesakes if os.path.realpath(other.file) == real), None)
    if known is None:
        library, namesakes = library.under_test(skill), [skill, *namesakes]
    skill = known or skill
    winner = namesakes[0] if namesakes[0] != skill else None
    document = skill.read()
    refusals = dict(_refusals(library, skill, document))
    if winner:
        reason = f"Its name is taken by {describe_origin(winner)}. Rename or remove one of them."
        sight, refusals = Sight(None, reason), {"user": reason, "model": reason}
    else:
        sight = _sight(library.lines, library.listing(context_window), skill, _DEFTLY_OVER_BUDGET)
    return Explanation(
        name=skill.name,
        path=skill.file,
        origin=describe_origin(skill),
        shadowed_by=winner.file if winner else None,
        shadows=[] if winner else [other.file for other in namesakes[1:]],
        refusals=refusals,
        deftly=sight,
        claude_code=_in_claude_code(library, skill, document, context_window),
        description_faults=[text for _, text in description_faults(library, skill) if not skill.user_only],
        powers=_powers(library, skill, document),
        cost=skill_cost(library, skill, document.body),
        request=None if request is None else _standing(library, skill, request, context_window, refusals.get("model")),
        diagnostics=[*library.settings.diagnostics, *document.diagnostics],
    )


_DEFTLY_OVER_BUDGET = "The listing is over budget, so its description is sent when a request fits it."
_REPAIRED = "That is with the header as deftly repairs it: `deftly lint --target claude-code` says what is lost there."
_ERASED = "The listing is over budget, so its description is erased, whatever the request."


def _refusals(library: Catalog, skill: Skill, document: Document) -> Iterator[tuple[Invoker, str]]:
    invokers: tuple[Invoker, ...] = ("user", "model")
    for by in invokers:
        try:
            check_access(library, skill, document, by, ())
        except Refusal as refusal:
            yield by, str(refusal)


def _sight(lines: Lines, listing: Listing, skill: Skill, over_budget: str) -> Sight:
    visibility = lines.visibility(skill)
    switch = f"`deftly switch {skill.name} on` undoes that."
    if skill.name in listing.described:
        return Sight(lines.described(skill), "It is listed with its description.")
    if visibility == "off":
        return Sight(None, f"It is switched off by skillOverrides in the settings. {switch}")
    if skill.user_only:
        return Sight(None, "It is user-only, by disable-model-invocation in its header or by agents/openai.yaml.")
    if visibility == "user-invocable-only":
        return Sight(None, f"It is user-only, by skillOverrides in the settings. {switch}")
    if skill.paths:
        return Sight(None, f"It is held back by `paths` until a file matching {', '.join(skill.paths)} is read.")
    line = lines.named(skill) if any(other.name == skill.name for other in listing.named) else None
    if visibility == "name-only":
        return Sight(line, f"It is set to name-only by skillOverrides in the settings. {switch}")
    return Sight(line, over_budget)


def _in_claude_code(library: Catalog, skill: Skill, document: Document, context_window: int) -> Sight:
    host = ClaudeCode(library, as_installed=True)
    if reason := host.why_not(skill):
        return Sight(None, reason)
    there = host.winners[host.name(skill) or skill.name]
    if there.file != skill.file:
        return Sight(None, f"Its name is taken by {describe_origin(there)}. Rename or remove one of them.")
    sender = "deftly's hook sends" if installed_in(library.root) else "`deftly hook --install` would send"
    sight = _sight(host.lines, host.listing(context_window), there, f"{_ERASED} {sender} it when one fits.")
    return Sight(sight.line, f"{sight.reason} {_REPAIRED}") if document.diagnostics else sight


def _powers(library: Catalog, skill: Skill, document: Document) -> Powers:
    return Powers(
        trusted=is_trusted(library, skill),
        allowed_tools=list(map(str, document.allowed_tools)),
        disallowed_tools=list(map(str, document.disallowed_tools)),
        commands=load_commands(document),
        hooks=hook_commands(document),
        settings={key: document.get(key) for key in ("context", "agent", "model", "effort") if document.get(key)},
        missing_programs=[need.program for need in Programs().missing(skill, document)],
    )


def _standing(library: Catalog, skill: Skill, request: str, context_window: int, refusal: str | None) -> Standing:
    # A hidden skill is ranked too, so that its author sees how it would do.
    matches = library.search(request, SEARCH_DEPTH, among=lambda other: other == skill or library.is_offered(other))
    rank = next((place for place, match in enumerate(matches, 1) if match.skill == skill), None)
    words = library.index.matched_words
    ahead = [
        Contender(match.skill.name, place, round(match.score, 2), words(request, match.skill))
        for place, match in enumerate(matches[: min(rank - 1, _RIVALS) if rank else _RIVALS], 1)
    ]
    matched = words(request, skill)
    offered, reason = (False, refusal) if refusal else _delivery(library, skill, request, context_window, bool(matched))
    score = round(matches[rank - 1].score, 2) if rank else 0
    return Standing(skill.name, rank, score, matched, ahead, offered, reason)


def _delivery(library: Catalog, skill: Skill, request: str, context_window: int, matched: bool) -> tuple[bool, str]:
    """Found by playing the turn, with no means of running commands, so that the answer is the engine's own."""
    seen: list[events.Event] = []
    conversation = Conversation(library, context_window=context_window, on_event=seen.append, record_use=False)
    kinds = []
    with suppress(DeftlyError):  # The request is a `/name` that cannot be loaded.
        kinds = [message.kind for message in conversation.user_turn(request) if skill.name in message.skills]
    if "skill" in kinds:
        return True, "The request starts it by name."
    if "listing" in kinds:
        return True, "Its description is in the listing, whatever the request."
    if "matches" in kinds:
        return True, "Its description is appended as a match."
    if library.lines.visibility(skill) == "name-only":
        return False, "It is set to name-only, so its description is never appended."
    if any(isinstance(event, events.Matched) and skill.name in event.scores for event in seen):
        return False, "It fits, but better matches take up the room. Say in its description what sets it apart."
    if matched:
        return False, "It fits too weakly to be appended. Put the request's key words in its description."
    return False, "It shares no word with the request. Put the words that users type in its description."
