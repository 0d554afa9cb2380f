"""Questions that only the user can answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from deftly.conversation import Ruling
from deftly.skill import Skill


@dataclass(frozen=True)
class MayRun:
    ruling: Ruling
    unconfined: str = ""
    """For a command that would run outside any sandbox: why none can start."""


@dataclass(frozen=True)
class MayInstall:
    skill: Skill
    packages: tuple[str, ...]


Question = MayRun | MayInstall
Approve = Callable[[Question], Awaitable[bool]]


async def approve_confined(question: Question) -> bool:
    """For unattended runs: yes to any call that the sandbox or the project bounds contain, and to nothing else."""
    if not isinstance(question, MayRun) or question.unconfined or question.ruling.insisted:
        return False
    return question.ruling.tool in ("Write", "Edit", "Bash")
