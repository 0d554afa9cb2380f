"""Codex's side file, which has its own way to say that a skill is user-only."""

import re

from deftly.diagnostics import BadFile, Diagnostic
from deftly.files import read_text
from deftly.skill.restrictions import boolean

SIDECAR = "agents/openai.yaml"

# Matched as text, so that a slip elsewhere in the file cannot lift the restriction.
_POLICY = re.compile(r"""(?im)^[^#\n]*?allow[-_]?implicit[-_]?invocation["']?[ \t]*[:：=]\s*["']?(\w*)""")


def read_sidecar(path: str) -> tuple[bool, list[Diagnostic]]:
    """Whether the file makes its skill user-only. One that cannot be read does."""
    try:
        return any(not boolean(value) for value in _POLICY.findall(read_text(path))), []
    except BadFile as error:
        found = error.diagnostic
        return True, [found._replace(severity="warning", message=f"{found.message} Until then the skill is user-only.")]
