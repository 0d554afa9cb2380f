from pathlib import Path

import click

from deftly.cli import output
from deftly.cli import trials as shared
from deftly.cli.options import json_option, model_option


@click.command(
    "new",
    epilog=output.examples(
        "deftly new release-notes",
        'deftly new release-notes --about "notes from merged pull requests" --model anthropic:sonnet',
    ),
)
@click.argument("name")
@click.option(
    "--about", default="", metavar="TEXT", help="What the skill is for. With a model, it is drafted from this."
)
@model_option
@click.option(
    "--skills",
    "parent",
    type=click.Path(file_okay=False, path_type=Path),
    default=".claude/skills",
    show_default=True,
    metavar="DIR",
    help="The folder of skills to create it in.",
)
@json_option
def command(name: str, about: str, model: str | None, parent: Path, as_json: bool) -> None:
    """Start a skill, with its trigger queries and test tasks."""
    from deftly.check.lint import lint_skill
    from deftly.evals.scaffold import check_name, create, frame

    parent = parent.expanduser().absolute()
    check_name(name, parent)
    if drafted := bool(about.strip() and model):
        from deftly.evals.drafting import draft

        trials = shared.Trials(fresh=True)
        writer, runner = trials.model(model), trials.runner()
        output.note(f"Drafting with {writer.spec}…", dim=True)
        files = shared.run(runner, lambda: draft(runner, writer, name, about))
    else:
        files = frame(name, about)
    folder = parent / name
    create(folder, files)
    diagnostics = lint_skill(folder)
    if as_json:
        found = output.diagnostics_json(diagnostics)
        output.as_json({"name": name, "path": str(folder), "files": [*files], "drafted": drafted, "diagnostics": found})
        return
    output.report(diagnostics)
    for file in files:
        output.say(output.short_path(folder / file))
    step = "Read the draft and correct it" if drafted else "Fill these in (--about and --model would draft them)"
    output.note(f"{step}, then run `deftly eval triggers {output.short_path(folder)} --offline`.", dim=True)
