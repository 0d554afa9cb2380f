"""What a skill can do, and what in it looks hostile. Nothing is run and nothing is fetched."""

from deftly.check.scan.baseline import Baseline
from deftly.check.scan.report import Capability, Scan
from deftly.check.scan.rules import RULES
from deftly.check.scan.scanner import scan_skill
from deftly.check.scan.selection import scan_selection

__all__ = ["RULES", "Baseline", "Capability", "Scan", "scan_selection", "scan_skill"]
