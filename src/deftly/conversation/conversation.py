"""One model context: which descriptions and bodies it holds, and what to append next."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypedDict

from deftly.conversation import events, prompts
from deftly.conversation.events import Event, OnEvent
from deftly.conversation.invocation import Invocation, Invoker, RunCommands, check_access, denying_rule, render
from deftly.conversation.matches import CANDIDATES, matches_message
from deftly.conversation.messages import Message, ToolResult
from deftly.diagnostics import DeftlyError, Diagnostic, Refusal
from deftly.files import StrPath
from deftly.library import DEFAULT_WINDOW, Catalog
from deftly.library.names import UnknownSkill
from deftly.library.usage import record_use, use_scores
from deftly.skill import Rule, Skill
from deftly.skill.commands import find_commands

_SLASH_COMMAND = re.compile(r"\s*/([^\s/]\S*)(.*)", re.DOTALL)
_SEARCH_RESULTS = 8


class ConversationOptions(TypedDict, total=False):
    context_window: int
    run_commands: RunCommands | None
    on_event: OnEvent | None
    record_use: bool


class Conversation:
    """Hands out messages to append, and never asks for an earlier one to change, so the prompt cache holds.

    Without `run_commands`, each command in a body becomes a "not run" marker.
    """

    def __init__(
        self,
        library: Catalog,
        *,
        context_window: int = DEFAULT_WINDOW,
        run_commands: RunCommands | None = None,
        on_event: OnEvent | None = None,
        record_use: bool = True,
    ) -> None:
        self.library = library
        self.context_window = context_window
        self.id = os.urandom(16).hex()
        self.tools = prompts.tools()
        self.loaded: dict[str, Invocation] = {}
        """Each skill's latest invocation, oldest first."""
        self.active: list[Invocation] = []
        """Those since the user's last message: their grants and restrictions are in force."""
        self.diagnostics: list[Diagnostic] = []
        self._run_commands, self._on_event, self._records_use = run_commands, on_event, record_use
        self._offered: Sequence[Skill] | None = None
        self._described: set[str] = set()
        self._touched: set[str] = set()
        self._use = cache(use_scores)  # Read once, so that the choice of descriptions holds for the conversation.

    @property
    def grants(self) -> tuple[Rule, ...]:
        return tuple(rule for invocation in self.active for rule in invocation.grants)

    @property
    def forbidden(self) -> tuple[Rule, ...]:
        return tuple(rule for invocation in self.active for rule in invocation.document.disallowed_tools)

    def user_turn(self, text: str) -> list[Message]:
        """What to append with a user's message. If its `/name` cannot be loaded, this raises and appends nothing."""
        # A library that was built for this conversation a moment ago needs no second look.
        self.library.refresh(older_than=1 if self._offered is None else 0)
        self.active = []
        note = []
        if command := _SLASH_COMMAND.fullmatch(text):
            try:
                body = self.invoke(command[1], command[2], by="user")
                return [*self._announce(), body]
            except UnknownSkill as error:
                if "/" not in command[1]:  # Otherwise the message only starts with a path.
                    self._diagnose(Diagnostic("unknown-skill", "warning", f"/{command[1]}", 1, str(error)))
                    note = [Message("matches", prompts.NOTHING_LOADED.format(reason=error))]
        return [*self._announce(), *self._match(text), *note]

    def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Answer the model's call of one of `tools`. Whatever goes wrong becomes an error result."""
        try:
            if name == "Skill":
                message = self.invoke(_text(arguments, "skill"), _text(arguments, "args", ""), by="model")
                return ToolResult(prompts.LAUNCHING.format(name=message.skills[0]), messages=(message,))
            if name == "SkillSearch":
                return ToolResult(self._search(_text(arguments, "query")))
            raise Refusal(f"Unknown tool: {name}.")
        except DeftlyError as error:
            return ToolResult(str(error), is_error=True)

    def invoke(self, name: str, arguments: str = "", *, by: Invoker) -> Message:
        """Load a skill. Raises `Refusal` if it is unknown or not `by`'s to load, or if a command in it fails."""
        try:
            invocation = self._render(name, arguments.strip() if by == "user" else arguments, by)
        except DeftlyError as error:
            self.emit(events.Refused(name, by, str(error)))
            raise
        if self._records_use:
            record_use(invocation.skill.name, by)
        return self._enter(invocation)

    def guess(self, request: str) -> Message | None:
        """The body of the one skill that plainly fits, for a model with no tools. Never one that has commands."""
        match = self.library.index.clear_winner(request, self._may_suggest)
        if match is None or self.active or any(site.live for site in find_commands(match.skill.read().body)):
            return None
        return self._enter(self._render(match.skill.name, "", "model"))

    def touched(self, file: StrPath) -> list[Message]:
        """What to append after a file is read or changed: it may bring in skills that `paths` held back."""
        path = Path(os.path.realpath(self.library.project / file))
        if not path.is_relative_to(self.library.project):
            return []
        self._touched.add(path.relative_to(self.library.project).as_posix())
        self.library.visit(path)
        return self._announce()

    def emit(self, event: Event) -> None:
        if self._on_event:
            self._on_event(event)

    def _render(self, name: str, arguments: str, by: Invoker) -> Invocation:
        try:
            skill = self.library.get(name, for_model=by == "model")
        except UnknownSkill:
            self.library.refresh(older_than=1 if self._offered is None else 0)  # It may just have been written.
            skill = self.library.get(name, for_model=by == "model")
        document = skill.read()
        check_access(self.library, skill, document, by, self._touched)
        if rule := denying_rule(skill, self.forbidden):
            raise Refusal(f"An active skill disallows {rule} until the user's next message.")
        return render(
            self.library,
            skill,
            document,
            arguments,
            by,
            session_id=self.id,
            run_commands=self._run_commands,
            grants=self.grants,
            forbidden=self.forbidden,
        )

    def _enter(self, invocation: Invocation) -> Message:
        name = invocation.skill.name
        before = self.loaded.pop(name, None)
        repeated = invocation.by == "model" and before is not None and before.text == invocation.text
        self.loaded[name] = invocation
        self.active.append(invocation)
        self._described.add(name)
        for found in invocation.diagnostics:
            self._diagnose(found)
        text = prompts.ALREADY_LOADED.format(name=name) if repeated else invocation.text
        self.emit(events.Invoked(name, invocation.by, invocation.arguments, len(text), repeated))
        return Message("skill", text, (name,))

    def _announce(self) -> list[Message]:
        """The listing the first time; after that, the skills that are new or have changed."""
        before, self._offered = self._offered, self.library.offered(self._touched)
        if before == self._offered:
            return []
        known = set(before or ())
        news = [skill for skill in self._offered if skill not in known] if known else self._offered
        if not news:
            return []
        lines = self.library.lines
        listing = lines.listing(news, lines.budget(self.context_window), self._use)
        if known:
            self._described -= {skill.name for skill in news}
        self._described |= listing.described
        described = tuple(skill.name for skill in listing.named if skill.name in listing.described)
        self.emit(events.Listed(len(news), len(listing.named), described, len(listing.text), listing.budget))
        for found in listing.diagnostics:
            self._diagnose(found)
        template = prompts.ANNOUNCEMENT if known else prompts.LISTING
        return [Message("listing", template.format(lines=listing.text), described)]

    def _match(self, request: str) -> list[Message]:
        if all(skill.name in self._described for skill in self._offered or ()):
            return []
        lines = self.library.lines
        fitting = self.library.index.fitting(request, CANDIDATES, self._may_suggest)
        unseen = (match.skill for match in fitting if match.skill.name not in self._described)
        message = matches_message(unseen, lines, lines.budget(self.context_window))
        shown = message.skills if message else ()
        self._described.update(shown)
        self.emit(events.Matched(request, "user", {match.skill.name: match.score for match in fitting}, shown))
        return [message] if message else []

    def _search(self, query: str) -> str:
        found = self.library.search(query, _SEARCH_RESULTS, among=self._may_load)
        scores = {match.skill.name: match.score for match in found}
        self._described.update(scores)
        self.emit(events.Matched(query, "model", scores, tuple(scores)))
        return "\n".join(self.library.lines.described(match.skill) for match in found) or prompts.NOTHING_FOUND

    def _may_load(self, skill: Skill) -> bool:
        return self.library.is_offered(skill, self._touched) and not denying_rule(skill, self.library.settings.deny)

    def _may_suggest(self, skill: Skill) -> bool:
        return self._may_load(skill) and self.library.lines.visibility(skill) == "on"

    def _diagnose(self, diagnostic: Diagnostic) -> None:
        self.diagnostics.append(diagnostic)
        self.emit(events.Diagnosed(diagnostic))


def _text(arguments: Mapping[str, Any], key: str, default: str | None = None) -> str:
    value = arguments.get(key) if isinstance(arguments, Mapping) else None
    if not isinstance(value := default if value is None else value, str):
        raise Refusal(f"`{key}` must be a string. Call the tool again with one.")
    return value
