"""Findings that the user has looked at and accepted.

No baseline is ever discovered: it is the user's own, or a file that the user names. So none can arrive with a skill.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from deftly.check.scan.report import Scan
from deftly.diagnostics import BadFile, DeftlyError
from deftly.files import StrPath, is_within, read_json, state_folder, write_atomically

FORMAT_VERSION = 1


class Baseline:
    def __init__(self, file: Path, accepted: dict[str, str]) -> None:
        self.file = file
        self._accepted = accepted

    @classmethod
    def load(cls, file: StrPath | None = None) -> "Baseline":
        """The user's own, unless `file` names another. One that does not exist yet is empty."""
        path = Path(file) if file else state_folder() / "baseline.json"
        return cls(path, _read(path))

    def apply(self, scan: Scan) -> Scan:
        """Set aside the findings that have been accepted."""
        accepted = tuple(each for each in scan.findings if each.fingerprint and each.fingerprint in self._accepted)
        remaining = tuple(
            each for each in scan.findings if not (each.fingerprint and each.fingerprint in self._accepted)
        )
        return replace(scan, findings=remaining, accepted=scan.accepted + accepted)

    def check_outside(self, folder: Path) -> None:
        if self._accepted and (is_within(self.file, folder) or is_within(self.file.absolute().parent, folder)):
            raise DeftlyError(_inside(self.file, folder))

    def accept(self, scans: Iterable[Scan]) -> int:
        """Record the errors and warnings of `scans`, and say how many there were."""
        import json

        from filelock import FileLock

        new = {}
        for scan in scans:
            if is_within(self.file, scan.path):
                raise DeftlyError(_inside(self.file, scan.path))
            for found, file, fingerprint in scan.findings:
                if fingerprint and found.severity != "info":
                    new[fingerprint] = f"{scan.path.name}/{file}:{found.line}: {found.code}"
        state_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(state_folder() / "baseline.lock"):
            self._accepted = _read(self.file) | new
            entries = dict(sorted(self._accepted.items(), key=lambda entry: entry[::-1]))
            record = json.dumps({"version": FORMAT_VERSION, "accepted": entries}, indent=2)
            write_atomically(self.file, f"{record}\n".encode())
        return len(new)


def _inside(file: Path, folder: Path) -> str:
    return f"The baseline {file} is inside {folder}, and a skill cannot accept its own findings. Keep it elsewhere."


def _read(file: Path) -> dict[str, str]:
    if not os.path.lexists(file):
        return {}
    match read_json(file):
        case {"version": version, "accepted": dict(accepted)} if version == FORMAT_VERSION:
            return {fingerprint: str(label) for fingerprint, label in accepted.items()}
    message = "This is not a baseline that this deftly can read. Upgrade deftly, or delete it and accept again."
    raise BadFile("baseline-unreadable", str(file), 1, message)
