from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from deftly import DeftlyError, Diagnostic
from deftly.cli import findings, output
from deftly.text import counted, one_line, shorten

if TYPE_CHECKING:
    from deftly.check.scan import Scan
    from deftly.check.selection import Selection

_LABELS = {
    "inline": "runs on loading",
    "hook": "hooks",
    "grant": "uses unasked",
    "program": "programs",
    "host": "hosts",
    "variable": "variables",
    "read": "reads",
    "write": "writes",
    "skimmed": "only skimmed",
    "media": "not looked into",
}
_COLOURS = {"clean": "green", "incomplete": "yellow", "hostile": "red"}
_SHOWN = 12


@click.command(
    "scan",
    epilog=output.examples(
        "deftly scan ./downloaded-skill",
        "deftly scan ./skills --output-format sarif",
        "deftly scan ./skills --baseline scan-baseline.json --accept",
    ),
)
@findings.path_arguments
@click.option(
    "--baseline",
    "baseline_file",
    type=click.Path(dir_okay=False),
    metavar="FILE",
    help="Use this file of accepted findings instead of your own.",
)
@click.option("--accept", is_flag=True, help="Add the findings to the baseline, for the files as they are now.")
@findings.format_options
def command(selection: "Selection", baseline_file: str | None, accept: bool, output_format: str) -> None:
    """Show what skills can do, and what in them looks hostile.

    Reads every file, offline, and runs nothing. The status is 1 if a skill is hostile or could not be read in full.
    """
    from deftly.check.scan import RULES, Baseline, scan_selection

    baseline = Baseline.load(baseline_file)
    if baseline_file and not accept and not baseline.file.exists():
        raise DeftlyError(f"{baseline_file} does not exist. Check the path, or make it with --accept.")
    scans = list(scan_selection(selection, baseline, output.progress))
    if accept:
        output.report(found for scan in scans for found in scan.diagnostics if found.severity != "info")
        count = baseline.accept(scans)
        output.note(f"Accepted {counted(count, 'finding')} in {output.short_path(baseline.file)}.")
        scans = [baseline.apply(scan) for scan in scans]

    output.progress.clear()
    if output_format == "full":
        for scan in scans:
            output.say(
                one_line(f"{output.short_path(scan.path)}: {scan.verdict}"), fg=_COLOURS[scan.verdict], bold=True
            )
            output.say("".join(f"{line}\n" for line in _capabilities(scan)))
    verdicts = Counter(scan.verdict for scan in scans)
    verdict = next((each for each in ("hostile", "incomplete") if each in verdicts), "clean")
    diagnostics = [found for scan in scans for found in scan.diagnostics]
    summaries = {code: rule.summary for code, rule in RULES.items()}
    findings.show(diagnostics, output_format, summaries, verdict=verdict, skills=[scan.as_json() for scan in scans])
    if output_format in ("full", "concise"):
        counts = ", ".join(f"{verdicts[each]:,} {each}" for each in _COLOURS if each in verdicts)  # type: ignore[index]
        accepted = sum(len(scan.accepted) for scan in scans)
        tally = findings.tally(diagnostics) + f", {accepted:,} accepted" * bool(accepted)
        output.say(f"Scanned {len(scans):,}: {counts or 'nothing'}; {tally}.")
    if verdict != "clean":
        raise SystemExit(1)


def summarise(scan: "Scan", name: str, since: "Scan | None" = None) -> None:
    """What a person reads before saying yes. With `since`, only the capabilities that are new."""
    output.note(one_line(f"{name}: {scan.verdict}"), fg=_COLOURS[scan.verdict], bold=True)
    for line in _capabilities(scan, since):
        output.note(line)
    explained = set()
    for found in named_diagnostics(scan, name):
        output.report([found._replace(help="") if found.code in explained else found])
        explained.add(found.code)


def named_diagnostics(scan: "Scan", name: str) -> list[Diagnostic]:
    """With paths from the skill's name, since the folder that was scanned is about to move or go."""
    return [finding.diagnostic._replace(path=f"{name}/{finding.file}") for finding in scan.findings]


def _capabilities(scan: "Scan", since: "Scan | None" = None) -> Iterator[str]:
    from deftly.check.scan.places import is_secret_name
    from deftly.check.scan.report import by_kind

    grouped = by_kind(scan.capabilities - since.capabilities if since else scan.capabilities)
    for kind, details in grouped.items():
        label = f"new {_LABELS[kind]}" if since else _LABELS[kind]
        if kind in ("inline", "hook"):
            yield from (f"  {label}: {shorten(detail, 300)}" for detail in details)
        else:
            # Nothing that widens a skill's reach is left off, or it could be buried under harmless entries.
            shown = details[:_SHOWN] if kind in ("program", "variable") and not since else details
            shown = shown + [name for name in details[len(shown) :] if kind == "variable" and is_secret_name(name)]
            more = f" and {len(details) - len(shown):,} more" if len(shown) < len(details) else ""
            yield f"  {label}: {', '.join(shorten(detail, 100) for detail in shown)}{more}"
    if not grouped:
        yield "  no new capabilities" if since else "  no commands, hosts or grants found"
