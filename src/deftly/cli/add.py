import shlex
from collections.abc import Sequence

import click

from deftly import Refusal
from deftly.cli import installing, output
from deftly.cli.options import json_option, yes_option
from deftly.text import counted


@click.command(
    "add",
    epilog=output.examples(
        "deftly add anthropics/skills --skill pdf",
        "deftly add git@example.com:team/skills.git --ref v2 --path office",
        "deftly add ./report.skill --user",
    ),
)
@click.argument("source")
@click.option("--skill", "-s", "names", multiple=True, metavar="NAME", help="Take only this skill. May repeat.")
@click.option("--without", multiple=True, metavar="NAME", help="Leave this skill out. May repeat.")
@click.option("--ref", metavar="REF", help="A branch, tag or commit. The default branch if not given.")
@click.option("--path", metavar="DIR", help="Look only in this subfolder of the source.")
@installing.user_option
@installing.force_option
@yes_option
@json_option
def command(
    source: str,
    names: Sequence[str],
    without: Sequence[str],
    ref: str | None,
    path: str | None,
    user: bool,
    force: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Scan someone's skills, then install and pin them.

    SOURCE is owner/repo, a git URL (which may end in #REF or #REF:DIR), a folder, or a .zip or .skill archive.
    Neither --yes nor --force overrides a hostile finding.
    """
    from deftly.install.installer import hostile
    from deftly.install.sources import parse_source

    parsed = parse_source(source, ref, path)
    with installing.open_installer(user) as installer:
        changes = installer.plan_add(parsed, names, without=without, force=force)
        try:
            installing.apply(installer, changes, f"Install and trust {counted(len(changes), 'skill')}?", yes, as_json)
        except Refusal as refusal:
            if 0 < len(refused := hostile(changes)) < len(changes):
                options = shlex.join(f"--without={name}" for name in refused)
                raise Refusal(f"{refusal} To take the others, pass {options}") from refusal
            raise
    if as_json:
        output.as_json({"added": installing.changes_json(changes), "lock": installer.site.lock})
    else:
        folder, lock = output.short_path(installer.site.skills), output.short_path(installer.site.lock)
        output.say(f"Installed {counted(len(changes), 'skill')} in {folder}, pinned in {lock}.")
