from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from deftly import DeftlyError, Library, Refusal
from deftly.cli import output
from deftly.cli import trials as shared
from deftly.cli.options import complete_skill, find_skill, json_option, library_options, model_option, window_option
from deftly.evals import limits, wording
from deftly.text import counted, one_line


@click.command(
    "optimize",
    epilog=output.examples(
        "deftly optimize pdf --model anthropic:sonnet",
        "deftly optimize pdf --model anthropic:haiku --writer anthropic:opus --apply",
    ),
)
@click.argument("name", metavar="SKILL", shell_complete=complete_skill)
@model_option
@click.option("--writer", metavar="PROVIDER:NAME", help="The model that rewrites; --model by default.")
@click.option("--apply", is_flag=True, help="Put the chosen description in the skill's file.")
@shared.host_option
@shared.count_option("--rounds", limits.ROUNDS, "Rewrites to try, at most.")
@shared.count_option("--runs", limits.RUNS, "Runs of each query, at most.")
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
    writer: str | None,
    apply: bool,
    host: str,
    rounds: int,
    runs: int,
    steps: int,
    files: Sequence[Path],
    out: Path | None,
    dry_run: bool,
    context_window: int,
    as_json: bool,
) -> None:
    """Rewrite a skill's description from its misses and false triggers.

    It chooses on three fifths of the queries and reports on the rest. Trials are stored, so running it again with
    --apply costs nothing and applies the description that was shown.
    """
    from deftly.evals.optimizer import Attempt, Optimizer, find_neighbours, split_queries
    from deftly.evals.results import OPTIMIZATION, Results
    from deftly.evals.stage import Stage
    from deftly.evals.suite import read_queries
    from deftly.evals.triggers import check_can_fire
    from deftly.files import read_bytes, write_atomically
    from deftly.skill.editing import scalar, with_field

    def show_attempt(number: int, attempt: Attempt) -> None:
        outcome = wording.attempt(attempt.as_json(), len(split.choosing))
        output.note(one_line(f"{f'Round {number}' if number else 'Original'}: {outcome}"))

    skill = find_skill(library, name)
    queries, diagnostics = read_queries(skill, files)
    output.report_briefly([*diagnostics, *library.diagnostics])
    split = split_queries(queries)
    neighbours = find_neighbours(library, skill, split.choosing)
    stage = Stage(library, skill, context_window, neighbours, [query.text for query in queries])
    check_can_fire(stage)
    ask, label = trials.host(host, model, steps)
    runner = trials.runner()
    optimizer = Optimizer(runner, ask, trials.model(writer or model), stage, split, runs, show_attempt)
    shared.announce(runner, optimizer.plan(rounds), dry_run, as_json)
    found = shared.run(runner, lambda: optimizer.optimize(rounds))

    results = Results.of(skill, out)
    # A description that --apply replaced can be found here, whatever runs come after.
    last = results.read(OPTIMIZATION) or {"earlier_descriptions": [], "original": skill.description}
    earlier = [
        each for each in dict.fromkeys([*last["earlier_descriptions"], last["original"]]) if each != skill.description
    ]
    about = {"model": label, "trials": shared.account(runner), "earlier_descriptions": earlier}
    saved = results.save(OPTIMIZATION, skill, about | found.as_json())
    failure: DeftlyError | None = None
    if found.before.undecided or found.after.undecided:
        failure = shared.no_score(runner, "held-out queries without a verdict")
    elif found.history[1:] and all(attempt.error for attempt in found.history[1:]):
        failure = DeftlyError("No rewrite could be scored. Run it again, or name another model with --writer.")
    elif apply and found.fell_back:
        failure = Refusal("The rewrite gets fewer held-out queries right, so the file was left alone.")
    elif apply and skill.read().description != skill.description:
        failure = Refusal("The description was edited meanwhile, so the file was left alone. Run it again.")
    if applied := apply and found.changed and not failure:
        description = scalar(found.best.description)
        write_atomically(skill.file, with_field(read_bytes(skill.file), skill.file, "description", description))
    if as_json:
        output.as_json(saved | {"applied": applied, "folder": str(results.folder)})
    else:
        _show(saved)
        if applied:
            output.say(f"Wrote it to {output.short_path(skill.file)}.")
        elif found.fell_back and not failure:
            output.say("The rewrite gets fewer of these right, so keep the present description.")
        elif found.changed and not failure:
            output.say("Nothing was changed. Run it again with --apply to write this description.")
        shared.point_to(results.folder, out)
    if failure:
        raise failure


def _show(result: dict[str, Any]) -> None:
    held_out = result["held_out"]
    if result["changed"]:
        output.say(f"- {one_line(result['original'])}", fg="red")
        output.say(f"+ {result['description']}", fg="green")
    elif rewrites := result["history"][1:]:
        scored = sum(not attempt["error"] for attempt in rewrites)
        output.say(f"The description stands: {counted(scored, 'rewrite')} could be scored, and none was chosen.")
    else:
        output.say("The description gets every query of the choosing split right, so it stands.")
    moments = ["before", "after"] if result["changed"] else ["before"]
    if any(held_out[moment]["undecided"] for moment in moments):
        return
    output.say(f"\nOn {counted(len(held_out['before']['queries']), 'request')} held out, which played no part:")
    rows = [
        (label, *(f"{wording.rate(held_out[when][key])}, {wording.interval(held_out[when][key])}" for when in moments))
        for label, key in (("recall", "recall"), ("false triggers", "false_triggers"))
    ]
    output.table(["", *(moments if result["changed"] else ["now"])], rows)
    if held_out["verdict"]:
        difference = wording.difference("pass_rate", held_out["difference"])
        output.say(f"Right verdicts {difference}: {held_out['verdict']}.", bold=True)
