from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from deftly import Library
from deftly.cli import output
from deftly.cli.options import complete_skill, find_skill, json_option, library_options, window_option
from deftly.text import counted

if TYPE_CHECKING:
    from deftly.check.explanation import Explanation, Powers, Standing

Rows = Iterator[tuple[str, str]]


@click.command("show", epilog=output.examples("deftly show pdf", 'deftly show pdf --request "merge two scans"'))
@click.argument("name", metavar="SKILL", shell_complete=complete_skill)
@click.option("--request", metavar="TEXT", help="Also show how it fares with this request.")
@library_options
@window_option
@json_option
def command(library: Library, name: str, request: str | None, context_window: int, as_json: bool) -> None:
    """Show one skill, and why it would or would not be offered."""
    from dataclasses import asdict

    from deftly.check.explanation import explain

    found = explain(library, find_skill(library, name), request, context_window)
    if as_json:
        output.as_json(asdict(found) | {"diagnostics": output.diagnostics_json(found.diagnostics)})
        return
    _block(found.name, _identity(found))
    _block("\nWhat the model sees", _sights(found))
    _block("\nWhat it may do", _powers(found.powers))
    if found.request:
        _block("\nFor this request, in deftly", _standing(found.request))
        if found.request.beaten_by:
            rivals = found.request.beaten_by
            rows = [(f"  {one.rank}", one.name, f"{one.score:.2f}", ", ".join(one.matched_words)) for one in rivals]
            output.say()
            output.table(["  rank", "beaten by", "score", "on the words"], rows, right=[2])
    output.report(found.diagnostics)


def _block(title: str, rows: Rows) -> None:
    output.say(title, bold=True)
    for label, text in rows:
        output.labelled(f"  {label:13}", text, dim=True)


def _identity(found: "Explanation") -> Rows:
    cost = found.cost
    yield "from", f"{output.short_path(found.path)}, {found.origin}"
    if found.shadowed_by:
        yield "shadowed by", output.short_path(found.shadowed_by)
    yield from (("shadows", output.short_path(path)) for path in found.shadows)
    sizes = f"description {cost.description_chars:,} characters, body {cost.body_chars:,}"
    yield "size", f"{sizes} (about {cost.estimated_body_tokens:,} tokens), {counted(cost.support_files, 'other file')}"
    if not found.shadowed_by:
        yield "you", found.refusals.get("user", f"can start it with /{found.name}")
        yield "the model", found.refusals.get("model", "can load it")


def _sights(found: "Explanation") -> Rows:
    yield "deftly", found.deftly.reason
    yield "", found.deftly.line or "(no line)"
    if found.claude_code == found.deftly:
        yield "Claude Code", "The same."
    else:
        yield "Claude Code", found.claude_code.reason
        yield "", found.claude_code.line or "(no line)"
    yield from (("to improve", f"The description {fault}.") for fault in found.description_faults)


def _powers(powers: "Powers") -> Rows:
    if powers.allowed_tools:
        yield "uses unasked", ", ".join(powers.allowed_tools)
    yield from (("runs on load", script.replace("\n", " ⏎ ")) for script in powers.commands)
    yield from (("hook", script.replace("\n", " ⏎ ")) for script in powers.hooks)
    if not (powers.allowed_tools or powers.commands or powers.hooks):
        yield "powers", "None: it runs nothing on loading, and has no hook or grant."
    else:
        yield "trusted", "yes" if powers.trusted else "No, so in deftly none of that applies. Run `deftly trust`."
    if powers.disallowed_tools:
        yield "forbids", ", ".join(powers.disallowed_tools)
    yield from powers.settings.items()
    if powers.missing_programs:
        yield "not on PATH", ", ".join(powers.missing_programs)


def _standing(standing: "Standing") -> Rows:
    yield "offered", f"{'Yes' if standing.offered else 'No'}. {standing.reason}"
    yield "rank", f"{standing.rank:,}, with a score of {standing.score:.2f}" if standing.rank else "not ranked"
    yield "matched on", ", ".join(standing.matched_words) or "no word"
