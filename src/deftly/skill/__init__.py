"""One skill: read its SKILL.md, repair its header, render its body."""

from deftly.skill.document import Document, read_document
from deftly.skill.record import Origin, Scope, Skill
from deftly.skill.rules import Rule

__all__ = ["Document", "Origin", "Rule", "Scope", "Skill", "read_document"]
