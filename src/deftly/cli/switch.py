from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import click

from deftly import Library, Refusal, Skill
from deftly.cli import output
from deftly.cli.options import find_skill, json_option, library_options
from deftly.diagnostics import BadFile
from deftly.files import read_json
from deftly.library.settings import Visibility
from deftly.library.settings_file import Place, edit_settings, settings_path

_STATES: dict[str, Visibility] = {
    "on": "on",
    "name-only": "name-only",
    "user-only": "user-invocable-only",
    "off": "off",
}


@click.command(
    "switch",
    epilog=output.examples(
        "deftly switch pdf off", "deftly switch pdf name-only --scope project", "deftly switch pdf on"
    ),
)
@click.argument("name", metavar="SKILL")
@click.argument("state", type=click.Choice(list(_STATES), case_sensitive=False))
@click.option(
    "--scope",
    type=click.Choice(get_args(Place)),
    help="Whose settings to change: yours everywhere, the project's shared ones, or yours in this project."
    "  [default: local for a project's skill, else personal]",
)
@library_options
@json_option
def command(library: Library, name: str, state: str, scope: Place | None, as_json: bool) -> None:
    """Switch a skill off, or to name-only, without editing it.

    Sets `skillOverrides` in Claude Code's settings, which deftly and Claude Code both follow. With name-only the
    model sees no description; with user-only it sees nothing, and /name still works.
    """
    skill, wanted = find_skill(library, name), _STATES[state]
    path = settings_path(library.root, scope or _usual_place(library, skill))
    # Taking the entry out is the tidier way to say `on`, but it cannot undo an entry in another file.
    changed = _override(library, path, skill, None if wanted == "on" else wanted)
    if wanted == "on" and _setting(library, skill) != "on":
        changed |= _override(library, path, skill, wanted)
    if (actual := _setting(library, skill)) != wanted:
        raise Refusal(
            f"{output.short_path(path)} now says {wanted}, but {skill.name} stays {actual}: another settings file wins."
            " Switch it there with --scope, or run `deftly trust` to let this project's settings loosen yours."
        )
    if as_json:
        output.as_json({"name": skill.name, "state": state, "settings": str(path), "changed": changed})
    elif changed:
        output.say(f"{skill.name} is now {state}, in {output.short_path(path)}.")
    else:
        output.say(f"{skill.name} is already {state}.")
    if skill.user_only and wanted in ("on", "name-only"):
        output.note("The skill itself says that it is user-only, and no setting undoes that.")
    if skill.origin.plugin and wanted != "on":
        output.note("This holds in deftly. Claude Code ignores it for a plugin's skills: disable the plugin there.")


def _usual_place(library: Library, skill: Skill) -> Place:
    """Never the shared file. Where the user has switched the skill before, that entry is the one to change."""
    for place in ("local", "personal"):
        with suppress(BadFile, KeyError, TypeError):
            if skill.name in read_json(settings_path(library.root, place))["skillOverrides"]:
                return place
    return "local" if skill.origin.scope != "personal" and skill.path.is_relative_to(library.root) else "personal"


def _setting(library: Library, skill: Skill) -> Visibility:
    return library.lines.visibility(skill._replace(user_only=False))


def _override(library: Library, path: Path, skill: Skill, value: Visibility | None) -> bool:
    def change(settings: dict[str, Any]) -> None:
        overrides = settings.get("skillOverrides") or {}
        if not isinstance(overrides, dict):
            raise BadFile("invalid-setting", str(path), 1, "`skillOverrides` must be a JSON object. Correct it.")
        if value:
            settings["skillOverrides"] = overrides | {skill.name: value}
        elif overrides.pop(skill.name, None) is not None and not overrides:
            del settings["skillOverrides"]

    changed = edit_settings(path, change)
    library.refresh()
    return changed
