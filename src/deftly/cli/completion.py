"""The line at which `chat` waits: `/name` completes, and shows what arguments it takes."""

from collections.abc import Iterator, Mapping
from itertools import islice

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.layout.processors import AfterInput, Processor

from deftly.library import Catalog
from deftly.text import one_line, shorten

_MAX_COMPLETIONS = 200


class SlashNames(Completer):
    def __init__(self, library: Catalog, commands: Mapping[str, str]) -> None:
        self._library, self._commands = library, commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if not typed.startswith("/") or any(map(str.isspace, typed)):
            return
        if typed == "/":
            self._library.refresh(older_than=2)
        wanted = typed[1:].casefold()
        offered = {name: ("", about) for name, about in self._commands.items() if wanted in name}
        for skill in self._library.skills:
            if (
                wanted in skill.name.casefold()
                and skill.user_invocable
                and self._library.lines.visibility(skill) != "off"
            ):
                offered[skill.name] = (skill.argument_hint, skill.description)
        names = sorted(offered, key=lambda name: (not name.casefold().startswith(wanted), name.casefold()))
        for name in islice(names, _MAX_COMPLETIONS):
            hint, about = offered[name]
            shown = shorten(one_line(f"/{name} {hint}".rstrip()), 60)
            yield Completion(f"/{one_line(name)} ", -len(typed), shown, shorten(one_line(about), 80))


def input_line(library: Catalog, commands: Mapping[str, str]) -> PromptSession[str]:
    def hint() -> str:
        """Shown after `/name `, and never part of the message."""
        typed = session.default_buffer.text
        if not (typed.startswith("/") and typed.endswith(" ")) or session.app.is_done:
            return ""
        return next((one_line(skill.argument_hint) for skill in library.skills if skill.name == typed[1:-1]), "")

    processors: list[Processor] = [AfterInput(hint, style="class:auto-suggestion")]
    session: PromptSession[str] = PromptSession(
        "> ", completer=SlashNames(library, commands), complete_while_typing=True, input_processors=processors
    )
    return session
