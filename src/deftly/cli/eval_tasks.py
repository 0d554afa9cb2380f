import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from deftly import Library, Skill
from deftly.cli import output
from deftly.cli import trials as shared
from deftly.cli.options import complete_skill, find_skill, json_option, library_options, model_option, window_option
from deftly.evals import limits, wording
from deftly.text import one_line

if TYPE_CHECKING:
    from deftly.evals.versions import Version


@click.command(
    "tasks",
    epilog=output.examples(
        "deftly eval tasks pdf --model anthropic:sonnet",
        "deftly eval tasks pdf --model anthropic:sonnet --against HEAD~1 --blind",
        "deftly eval tasks pdf --model openai:local --judge anthropic:opus --task 2",
    ),
)
@click.argument("name", metavar="SKILL", shell_complete=complete_skill)
@model_option
@click.option("--judge", metavar="PROVIDER:NAME", help="The model that grades; --model by default.")
@click.option("--against", metavar="PATH|REV", help="Compare with this folder or git revision, not with no skill.")
@click.option("--blind", is_flag=True, help="Also have each pair of results compared blind, in both orders.")
@click.option("--task", "only", multiple=True, metavar="ID", help="Run only this task, by id or name. May repeat.")
@shared.count_option("--runs", limits.RUNS, "Runs of each task in each arm.")
@shared.count_option("--max-steps", limits.TASK_STEPS, "The most steps in one run.")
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
    judge: str | None,
    against: str | None,
    blind: bool,
    only: Sequence[str],
    runs: int,
    max_steps: int,
    files: Sequence[Path],
    out: Path | None,
    dry_run: bool,
    context_window: int,
    as_json: bool,
) -> None:
    """Run a skill's test tasks with it and without it.

    Status 1 if the skill does worse, or an assertion fails in half or more of its runs; status 2, and no score, if
    errors leave a task without a result.
    """
    from deftly.evals.grading import Judge, read_checks
    from deftly.evals.results import Results
    from deftly.evals.suite import read_tasks
    from deftly.evals.tasks import evaluate_tasks, task_trials
    from deftly.evals.versions import Version, links_left_behind, places_in, sources
    from deftly.evals.workspace import Conditions, shared_allowance
    from deftly.files import state_folder
    from deftly.shell import Shell

    skill = find_skill(library, name)
    tasks, results = read_tasks(skill, files, only), Results.of(skill, out)
    worker, grader = trials.model(model), trials.model(judge or model)
    answers = [*files, results.folder]
    new = Version.of(skill, skill.name, library.trust.covers(skill), places_in(skill, answers))
    old, old_sources = _older(library, skill, against, answers) if against else (None, [])
    if links := links_left_behind(skill):
        output.note(
            f"Runs will lack what these links lead to: {', '.join(links)}. Copy it into the skill.", fg="yellow"
        )
    if (own_model := skill.read().get("model")) not in ("", "inherit"):
        output.note(f"Both arms run on {worker.spec}, so the skill's `model: {own_model}` is ignored.", fg="yellow")
    shell = Shell(library)
    unconfined = "" if trials.scheduler else shell.unconfined
    if unconfined:
        output.note(f"The agent gets no Bash, because there is no sandbox. {unconfined}", fg="yellow")
    if missing := shell.missing_dependencies(skill):
        output.note(f"Scripts will lack {', '.join(missing)}. Run `deftly allow {name} --dependencies`.", fg="yellow")
    conditions = Conditions(
        worker,
        max_steps,
        context_window,
        sandboxed=not unconfined,
        allowance=shared_allowance(skill, trusted=new.trusted and (not old or old.trusted)),
        deny=library.settings.deny,
        shell_disabled=library.settings.shell_disabled,
        hidden=tuple(map(os.path.realpath, [*sources(skill), *old_sources, *answers, state_folder()])),
    )
    runner, planned = trials.runner(), task_trials(conditions, tasks, new, old, runs)
    judging = Judge(runner, grader, conditions, read_checks(skill, tasks))
    plan = judging.with_grading(runner.plan(trial for _, trial in planned), [run.task for run, _ in planned], blind)
    shared.announce(runner, plan, dry_run, as_json)
    report = shared.run(runner, lambda: evaluate_tasks(judging, planned, blind=blind))
    models = {"executor_model": worker.spec, "analyzer_model": grader.spec}
    folder, benchmark = results.save_tasks(skill, report, **models, against=against)
    if as_json:
        output.as_json(benchmark | {"trials": shared.account(runner), "folder": str(folder)})
    else:
        _show(benchmark)
        shared.point_to(folder, out)
    if report.undecided:
        raise shared.no_score(runner, f"no pair of results for {', '.join(task.name for task in report.undecided)}")
    if blind and not report.preference:
        raise shared.no_score(runner, "the blind comparison without a verdict")
    if runner.halted:
        output.note(runner.halted, fg="yellow")
    raise click.exceptions.Exit(1 if report.has_findings else 0)


def _older(library: Library, skill: Skill, against: str, answers: Sequence[Path]) -> "tuple[Version, list[Path]]":
    """Under the present name, so that the name is not what differs. With its sources, to hide."""
    import tempfile

    from deftly.evals.versions import Version, from_git, places_in, sources

    places = places_in(skill, answers)
    if os.path.exists(against):
        old = find_skill(library, os.path.abspath(against))
        return Version.of(old, skill.name, library.trust.covers(old), places + places_in(old, answers)), sources(old)
    with tempfile.TemporaryDirectory() as scratch:
        return Version.of(from_git(skill, against, Path(scratch)), skill.name, library.trust.covers(skill), places), []


def _show(benchmark: dict[str, Any]) -> None:
    summary, baseline = benchmark["run_summary"], benchmark["baseline"]
    for note in dict.fromkeys(note for run in benchmark["runs"] + benchmark["unscored_runs"] for note in run["notes"]):
        output.note(f"In a run: {one_line(note)}", fg="yellow")
    if not summary:
        return
    arms = ("with_skill", baseline)
    rows = [
        (
            label,
            *(wording.spread(measure, summary[arm][measure]) for arm in arms),
            wording.arms_difference(measure, benchmark),
        )
        for measure, label in wording.MEASURES.items()
        if measure in summary["with_skill"]
    ]
    output.table(["mean ± s.d.", *map(wording.ARMS.__getitem__, arms), "paired difference (95% interval)"], rows)
    if verdict := benchmark["verdict"]:
        output.say()
        output.say(wording.verdict(verdict, baseline), bold=True)
    if benchmark["comparisons"]:
        output.say(f"\nBlind: {wording.preference(benchmark)}")
        decided = {each["eval_id"]: each for each in reversed(benchmark["comparisons"]) if each.get("score")}
        for task in benchmark["evals"]:
            if each := decided.get(task["eval_id"]):
                winner = wording.ARMS[arms[each["score"] < 0]]
                output.say(one_line(f"  {task['eval_name']}, better {winner}: {each['reasons'][0]}"))
    if benchmark["notes"]:
        output.say()
    for note in benchmark["notes"]:
        output.say(f"- {one_line(note)}")
