"""`Shell`: a library's commands, from the question whether one may run to its output."""

import os
import shlex
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from deftly.diagnostics import DeftlyError, Diagnostic, Refusal
from deftly.files import StrPath
from deftly.library import Catalog
from deftly.library.trust import Subject
from deftly.shell import dependencies, git, prompts, readonly, sandbox, toolchains
from deftly.shell.allowances import Allowance, allowance_of, set_packages
from deftly.shell.binding import bind
from deftly.shell.needs import advise, needs_of
from deftly.shell.permissions import UNSPELLABLE, Permissions
from deftly.shell.process import Outcome, run_process
from deftly.shell.reach import Reach, is_still_there, real
from deftly.shell.storage import Storage
from deftly.shell.syntax import parse
from deftly.shell.variables import paths_named, variables_for
from deftly.skill import Rule, Skill
from deftly.skill.bundle import bundled_files
from deftly.skill.commands import Command
from deftly.text import one_line, shorten

TIMEOUT = 120.0
MAX_CONCURRENT = 16
# Each is a mount, and bubblewrap takes longer over every further one.
MAX_NESTED = 300
# Linux takes 128 KiB in one argument, and Windows 32,767 characters in all.
_LONGEST_ARGUMENT = 30_000


class Shell:
    """Safe to share between threads.

    Nothing under `hidden` can be seen by a sandboxed command or a file tool. An `allowance` holds for every command, in
    place of what the user has recorded for each skill.
    """

    def __init__(
        self,
        library: Catalog,
        *,
        hidden: Iterable[StrPath] = (),
        timeout: float = TIMEOUT,
        allowance: Allowance | None = None,
    ) -> None:
        self._library = library
        self._timeout = timeout
        self._fixed_allowance = allowance
        self._base = Reach.of(library.root, library.project, hidden)
        self._storage = Storage()
        self._busy: list[tuple[float, float]] = []
        self.diagnostics: list[Diagnostic] = []
        """One for each command of a body that ran with no sandbox and is not on the read-only list."""

    @property
    def unconfined(self) -> str:
        """Why commands run with no sandbox here. Empty if they have one."""
        return sandbox.why_unusable(self._bwrap)

    def permissions(
        self, grants: Sequence[Rule] = (), forbidden: Sequence[Rule] = (), skills: Sequence[Skill] = ()
    ) -> Permissions:
        """`skills` are those loaded, oldest first."""
        allowance = self._allowance(skills[-1] if skills else None)
        return Permissions(self._library.settings, self._reach(skills, allowance), grants, forbidden)

    def run_inline(
        self,
        skill: Skill,
        commands: Sequence[Command],
        grants: Sequence[Rule],
        forbidden: Sequence[Rule],
        *,
        stop: threading.Event | None = None,
    ) -> list[str]:
        """One output for each command of a body. Never asks, and runs none unless all may run."""
        permissions = self.permissions(grants, forbidden, [skill])
        scripts = [_permitted(skill, command, permissions) for command in commands]
        ended = _Following(stop)

        def output(command: Command, script: str) -> str:
            outcome = None if ended.is_set() else self.run(script, skills=[skill], stop=ended)
            warning = ""
            if outcome and self.unconfined and not readonly.changes_nothing(parse(script), self._base.project):
                warning = f"It ran with no sandbox, and could reach your files and the network: {self.unconfined}."
                message = f"{_named(command)} is not read-only. {warning}"
                self.diagnostics.append(Diagnostic("no-sandbox", "warning", skill.file, command.line, message))
            if stop and stop.is_set():
                raise Refusal(f"{_about(skill, command)} was interrupted, so the skill was not loaded.")
            if outcome and outcome.failed and not ended.is_set():
                ended.set()
                failure = f"{_about(skill, command)} failed, so the skill was not loaded. {warning}".rstrip()
                raise Refusal(f"{failure}\n{outcome.text}")
            return outcome.text if outcome else ""

        if len(commands) < 2:
            return list(map(output, commands, scripts))
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(MAX_CONCURRENT) as pool:
            try:
                return list(pool.map(output, commands, scripts))
            finally:
                ended.set()

    def run(
        self,
        script: str,
        *,
        skills: Sequence[Skill] = (),
        timeout: float | None = None,
        stdin: str | bytes | None = None,
        variables: Mapping[str, str] | None = None,
        readable: Sequence[StrPath] = (),
        merge: bool = True,
        stop: threading.Event | None = None,
    ) -> Outcome:
        """Runs a script that the caller has decided may run.

        It can read `readable` and all of `skills`. It gets what the user allowed for one of those: the last whose
        folder it names, or else the last.
        """
        if UNSPELLABLE.search(script):
            raise Refusal(prompts.UNSPELLABLE)
        owner = next((skill for skill in reversed(skills) if _names(script, skill)), skills[-1] if skills else None)
        allowance = self._allowance(owner)
        reach = self._reach(skills, allowance, readable)
        packages = dependencies.install(allowance.packages, reach) if allowance.packages else None
        passed = variables_for(allowance, packages, confined=not self.unconfined)
        start = partial(
            run_process,
            folder=reach.project,
            timeout=timeout or self._timeout,
            new_file=self._storage.new_file,
            stdin=stdin.encode(errors="replace") if isinstance(stdin, str) else stdin,
            merge=merge,
            stop=stop,
        )
        bash = [self._bash, "--noprofile", "--norc", "-c", self._within_limit(script)]
        restored: list[Path] = []
        began = time.time()
        if self._bwrap and not self.unconfined:
            programs = [*toolchains.program_folders(reach, packages), *paths_named(passed), *self._git.paths]
            frozen = readonly.changes_nothing(parse(script), reach.project)
            if not frozen:
                reach = reach._replace(also_closed=(*reach.also_closed, *filter(is_still_there, self._nested)))
            confinement = sandbox.Confinement(reach, self._storage.scratch(), programs, allowance.network, frozen)
            passed = self._git.variables | passed | dict(variables or {})
            with sandbox.confine(confinement, restored) as (arguments, report):
                outcome = start([self._bwrap, *arguments, "--", *bash], variables=passed, descriptors=[report])
            outcome = outcome._replace(sandboxed=True)
        else:
            outcome = start(bash, variables=(passed := passed | dict(variables or {})))
        self._busy.append((began, time.time()))
        if outcome.timed_out:
            return outcome._replace(advice=prompts.timed_out(timeout or self._timeout))
        if restored:
            return outcome._replace(failed=True, advice=prompts.closed([str(path) for path in restored]))
        if not outcome.failed or (outcome.status == 1 and _ends_in_grep(script)):
            return outcome._replace(failed=False)
        needs = needs_of(script, outcome, reach, allowance.network, passed)
        return outcome._replace(advice=advise(needs, owner, self._library.trust))

    async def run_async(self, script: str, **options: Any) -> Outcome:
        """As `run`. Cancelling the task ends the command, and waits until it has ended."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        stop = options.pop("stop", None) or threading.Event()
        # A thread of its own, because the loop's pool is small and a command holds a thread for as long as it runs.
        pool = ThreadPoolExecutor(1)
        running = asyncio.wrap_future(pool.submit(self.run, script, stop=stop, **options))
        pool.shutdown(wait=False)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            stop.set()
            await asyncio.wait([running])
            raise

    def may_have_changed(self, skill: Skill) -> bool:
        """Whether any of the skill's files was last changed while a command of this shell was running."""
        if not self._busy:
            return False
        top = Path(Subject.of(skill).path)
        statuses = [os.lstat(path) for path in (top, *bundled_files(top))]
        # On Windows, st_ctime is the time of creation.
        moments = {moment for status in statuses for moment in (status.st_ctime, status.st_mtime)}
        return any(began <= moment <= ended for began, ended in self._busy for moment in moments)

    def missing_dependencies(self, skill: Skill) -> tuple[str, ...]:
        """The packages that the skill declares and the user has not agreed to."""
        return dependencies.missing(skill)

    def install_dependencies(self, skill: Skill, requirements: Sequence[str] | None = None) -> None:
        """Call only with the user's consent, which this records. `requirements` are by default those declared."""
        if wanted := dependencies.declared(skill) if requirements is None else tuple(requirements):
            packages = dependencies.updated(allowance_of(skill).packages, wanted)
            dependencies.install(packages, self._base)
            set_packages(skill, packages)

    def _allowance(self, skill: Skill | None) -> Allowance:
        """Packages open nothing, so they alone do not wait for trust."""
        if self._fixed_allowance is not None:
            return self._fixed_allowance
        allowance = allowance_of(skill) if skill else Allowance()
        if skill and any(allowance._replace(packages=())) and not self._library.trust.covers(skill):
            return Allowance(packages=allowance.packages)
        return allowance

    def _reach(self, skills: Sequence[Skill], allowance: Allowance, more: Sequence[StrPath] = ()) -> Reach:
        # A folder that has since become a link is no longer the one that the user opened.
        read, write = (
            [path for path in map(Path, each) if real(path) == path] for each in (allowance.read, allowance.write)
        )
        own = [path for skill in skills for path in self._base.parts_of(skill)]
        readable = (*own, *read, *map(Path, more), self._storage.outputs)
        return self._base._replace(read_only=readable, writable=tuple(write), also_closed=self._git.closed)

    def _within_limit(self, script: str) -> str:
        encoded = os.fsencode(script)
        if len(encoded) <= _LONGEST_ARGUMENT:
            return script
        (file := self._storage.new_file(".sh")).write_bytes(encoded)
        return f". {shlex.quote(str(file))}"

    @cached_property
    def _bwrap(self) -> str | None:
        return toolchains.host_program("bwrap", self._base)

    @cached_property
    def _bash(self) -> str:
        if not (bash := toolchains.host_program("bash", self._base)):
            raise DeftlyError("Running a command needs bash on PATH. Install it; on Windows, Git for Windows has one.")
        return bash

    @cached_property
    def _git(self) -> git.Preferences:
        return git.preferences(self._base)

    @cached_property
    def _nested(self) -> list[Path]:
        """Found once, so that what the shell's own commands go on to make stays theirs to change."""
        return list(islice(self._base.closed_in_subfolders(), MAX_NESTED))


