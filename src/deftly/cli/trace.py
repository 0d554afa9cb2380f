import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from deftly.cli import output
from deftly.cli.options import json_option
from deftly.text import one_line, shorten

if TYPE_CHECKING:
    from deftly.agent.trace import Trace

_BRIEF_CHARS = 400
_LISTED = 50


@click.command(
    "trace",
    epilog=output.examples(
        "deftly trace", "deftly trace --skill pdf", "deftly trace --list", "deftly trace 3fa9 --full"
    ),
)
@click.argument("name", metavar="[ID]", default="last")
@click.option("--list", "listing", is_flag=True, help=f"List the last {_LISTED} conversations, of all folders.")
@click.option("--skill", metavar="NAME", help="Say only how far this skill got in each turn.")
@click.option("--full", is_flag=True, help="Shorten nothing.")
@json_option
def command(name: str, listing: bool, skill: str | None, full: bool, as_json: bool) -> None:
    """Show what happened in a conversation, stage by stage.

    ID is the start of an id, or a trace's path. Without it, this folder's last conversation is shown.
    """
    from deftly.agent.trace import find_trace

    if listing:
        return _list(as_json)
    trace = find_trace(name, Path(os.path.realpath(".")))
    output.report(trace.diagnostics)
    if skill:
        return _follow(trace, skill, as_json)
    if as_json:
        found = output.diagnostics_json(trace.diagnostics)
        events = [record.as_json() for record in trace.records]
        return output.as_json({"id": trace.id, "path": trace.path, "events": events, "diagnostics": found})
    return _tell(trace, full)


def _tell(trace: "Trace", full: bool) -> None:
    from deftly.agent.events import Asked, Decided, Finished, Returned, Sent
    from deftly.cli.story import Line, describe, margin
    from deftly.conversation.events import Refused

    output.say(f"{trace.id[:8]}, {_when(trace.records[0].time)}, saved in {output.short_path(trace.path)}", bold=True)
    refusal, unfinished = None, False
    for _, forks, event in trace.records:
        line = (
            Line("injected", event.text)
            if full and isinstance(event, Sent) and event.kind != "request"
            else describe(event)
        )
        refusal = event.reason if isinstance(event, Decided | Refused) else refusal
        if line is None or (isinstance(event, Returned) and event.text == refusal):
            continue
        if isinstance(event, Asked | Finished):
            unfinished = isinstance(event, Asked)
        if isinstance(event, Asked):
            output.say()
        # Each line of someone's text is indented, so that none can pass for a stage.
        first, *rest = line.text.split("\n") if full else [shorten(one_line(line.text), _BRIEF_CHARS)]
        print(margin(forks) + output.styled(f"{line.label:9}", **line.style), output.printable(first))
        for text in rest:
            output.say(f"{margin(forks)}{'':9} {text}")
    if unfinished:
        output.say(f"The last turn has no end: it is running, or was killed. `--resume {trace.id[:8]}` takes it up.")


def _follow(trace: "Trace", skill: str, as_json: bool) -> None:
    from deftly.agent.review import stages

    found = list(stages(skill, trace.records))
    if as_json:
        return output.as_json({"skill": skill, "turns": [stage._asdict() for stage in found]})
    for stage in found:
        output.say(shorten(one_line(stage.request), 100), bold=True)
        output.labelled(f"  {stage.stage:11}", shorten(stage.explanation, _BRIEF_CHARS))
        for trouble in stage.troubles:
            output.labelled(f"  {'then':11}", shorten(trouble, _BRIEF_CHARS), fg="yellow")
    return None


def _list(as_json: bool) -> None:
    from deftly.agent.events import Asked, Started
    from deftly.agent.trace import read_trace, trace_files
    from deftly.diagnostics import BadFile

    found = []
    for path in trace_files()[:_LISTED]:
        try:
            trace = read_trace(path, only=[Started, Asked])
        except BadFile as error:
            output.report([error.diagnostic])
            continue
        if started := trace.started:
            request = next((event.text for event in trace.events if isinstance(event, Asked)), "")
            when = _when(trace.records[-1].time)
            found.append({"id": trace.id, "time": when, "project": started.project, "request": request})
    if as_json:
        return output.as_json({"traces": found})
    if not found:
        return output.note("No conversation has been saved. Start one with `deftly run` or `deftly chat`.")
    rows = [(it["id"][:8], it["time"], output.short_path(it["project"]), shorten(it["request"], 100)) for it in found]
    return output.table(["id", "last used", "project", "first request"], rows)


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
