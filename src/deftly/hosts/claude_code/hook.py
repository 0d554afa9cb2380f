"""From the event that Claude Code sends to the matches for its prompt."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from deftly.conversation.matches import CANDIDATES, matches_message
from deftly.conversation.messages import Message
from deftly.diagnostics import DeftlyError
from deftly.files import decode, is_within
from deftly.hosts.claude_code.session import Session
from deftly.library import DEFAULT_WINDOW, Catalog
from deftly.library.claude_code import ClaudeCode
from deftly.library.hook_entry import EVENT
from deftly.skill import Skill

_MAX_CONTEXT_CHARS = 10_000  # Claude Code puts anything longer in a file, and sends only its start.
_SLASH_COMMAND = re.compile(r"\s*/[^\s/]+(?!\S)")


class Prompt(NamedTuple):
    text: str
    project: str
    session_id: str
    transcript: str

    @classmethod
    def parse(cls, data: bytes) -> Self | None:
        """None for an event that calls for no matches: another kind, or a command that the user chose."""
        try:
            event = json.loads(decode(data, "standard input"))
        except ValueError:
            event = None
        if isinstance(event, dict) and event.get("hook_event_name", EVENT) != EVENT:
            return None
        if not isinstance(event, dict) or not isinstance(text := event.get("prompt"), str):
            raise DeftlyError(f'Standard input must hold a {EVENT} event, such as {{"prompt": "merge two PDFs"}}.')
        if not text.strip() or _SLASH_COMMAND.match(text):
            return None
        # The event's folder follows the model's `cd`, while skills come from where the session began.
        here, top = str(event.get("cwd") or "."), os.environ.get("CLAUDE_PROJECT_DIR")
        project = top if top and is_within(here, top) else here
        return cls(text, project, str(event.get("session_id") or ""), str(event.get("transcript_path") or ""))


def matches_for(
    library: Catalog, prompt: str, session: Session, context_window: int = DEFAULT_WINDOW
) -> Message | None:
    """The skills that fit, that Claude Code can invoke, and that it has not been told of, by their names there."""
    host = ClaudeCode(library, as_installed=library.origins[0].scope == "given")

    def may_suggest(skill: Skill) -> bool:
        name = host.name(skill)
        if name is None or (skill.paths and name not in session.named):
            return False
        there = skill._replace(name=name)
        return host.lines.visibility(there) == "on" and not _is_denied(there, library)

    def unseen() -> Iterator[Skill]:
        for match in library.index.fitting(prompt, CANDIDATES, may_suggest):
            if (name := host.name(match.skill)) and name not in session.described:
                # Claude Code drops a header that it cannot parse, and the other name with it.
                yield match.skill._replace(name=name, alias="")

    if not library.skills:
        return None
    return matches_message(unseen(), library.lines, min(host.budget(context_window), 2 * _MAX_CONTEXT_CHARS))


def reply(message: Message) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": EVENT, "additionalContext": message.text}}


def _is_denied(skill: Skill, library: Catalog) -> bool:
    if not library.settings.deny:
        return False
    from deftly.conversation.invocation import denying_rule  # It brings the renderer, which is slow to import.

    return denying_rule(skill, library.settings.deny) is not None
