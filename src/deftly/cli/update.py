from collections.abc import Sequence

import click

from deftly.cli import installing, output
from deftly.cli.options import complete_skill, json_option, yes_option
from deftly.text import counted


@click.command("update", epilog=output.examples("deftly update", "deftly update pdf --yes"))
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=complete_skill)
@installing.user_option
@installing.force_option
@yes_option
@json_option
def command(names: Sequence[str], user: bool, force: bool, yes: bool, as_json: bool) -> None:
    """Bring installed skills up to date, keeping your edits.

    Shows the diff and any new capability, scans again, and asks.
    """
    with installing.open_installer(user) as installer:
        if changes := installer.plan_update(names, force=force):
            installing.apply(installer, changes, f"Update and trust {counted(len(changes), 'skill')}?", yes, as_json)
    if as_json:
        output.as_json({"updated": installing.changes_json(changes)})
    elif changes:
        output.say(f"Updated {', '.join(change.name for change in changes)}.")
    else:
        output.say("Everything is up to date." if installer.lock else "Nothing is installed here. See `deftly add`.")
