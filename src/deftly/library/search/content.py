"""The parts of a skill that are searched."""

from typing import NamedTuple

from deftly.diagnostics import DeftlyError
from deftly.library.search.words import fold, spell_out
from deftly.skill import Skill
from deftly.skill.document import read_body
from deftly.skill.triggers import own_prompts

MAX_PART_CHARS = 40_000
_TYPICAL_BODY_BYTES = 8_000


class Content(NamedTuple):
    """Folded text."""

    name: bytes
    description: bytes
    prompts: bytes
    body: bytes

    @property
    def bulk(self) -> float:
        """BM25's length factor: 1 for a typical published skill. A constant, so no skill's depends on the others."""
        return 0.25 + 0.75 * len(self.body) / _TYPICAL_BODY_BYTES


def read_content(skill: Skill, *, with_prompts: bool) -> Content:
    try:
        body = read_body(skill.file)
    except DeftlyError:
        # Discovery reports a file that has gone bad. Until then, the header is enough to find the skill by.
        body = ""
    prompts = own_prompts(skill.folder) if with_prompts else []
    header = f"{skill.name} {skill.alias}", f"{skill.description} {skill.when_to_use}", " ".join(prompts)
    name, description, examples = (fold(spell_out(part[:MAX_PART_CHARS])) for part in header)
    return Content(name, description, examples, fold(body[:MAX_PART_CHARS]))
