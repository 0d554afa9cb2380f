"""`context: fork` and `agent`: who runs a skill apart from its caller, and how deep that may go."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from deftly.conversation import prompts
from deftly.conversation.invocation import Invocation
from deftly.diagnostics import BadFile, Diagnostic, Refusal
from deftly.files import claude_folder, is_within
from deftly.library import Catalog
from deftly.skill import Document, Rule, Skill, read_document
from deftly.skill.rules import parse_rules

MAX_DEPTH = 3


class Role(NamedTuple):
    """What `agent` names. It can take tools away, and never grants one."""

    name: str
    instructions: str = prompts.IN_FORK
    """For the system prompt."""
    tools: tuple[Rule, ...] | None = None
    """None means all of the caller's."""
    forbidden: tuple[Rule, ...] = ()
    model: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()

    def offers(self, tool: str) -> bool:
        def named(rules: Sequence[Rule]) -> bool:
            names = (rule.tool.lower() for rule in rules)
            return any(fnmatchcase(tool.lower(), name) or tool.lower().startswith(f"{name}__") for name in names)

        removed = named([rule for rule in self.forbidden if rule.pattern is None])
        return not removed and (self.tools is None or named(self.tools))


_GENERAL = Role("general-purpose")
_NO_CHANGES = (Rule("Write"), Rule("Edit"))
_BUILT_IN = (
    _GENERAL,
    Role("Explore", f"{prompts.EXPLORE}\n\n{prompts.IN_FORK}", forbidden=_NO_CHANGES),
    Role("Plan", f"{prompts.PLAN}\n\n{prompts.IN_FORK}", forbidden=_NO_CHANGES),
)


def check_nesting(skill: Skill, lineage: Sequence[str]) -> None:
    if skill.name in lineage:
        raise Refusal(f"You are already running inside {skill.name}. Follow its instructions yourself.")
    if len(lineage) >= MAX_DEPTH:
        raise Refusal(f"Forks nest {MAX_DEPTH} deep at most, so {skill.name} cannot start. Do the work yourself.")


def role_for(library: Catalog, invocation: Invocation) -> Role:
    skill, document = invocation.skill, invocation.document
    if not (wanted := document.get("agent")):
        return _GENERAL
    name = wanted.removeprefix(f"{skill.origin.plugin}:").casefold()
    for found in _definitions(library, skill, name):
        if name in (found.get("name").casefold(), Path(found.path).stem.casefold()):
            tools = parse_rules(found.header.get("tools")) if "tools" in found.header else None
            instructions = f"{found.body.strip()}\n\n{prompts.IN_FORK}"
            return Role(wanted, instructions, tools, found.disallowed_tools, found.get("model"))
    if role := next((role for role in _BUILT_IN if role.name.casefold() == name), None):
        return role
    message = f"There is no agent {wanted}, so general-purpose runs the skill. Define it in .claude/agents."
    unknown = Diagnostic("unknown-agent", "warning", skill.file, document.line_of("agent"), message)
    return _GENERAL._replace(diagnostics=(unknown,))


def _definitions(library: Catalog, skill: Skill, name: str) -> Iterator[Document]:
    """Agent files by precedence. A link out of a project or plugin could put any of the user's files in the prompt."""
    folders = [(library.project / ".claude", library.root), (library.root / ".claude", library.root)]
    places: list[tuple[Path, Path | None]] = [*folders, (claude_folder(), None)]
    if root := skill.origin.plugin_root:
        places.insert(0, (Path(root), Path(root)))
    for folder, boundary in places:
        for parent, _, files in os.walk(folder / "agents"):
            for path in sorted(Path(parent, file) for file in files if file.endswith(".md")):
                if boundary and not is_within(path, boundary):
                    continue
                if path.stem.casefold() == name:  # It may hold restrictions, so it has to be readable.
                    yield read_document(path)
                else:
                    with suppress(BadFile):
                        yield read_document(path)
