"""Writing safe fixes back. The encoding, the byte order mark, the line ends and every other byte stay."""

import codecs
import re
from bisect import bisect_left

from deftly.check.lint.edits import apply
from deftly.check.lint.linter import RULES, Options, examine, read_source
from deftly.check.lint.rule import Edit, Fix
from deftly.files import read_bytes, write_atomically
from deftly.skill import Skill

_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_MAX_FIXES = 200


def fix_skill(skill: Skill, options: Options = Options()) -> int:  # noqa: B008
    """Apply every safe fix to a skill's file, and give their number."""
    severities = {code: level for code, level in options.severities(skill.name).items() if RULES[code].fixes}
    data = read_bytes(skill.file)
    # One at a time, since each was proved safe on the text as it stood.
    count = 0
    while count < _MAX_FIXES:
        source = read_source(skill, data)
        fix = next((fix for _, fix in examine(source, severities) if fix), None)
        if not fix:
            break
        encoding = _ENCODINGS.get(source.mark, "utf-8")
        stored = data[len(source.mark) :].decode(encoding)
        data = source.mark + apply(stored, _as_stored(fix, stored)).encode(encoding)
        count += 1
    if count:
        write_atomically(skill.file, data)
    return count


def _as_stored(fix: Fix, stored: str) -> Fix:
    """From offsets into text with LF line ends to offsets into the same text with its own."""
    pairs = [found.start() - before for before, found in enumerate(re.finditer("\r\n", stored))]
    return tuple(
        Edit(start + bisect_left(pairs, start), end + bisect_left(pairs, end), text) for start, end, text in fix
    )
