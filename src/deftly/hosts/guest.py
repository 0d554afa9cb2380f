"""A conversation inside a framework that owns the loop and the history.

Each message that deftly adds carries a mark, and each run starts from the marks in its history. So a history may be
stored, branched, trimmed or moved to another process, and nothing is kept between runs.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from inspect import iscoroutine
from threading import RLock
from typing import Any, NamedTuple

from deftly.conversation import Conversation, ConversationOptions, Message, ToolResult
from deftly.conversation import prompts as conversation_prompts
from deftly.conversation.events import Diagnosed, Event
from deftly.conversation.invocation import denying_rule
from deftly.conversation.messages import Ruling, Tool
from deftly.diagnostics import DeftlyError, Refusal
from deftly.hosts import prompts
from deftly.hosts.arguments import argument
from deftly.hosts.files import ENTRY, named, own_files, read_page, within
from deftly.library import Catalog

logger = logging.getLogger("deftly")

FORMAT_VERSION = 1
MARK = "deftly"
FILE_TOOL = "SkillRead"

Approve = Callable[[Ruling], bool]
"""Decides on a call that a hook or a rule asks about, and on any other of the agent's own that nothing covers."""


class Said(NamedTuple):
    """A message from the user."""

    text: str


class Answered(NamedTuple):
    """A message from the model."""


History = Sequence[Message | Said | Answered]


def tools() -> list[Tool]:
    return [*conversation_prompts.tools(), prompts.file_tool(FILE_TOOL)]


def mark(message: Message) -> dict[str, Any]:
    return {MARK: {"version": FORMAT_VERSION, "kind": message.kind, "skills": list(message.skills)}}


def marked(text: str, metadata: object) -> Message | None:
    """The message that `mark` was given, or None if this text is not deftly's."""
    match metadata:
        case {"deftly": {"version": version, "kind": kind, "skills": [*skills]}} if version == FORMAT_VERSION:
            return Message(kind, text, tuple(map(str, skills)))
    return None


