"""A library as a server sees it: kept up to date, shared by every client, and knowing nothing of any of them."""

import logging
import os
import time
from functools import lru_cache
from typing import NamedTuple

from mcp.extensions.skills import types as wire

from deftly.conversation import prompts as conversation_prompts
from deftly.conversation.invocation import Invoker, check_access, denying_rule, variables_for
from deftly.diagnostics import BadFile, DeftlyError, Diagnostic
from deftly.hosts import prompts
from deftly.hosts.mcp.normal import served_names
from deftly.library import Catalog
from deftly.library.names import UnknownSkill
from deftly.library.usage import record_use
from deftly.skill import Document, Skill
from deftly.skill.render import prepare

logger = logging.getLogger("deftly")

_LOOKS_APART = 10
_MAX_STALE_SECONDS = 5


class Listed(NamedTuple):
    """A skill's entry in the extension. Normalising and validating it are most of a listing's cost, so it is kept."""

    entry: wire.Skill
    digests: dict[str, str]
    """Of the files on the disk that it was made from, by path."""
    trusted: bool | None
    """None if nothing in the skill depends on trust, which can change while the files do not."""


class Shelf:
    """For one request at a time. With `local`, clients share the disk, so they are told where a skill's folder is."""

    def __init__(self, library: Catalog, *, local: bool) -> None:
        self.library, self.local = library, local
        self.listed: dict[str, Listed] = {}
        self._next_look = 0.0
        self._skills: list[Skill] = []
        self._served: dict[str, Skill] = {}
        self._served_as: dict[str, str] = {}
        self._known = set(library.diagnostics)

    def served(self, *, now: bool = False) -> dict[str, Skill]:
        """The skills that a model may have, by their names in the extension. `now` insists on a new look."""
        if now or time.monotonic() >= self._next_look:
            self._look()
        return self._served

    def offers(self, skill: Skill) -> bool:
        return skill.name in self._served_as

    def name_of(self, skill: Skill) -> str:
        return self._served_as.get(skill.name, skill.name)

    def base(self, skill: Skill) -> str:
        """Where the client finds the skill's files."""
        return str(skill.folder) if self.local else f"skill://{self.name_of(skill)}"

    def explain(self, error: DeftlyError) -> str:
        """A remote client has no use for the server's paths."""
        if self.local:
            return str(error)
        text = error.diagnostic.message if isinstance(error, BadFile) else str(error)
        for origin in self.library.origins:
            text = text.replace(origin.folder + os.sep, "")
        return text

    def open(self, name: str, by: Invoker = "model") -> tuple[Skill, Document]:
        """Takes either of a skill's names. Raises `Refusal` if it is unknown or not `by`'s to load."""
        try:
            skill = self._find(name, by, self.served())
        except UnknownSkill:
            skill = self._find(name, by, self.served(now=True))  # It may just have been written.
        document = skill.read()
        self.check(skill, document, by)
        return skill, document

    def check(self, skill: Skill, document: Document, by: Invoker = "model") -> None:
        check_access(self.library, _unconditional(skill), document, by, ())

    def render(self, skill: Skill, document: Document, arguments: str, by: Invoker) -> str:
        """The body with its placeholders filled, and a marker in place of each command."""
        variables = {"CLAUDE_SKILL_DIR": self.base(skill)}
        if self.local:
            variables = variables_for(self.library, skill, document, session_id="")
            record_use(skill.name, by)
        template = prepare(document, arguments, variables, is_command=skill.is_command)
        marker = conversation_prompts.NOT_RUN.format(reason=prompts.NO_COMMANDS)
        body = template.fill([marker] * len(template.commands), ran=False)
        if skill.is_command:
            return body
        return conversation_prompts.BASE_DIRECTORY.format(folder=self.base(skill), body=body)

    def _find(self, name: str, by: Invoker, served: dict[str, Skill]) -> Skill:
        return served[name] if by == "model" and name in served else self.library.get(name, for_model=True)

    def _look(self) -> None:
        began, library = time.monotonic(), self.library
        library.refresh()
        deny = library.settings.deny
        skills = [
            skill
            for skill in library.skills
            if library.is_offered(_unconditional(skill)) and not denying_rule(skill, deny)
        ]
        if skills != self._skills:
            self._skills, self._served = skills, served_names(skills)
            self._served_as = {skill.name: name for name, skill in self._served.items()}
            self.listed = {name: known for name, known in self.listed.items() if name in self._served}
        known, self._known = self._known, set(library.diagnostics)
        for found in self._known - known:
            report(found)
        # Looks are spaced by their own cost: milliseconds apart for a small library, seconds for ten thousand skills.
        self._next_look = time.monotonic() + min((time.monotonic() - began) * _LOOKS_APART, _MAX_STALE_SECONDS)


@lru_cache(maxsize=1024)
def report(diagnostic: Diagnostic) -> None:
    """Once, however many requests meet it."""
    if diagnostic.severity != "info":
        logger.warning("%s", diagnostic)


def _unconditional(skill: Skill) -> Skill:
    """A server never learns which files a client has read, so `paths` would hide a skill for ever."""
    return skill._replace(paths=()) if skill.paths else skill
