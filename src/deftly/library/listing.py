"""The first tier: names and descriptions, within a budget."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

from deftly.diagnostics import Diagnostic
from deftly.library.names import fold
from deftly.library.settings import VISIBILITIES, Settings, Visibility
from deftly.skill import Skill
from deftly.text import columns, counted, harmless, shorten

DEFAULT_WINDOW = 200_000
CHARS_PER_TOKEN = 4
NAMES_ALWAYS_LISTED = 8_000
"""Names are all kept up to this many characters, however small the budget."""

_POINTER = "{count:,} skills are available, too many to list. Use SkillSearch to find the one for a task."
_HEADING_ALLOWANCE = 100


class Listing(NamedTuple):
    text: str
    budget: int
    """In terminal columns, over the lines and the newlines between them."""
    named: Sequence[Skill]
    """The skills that have a line."""
    described: frozenset[str]
    """The names of those whose line has a description."""
    diagnostics: list[Diagnostic]


class Lines:
    """How skills are written for the model, in the listing and in matches alike."""

    def __init__(self, settings: Settings, taken_names: Container[str]) -> None:
        self._settings, self._taken = settings, taken_names
        self._by_other_name: dict[str, Visibility] = {
            fold(key): value
            for key, value in sorted(settings.overrides.items(), key=lambda item: VISIBILITIES.index(item[1]))
            if key not in taken_names
        }

    def budget(self, context_window: int) -> int:
        return self._settings.budget_override or int(context_window * CHARS_PER_TOKEN * self._settings.budget_fraction)

    def visibility(self, skill: Skill) -> Visibility:
        """What the settings and the header allow together. Settings never undo the header."""
        setting = self._settings.overrides.get(skill.name, "on")
        if self._by_other_name:
            # The tightest holds, so that one spelling cannot undo another.
            others = (self._by_other_name.get(fold(name), "on") for name in (skill.name, skill.alias) if name)
            setting = max(setting, *others, key=VISIBILITIES.index)
        return "user-invocable-only" if skill.user_only and setting != "off" else setting

    def full_text(self, skill: Skill) -> str:
        """The description and `when_to_use`, made harmless, before the cap."""
        return harmless(f"{skill.description} - {skill.when_to_use}" if skill.when_to_use else skill.description)

    def named(self, skill: Skill) -> str:
        return f"- {harmless(skill.name)}"

    def described(self, skill: Skill, limit: int | None = None) -> str:
        """`limit` shortens the text further than the cap does."""
        cap = self._settings.description_cap
        works_as_alias = skill.alias and skill.alias not in self._taken and len(skill.alias) <= 64
        alias = f" ({skill.alias})" if works_as_alias and _is_one_word(skill.alias) else ""
        return f"{self.named(skill)}{alias}: {shorten(self.full_text(skill), min(limit or cap, cap))}"

    def listing(
        self, skills: Sequence[Skill], budget: int, use: Callable[[], Mapping[str, float]], *, shrink: bool = True
    ) -> Listing:
        """`use` is asked only when something has to be left out. Without `shrink`, every name stays."""
        if shrink and sum(len(skill.name) for skill in skills) + 3 * len(skills) - 1 > max(budget, NAMES_ALWAYS_LISTED):
            return self._shrunk(skills, budget, use())
        wanting = [skill for skill in skills if self.visibility(skill) == "on"]
        lines = {skill.name: self.described(skill) for skill in wanting}
        extra = {skill.name: columns(lines[skill.name]) - columns(self.named(skill)) for skill in wanting}
        room = budget - columns("\n".join(map(self.named, skills)))
        if sum(extra.values()) > room:
            scores = use()
            for skill in sorted(wanting, key=lambda skill: -scores.get(skill.name, 0)):
                if extra[skill.name] <= room:
                    room -= extra[skill.name]
                else:
                    del lines[skill.name]
        text = "\n".join(lines.get(skill.name) or self.named(skill) for skill in skills)
        diagnostics = [found for skill in wanting if (found := self._loss(skill, skill.name in lines, budget))]
        return Listing(text, budget, skills, frozenset(lines), diagnostics)

    def _shrunk(self, skills: Sequence[Skill], budget: int, scores: Mapping[str, float]) -> Listing:
        pointer = _POINTER.format(count=len(skills))
        # Matches may take the other half, and the two together stay within the budget.
        room = budget // 2 - len(pointer) - _HEADING_ALLOWANCE
        used = [skill for skill in skills if skill.name in scores] if scores else []
        lines: dict[str, str] = {}
        for skill in sorted(used, key=lambda skill: -scores[skill.name]):
            line = self.described(skill) if self.visibility(skill) == "on" else self.named(skill)
            if columns(line) < room:
                room -= columns(line) + 1
                lines[skill.name] = line
        named = [skill for skill in used if skill.name in lines]
        message = (
            f"The names of {counted(len(skills), 'skill')} alone pass the budget of {budget:,}, so only the most used"
            f" ({len(named)}) are listed. The rest arrive as matches or through SkillSearch; nothing needs doing."
        )
        return Listing(
            "\n".join([*(lines[skill.name] for skill in named), pointer]),
            budget,
            named,
            frozenset(skill.name for skill in named if self.visibility(skill) == "on"),
            [Diagnostic("listing-shrunk", "info", skills[0].origin.folder, 1, message)],
        )

    def _loss(self, skill: Skill, described: bool, budget: int) -> Diagnostic | None:
        if not described:
            message = (
                f"`{skill.name}` is listed by name only, as the budget of {budget:,} is spent. Its description is sent"
                " when a request fits it; raise skillListingBudgetFraction to send it always."
            )
            return Diagnostic("description-dropped", "info", skill.file, 1, message)
        if len(self.full_text(skill)) > (cap := self._settings.description_cap):
            message = f"The description is cut at {cap:,} characters in the listing. Shorten it."
            return Diagnostic("description-cut", "warning", skill.file, 1, message)
        return None


def _is_one_word(alias: str) -> bool:
    return alias.isprintable() and not any(character in alias for character in " ()<>")
