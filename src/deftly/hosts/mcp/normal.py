"""The skills extension takes only skills that follow the specification. This makes any skill into one."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from mcp.extensions.skills.catalog import SkillCatalog, SkillDefinition
from mcp.extensions.skills.types import is_skill_name

from deftly.conversation.prompts import NOT_RUN
from deftly.diagnostics import BadFile
from deftly.files import decode
from deftly.hosts.files import ENTRY
from deftly.library.trust import Trust
from deftly.skill import Document, Skill, yaml
from deftly.skill.commands import find_commands
from deftly.skill.document import parse_document
from deftly.text import shorten

MAX_DESCRIPTION_CHARS = 1024
_MAX_COMPATIBILITY_CHARS = 500
_RIGHTS = ("allowed-tools", "hooks")


class Normal(NamedTuple):
    content: bytes
    frontmatter: dict[str, Any]
    """What a client's own parser makes of `content`."""
    document: Document
    trusted: bool | None
    """None for a skill that has no grants, hooks or commands."""


def served_names(skills: Iterable[Skill]) -> dict[str, Skill]:
    """In order of name. A valid name is never taken from its skill, and every copy of a server agrees."""
    names, irregular = {}, []
    for skill in skills:
        if is_skill_name(skill.name):
            names[skill.name] = skill
        else:
            irregular.append(skill)
    for skill in sorted(irregular):
        letters = "".join(c for c in unicodedata.normalize("NFKD", skill.name) if not unicodedata.combining(c))
        name = "-".join(re.findall("[a-z0-9]+", letters.lower()))
        if not letters.isascii() and is_skill_name(skill.alias):
            name = skill.alias
        elif not letters.isascii() or not is_skill_name(name):
            name = _with_digest(name, skill)
        names.setdefault(_with_digest(name, skill) if name in names else name, skill)
    return dict(sorted(names.items()))


def normalise(skill: Skill, name: str, raw: bytes, trust: Trust) -> Normal:
    """The file itself if every host would read it as deftly does; otherwise the same skill, written afresh."""
    document = parse_document(decode(raw, skill.file), skill.file)
    body = document.body
    commands = [site for site in find_commands(body) if site.live]
    trusted = trust.covers(skill) if commands or any(map(document.header.get, _RIGHTS)) else None
    withheld = trusted is False
    if not withheld and not document.diagnostics:
        with suppress(ValueError):
            (entry,) = SkillCatalog({f"{name}/{ENTRY}": raw}).skills.values()
            return Normal(raw, entry.frontmatter, document, trusted)

    # The client may honour what an untrusted skill asks for, and cannot know that the user has not agreed to it.
    for site in reversed(commands) if withheld else ():
        body = body[: site.start] + NOT_RUN.format(reason="the skill is not trusted") + body[site.end :]
    try:
        fields = {key: value for key, value in _fields(document).items() if not (withheld and key in _RIGHTS)}
        description = shorten(document.description, MAX_DESCRIPTION_CHARS)
        header = SkillCatalog(SkillDefinition(name=name, description=description, instructions="", frontmatter=fields))
    except ValueError as error:
        message = f"The skills extension cannot carry this header ({error}). Simplify it."
        raise BadFile("not-served", skill.file, 1, message) from error
    (text,), (entry,) = header.files.values(), header.skills.values()
    return Normal(f"{str(text).rstrip()}\n\n{body}".encode(), entry.frontmatter, document, trusted)


def _fields(document: Document) -> dict[str, Any]:
    """The header less its name and description, in the types that the specification asks for."""
    fields = json.loads(json.dumps(yaml.plain(document.header)), parse_constant=str)
    metadata = fields.get("metadata")
    if metadata is not None and not isinstance(metadata, dict):
        metadata = {"value": metadata}
    specified = {
        "name": None,
        "description": None,
        "compatibility": shorten(document.get("compatibility"), _MAX_COMPATIBILITY_CHARS),
        "allowed-tools": " ".join(map(str, document.allowed_tools)),
        "disallowed-tools": " ".join(map(str, document.disallowed_tools)),
        "metadata": {
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for key, value in (metadata or {}).items()
        },
    }
    return {key: value for key, value in (fields | specified).items() if value or key not in specified}


def _with_digest(name: str, skill: Skill) -> str:
    return f"{name[:55].rstrip('-') or 'skill'}-{hashlib.sha256(skill.name.encode()).hexdigest()[:8]}"
