from collections.abc import Sequence
from pathlib import Path

import click

from deftly import Library, Refusal
from deftly.cli import output
from deftly.cli.options import complete_skill, find_skill, json_option, library_options
from deftly.files import write_atomically
from deftly.text import counted


@click.command("pack", epilog=output.examples("deftly pack ./skills/report", "deftly pack report -o dist/report.zip"))
@click.argument("name", metavar="[SKILL]", default=".", shell_complete=complete_skill)
@click.option("--output", "-o", "target", type=click.Path(path_type=Path), help="The archive; NAME.skill by default.")
@click.option("--ignore", multiple=True, metavar="RULES", help="Skip these lint rules. May repeat.")
@library_options
@json_option
def command(library: Library, name: str, target: Path | None, ignore: Sequence[str], as_json: bool) -> None:
    """Make a reproducible archive of a skill that passes lint.

    Secrets, caches and what the skill's .gitignore lists are left out. SKILL is the current folder by default.
    """
    from deftly.check.lint import config
    from deftly.install.pack import pack

    skill = find_skill(library, name)
    if skill.is_command:
        raise Refusal(f"{skill.name} is a command file. Move it to a folder, as SKILL.md, to pack it.")
    options = config.read_options(Path.cwd())
    options = options._replace(ignore={*options.ignore, *config.rule_codes(ignore, "--ignore")})
    default = f"{skill.folder.name}.skill"
    target = target / default if target and target.is_dir() else target or Path(default)
    packed = pack(skill.folder, options, target)
    output.report(packed.diagnostics)
    if packed.archive is not None:
        write_atomically(target, packed.archive)
    if as_json:
        found = output.diagnostics_json(packed.diagnostics)
        output.as_json({"archive": target if packed.archive else None, "files": packed.files, "diagnostics": found})
    elif packed.archive is not None:
        output.say(f"Packed {counted(len(packed.files), 'file')} into {target} ({len(packed.archive):,} bytes).")
    if packed.archive is None:
        raise Refusal("Nothing was packed. Fix the findings above, or skip a lint rule with --ignore.")
