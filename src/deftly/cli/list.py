import click

from deftly import Library, Skill
from deftly.cli import output
from deftly.cli.options import json_option, library_options, window_option
from deftly.library import Listing
from deftly.text import columns, counted


@click.command("list", epilog=output.examples("deftly list", "deftly list --skills ./skills --context-window 32000"))
@library_options
@window_option
@json_option
def command(library: Library, context_window: int, as_json: bool) -> None:
    """List every skill and how much of it the model sees."""
    listing = library.listing(context_window)
    named = {skill.name for skill in listing.named}
    seen = [(skill, _seen(library, listing, skill, skill.name in named)) for skill in library.skills]
    diagnostics = library.diagnostics + listing.diagnostics
    if as_json:
        skills = [
            {"name": skill.name, "description": skill.description, "path": skill.file, "seen": how}
            for skill, how in seen
        ]
        found = output.diagnostics_json(diagnostics)
        output.as_json({"listing": listing.text, "budget": listing.budget, "skills": skills, "diagnostics": found})
        return
    if seen:
        rows = [(skill.name, how, skill.description) for skill, how in seen]
        output.table(["skill", "the model sees", "description"], rows)
    else:
        places = ", ".join(output.short_path(origin.folder) for origin in library.origins[:4])
        output.note(f"No skills were found in {places}. A skill is a folder that holds a SKILL.md.")
    # The table already says which descriptions were dropped.
    output.report(found for found in diagnostics if found.code != "description-dropped")
    output.note(
        f"{counted(len(seen), 'skill')}, {len(listing.described):,} with a description in the listing,"
        f" which uses {columns(listing.text):,} of its {listing.budget:,} characters.",
        dim=True,
    )


def _seen(library: Library, listing: Listing, skill: Skill, named: bool) -> str:
    visibility = library.lines.visibility(skill)
    if skill.name in listing.described:
        return "description"
    if named:
        return "name (by setting)" if visibility == "name-only" else "name (over budget)"
    if library.is_offered(skill):
        return "when it matches"
    return {"off": "nothing (off)", "user-invocable-only": "nothing (user-only)"}.get(visibility, "nothing yet (paths)")