class _Following(threading.Event):
    """Counts as set when the caller's event is, and can be set without touching that."""

    def __init__(self, leader: threading.Event | None) -> None:
        super().__init__()
        self._leader = leader

    def is_set(self) -> bool:
        return super().is_set() or bool(self._leader and self._leader.is_set())


def _permitted(skill: Skill, command: Command, permissions: Permissions) -> str:
    try:
        script = bind(command)
    except Refusal as refusal:
        raise Refusal(f"{_about(skill, command)} was not run. {refusal}") from None
    verdict, reason = permissions.decide("Bash", {"command": script})
    if verdict == "allow":
        return script
    remedy = "Remove that rule, or the command."
    if verdict == "ask":
        remedy = "A command in a skill cannot ask: cover it in the skill's `allowed-tools` or in `permissions.allow`."
    raise Refusal(f"{_about(skill, command)} was not run. {reason} {remedy}")


def _names(script: str, skill: Skill) -> bool:
    return not skill.is_command and f"{skill.folder}{os.sep}" in script


def _ends_in_grep(script: str) -> bool:
    commands = [command for command in parse(script).commands if command.words and not command.substituted_in]
    return bool(commands) and commands[-1].words[0].text in ("grep", "egrep", "fgrep", "rg")


def _about(skill: Skill, command: Command) -> str:
    return f"{skill.file}:{command.line}: {_named(command)}"


def _named(command: Command) -> str:
    return f"The command `{one_line(shorten(str(command), 200))}`"
