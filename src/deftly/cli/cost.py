from typing import TYPE_CHECKING

import click

from deftly import Library
from deftly.cli import output
from deftly.cli.options import json_option, library_options, window_option
from deftly.text import counted, estimate_tokens

if TYPE_CHECKING:
    from deftly.check.cost import Budget, Cost
    from deftly.hosts.mcp.client import Catalogue

_SHOWN = 20
_ORDERS = {"description": "resident_chars", "body": "body_chars", "files": "support_bytes"}


@click.command(
    "cost", epilog=output.examples("deftly cost", "deftly cost --sort body --all", "deftly cost --context-window 32000")
)
@click.option("--sort", type=click.Choice(list(_ORDERS)), default="description", help="Which tier orders the skills.")
@click.option("--all", "everything", is_flag=True, help=f"Show every skill, not the largest {_SHOWN}.")
@click.option("--mcp", is_flag=True, help="Start the servers in a trusted .mcp.json, and measure their tools too.")
@library_options
@window_option
@json_option
def command(library: Library, sort: str, everything: bool, mcp: bool, context_window: int, as_json: bool) -> None:
    """Measure each tier, for each skill and in total.

    Prints figures and names, never a skill's content or path, so the output is safe to share.
    """
    from deftly.check.cost import measure

    cost = measure(library, context_window, progress=output.progress)
    skills = sorted(cost.skills, key=lambda skill: -getattr(skill, _ORDERS[sort]))
    catalogues = _catalogues(library) if mcp else []
    if as_json:
        servers = {"mcp": list(map(vars, catalogues))} if mcp else {}
        output.as_json(cost.summary() | servers | {"per_skill": list(map(vars, skills))})
    else:
        shown = skills if everything else skills[:_SHOWN]
        rows = [
            (
                *(f"{size:,}" for size in (skill.resident_chars, skill.body_chars, skill.support_bytes)),
                skill.name + " (user-only)" * skill.user_only + " (over the cap)" * skill.over_cap,
            )
            for skill in shown
        ]
        if rows:
            output.table(["resident chars", "body chars", "file bytes", "skill"], rows, right=[0, 1, 2])
            output.say(f"… and {len(skills) - len(shown):,} more: --all shows them.\n" if shown != skills else "")
        _totals(cost, library.settings.description_cap)
        if mcp:
            _beside_listing(catalogues, library, context_window)
    # A diagnostic holds a path and may quote a header, so here they are only counted.
    if errors := sum(found.severity == "error" for found in library.diagnostics):
        output.note(f"{counted(errors, 'file')} could not be loaded or counted: `deftly doctor` says why.", dim=True)


def _totals(cost: "Cost", cap: int) -> None:
    total = cost.total
    tiers = [
        ("1 resident descriptions", f"{total('resident_chars'):,} chars", total("estimated_resident_tokens")),
        ("2 bodies", f"{total('body_chars'):,} chars", total("estimated_body_tokens")),
        ("3 supporting files", f"{total('support_bytes'):,} bytes", None),
    ]
    paid = [
        "always, if it fits",
        "when a skill loads",
        f"when read ({counted(total('support_files'), 'file')})",
    ]
    rows = [
        (tier, size, "" if tokens is None else f"~{tokens:,}", when)
        for (tier, size, tokens), when in zip(tiers, paid, strict=True)
    ]
    output.table(["tier", "size", "tokens (estimate)", "paid"], rows, right=[1, 2])
    output.say(
        f"\n{counted(len(cost.skills), 'skill')}: {total('user_only'):,} user-only,"
        f" {total('over_cap'):,} over the cap of {cap:,} characters."
        + (f" The bodies are {cost.body_ratio:,} times the resident tier." if cost.body_ratio else "")
    )
    output.say(f"\nThe listing's budget, for a window of {cost.context_window:,} tokens", bold=True)
    output.labelled(f"{'deftly':13}", _spent(cost.budget, "sent only when a request fits"))
    output.labelled(f"{'Claude Code':13}", _spent(cost.claude_code, "erased"))


def _catalogues(library: Library) -> "list[Catalogue]":
    import asyncio

    from deftly.cli.servers import open_servers

    async def ask() -> "list[Catalogue]":
        async with open_servers(library) as servers:
            return [server.catalogue for server in servers]

    return asyncio.run(ask())


def _beside_listing(catalogues: "list[Catalogue]", library: Library, context_window: int) -> None:
    listing = library.listing(context_window).text
    sizes = [("skills' listing", counted(len(library.offered()), "skill"), len(listing), estimate_tokens(listing))]
    sizes += [(f"MCP {c.server}", counted(c.tools, "tool"), c.chars, c.estimated_tokens) for c in catalogues]
    output.say()
    rows = [(name, holds, f"{chars:,}", f"~{tokens:,}") for name, holds, chars, tokens in sizes]
    output.table(["in every request", "for", "chars", "tokens (estimate)"], rows, right=[1, 2, 3])
    if not catalogues:
        output.note("No MCP server was started. They are read from the project's .mcp.json.")


def _spent(budget: "Budget", fate: str) -> str:
    text = f"{budget.used:,} of {budget.limit:,} characters"
    text += f" ({budget.used / budget.limit:.0%})" if budget.limit else ""
    text += f", {budget.bundled:,} of them for its own skills" if budget.bundled else ""
    return text + (f"; {counted(budget.undescribed, 'description')} {fate}" if budget.undescribed else "")
