"""One resolver for skill names: the folder's name, then the header's, then either in any case or normal form."""

import unicodedata
from collections.abc import Callable, Iterable

from deftly.diagnostics import Diagnostic, Refusal
from deftly.skill import Skill
from deftly.text import harmless, shorten


class UnknownSkill(Refusal):
    """No single skill has that name."""


class Names:
    """Gives each name to the first skill that claims it."""

    def __init__(self, found: Iterable[Skill]) -> None:
        self.winners: dict[str, Skill] = {}
        self.shadowed = [skill for skill in found if self.winners.setdefault(skill.name, skill) is not skill]

    def diagnostics(self) -> list[Diagnostic]:
        return [
            Diagnostic(
                "shadowed",
                "warning",
                skill.file,
                1,
                f"`{skill.name}` is hidden by {self.winners[skill.name].file}. Rename or remove one of them.",
            )
            for skill in self.shadowed
        ]

    def resolve(self, name: str, suggestible: Callable[[Skill], bool]) -> Skill:
        name = name.strip().removeprefix("/")
        if skill := self.winners.get(name):
            return skill
        skills, folded = self.winners.values(), fold(name)
        tests: list[Callable[[Skill], bool]] = [
            lambda skill: _qualified_alias(skill) == name,
            lambda skill: fold(skill.name) == folded,
            lambda skill: fold(_qualified_alias(skill)) == folded,
            lambda skill: bool(skill.origin.plugin) and fold(skill.name.partition(":")[2]) == folded,
            lambda skill: bool(skill.origin.plugin) and fold(skill.alias) == folded,
        ]
        for test in tests if name else ():
            fitting = list(filter(test, skills))
            if len(fitting) == 1:
                return fitting[0]
            if fitting:
                choices = ", ".join(skill.name for skill in fitting[:10] if suggestible(skill))
                raise UnknownSkill(f"Several skills answer to {name}. Use an exact name: {choices}.")

        from difflib import get_close_matches

        candidates = {fold(skill.name): skill.name for skill in skills if suggestible(skill)}
        nearest = get_close_matches(folded[:200], candidates, n=1)
        remedy = f"Did you mean {candidates[nearest[0]]}?" if nearest else "List or search the skills for its name."
        raise UnknownSkill(f"Unknown skill: {shorten(name, 200)}. {remedy}")


def _qualified_alias(skill: Skill) -> str:
    return f"{skill.origin.plugin}:{skill.alias}" if skill.origin.plugin and skill.alias else skill.alias


def fold(name: str) -> str:
    """The same for every way of writing a name, the listing's included."""
    return unicodedata.normalize("NFC", harmless(name)).casefold()
