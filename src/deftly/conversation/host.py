"""What a conversation needs in order to run things and judge tool calls. `deftly.shell.Shell` provides it."""

import threading
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal, Protocol

from deftly.skill import Rule, Skill
from deftly.skill.commands import Command

Verdict = Literal["allow", "ask", "deny"]


class Outcome(Protocol):
    @property
    def status(self) -> int: ...
    @property
    def stdout(self) -> str: ...
    @property
    def stderr(self) -> str: ...
    @property
    def timed_out(self) -> bool: ...
    @property
    def advice(self) -> str: ...


class Permissions(Protocol):
    def decide(self, tool: str, tool_input: Mapping[str, Any], /) -> tuple[Verdict, str]: ...


class Host(Protocol):
    @property
    def unconfined(self) -> str: ...

    def may_have_changed(self, skill: Skill, /) -> bool: ...

    def permissions(
        self, *, grants: Sequence[Rule], forbidden: Sequence[Rule], skills: Sequence[Skill]
    ) -> Permissions: ...

    def run_inline(
        self,
        skill: Skill,
        commands: Sequence[Command],
        grants: Sequence[Rule],
        forbidden: Sequence[Rule],
        /,
        *,
        stop: threading.Event,
    ) -> Sequence[str]: ...

    def run(
        self,
        script: str,
        /,
        *,
        skills: Sequence[Skill],
        timeout: float,
        stdin: str,
        variables: Mapping[str, str],
        readable: Sequence[str],
        merge: bool,
        stop: threading.Event,
    ) -> Outcome: ...


def decide(
    host: Host | None,
    tool: str,
    tool_input: Mapping[str, Any],
    grants: Sequence[Rule],
    forbidden: Sequence[Rule],
    skills: Sequence[Skill],
) -> tuple[Verdict, str]:
    """Only a host can read a rule's pattern. With none, a restriction covers its whole tool and a grant is void."""
    if host:
        return host.permissions(grants=grants, forbidden=forbidden, skills=skills).decide(tool, tool_input)
    if tool in ("Skill", "SkillSearch"):
        return "allow", "Loading a skill has checks of its own."
    for rule in forbidden:
        if fnmatchcase(tool.lower(), rule.tool.lower()):
            return "deny", f"An active skill disallows {rule} until the user's next message."
    return "ask", "The conversation has no shell to judge the call."
