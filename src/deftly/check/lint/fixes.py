"""Writing safe fixes back. The encoding, the byte order mark, the line ends and every other byte stay."""

from deftly.check.lint.linter import RULES, Options, examine, read_source
from deftly.files import read_bytes, write_atomically
from deftly.skill import Skill
from deftly.skill.editing import edited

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
        data = edited(data, fix)
        count += 1
    if count:
        write_atomically(skill.file, data)
    return count
