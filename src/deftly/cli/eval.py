import click

from deftly.cli import eval_tasks, eval_triggers, output


@click.group(
    "eval",
    commands=[eval_triggers.command, eval_tasks.command],
    epilog=output.examples(
        "deftly eval triggers pdf --offline", "deftly eval tasks pdf --model anthropic:sonnet --against HEAD"
    ),
)
def command() -> None:
    """Measure whether a skill fires, and whether it helps."""
