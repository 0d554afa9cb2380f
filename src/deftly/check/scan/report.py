"""The result of scanning one skill."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from deftly.check.scan.rules import NOT_SCANNED
from deftly.diagnostics import Diagnostic

Kind = Literal["inline", "hook", "grant", "program", "host", "variable", "read", "write", "skimmed", "media"]
Verdict = Literal["clean", "hostile", "incomplete"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Capability(NamedTuple):
    """One thing that a skill can do. It holds no place, so two versions of a skill can be compared."""

    kind: Kind
    detail: str


class Finding(NamedTuple):
    diagnostic: Diagnostic
    file: str
    """From the skill's folder, with forward slashes."""
    fingerprint: str
    """Changes with the file's content. Empty where that could not be read, so the finding cannot be accepted."""


@dataclass(frozen=True)
class Scan:
    path: Path
    capabilities: frozenset[Capability]
    findings: tuple[Finding, ...]
    accepted: tuple[Finding, ...] = ()
    """Those that the baseline holds. They do not count towards the verdict."""

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [finding.diagnostic for finding in self.findings]

    @property
    def verdict(self) -> Verdict:
        if any(found.severity == "error" for found in self.diagnostics):
            return "hostile"
        return "incomplete" if any(found.code == NOT_SCANNED for found in self.diagnostics) else "clean"

    def as_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "verdict": self.verdict,
            "capabilities": by_kind(self.capabilities),
            "accepted": len(self.accepted),
        }


def by_kind(capabilities: frozenset[Capability]) -> dict[Kind, list[str]]:
    """What runs unasked comes first."""
    grouped = {kind: sorted(each.detail for each in capabilities if each.kind == kind) for kind in KINDS}
    return {kind: details for kind, details in grouped.items() if details}
