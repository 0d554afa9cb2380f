"""What has to be known of git to let it run unasked, and to let it work where there is no home folder."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from deftly.shell.reach import Reach, real, under
from deftly.shell.toolchains import host_program

_RUNS_A_PROGRAM = re.compile(
    r"core\.(?:fsmonitor|alternaterefscommand)|diff\.external|diff\..+\.(?:command|textconv)"
    r"|filter\..+\.(?:clean|smudge|process)|gpg\.(?:.+\.)?program|merge\..+\.driver|hook\..+\.command",
    re.DOTALL,
)
# A partial clone fetches missing objects on its own, with whatever transport the config names.
_FETCHES = re.compile(r"extensions\.partialclone|remote\..+\.promisor", re.DOTALL)
_TRANSPORT = re.compile(
    r"core\.(?:sshcommand|gitproxy|askpass)|credential\..*helper|remote\..+\.(?:uploadpack|vcs)|protocol\..*", re.S
)
_PERSONAL = re.compile(r"user\.(?:name|email)|init\.defaultbranch|core\.(?:autocrlf|excludesfile)")
_INCLUDE = re.compile(r"include\.path|includeif\..+\.path", re.DOTALL)
_MAX_SUBMODULE_DEPTH = 8


def _git(reach: Reach, folder: Path, *arguments: str) -> str | None:
    program = host_program("git", reach)
    if not program:
        return None
    variables = {name: value for name, value in os.environ.items() if not re.match(r"GIT_(?!CONFIG_GLOBAL)", name)}
    try:
        done = subprocess.run(
            [program, *arguments], cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else os.fsdecode(done.stdout)


class _Setting(NamedTuple):
    scope: str
    origin: str
    key: str
    value: str


def _config(reach: Reach, folder: Path) -> list[_Setting] | None:
    listed = _git(reach, folder, "config", "--list", "--show-scope", "--show-origin", "-z")
    if listed is None:
        return None
    fields = listed.split("\0")
    rows = zip(fields[::3], fields[1::3], fields[2::3], strict=False)
    return [_Setting(scope, origin.removeprefix("file:"), *entry.partition("\n")[::2]) for scope, origin, entry in rows]


def why_git_may_run_programs(reach: Reach, folder: Path, depth: int = 0) -> str:
    """Empty if looking at the repository around `folder` starts nothing that the repository itself chose."""
    config = _config(reach, folder)
    if config is None or depth > _MAX_SUBMODULE_DEPTH:
        return "the repository's config cannot be read" if host_program("git", reach) else ""
    own = [(key, value) for scope, _, key, value in config if scope in ("local", "worktree")]
    fetches = any(_FETCHES.fullmatch(key) for key, _ in own)
    for key, value in own:
        built_in = key == "core.fsmonitor" and value in ("true", "false")
        if (_RUNS_A_PROGRAM.fullmatch(key) and not built_in) or (fetches and _TRANSPORT.fullmatch(key)):
            return f"the repository's config names a program in `{key}`"
    places = _git(reach, folder, "rev-parse", "--git-path", "hooks/post-index-change", "--show-toplevel")
    if places is None:
        return "the repository has no work tree" if own else ""
    hook, _, top = places.removesuffix("\n").partition("\n")
    if not reach.in_project(real(top)):
        return "the repository's work tree is outside the project"
    if os.path.lexists(folder / hook):
        return "the repository has a `post-index-change` hook"
    for path in re.findall(
        r"(?:^|\0)160000 [^\t]*\t([^\0]*)", _git(reach, Path(top), "ls-files", "--stage", "-z") or ""
    ):
        if os.path.lexists(Path(top, path, ".git")) and (
            why := why_git_may_run_programs(reach, Path(top, path), depth + 1)
        ):
            return why
    return ""


class Preferences(NamedTuple):
    """The few of the user's own settings without which git answers differently, or cannot commit. No credentials."""

    variables: dict[str, str]
    paths: list[Path]
    closed: tuple[Path, ...]
    """Where the config sends git for hooks, or for more config."""


def preferences(reach: Reach) -> Preferences:
    config = _config(reach, reach.project) or []
    last = {key: (scope, value) for scope, _, key, value in config if _PERSONAL.fullmatch(key)}
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or reach.home / ".config", "git/ignore")
    last.setdefault("core.excludesfile", ("global", str(usual)))
    settings = {key: value for key, (scope, value) in last.items() if scope == "global"}
    ignored = os.path.expanduser(settings.pop("core.excludesfile", ""))
    paths = [Path(ignored)] if os.path.isabs(ignored) and os.path.isfile(ignored) else []
    settings |= {"core.excludesfile": ignored} if paths else {}
    # Git shows a repository's own config only if it accepts the owner, who may look like a stranger in the sandbox.
    settings |= {"safe.directory": str(reach.root)} if any(each.scope == "local" for each in config) else {}
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return Preferences(variables, paths, tuple(_named_by(config, reach.root)))


def _named_by(config: list[_Setting], root: Path) -> Iterator[Path]:
    for _, origin, key, value in config:
        named = os.path.expanduser(value)
        if key == "core.hookspath":
            folder = Path(os.path.normpath(root / named))
            # Husky points git at `.husky/_`, whose hooks only start those in `.husky`.
            yield folder.parent if folder.name == "_" else folder
        elif _INCLUDE.fullmatch(key) and (included := (root / origin).parent / named).exists():
            yield from (Path(os.path.normpath(included)), real(included))
        elif key == "extensions.worktreeconfig" and (root / ".git").is_dir():
            yield root / ".git/config.worktree"


class Elsewhere(NamedTuple):
    """The repository of a linked work tree or a submodule."""

    shared: Path
    own: Path

    @property
    def committed_to(self) -> list[Path]:
        return [self.own, *(self.shared / name for name in ("objects", "refs", "logs", "reftable"))]


def repository_elsewhere(reach: Reach) -> Elsewhere | None:
    """A project's `.git` file could name any folder, so only one outside it that points back is believed."""
    root = reach.root
    try:
        shared = own = real(root / (root / ".git").read_text().removeprefix("gitdir:").strip())
        if own.parent.name == "worktrees":
            shared, points_back = own.parent.parent, real(own / (own / "gitdir").read_text().strip()) == root / ".git"
        else:
            named = re.search(r"^\s*worktree = (.+)$", (own / "config").read_text(), re.MULTILINE)
            points_back = named is not None and real(own / named[1]) == root
    except (OSError, ValueError):
        return None
    believed = points_back and (shared / "HEAD").is_file() and not under(own, [root])
    return Elsewhere(shared, own) if believed and not under(reach.home, [shared]) else None
