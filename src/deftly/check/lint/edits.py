"""Telling a safe fix from any other, by trying it on the engine's own parser."""

from deftly.check.lint.rule import Finding, Fix
from deftly.diagnostics import BadFile
from deftly.skill import Document
from deftly.skill.document import parse_document


def apply(text: str, fix: Fix) -> str:
    for edit in reversed(fix):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


def safe_fix(document: Document, code: str, finding: Finding) -> Fix | None:
    """The first fix after which the fault is gone, no other has come, and every value and the body read as before."""
    from_engine = any(found.code == code for found in document.diagnostics)
    for fix in finding.fixes:
        try:
            fixed = parse_document(apply(document.text, fix), document.path)
        except BadFile:
            continue
        before, after = ([found.code for found in each.diagnostics] for each in (document, fixed))
        no_worse = all(after.count(other) <= before.count(other) for other in after)
        cured = after.count(code) < before.count(code) or not from_engine
        if cured and no_worse and (fixed.header, fixed.body) == (document.header, document.body):
            return fix
    return None
