"""Scanning all that some paths hold."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from deftly.check.scan.baseline import Baseline
from deftly.check.scan.report import Finding, Scan
from deftly.check.scan.rules import NOT_SCANNED
from deftly.check.scan.workers import Job, scan_all

if TYPE_CHECKING:
    from deftly.check.selection import Selection
    from deftly.library.discovery import Progress

# What discovery says of a place that it did not look into.
_NOT_SEARCHED = ("link-leaves-project", "too-deep")


def scan_selection(selection: "Selection", baseline: Baseline, progress: "Progress | None" = None) -> Iterator[Scan]:
    """Each skill, then each plugin's other files, then an incomplete scan for whatever discovery could not enter."""
    paths = dict.fromkeys(skill.path if skill.is_command else skill.folder for skill in selection.skills)
    missed = [found for found in selection.diagnostics if found.severity == "error" or found.code in _NOT_SEARCHED]
    paths |= dict.fromkeys(Path(found.path).parent for found in missed if Path(found.path).name.lower() == "skill.md")
    plugins = dict.fromkeys(Path(root) for skill in selection.skills if (root := skill.origin.plugin_root))
    scanned = paths | plugins
    jobs = (Job(path, () if path in paths else scanned.keys() - {path, *path.parents}) for path in scanned)
    for done, scan in enumerate(scan_all(jobs, len(scanned), baseline), 1):
        if progress:
            progress("Scanning", done, len(scanned))
        yield scan
    for found in missed:
        path = Path(found.path)
        if path not in scanned and scanned.keys().isdisjoint(path.parents):
            unread = found._replace(code=NOT_SCANNED, severity="warning")
            yield Scan(path, frozenset(), (Finding(unread, "", ""),))
