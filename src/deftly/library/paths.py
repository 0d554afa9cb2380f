"""The `paths` field: a skill that is offered only once a matching file has been touched."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

_BRACES = re.compile(r"\{([^{}]*)\}")
_MAX_EXPANSIONS = 1_000


def is_active(patterns: tuple[str, ...], touched: Collection[str]) -> bool:
    """`touched` holds paths from the project's top, with forward slashes. Patterns are as in .gitignore."""
    if not patterns or not touched:
        return not patterns
    from pathspec import GitIgnoreSpec

    lines = [
        line.removeprefix("./") for pattern in patterns for line in islice(expand_braces(pattern), _MAX_EXPANSIONS)
    ]
    try:
        return any(map(GitIgnoreSpec.from_lines(lines).match_file, touched))
    except (ValueError, re.error):  # A pattern that cannot be read matches nothing.
        return False


def expand_braces(pattern: str) -> Iterator[str]:
    if pattern.count("{") > 20 or not (found := _BRACES.search(pattern)):
        yield pattern
        return
    for choice in found[1].split(","):
        yield from expand_braces(pattern[: found.start()] + choice + pattern[found.end() :])
