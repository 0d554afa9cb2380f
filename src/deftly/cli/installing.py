"""What `add`, `update`, `sync` and `remove` share."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import wrap
from typing import TYPE_CHECKING, Any

import click

from deftly import Refusal
from deftly.cli import output
from deftly.cli.options import confirm
from deftly.text import one_line

if TYPE_CHECKING:
    from deftly.check.scan import Scan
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


def apply(installer: "Installer", changes: Sequence["Change"], question: str | None, yes: bool, as_json: bool) -> None:
    """Show the changes, ask, and make them. With no `question` there is no consent, so the skills go in untrusted."""
    from deftly.install.installer import require_harmless, unread

    _review(changes)
    in_person = not yes and sys.stdin.isatty()
    try:
        require_harmless(changes, allow_incomplete=in_person)
        if (names := unread(changes)) or question:
            warning = f"{', '.join(names)} could not be scanned in full. " if names else ""
            confirm(warning + (question or "Go ahead?"), yes)
    except Refusal:
        if as_json:
            output.as_json({"refused": changes_json(changes)})
        raise
    installer.apply(changes, consented=question is not None, allow_incomplete=in_person)


def _review(changes: Sequence["Change"]) -> None:
    """What each skill can do, or for one that is installed, what changes. The worst come last, by the question."""
    from deftly.cli.scan import summarise
    from deftly.install.tree import differences

    scans = [(c, c.scan) for c in changes if c.scan and (c.files is not None or c.scan.verdict != "clean")]
    plain = [c.name for c, scan in scans if not (scan.capabilities or scan.findings or c.installed)]
    if len(plain) > 1:
        output.note(f"{len(plain):,} are clean, with no commands, hosts or grants found:", fg="green", bold=True)
        for line in wrap(one_line(", ".join(plain)), 78, break_on_hyphens=False):
            output.note(f"  {line}")
        scans = [(change, scan) for change, scan in scans if change.name not in plain]
    for change, scan in sorted(scans, key=lambda pair: _concern(pair[1])):
        if change.files is not None and change.installed is not None:
            for line in differences(change.installed, change.files, change.name):
                output.note(line, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))
        summarise(scan, change.name, since=change.installed_scan)


def _concern(scan: "Scan") -> tuple[bool, ...]:
    acts_unasked = any(each.kind in ("inline", "hook", "grant") for each in scan.capabilities)
    return scan.verdict == "hostile", scan.verdict == "incomplete", bool(scan.findings), acts_unasked


def changes_json(changes: Sequence["Change"]) -> list[dict[str, Any]]:
    from deftly.cli.scan import named_diagnostics
    from deftly.install.tree import differences

    described = []
    for change in changes:
        entry: dict[str, Any] = {"name": change.name, **(change.pin._asdict() if change.pin else {})}
        if change.scan:
            known = change.installed_scan.capabilities if change.installed_scan else frozenset()
            entry["verdict"] = change.scan.verdict
            entry["diagnostics"] = output.diagnostics_json(named_diagnostics(change.scan, change.name))
            entry["new_capabilities"] = [each._asdict() for each in sorted(change.scan.capabilities - known)]
        if change.files is not None and change.installed is not None:
            entry["diff"] = "\n".join(differences(change.installed, change.files, change.name))
        described.append(entry)
    return described
