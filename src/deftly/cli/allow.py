import os
import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import click

from deftly import Library, Skill
from deftly.cli import output
from deftly.cli.options import complete_skill, find_skill, json_option, open_library, skills_option
from deftly.text import one_line

if TYPE_CHECKING:
    from deftly.shell.allowances import Allowance


@click.command(
    "allow",
    epilog=output.examples(
        "deftly allow exporter --network --env EXPORT_TOKEN",
        "deftly allow slack-gif-creator --dependencies",
        "deftly allow exporter --revoke",
        "deftly allow",
    ),
)
@click.argument("name", metavar="[SKILL]", required=False, shell_complete=complete_skill)
@click.option("--network", is_flag=True, help="Let its commands use the network.")
@click.option("--read", multiple=True, metavar="PATH", help="Let them read this file or folder. May repeat.")
@click.option("--write", multiple=True, metavar="PATH", help="Let them change this file or folder. May repeat.")
@click.option("--env", "variables", multiple=True, metavar="NAME", help="Pass this variable on to them. May repeat.")
@click.option("--dependencies", is_flag=True, help="Install the Python packages that the skill declares.")
@click.option("--package", "packages", multiple=True, metavar="NAME", help="Install this package too. May repeat.")
@click.option("--revoke", is_flag=True, help="Take back what the other options name, or everything.")
@skills_option
@json_option
def command(
    name: str | None,
    network: bool,
    read: Sequence[str],
    write: Sequence[str],
    variables: tuple[str, ...],
    dependencies: bool,
    packages: tuple[str, ...],
    revoke: bool,
    folders: Sequence[str],
    as_json: bool,
) -> None:
    """Widen the sandbox for one skill, or show what is allowed.

    What you allow applies to that skill's commands while the skill is trusted. With no SKILL, lists every skill that
    has been allowed something.
    """
    from deftly.shell.allowances import Allowance, key_of, narrow, read_allowances

    named = Allowance(network, _real(read), _real(write), variables, packages)
    if name is None:
        if any(named) or dependencies or revoke:
            raise click.UsageError("Name the skill that this is for.")
        _show(read_allowances(), as_json)
        return
    # A skill that has been deleted can only be named by the path that the list shows.
    key = _real([name])[0]
    if not (revoke and key in read_allowances()):
        library = open_library(folders)
        skill = find_skill(library, name)
        key = key_of(skill)
        if not revoke:
            _widen(library, skill, named, dependencies)
    if revoke:
        agreed = read_allowances().get(key, Allowance()).packages
        named = named._replace(packages=agreed) if dependencies else named
        narrow(key, named if any(named) or dependencies else None)
    _show({key: read_allowances().get(key, Allowance())}, as_json)


def _widen(library: Library, skill: Skill, more: "Allowance", with_declared: bool) -> None:
    from deftly.shell import Shell
    from deftly.shell.allowances import check, widen
    from deftly.shell.dependencies import declared

    check(more)
    wanted = (*(declared(skill) if with_declared else ()), *more.packages)
    if wanted:
        output.note(f"Installing {one_line(', '.join(wanted))}")
        Shell(library).install_dependencies(skill, wanted)
    elif with_declared:
        output.note(f"{one_line(skill.name)} declares no packages. Name any that it needs with --package.")
    if any(more := more._replace(packages=())):
        widen(skill, more)
        if not library.trust.covers(skill):
            output.note(f"This applies once {one_line(skill.name)} is trusted: run `deftly trust`, or pass --trust.")


def _real(paths: Sequence[str]) -> tuple[str, ...]:
    return tuple(os.path.realpath(os.path.expanduser(path)) for path in paths)


def _show(allowances: Mapping[str, "Allowance"], as_json: bool) -> None:
    if as_json:
        output.as_json({"skills": [{"path": key, **each._asdict()} for key, each in allowances.items()]})
        return
    for key, allowance in allowances.items():
        output.say(one_line(f"{output.short_path(key)}: {shlex.join(allowance.options()) or 'nothing more'}"))
    if not allowances:
        output.say("No skill has been allowed more than the sandbox gives.")
