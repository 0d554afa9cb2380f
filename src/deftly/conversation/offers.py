"""The first tier in one context: which skills the model has been told of, and what to tell it next."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

from deftly.conversation import events, prompts
from deftly.conversation.events import OnEvent
from deftly.conversation.invocation import denying_rule
from deftly.conversation.matches import CANDIDATES, matches_message
from deftly.conversation.messages import Message
from deftly.diagnostics import Diagnostic
from deftly.files import StrPath
from deftly.library import Catalog
from deftly.library.usage import use_scores
from deftly.skill import Skill

_SEARCH_RESULTS = 8


class Offers:
    def __init__(self, library: Catalog, window: int, emit: OnEvent, diagnose: Callable[[Diagnostic], None]) -> None:
        self.described: set[str] = set()
        self.touched: set[str] = set()
        self._library, self._window, self._emit, self._diagnose = library, window, emit, diagnose
        self._offered: Sequence[Skill] | None = None
        self._recalled_listing = ""
        # Read once, so that the choice of descriptions holds for the conversation.
        self._use: Callable[[], Mapping[str, float]] = cache(use_scores)

    def refresh(self) -> None:
        # A library that was built for this conversation a moment ago needs no second look.
        self._library.refresh(older_than=1 if self._offered is None else 0)

    def announce(self) -> list[Message]:
        """The listing the first time; after that, the skills that are new or have changed."""
        before, self._offered = self._offered, self._library.offered(self.touched)
        if before == self._offered:
            return []
        known = set(before or ())
        news = [skill for skill in self._offered if skill not in known] if known else self._offered
        if not news:
            return []
        lines = self._library.lines
        listing = lines.listing(news, lines.budget(self._window), self._use)
        if known:
            self.described -= {skill.name for skill in news}
        self.described |= listing.described
        if not known and listing.text == self._recalled_listing:
            return []
        described = tuple(skill.name for skill in listing.named if skill.name in listing.described)
        sizes = len(listing.text), listing.budget
        self._emit(events.Listed(len(news), len(listing.named), described, *sizes, listing.text, bool(known)))
        for found in listing.diagnostics:
            self._diagnose(found)
        template = prompts.ANNOUNCEMENT if known else prompts.LISTING
        return [Message("listing", template.format(lines=listing.text), described)]

    def match(self, request: str) -> list[Message]:
        if all(skill.name in self.described for skill in self._offered or ()):
            return []
        lines = self._library.lines
        fitting = self._library.index.fitting(request, CANDIDATES, self.may_suggest)
        unseen = (match.skill for match in fitting if match.skill.name not in self.described)
        message = matches_message(unseen, lines, lines.budget(self._window))
        shown = message.skills if message else ()
        self.described.update(shown)
        self._emit(events.Matched(request, "user", {match.skill.name: match.score for match in fitting}, shown))
        return [message] if message else []

    def search(self, query: str) -> str:
        found = self._library.search(query, _SEARCH_RESULTS, among=self._may_load)
        scores = {match.skill.name: match.score for match in found}
        self.described.update(scores)
        self._emit(events.Matched(query, "model", scores, tuple(scores)))
        return "\n".join(self._library.lines.described(match.skill) for match in found) or prompts.NOTHING_FOUND

    def touch(self, file: StrPath) -> list[Message]:
        project = self._library.project
        path = Path(os.path.realpath(project / file))
        if not path.is_relative_to(project):
            return []
        if (relative := path.relative_to(project).as_posix()) not in self.touched:
            self.touched.add(relative)
            self._emit(events.Touched(relative))
        self._library.visit(path)
        return self.announce()

    def recall(self, listing: str, described: Sequence[str]) -> None:
        """The context already holds this listing, so it is not sent again unless it has changed."""
        # Use since then must not change the choice of descriptions.
        self._use = lambda: dict.fromkeys(described, 1.0)
        self._recalled_listing = listing

    def forget(self) -> None:
        self._offered, self.described, self._recalled_listing = None, set(), ""

    def may_suggest(self, skill: Skill) -> bool:
        return self._may_load(skill) and self._library.lines.visibility(skill) == "on"

    def _may_load(self, skill: Skill) -> bool:
        return self._library.is_offered(skill, self.touched) and not denying_rule(skill, self._library.settings.deny)