class Guest:
    """One run of the framework's agent. Its tool calls may come from several threads."""

    def __init__(
        self, library: Catalog, history: History, approve: Approve | None, options: ConversationOptions
    ) -> None:
        # No framework would run a fork, so such a skill loads like any other.
        self.conversation = Conversation(library, **({"on_event": _log} | options | {"forks": False}))
        self._has_shell = bool(options.get("shell"))
        self._approve, self._lock = approve, RLock()
        turn = _last(history, Said) + 1
        self._held = set(_ours(history))
        self.conversation.resume(_ours(history[:turn]), _ours(history[turn:]))

    def before_model(self, history: History) -> list[Message]:
        """What to append: what a summary has taken away, and then what goes with a new message from the user."""
        with self._lock:
            present, news = _ours(history), []
            if not self._held.issubset(present):
                kept = {name for message in present if message.kind == "skill" for name in message.skills}
                lost = self.conversation.loaded.keys() - kept
                news = [
                    message
                    for message in self.conversation.compacted()
                    if message.kind == "listing" or not lost.isdisjoint(message.skills or lost)
                ]
                news = [message for message in news if message not in present]
            if (said := _last(history, Said)) > _last(history, Answered) and isinstance(last := history[said], Said):
                # A request that failed and is tried again has its messages already.
                sent = _ours(history[said:])
                news += [message for message in self.conversation.user_turn(last.text) if message not in sent]
            self._held = {*present, *news}
            return news

    def before_stop(self, answer: str) -> Message | None:
        """What `Stop` hooks have against the answer."""
        with self._lock:
            reason = self.conversation.before_stop(answer)
        return Message("matches", reason) if reason else None

    def call_tool(self, name: str, arguments: Mapping[str, Any], call_id: str) -> ToolResult:
        """Answer a call of one of `tools`."""
        with self._lock:
            try:
                ruling = self._rule(name, arguments, call_id)
                if ruling.insisted:
                    self._ask(ruling)
                result = self._read(ruling.input) if name == FILE_TOOL else self._use(name, ruling.input)
            except DeftlyError as error:
                return ToolResult(str(error), is_error=True)
            return self.conversation.after_tool(ruling, result)

    def before_tool(self, name: str, arguments: Mapping[str, Any], call_id: str) -> Ruling:
        """For the framework's own tools. Raises `Refusal` if the call may not go ahead."""
        with self._lock:
            ruling = self._rule(name, arguments, call_id)
        if ruling.insisted or (ruling.verdict == "ask" and self._approve):
            self._ask(ruling)
        return ruling

    def after_tool(self, ruling: Ruling, text: str) -> str:
        """What to add to the result: the hooks' remarks, and skills that a touched file brings in."""
        with self._lock:
            result = self.conversation.after_tool(ruling, ToolResult(text))
        added = [result.text.removeprefix(text).strip(), *(message.text for message in result.messages)]
        return "\n\n".join(filter(None, added))

    def _rule(self, name: str, arguments: Mapping[str, Any], call_id: str) -> Ruling:
        if halted := self.conversation.hooks.halted:
            raise Refusal(halted)
        ruling = self.conversation.before_tool(name, arguments, call_id)
        if ruling.verdict != "deny" and not self._has_shell:
            ruling = self._by_name(ruling)
        if ruling.verdict == "deny":
            raise Refusal(ruling.reason)
        return ruling

    def _by_name(self, ruling: Ruling) -> Ruling:
        """Only a shell can read a rule's pattern. With none, a restriction in the settings covers its whole tool."""
        library = self.conversation.library
        for verdict, rules in (("deny", library.settings.deny), ("ask", library.settings.ask)):
            if ruling.tool == "Skill":
                skill = library.get(argument(ruling.input, "skill", str), for_model=True)
                rule = denying_rule(skill, rules)
            else:
                rule = next((rule for rule in rules if fnmatchcase(ruling.tool.lower(), rule.tool.lower())), None)
            if rule:
                reason = prompts.RULED.format(verdict=verdict, rule=rule)
                return ruling._replace(verdict="deny" if verdict == "deny" else "ask", reason=reason, insisted=True)
        return ruling._replace(insisted=False)

    def _ask(self, ruling: Ruling) -> None:
        if self._approve is None:
            logger.warning("%s was refused, because no approve= was given. %s", ruling.tool, ruling.reason)
            raise Refusal(prompts.NOBODY_TO_ASK.format(reason=ruling.reason))
        answer = self._approve(ruling)
        if iscoroutine(answer):  # It would count as a yes.
            answer.close()
            raise TypeError("approve= must be a plain function, not an async one. It may block: it runs in a thread.")
        if not answer:
            raise Refusal(prompts.NOT_APPROVED.format(reason=ruling.reason))

    def _use(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        result = self.conversation.call_tool(name, arguments)
        for message in result.messages:
            skill = self.conversation.loaded[message.skills[0]].skill
            if others := [path for path in own_files(skill) if path != ENTRY]:
                files = prompts.FILES.format(tool=FILE_TOOL, files=named(others))
                return result._replace(text=f"{result.text}\n\n{files}")
        return result

    def _read(self, arguments: Mapping[str, Any]) -> ToolResult:
        skill = self.conversation.library.get(argument(arguments, "skill", str), for_model=True)
        if skill.name not in self.conversation.loaded:
            raise Refusal(prompts.NOT_LOADED.format(skill=skill.name))
        path = within(str(skill.folder), argument(arguments, "path", str))
        return ToolResult(read_page(skill, path, argument(arguments, "offset", int, 0)))


def _log(event: Event) -> None:
    """The caller never holds the conversation, so its diagnostics would otherwise reach nobody."""
    if isinstance(event, Diagnosed) and event.diagnostic.severity != "info":
        logger.warning("%s", event.diagnostic)


def _ours(history: History) -> list[Message]:
    return [entry for entry in history if isinstance(entry, Message)]


def _last(history: History, kind: type) -> int:
    return max((position for position, entry in enumerate(history) if isinstance(entry, kind)), default=-1)
