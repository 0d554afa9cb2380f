import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from deftly import Skill
from deftly.cli import output
from deftly.cli.options import confirm, json_option, open_library, skills_option, yes_option
from deftly.diagnostics import BadFile
from deftly.files import read_json
from deftly.hosts.mcp import config as mcp
from deftly.library import trust
from deftly.library.trust import Subject
from deftly.skill.commands import find_commands
from deftly.skill.rules import parse_rules
from deftly.text import counted, one_line

# Not part of any skill, but they too decide what runs.
_PROJECT_FILES = (mcp.FILE, ".claude/agents")


@click.command("trust", epilog=output.examples("deftly trust", "deftly trust --skills ./skills --yes"))
@skills_option
@click.option("--revoke", is_flag=True, help="Take the trust back.")
@yes_option
@json_option
def command(folders: Sequence[str], revoke: bool, yes: bool, as_json: bool) -> None:
    """Let this project's skills, as they are now, run commands.

    Shows what each would be allowed to do, and asks. Trust in a skill or a settings file lapses when it changes.
    """
    library = open_library(folders, trust=True)
    skills: dict[Subject, list[Skill]] = {}
    for skill in library.skills:
        skills.setdefault(Subject.of(skill), []).append(skill)
    personal = {subject for subject, (skill, *_) in skills.items() if skill.origin.scope == "personal"}
    subjects = [subject for subject in skills if subject not in personal]
    # Naming some folders says nothing of the project that one happens to stand in.
    subjects += (subject for subject in library.trust.asked if subject.is_link or not folders)
    if not folders:
        others = (folder / name for folder in (library.root, library.project) for name in _PROJECT_FILES)
        subjects += map(Subject.at, filter(os.path.exists, others))
    if revoke:
        changed = list(dict.fromkeys(trust.recorded(subjects)))
        trust.revoke(changed)
    else:
        # Of the personal skills, only the installed ones have a trust that can lapse.
        digests = trust.pending([*subjects, *trust.recorded(personal)])
        changed = list(digests)
        for subject in changed:
            _describe(subject, skills.get(subject, []))
        if changed:
            confirm(f"Trust {counted(len(changed), 'item')}?", yes)
            trust.grant(digests)
    if as_json:
        output.as_json({"revoked" if revoke else "trusted": [subject.path for subject in changed]})
    elif changed or revoke:
        output.say(f"{'No longer trusted' if revoke else 'Trusted'}: {counted(len(changed), 'item')}.")
    else:
        output.say("Nothing here is waiting for trust.")


def _describe(subject: Subject, skills: Sequence[Skill]) -> None:
    target = f" -> {os.path.realpath(subject.path)}" if subject.is_link else ""
    output.note(one_line(output.short_path(subject.path) + target), bold=True)
    if os.path.basename(subject.path) == mcp.FILE:
        with suppress(BadFile):  # Nothing in it can start, and `run` says why.
            for name, server in mcp.declared(Path(subject.path)).items():
                output.note(one_line(f"  starts, with no sandbox: {name} {server}"))
    elif os.path.basename(subject.path).startswith("settings.") and not skills:
        with suppress(BadFile, AttributeError):  # A broken file allows nothing, and `list` says why.
            if rules := parse_rules(read_json(subject.path).get("permissions", {}).get("allow")):
                output.note(f"  allows unasked: {one_line(', '.join(map(str, rules)))}")
    for skill in skills:
        document = skill.read()
        for site in find_commands(document.body):
            if site.live:
                script = document.body[site.script_start : site.script_end].strip()
                output.note("  runs on loading: " + script.replace("\n", "\n    "))
        if document.allowed_tools:
            output.note(f"  uses unasked: {one_line(', '.join(map(str, document.allowed_tools)))}")
        if hooks := document.header.get("hooks"):
            output.note(f"  hooks: {one_line(str(hooks))}")
