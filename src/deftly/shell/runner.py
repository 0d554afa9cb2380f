"""`Shell`: a library's commands, from the question whether one may run to its output."""

import os
import re
import shlex
import threading
import time
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deftly.diagnostics import DeftlyError, Refusal
from deftly.files import StrPath, cache_folder
from deftly.shell import dependencies, git, prompts, sandbox, toolchains
from deftly.shell.allowances import Allowance, allowance_of, set_packages
from deftly.shell.binding import bind
from deftly.shell.needs import needs_of
from deftly.shell.permissions import Permissions
from deftly.shell.process import Outcome, run_process
from deftly.shell.reach import Reach, real
from deftly.shell.syntax import parse
from deftly.skill import Rule, Skill
from deftly.skill.commands import Command
from deftly.text import one_line, shorten

if TYPE_CHECKING:
    from deftly.library import Catalog

TIMEOUT = 120.0
MAX_CONCURRENT = 16
KEEP_OUTPUT_SECONDS = 7 * 86_400
# Linux takes 128 KiB in one argument, and Windows 32,767 characters in all.
_LONGEST_ARGUMENT = 30_000

_INHERITED = re.compile(
    r"LANG|LANGUAGE|LC_\w+|TZ|USER|LOGNAME|PYENV_VERSION|PLAYWRIGHT_BROWSERS_PATH|JAVA_HOME|VIRTUAL_ENV"
)
_INHERITED_UNCONFINED = re.compile(
    r"TMPDIR|TE?MP|SYSTEMROOT|COMSPEC|PATHEXT|USERPROFILE|(?:LOCAL)?APPDATA|XDG_\w+_HOME"
)
_INHERITED_WITH_NETWORK = re.compile(
    r"(?i:(?:https?|all|no)_proxy)|SSL_CERT_(?:FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
)


