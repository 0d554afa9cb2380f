from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from deftly import Library, Refusal, Skill
from deftly.cli import output
from deftly.cli.options import complete_skill, find_skill, json_option, library_options, scope_option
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
        "deftly switch pdf docx off", "deftly switch pdf name-only --scope project", "deftly switch pdf on"
    ),
)
@click.argument("names", nargs=-1, required=True, metavar="SKILL...", shell_complete=complete_skill)
@click.argument("state", type=click.Choice(list(_STATES), case_sensitive=False))
@scope_option("local for a project's skill, else personal")
@library_options
@json_option
def command(library: Library, names: Sequence[str], state: str, scope: Place | None, as_json: bool) -> None:
    """Switch skills off, or to name-only, without editing them.

    Sets `skillOverrides` in Claude Code's settings, which deftly and Claude Code both follow. With name-only the
    model sees no description; with user-only it sees nothing, and /name still works.
    """
    wanted = _STATES[state]
    by_file: dict[Path, list[Skill]] = {}
    for skill in dict.fromkeys(_member(library, name) for name in names):
        by_file.setdefault(settings_path(library.root, scope or _usual_place(library, skill)), []).append(skill)
    results = []
    for path, skills in by_file.items():
        # Taking the entry out is the tidier way to say `on`, but it cannot undo an entry in another file.
        changed = _override(library, path, skills, None if wanted == "on" else wanted)
        if still_down := [skill for skill in skills if wanted == "on" and _setting(library, skill) != "on"]:
            changed |= _override(library, path, still_down, wanted)
        results += [(skill, path, skill.name in changed) for skill in skills]

    overruled = []
    for skill, path, is_new in results:
        shown = output.short_path(path)
        if (actual := _setting(library, skill)) != wanted:
            overruled.append(f"{shown} now says {wanted}, but {skill.name} stays {actual}: another settings file wins.")
        elif not as_json:
            output.say(f"{skill.name} is now {state}, in {shown}." if is_new else f"{skill.name} is already {state}.")
        if skill.user_only and wanted in ("on", "name-only"):
            output.note(f"{skill.name} itself says that it is user-only, and no setting undoes that.")
        if skill.origin.plugin and wanted != "on":
            output.note(f"Claude Code ignores this for {skill.name}, a plugin's skill: disable the plugin there.")
    if overruled:
        advice = "Switch it there with --scope, or run `deftly trust` to let this project's settings loosen yours."
        raise Refusal("\n".join([*overruled, advice]))
    if as_json:
        switched = [{"name": skill.name, "settings": str(path), "changed": is_new} for skill, path, is_new in results]
        output.as_json({"state": state, "skills": switched})


def _member(library: Library, name_or_path: str) -> Skill:
    """A setting goes by name, so for any other skill it would do nothing, or would switch a namesake."""
    skill = find_skill(library, name_or_path)
    if not any(other.file == skill.file for other in library.skills):
        raise Refusal(f"{name_or_path} is shadowed or outside the library, so nothing was changed. Give a name.")
    return skill


def _usual_place(library: Library, skill: Skill) -> Place:
    """Never the shared file. Where the user has switched the skill before, that entry is the one to change."""
    for place in ("local", "personal"):
        with suppress(BadFile, KeyError, TypeError):
            if skill.name in read_json(settings_path(library.root, place))["skillOverrides"]:
                return place
    return "local" if skill.origin.scope != "personal" and skill.path.is_relative_to(library.root) else "personal"


def _setting(library: Library, skill: Skill) -> Visibility:
    return library.lines.visibility(skill._replace(user_only=False))


def _override(library: Library, path: Path, skills: Sequence[Skill], value: Visibility | None) -> set[str]:
    """The names whose entry changed."""
    changed: set[str] = set()

    def change(settings: dict[str, Any]) -> None:
        overrides = settings.get("skillOverrides") or {}
        if not isinstance(overrides, dict):
            raise BadFile("invalid-setting", str(path), 1, "`skillOverrides` must be a JSON object. Correct it.")
        changed.update(skill.name for skill in skills if overrides.get(skill.name) != value)
        if value:
            settings["skillOverrides"] = overrides | {skill.name: value for skill in skills}
        elif kept := {name: entry for name, entry in overrides.items() if name not in changed}:
            settings["skillOverrides"] = kept
        elif changed:
            del settings["skillOverrides"]

    edit_settings(path, change)
    library.refresh()
    return changed
