import click

from deftly import Library
from deftly.cli import output
from deftly.cli.options import json_option, library_options, number


@click.command("search", epilog=output.examples('deftly search "merge two PDFs"', 'deftly search "写周报" -k 3 --json'))
@click.argument("query")
@click.option("-k", type=number(1), default=10, show_default=True, metavar="N", help="How many to show.")
@click.option("--all", "everything", is_flag=True, help="Include the skills that the model is not offered.")
@library_options
@json_option
def command(library: Library, query: str, k: int, everything: bool, as_json: bool) -> None:
    """Rank the skills for a request."""
    matches = library.search(query, k, among=(lambda _: True) if everything else None)
    output.report_briefly(library.diagnostics)
    if as_json:
        found = [
            {"name": match.skill.name, "score": match.score, "description": match.skill.description}
            for match in matches
        ]
        output.as_json({"matches": found})
    elif matches:
        rows = [(f"{match.score:.2f}", match.skill.name, match.skill.description) for match in matches]
        output.table(["score", "skill", "description"], rows, right=[0])
    else:
        output.note("No skill matches that. Try other words.")