class Shell:
    """Safe to share between threads. Nothing under `hidden` can be seen by a sandboxed command or a file tool."""

    def __init__(self, library: "Catalog", *, hidden: Iterable[StrPath] = (), timeout: float = TIMEOUT) -> None:
        self._library = library
        self._timeout = timeout
        self._base = Reach.of(library.root, library.project, hidden)
        self._outputs = cache_folder() / "output" / os.urandom(8).hex()
        self._lock = threading.Lock()
        self._scratch: Path | None = None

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
        self, skill: Skill, commands: Sequence[Command], grants: Sequence[Rule], forbidden: Sequence[Rule]
    ) -> list[str]:
        """One output for each command of a body. Never asks, and runs none unless all may run."""
        permissions = self.permissions(grants, forbidden, [skill])
        scripts = [self._permitted(skill, command, permissions) for command in commands]
        stop = threading.Event()
        run = partial(self.run, skills=[skill], stop=stop)

        def output(command: Command, script: str) -> str:
            outcome = run(script)
            if outcome.failed and not stop.is_set():
                stop.set()
                raise Refusal(f"{_about(skill, command)} failed, so the skill was not loaded.\n{outcome.text}")
            return outcome._replace(advice="").text

        if len(commands) < 2:
            return list(map(output, commands, scripts))
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(MAX_CONCURRENT) as pool:
            try:
                return list(pool.map(output, commands, scripts))
            finally:
                stop.set()

    def run(
        self,
        script: str,
        *,
        skills: Sequence[Skill] = (),
        timeout: float | None = None,
        stdin: str | bytes | None = None,
        variables: Mapping[str, str] | None = None,
        merge: bool = True,
        stop: threading.Event | None = None,
    ) -> Outcome:
        """Runs a script that the caller has decided may run.

        All of `skills` are readable. It gets what the user allowed for one of them: the last whose folder it names, or
        else the last.
        """
        if "\0" in script:
            raise Refusal("A command cannot hold a NUL character. Remove it.")
        owner = next((skill for skill in reversed(skills) if _names(script, skill)), skills[-1] if skills else None)
        allowance = self._allowance(owner)
        reach = self._reach(skills, allowance)
        packages = dependencies.install(allowance.packages, reach) if allowance.packages else None
        passed = self._variables(script, allowance, packages) | dict(variables or {})
        timeout = timeout or self._timeout
        start = partial(
            run_process,
            folder=reach.project,
            variables=passed,
            timeout=timeout,
            new_file=self._new_file,
            stdin=stdin.encode(errors="replace") if isinstance(stdin, str) else stdin,
            merge=merge,
            stop=stop,
        )
        bash = [self._bash, "--noprofile", "--norc", "-c", self._within_limit(script)]
        restored: list[Path] = []
        if self.unconfined or not self._bwrap:
            outcome = start(bash)
        else:
            programs = toolchains.program_folders(reach, *([packages / "bin/python"] if packages else []))
            programs += [
                Path(passed[name])
                for name in passed
                if re.search(r"_CERTS?\b|_CERT_|_BUNDLE|BROWSERS_PATH", name)
                and name not in (variables or ())
                and os.path.isabs(passed[name])
            ]
            programs += filter(None, [packages, self._git_ignore if "GIT_CONFIG_COUNT" in passed else None])
            frozen = Permissions(self._library.settings, reach).only_reads(script)
            confinement = sandbox.Confinement(reach, self._scratch_folder(), programs, allowance.network, frozen)
            with sandbox.confine(confinement, restored) as arguments:
                outcome = start([self._bwrap, *arguments, "--", *bash])._replace(sandboxed=True)
        if outcome.timed_out:
            return outcome._replace(advice=prompts.timed_out(timeout))
        if restored:
            return outcome._replace(failed=True, advice=prompts.closed([str(path) for path in restored]))
        if not outcome.failed or (outcome.status == 1 and _ends_in_grep(script)):
            return outcome._replace(failed=False)
        return outcome._replace(advice=self._advice(script, outcome, owner, reach, allowance, passed))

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

    def missing_dependencies(self, skill: Skill) -> tuple[str, ...]:
        """The packages that the skill declares and the user has not agreed to."""
        agreed = allowance_of(skill).packages
        return tuple(requirement for requirement in dependencies.declared(skill) if requirement not in agreed)

    def install_dependencies(self, skill: Skill, requirements: Sequence[str] | None = None) -> None:
        """Call only with the user's consent, which this records. `requirements` are by default those declared."""
        wanted = dependencies.declared(skill) if requirements is None else tuple(requirements)
        if wanted:
            packages = dependencies.updated(allowance_of(skill).packages, wanted)
            dependencies.install(packages, self._base)
            set_packages(skill, packages)

    def _permitted(self, skill: Skill, command: Command, permissions: Permissions) -> str:
        try:
            script = bind(command)
        except Refusal as refusal:
            raise Refusal(f"{_about(skill, command)} was not run. {refusal}") from None
        verdict, reason = permissions.decide("Bash", {"command": script})
        if verdict == "allow":
            return script
        remedy = "Remove that rule, or the command."
        if verdict == "ask":
            remedy = (
                "A command in a skill cannot ask: cover it in the skill's `allowed-tools` or in `permissions.allow`."
            )
        raise Refusal(f"{_about(skill, command)} was not run. {reason} {remedy}")

    def _allowance(self, skill: Skill | None) -> Allowance:
        allowance = allowance_of(skill) if skill else Allowance()
        if skill and any(allowance._replace(packages=())) and not self._library.trust.covers(skill):
            return Allowance(packages=allowance.packages)
        return allowance

    def _reach(self, skills: Sequence[Skill], allowance: Allowance) -> Reach:
        folders: list[Path] = []
        for skill in skills:
            folder = Path(skill.origin.plugin_root or (skill.file if skill.is_command else skill.folder))
            # A skill that is the whole project cannot be all read-only, and must not open the home folder.
            too_wide = any(path.is_relative_to(real(folder)) for path in (self._base.project, self._base.home))
            folders += [skill.path] if too_wide else [folder] if skill.is_command else [folder, skill.folder]
        read_only = tuple(Path(os.path.abspath(path)) for path in [*folders, *map(Path, allowance.read), self._outputs])
        # A folder that has since become a link is no longer the one that the user opened.
        writable = tuple(path for path in map(Path, allowance.write) if real(path) == path)
        opened = tuple(path for path in read_only if str(path) not in allowance.read or real(path) == path)
        return self._base._replace(read_only=opened, writable=writable)

    def _variables(self, script: str, allowance: Allowance, packages: Path | None) -> dict[str, str]:
        kinds = [_INHERITED]
        kinds += [_INHERITED_UNCONFINED] if self.unconfined else []
        kinds += [_INHERITED_WITH_NETWORK] if self.unconfined or allowance.network else []
        names = [name for name in os.environ if name in allowance.variables or any(k.fullmatch(name) for k in kinds)]
        path = [*(dependencies.program_path(packages) if packages else []), toolchains.search_path()]
        variables = {name: os.environ[name] for name in names}
        variables |= {"PATH": os.pathsep.join(path), "HOME": str(self._base.home), "TERM": "dumb"}
        variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "PYTHONDONTWRITEBYTECODE": "1"}
        variables |= {"VIRTUAL_ENV": str(packages)} if packages else {}
        if not self.unconfined and "git" in script and self._git_config:
            variables["GIT_CONFIG_COUNT"] = str(len(self._git_config))
            for index, (key, value) in enumerate(self._git_config.items()):
                variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return variables

    def _advice(
        self, script: str, outcome: Outcome, owner: Skill | None, reach: Reach, had: Allowance, passed: Iterable[str]
    ) -> str:
        needs = needs_of(script, f"{outcome.stdout}\n{outcome.stderr}", reach, had.network, set(passed))
        more = needs.allowance if outcome.sandboxed else Allowance(variables=needs.allowance.variables)
        named = ["the network"] * more.network + [*more.read, *more.write, *(f"${name}" for name in more.variables)]
        options = more.options()
        if needs.module and owner:
            with suppress(DeftlyError):
                options += ["--dependencies"] if self.missing_dependencies(owner) else ["--package", needs.module]
                named.append(f"a package for the module `{needs.module}`")
        advice = [prompts.closed(needs.closed)] if needs.closed and outcome.sandboxed else []
        if named:
            target = owner and (
                str(owner.folder) if owner.origin.scope == "given" and not owner.is_command else owner.name
            )
            advice.append(
                prompts.needs_more(named, shlex.join(["deftly", "allow", target, *options]) if target else None)
            )
            if owner and any(more) and not self._library.trust.covers(owner):
                advice.append(prompts.needs_trust(owner.name))
        return "\n".join(advice)

    def _within_limit(self, script: str) -> str:
        if len(os.fsencode(script)) <= _LONGEST_ARGUMENT:
            return script
        (file := self._new_file(".sh")).write_bytes(os.fsencode(script))
        return f". {shlex.quote(str(file))}"

    def _new_file(self, suffix: str = ".txt") -> Path:
        with self._lock:
            if not self._outputs.exists():
                _remove_old(self._outputs.parent)
                self._outputs.mkdir(0o700, parents=True)
        return self._outputs / f"{os.urandom(4).hex()}{suffix}"

    def _scratch_folder(self) -> Path:
        """The /tmp that this shell's commands share."""
        import shutil
        import tempfile

        with self._lock:
            if self._scratch is None:
                self._scratch = Path(tempfile.mkdtemp(prefix="deftly-"))
                weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)
            return self._scratch

    @cached_property
    def _bwrap(self) -> str | None:
        return toolchains.host_program("bwrap", self._base)

    @cached_property
    def _bash(self) -> str:
        if not (bash := toolchains.host_program("bash", self._base)):
            raise DeftlyError(
                "Running a command needs bash. Install it (on Windows, Git for Windows) and put it on PATH."
            )
        return bash

    @cached_property
    def _git_config(self) -> dict[str, str]:
        return git.personal_config(self._base)

    @property
    def _git_ignore(self) -> Path | None:
        path = Path(self._git_config.get("core.excludesfile", ""))
        return path if path.is_absolute() and path.is_file() else None


def _names(script: str, skill: Skill) -> bool:
    return not skill.is_command and f"{skill.folder}{os.sep}" in script


def _ends_in_grep(script: str) -> bool:
    commands = [command for command in parse(script).commands if command.words and not command.substituted_in]
    return bool(commands) and commands[-1].words[0].text in ("grep", "egrep", "fgrep", "rg")


def _about(skill: Skill, command: Command) -> str:
    return f"{skill.file}:{command.line}: The command `{one_line(shorten(str(command), 200))}`"


def _remove_old(folder: Path) -> None:
    import shutil

    for old in folder.glob("*"):
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > KEEP_OUTPUT_SECONDS:
                shutil.rmtree(old)
