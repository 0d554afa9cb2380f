"""A conversation's events in words: live for `run` and `chat`, and afterwards for `trace`."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from deftly.agent import events as run
from deftly.cli import output
from deftly.conversation import events
from deftly.text import counted, estimate_tokens, one_line, shorten

_NAMES_SHOWN = 8
_LIVE_CHARS = 300
_ALARMING = ("refused", "failed", "blocked", "stopped", "retrying", "warning", "error")


class Line(NamedTuple):
    label: str
    text: str

    @property
    def style(self) -> dict[str, Any]:
        return {"fg": "yellow"} if self.label in _ALARMING else {"dim": True}


def describe(event: events.Event) -> Line | None:
    match event:
        case run.Started():
            return Line("started", f"{event.model} in {output.short_path(event.project)}")
        case run.Asked():
            return Line("user", event.text)
        case events.Listed():
            size = f"{event.chars:,} of {event.budget:,} characters"
            counts = f"{counted(event.offered, 'skill')}, {event.named:,} named, {len(event.described):,} described"
            return Line("listed", f"{counts}, in {size}{_names(event.described, ': ')}")
        case events.Matched():
            found = [
                f"{name} {score:.3g}{'' if name in event.shown else ' (not sent)'}"
                for name, score in event.scores.items()
            ]
            asked = f"the model searched for {event.query!r}: " if event.by == "model" else ""
            return Line("matched", asked + (_names(found) or "nothing fits"))
        case events.Invoked():
            given = f" with {event.arguments!r}" if event.arguments else ""
            size = "already in the context" if event.repeated else counted(event.chars, "character")
            return Line("loaded", f"{event.skill}, by the {event.by}{given}: {size}")
        case events.Refused():
            return Line("refused", f"{event.skill}, to the {event.by}: {event.reason}")
        case run.Sent(kind="skill" | "hook" | "summary"):
            return Line("injected", f"about {counted(estimate_tokens(event.text), 'token')}: {event.text}")
        case run.Replied():
            said = "\n".join([event.text, *(f"calls {call_text(call.tool, call.input)}" for call in event.calls)])
            return Line("model", f"[{usage_text(event.usage) if event.model else 'from the fork'}] {said.strip()}")
        case run.Decided(call=call) if not event.allowed or call.tool != "Skill":  # Loading has a line of its own.
            return Line("ran" if event.allowed else "refused", f"{call_text(call.tool, call.input)}: {event.reason}")
        case run.Returned():
            source = f"[from a file of {event.skill}] " if event.skill else ""
            return Line("failed" if event.is_error else "result", source + event.text)
        case events.HookRan():
            label = "hook" if event.outcome == "passed" else event.outcome
            return Line(label, event.detail or f"{event.on} of {event.skill} passed: {event.command}")
        case run.Retrying():
            return Line("retrying", f"in {event.seconds:.1f} s, after {event.reason}")
        case run.Switched():
            wanted = f"{event.model}{f' at {event.effort} effort' if event.effort else ''}"
            cost = f"; about {counted(event.uncached_tokens, 'token')} miss the cache" if event.uncached_tokens else ""
            return Line("switched", f"{f'for {event.skill}' if event.skill else 'back'} to {wanted}{cost}")
        case run.Compacted():
            return Line(
                "compacted", f"about {counted(event.tokens, 'token')} became a summary [{usage_text(event.usage)}]"
            )
        case events.Reattached() if event.whole or event.cut or event.dropped:
            fates = {"whole": event.whole, "cut": event.cut, "no room for": event.dropped}
            return Line("restored", "; ".join(_names(names, f"{fate}: ") for fate, names in fates.items() if names))
        case events.Diagnosed(diagnostic=found):
            return Line(found.severity, f"{output.short_path(found.path)}:{found.line}: {found.message}")
        case run.Finished():
            spent = f"{counted(event.steps, 'step')}; {usage_text(event.usage)}"
            return Line("done", spent) if event.stop == "done" else Line("stopped", f"{event.detail} [{spent}]")
    return None


def call_text(tool: str, given: Mapping[str, Any]) -> str:
    key = next((key for key in ("command", "pattern", "file_path", "skill", "query") if key in given), None)
    if key is None or tool.startswith("mcp__"):
        return f"{tool}({json.dumps(given, ensure_ascii=False)})"
    text = str(given[key]).replace("\n", " ⏎ ")
    return f"{tool}({output.short_path(text) if key == 'file_path' else text})"


def usage_text(usage: run.Usage) -> str:
    written = f", {usage.cache_write_tokens:,} written to it" if usage.cache_write_tokens else ""
    cache = f"{usage.cache_read_tokens:,} from the cache{written}"
    return f"{counted(usage.input_tokens, 'token')} in ({cache}), {usage.output_tokens:,} out"


def margin(forks: Sequence[str]) -> str:
    return "".join(f"{one_line(skill)} │ " for skill in forks)


class Live:
    """Answers go to standard output as they arrive, and all else to standard error."""

    def __init__(self, *, answers: bool = True) -> None:
        self._answers = answers
        self._open_line = self._streamed = False
        self._announced = ""

    def __call__(self, wrapped: events.Event) -> None:
        forks, event = events.unwrapped(wrapped)
        if isinstance(event, run.Streamed):
            if self._answers and event.text and not forks:
                print(output.printable(event.text) if sys.stdout.isatty() else event.text, end="", flush=True)
                self._streamed, self._open_line = True, not event.text.endswith("\n")
            return
        if self._open_line:
            print(flush=True)
        streamed, self._open_line, self._streamed = self._streamed, False, False
        if isinstance(event, run.Replied):
            if self._answers and event.text and not streamed and not forks:
                output.verbatim(event.text)
                sys.stdout.flush()
        elif isinstance(event, events.Diagnosed):
            output.report([event.diagnostic] if event.diagnostic.severity != "info" else [])
        elif line := self._line(event):
            text = shorten(one_line(line.text), _LIVE_CHARS)
            text += ". The answer broke off, and starts again." if streamed and isinstance(event, run.Retrying) else ""
            output.note(f"{margin(forks)}{line.label:9} {text}", **line.style)

    def _line(self, event: events.Event) -> Line | None:
        match event:
            case run.Decided(allowed=True, call=call) if call.tool not in ("Skill", "SkillSearch"):
                self._announced = call.id
                return Line("running", call_text(call.tool, call.input))
            case run.Returned(is_error=True) if event.call_id == self._announced:
                return describe(event)
            case (
                events.Refused(by="model")
                | run.Decided(allowed=False)
                | events.HookRan(outcome="blocked", on="Stop" | "PostToolUse")
            ):
                return describe(event)
            case events.Matched() if event.shown:
                return Line("matched", _names(event.shown))
            case events.Invoked() | events.Reattached() | run.Retrying() | run.Switched() | run.Compacted():
                return describe(event)
        return None


def _names(names: Sequence[str], prefix: str = "") -> str:
    rest = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return f"{prefix}{', '.join(names[:_NAMES_SHOWN])}{rest}" if names else ""
