"""Scanning a skill from end to end."""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from deftly.check.scan.baseline import Baseline
from deftly.check.scan.contents import read_file
from deftly.check.scan.evidence import MAX_SECONDS, Site
from deftly.check.scan.inventory import Inventory
from deftly.check.scan.report import Finding, Scan
from deftly.check.scan.rules import NOT_SCANNED, RULES
from deftly.diagnostics import Diagnostic
from deftly.files import StrPath


def scan_skill(path: StrPath, baseline: Baseline | None = None, *, skip: Collection[Path] = ()) -> Scan:
    """Scan a skill's folder, but for what is in `skip`, or a command's file. The baseline defaults to the user's."""
    path = Path(os.path.abspath(path))
    baseline = baseline or Baseline.load()
    baseline.check_outside(path)
    is_folder = path.is_dir()
    folder = path if is_folder else path.parent
    inventory = Inventory(folder)
    if is_folder:
        inventory.take_folder(skip)
    else:
        inventory.take(path, follow=True)
    evidence = inventory.evidence
    main = [name for name in evidence.texts if name.lower() == "skill.md" or not is_folder]
    evidence.prose = "\n".join(evidence.texts[name] for name in main)
    for name in sorted(evidence.texts, key=lambda name: name not in main):
        site = Site(evidence, name)
        try:
            evidence.check_time()
            read_file(site, is_main=name in main)
        except TimeoutError:
            site.report(NOT_SCANNED, f"The skill's {MAX_SECONDS} seconds ran out before this was read to its end.")
        except Exception as error:  # A file made to trip up a reader must not stop the scan, nor pass for clean.
            why = "it is nested too deeply" if isinstance(error, RecursionError) else repr(error)
            site.report(NOT_SCANNED, f"This could not be followed to its end: {why}.")

    findings = []
    for (file, line, code), message in sorted(evidence.conclusions().items()):
        on_disk, packed, entry = file.partition("!")
        where = (str(folder / on_disk), 1) if packed and on_disk in evidence.opaque else (str(folder / file), line)
        message = f"In {entry.lstrip('!/')}: {message}" if where[0] != str(folder / file) else message
        rule, digest = RULES[code], inventory.digest(file)
        fingerprint = digest and hashlib.sha256(os.fsencode(f"{code}\0{file}\0{line}\0{message}\0{digest}")).hexdigest()
        findings.append(Finding(Diagnostic(code, rule.severity, *where, message, help=rule.help), file, fingerprint))
    return baseline.apply(Scan(path, frozenset(evidence.capabilities), tuple(findings)))
