from collections.abc import Sequence

import click

from deftly.cli import installing, output
from deftly.cli.options import complete_skill, json_option


@click.command("remove", epilog=output.examples("deftly remove pdf", "deftly remove pdf docx --user"))
@click.argument("names", nargs=-1, required=True, metavar="NAME...", shell_complete=complete_skill)
@installing.user_option
@installing.force_option
@json_option
def command(names: Sequence[str], user: bool, force: bool, as_json: bool) -> None:
    """Remove skills that deftly installed, and nothing else."""
    with installing.open_installer(user) as installer:
        changes = installer.plan_remove(names, force=force)
        installer.apply(changes, consented=False)
    removed = [change.name for change in changes]
    if as_json:
        output.as_json({"removed": removed})
    else:
        output.say(f"Removed {', '.join(removed)}.")
