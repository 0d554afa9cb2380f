"""Telling a safe fix from any other, by trying it on the engine's own parser."""

from deftly.check.lint.rule import Finding, Fix
from deftly.diagnostics import BadFile
from deftly.skill import Document
from deftly.skill.document import parse_document
from deftly.skill.fields import TEXT_KEYS

MAX_FAULTS = 40
"""A header with more than this needs its author, and trying each fix on it would take long."""


def apply(text: str, fix: Fix) -> str:
    for edit in reversed(fix):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


def safe_fix(document: Document, code: str, finding: Finding) -> Fix | None:
    """The first fix after which the fault is gone, no other has come, and every value and the body read as before."""
    from_engine = any(found.code == code for found in document.diagnostics)
    for fix in finding.fixes if len(document.diagnostics) <= MAX_FAULTS else ():
        try:
            fixed = parse_document(apply(document.text, fix), document.path)
        except BadFile:
            continue
        before, after = ([found.code for found in each.diagnostics] for each in (document, fixed))
        no_worse = all(after.count(other) <= before.count(other) for other in after)
        cured = after.count(code) < before.count(code) or not from_engine
        if cured and no_worse and _reading(fixed) == _reading(document):
            return fix
    return None


def _reading(document: Document) -> tuple[dict[str, object], str]:
    values = {key: document.get(key) if key in TEXT_KEYS else value for key, value in document.header.items()}
    return values, document.body
