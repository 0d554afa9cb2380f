import click

from deftly import DeftlyError
from deftly.cli import installing, output
from deftly.cli.options import json_option, yes_option
from deftly.text import counted


@click.command("sync", epilog=output.examples("deftly sync", "deftly sync --user"))
@installing.user_option
@installing.force_option
@yes_option
@json_option
def command(user: bool, force: bool, yes: bool, as_json: bool) -> None:
    """Restore exactly what the lock file pins, or fail.

    The lock may be a stranger's, so its skills are scanned, and run nothing until `deftly trust`.
    """
    with installing.open_installer(user) as installer:
        if not installer.site.lock.exists():
            raise DeftlyError(
                f"There is no {output.short_path(installer.site.lock)} to restore. `deftly add` makes it."
            )
        changes = installer.plan_sync(force=force)
        installing.apply(installer, changes, None, yes, as_json)
    restored = [change for change in changes if change.files is not None]
    if as_json:
        output.as_json({"restored": installing.changes_json(restored)})
    else:
        output.say(f"Restored {counted(len(restored), 'skill')}; {len(changes) - len(restored):,} already matched.")
    if restored:
        output.note("Their commands, hooks and grants wait for `deftly trust`.", dim=True)
