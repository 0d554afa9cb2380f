"""What `add`, `update`, `sync` and `remove` share."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from deftly.cli import output
from deftly.cli.options import confirm

if TYPE_CHECKING:
    from deftly.install.installer import Change, Installer

user_option = click.option("--user", is_flag=True, help="Act on your personal skills, not the project's.")
force_option = click.option("--force", is_flag=True, help="Go ahead despite local edits. Your copy is kept aside.")


@contextmanager
def open_installer(user: bool) -> Iterator["Installer"]:
    from deftly.install.installer import Installer
    from deftly.install.site import Site

    site = Site.for_user() if user else Site.for_project()
    with Installer.open(site, lambda found: output.report([found]), output.progress) as installer:
        yield installer


def review(installer: "Installer", changes: Sequence["Change"]) -> None:
    """Show what each skill can do, or for one that is installed, what changes."""
    from deftly.cli.scan import summarise
    from deftly.install.tree import differences

    for change in changes:
        if change.files is not None and change.installed is not None:
            for line in differences(change.installed, change.files, change.name):
                output.note(line, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))
        if change.scan and (change.files is not None or change.scan.verdict != "clean"):
            summarise(change.scan, change.name, since=change.installed_scan)


def apply(installer: "Installer", changes: Sequence["Change"], question: str | None, yes: bool) -> None:
    """With no `question` there is no consent, so the skills go in untrusted."""
    from deftly.install.installer import require_harmless, with_verdict

    in_person = not yes and sys.stdin.isatty()
    require_harmless(changes, allow_incomplete=in_person)
    unread = with_verdict(changes, "incomplete")
    if question or unread:
        warning = f"{', '.join(unread)} could not be scanned in full. " if unread else ""
        confirm(warning + (question or "Go ahead?"), yes)
    installer.apply(changes, consented=question is not None, allow_incomplete=in_person)


def changes_json(changes: Sequence["Change"]) -> list[dict[str, Any]]:
    from deftly.install.tree import differences

    described = []
    for change in changes:
        entry: dict[str, Any] = {"name": change.name, **(change.pin._asdict() if change.pin else {})}
        if change.scan:
            known = change.installed_scan.capabilities if change.installed_scan else frozenset()
            entry["verdict"] = change.scan.verdict
            entry["new_capabilities"] = [each._asdict() for each in sorted(change.scan.capabilities - known)]
        if change.files is not None and change.installed is not None:
            entry["diff"] = "\n".join(differences(change.installed, change.files, change.name))
        described.append(entry)
    return described
