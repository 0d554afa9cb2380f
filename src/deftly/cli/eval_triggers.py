from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from deftly import Library
from deftly.cli import output
from deftly.cli import trials as shared
from deftly.cli.options import complete_skill, find_skill, json_option, library_options, model_option, window_option
from deftly.evals import limits, wording
from deftly.text import counted


@click.command(
    "triggers",
    epilog=output.examples(
        "deftly eval triggers pdf --model anthropic:sonnet",
        "deftly eval triggers ./skills/pdf --host claude-code",
        "deftly eval triggers pdf --offline --json",
    ),
)
@click.argument("name", metavar="SKILL", shell_complete=complete_skill)
@model_option
@shared.host_option
@click.option("--offline", is_flag=True, help="Score with the router alone: free, and only a proxy.")
@shared.count_option("--runs", limits.RUNS, "Runs of each query, at most. More than half must be right.")
@shared.count_option("--steps", limits.TRIGGER_STEPS, "How many of the model's steps to watch.")
@shared.file_option
@shared.out_option
@shared.dry_run_option
@shared.trial_options
@window_option
@library_options
@json_option
def command(
    library: Library,
    trials: shared.Trials,
    name: str,
    model: str | None,
    host: str,
    offline: bool,
    runs: int,
    steps: int,
    files: Sequence[Path],
    out: Path | None,
    dry_run: bool,
    context_window: int,
    as_json: bool,
) -> None:
    """Test whether a skill fires when it should, and only then.

    Status 1 if a query gets the wrong verdict; status 2, and no score, if errors leave one without a verdict.
    """
    from deftly.evals.results import TRIGGERS, Results
    from deftly.evals.stage import Stage
    from deftly.evals.suite import read_queries
    from deftly.evals.triggers import PROXY, check_can_fire, evaluate_offline, evaluate_triggers, plan_triggers

    if offline and (host != "deftly" or trials.scheduler):
        raise click.UsageError("--offline asks no model, so it takes neither --host nor --scheduler.")
    skill = find_skill(library, name)
    queries, diagnostics = read_queries(skill, files)
    output.report_briefly([*diagnostics, *library.diagnostics])
    stage = Stage(library, skill, context_window, queries=[query.text for query in queries])
    check_can_fire(stage)
    runner = trials.runner()
    if offline:
        if dry_run:
            shared.announce(runner, runner.plan([]), dry_run, as_json)
        report, label = evaluate_offline(stage, queries), "the router"
    else:
        ask, label = trials.host(host, model, steps, "--offline needs no model: it scores with the router alone.")
        shared.announce(runner, plan_triggers(runner, ask, stage, queries, runs), dry_run, as_json)
        report = shared.run(runner, lambda: evaluate_triggers(runner, ask, stage, queries, runs))
    results = Results.of(skill, out)
    about = {"model": label, "proxy": offline, "note": PROXY if offline else "", "trials": shared.account(runner)}
    saved = results.save(TRIGGERS, skill, about | report.as_json())
    if as_json:
        output.as_json(saved | {"folder": str(results.folder)})
    else:
        _show(saved)
        shared.point_to(results.folder, out)
    if report.undecided:
        raise shared.no_score(runner, f"{len(report.undecided)} of the {len(queries)} queries without a verdict")
    raise click.exceptions.Exit(1 if report.mistakes else 0)


def _show(report: dict[str, Any]) -> None:
    if notable := [query for query in report["queries"] if not query["pass"]]:
        rows = (
            (
                wording.query_verdict(query),
                f"{query['triggers']} of {query['runs']}",
                wording.others(query["fired_instead"]),
                query["query"],
            )
            for query in notable
        )
        output.table(["verdict", "fired", "instead", "query"], rows)
        output.say()
    for label, key in (("Recall", "recall"), ("False triggers", "false_triggers")):
        if figure := report[key]:
            output.say(f"{label:16}{wording.rate(figure):18}{wording.interval(figure)}")
    if not report["undecided"]:
        total = len(report["queries"])
        summary = f"{counted(total - report['wrong'], 'right verdict')} of {total}, by {report['model']}."
        output.say(summary, fg="red" if report["wrong"] else "green")
    if report["note"]:
        output.say(report["note"])
