from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from deftly import Library
from deftly.cli import output
from deftly.cli.options import json_option, library_options, window_option
from deftly.files import write_atomically
from deftly.text import counted

if TYPE_CHECKING:
    from deftly.check.doctor import Case, Finding, Report

_CASE_LINES = 14
"""Shared among the findings, so that the report fits a screen."""

_NAMES = 5
_MOST_USED = 5


@click.command(
    "doctor",
    epilog=output.examples(
        "deftly doctor", "deftly doctor --html report.html", "deftly doctor --context-window 1000000"
    ),
)
@click.option(
    "--html",
    "page",
    is_flag=False,
    flag_value="deftly-doctor.html",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="[FILE]",
    help="Also write one self-contained page with charts.",
)
@click.option("--all", "everything", is_flag=True, help="Show every case, not only the worst few.")
@click.option(
    "--transcripts",
    multiple=True,
    type=click.Path(),
    metavar="PATH",
    help="Read these Claude Code transcripts instead of ~/.claude/projects. May repeat.",
)
@library_options
@window_option
@json_option
def command(
    library: Library,
    page: Path | None,
    everything: bool,
    transcripts: Sequence[str],
    context_window: int,
    as_json: bool,
) -> None:
    """Check the whole library's health, overlap and use."""
    from deftly.check.doctor import examine

    if page and page.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("Give a file name that ends in .html.", param_hint="--html")
    report = examine(library, context_window, transcripts=transcripts, progress=output.progress)
    if as_json:
        output.as_json(report.as_json() | {"diagnostics": output.diagnostics_json(library.diagnostics)})
    else:
        _print(report, everything)
    if page:
        from deftly.check.doctor_page import render

        given = [output.short_path(origin.folder) for origin in library.origins if origin.scope == "given"]
        write_atomically(page, render(report, ", ".join(given) or library.root.name, output.short_path).encode())
        output.note(f"Wrote {output.short_path(page)}.")


def _print(report: "Report", everything: bool) -> None:
    cost = report.cost
    output.say(
        f"{counted(len(cost.skills), 'skill')}, about {cost.total('estimated_resident_tokens'):,} tokens of"
        f" descriptions, a window of {cost.context_window:,}.\n",
        bold=True,
    )
    detailed = sum(bool(found.cases[0].detail) for found in report.findings)
    for found in report.findings:
        _finding(found, None if everything else max(_CASE_LINES // max(detailed, 1), 1))
    if not report.findings:
        output.say("Nothing needs attention." if cost.skills else "No skills were found. `deftly new` makes one.")
    _use(report, None if everything else _MOST_USED)


def _finding(found: "Finding", limit: int | None) -> None:
    output.labelled(f"{found.severity:8}", found.title, fg=output.COLOURS[found.severity], bold=True)
    if found.cases[0].detail:
        shown = found.cases[:limit]
        lines = list(map(_case, shown))
    else:
        shown = found.cases[: limit and _NAMES]
        lines = [", ".join(case.subject for case in shown)]
    if rest := len(found.cases) - len(shown):
        lines[-1] += f" (and {rest:,} more)"
    for line in lines:
        output.labelled(f"{'·':>7} ", line, dim=True)
    output.labelled(f"{'→':>7} ", found.remedy, fg="green")


def _case(case: "Case") -> str:
    return f"{case.subject or f'{output.short_path(case.path)}:{case.line}'}: {case.detail}"


def _use(report: "Report", limit: int | None) -> None:
    usage = report.usage
    used = sorted(((name, use) for name, use in usage.skills.items() if use.calls), key=lambda item: -item[1].calls)
    rows = [
        (
            *(f"{count:,}" for count in (use.calls, use.by_model, use.by_user)),
            use.last_day or "",
            f"~{use.loaded_tokens:,}",
            f"{use.turn_tokens:,}",
            name,
        )
        for name, use in used[:limit]
    ]
    output.say()
    if rows:
        headings = ["calls", "by model", "by you", "last use", "tokens loaded", "in its turns", "most used"]
        output.table(headings, rows, right=range(len(headings) - 1))
    torn = f"; {counted(usage.torn_records, 'torn record')} skipped" if usage.torn_records else ""
    sources = f"{counted(usage.transcripts, 'Claude Code transcript')} and {counted(usage.traces, 'deftly trace')}"
    more = " --all shows every case." if limit else ""
    output.say(f"{counted(len(used), 'skill')} used, going by {sources}{torn}.{more}", dim=True)
