"""The size of each tier. Only figures and names leave this module, so a report of it is safe to share."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from deftly.diagnostics import BadFile
from deftly.library import DEFAULT_WINDOW, Catalog, Listing
from deftly.library.claude_code import ClaudeCode
from deftly.library.discovery import Progress
from deftly.library.listing import Lines
from deftly.skill import Document, Skill
from deftly.skill.bundle import bundled_files
from deftly.text import columns, estimate_tokens, shorten


@dataclass(frozen=True)
class SkillCost:
    """Characters are code points."""

    name: str
    description_chars: int
    """The description and `when_to_use`, as written."""
    resident_chars: int
    """How much of that the listing would hold, given room: none for a hidden skill, and no more than the cap."""
    body_chars: int
    support_files: int
    support_bytes: int
    estimated_resident_tokens: int
    estimated_body_tokens: int
    user_only: bool
    over_cap: bool


@dataclass(frozen=True)
class Budget:
    """One host's listing, in terminal columns."""

    limit: int
    bundled: int
    """What the host's own skills take."""
    names: int
    descriptions: int
    needed: int
    """What it would take to keep every description."""
    described: int
    undescribed: int
    """How many skills lose their description for want of room."""

    @property
    def used(self) -> int:
        return self.bundled + self.names + self.descriptions


@dataclass(frozen=True)
class Cost:
    skills: Sequence[SkillCost]
    context_window: int
    budget: Budget
    claude_code: Budget
    kept_by_claude_code: frozenset[str]
    """The names, there, of the skills that keep their description."""

    def total(self, field: str) -> int:
        return sum(getattr(skill, field) for skill in self.skills)

    @property
    def body_ratio(self) -> float | None:
        """How many times larger the bodies are than the resident tier."""
        resident = self.total("resident_chars")
        return round(self.total("body_chars") / resident, 1) if resident else None

    def summary(self) -> dict[str, Any]:
        return {
            "skills": len(self.skills),
            **{field: self.total(field) for field in SkillCost.__annotations__ if field != "name"},
            "body_ratio": self.body_ratio,
            "context_window": self.context_window,
            "budget": vars(self.budget) | {"used": self.budget.used},
            "claude_code_budget": vars(self.claude_code) | {"used": self.claude_code.used},
        }


def measure(
    library: Catalog,
    context_window: int = DEFAULT_WINDOW,
    *,
    progress: Progress | None = None,
    on_read: Callable[[Skill, Document], None] | None = None,
) -> Cost:
    """`on_read` sees each document, so that a caller with more to check need not read them all again."""
    costs = []
    for done, skill in enumerate(library.skills, 1):
        body = ""
        with suppress(BadFile):  # It has gone since it was listed, and costs nothing to load.
            document = skill.read()
            body = document.body
            if on_read:
                on_read(skill, document)
        costs.append(skill_cost(library, skill, body))
        if progress:
            progress("Measuring skills", done, len(library.skills))
    host = ClaudeCode(library, as_installed=True)
    own, theirs = library.listing(context_window), host.listing(context_window)
    return Cost(
        costs,
        context_window,
        _budget(library.lines, library.offered(), own, own.budget, 0),
        _budget(host.lines, host.offered, theirs, host.budget(context_window), host.bundled_columns),
        theirs.described,
    )


def skill_cost(library: Catalog, skill: Skill, body: str) -> SkillCost:
    text, cap = library.lines.full_text(skill), library.settings.description_cap
    visibility = library.lines.visibility(skill)
    resident = shorten(text, cap) if visibility == "on" and not skill.paths else ""
    files = [] if skill.is_command else [path for path in map(str, bundled_files(skill.folder)) if path != skill.file]
    return SkillCost(
        name=skill.name,
        description_chars=len(skill.description) + len(skill.when_to_use),
        resident_chars=len(resident),
        body_chars=len(body),
        support_files=len(files),
        support_bytes=sum(os.path.getsize(path) for path in files if os.path.isfile(path)),
        estimated_resident_tokens=estimate_tokens(resident),
        estimated_body_tokens=estimate_tokens(body),
        user_only=visibility == "user-invocable-only",
        over_cap=len(text) > cap,
    )


def _budget(lines: Lines, offered: Sequence[Skill], listing: Listing, limit: int, bundled: int) -> Budget:
    wanting = {skill.name for skill in offered if lines.visibility(skill) == "on"}
    whole = (lines.described(skill) if skill.name in wanting else lines.named(skill) for skill in offered)
    described = (skill for skill in listing.named if skill.name in listing.described)
    descriptions = sum(columns(lines.described(skill)) - columns(lines.named(skill)) for skill in described)
    return Budget(
        limit=limit,
        bundled=bundled,
        names=columns(listing.text) - descriptions,
        descriptions=descriptions,
        needed=bundled + sum(map(columns, whole)) + max(len(offered) - 1, 0),
        described=len(listing.described),
        undescribed=len(wanting - listing.described),
    )
