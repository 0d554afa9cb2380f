"""Changing part of a skill's file. Its encoding, byte order mark, line ends and every other byte stay."""

import codecs
import json
import re
from bisect import bisect_left
from collections.abc import Sequence

from deftly.diagnostics import DeftlyError
from deftly.files import decode
from deftly.skill import yaml
from deftly.skill.document import Document, parse_document

_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be", codecs.BOM_UTF8: "utf-8"}


def edited(data: bytes, edits: Sequence[tuple[int, int, str]]) -> bytes:
    """`edits` are (start, end, text), in order, with offsets into the text as `Document` holds it."""
    mark = next((mark for mark in _ENCODINGS if data.startswith(mark)), b"")
    encoding = _ENCODINGS.get(mark, "utf-8")
    stored = data[len(mark) :].decode(encoding)
    pairs = [found.start() - before for before, found in enumerate(re.finditer("\r\n", stored))]
    line_end = found[0] if (found := re.search("\r\n?|\n", stored)) else "\n"
    for start, end, text in reversed(edits):
        start, end = start + bisect_left(pairs, start), end + bisect_left(pairs, end)
        stored = stored[:start] + text.replace("\n", line_end) + stored[end:]
    return mark + stored.encode(encoding)


def scalar(text: str) -> str:
    """One line of text as YAML: bare where every parser reads that as the same text, and otherwise quoted."""
    is_plain = " " in text and "#" not in text and text[0].isalpha() and yaml.load(f"key: {text}") == {"key": text}
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def with_field(data: bytes, path: str, key: str, value: str) -> bytes:
    """The file with one header field set to `value`, which is YAML on one line."""
    before = parse_document(decode(data, path), path)
    changed = edited(data, [_field_edit(before, key, value)])
    after = parse_document(decode(changed, path), path)
    if after.header != before.header | yaml.load(f"{key}: {value}") or after.body.strip() != before.body.strip():
        raise DeftlyError(f"{path}: `{key}` cannot be set without changing something else. Edit the header by hand.")
    return changed


def with_body(data: bytes, path: str, body: str) -> bytes:
    document = parse_document(decode(data, path), path)
    gap = "\n" if document.body_start and "\n" not in document.text[document.header_end + 1 :] else ""
    return edited(data, [(document.body_start, len(document.text), gap + body)])


def _field_edit(document: Document, key: str, value: str) -> tuple[int, int, str]:
    field = next((field for field in reversed(document.fields) if field.name == key), None)
    if field is None:
        line = f"{key}: {value}\n"
        return document.header_start, document.header_start, line if document.header_start else f"---\n{line}---\n"
    lines = list(field.lines)
    # Blank lines and comments after the value belong to whatever comes next.
    while len(lines) > 1 and (not lines[-1].strip() or lines[-1].startswith("#")):
        lines.pop()
    start = sum(len(line) + 1 for line in document.text.split("\n", field.line - 1)[:-1])
    note = re.search(r"[ \t]+#[ \t].*$", lines[0]) if len(lines) == 1 else None
    is_comment = note and field._replace(lines=[lines[0][: note.start()]]).as_typed() == field.as_typed()
    kept = len(note[0]) if note and is_comment else 0
    return start + field.value_column, start + len("\n".join(lines)) - kept, f" {value}"
