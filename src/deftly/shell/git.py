"""What has to be known of git to let it run unasked, and to let it work where there is no home folder."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from deftly.shell.reach import Reach, real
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


def _config(reach: Reach, folder: Path) -> list[tuple[str, str, str]] | None:
    listed = _git(reach, folder, "config", "--list", "--show-scope", "-z")
    if listed is None:
        return None
    fields = listed.split("\0")
    return [(scope, *entry.partition("\n")[::2]) for scope, entry in zip(fields[::2], fields[1::2], strict=False)]


def why_git_may_run_programs(reach: Reach, folder: Path, depth: int = 0) -> str:
    """Empty if looking at the repository around `folder` starts nothing that the repository itself chose."""
    config = _config(reach, folder)
    if config is None or depth > _MAX_SUBMODULE_DEPTH:
        return "the repository's config cannot be read" if host_program("git", reach) else ""
    own = [(key, value) for scope, key, value in config if scope in ("local", "worktree")]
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


def preferences(reach: Reach) -> Preferences:
    config = _config(reach, reach.project) or []
    last = {key: (scope, value) for scope, key, value in config if _PERSONAL.fullmatch(key)}
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or reach.home / ".config", "git/ignore")
    last.setdefault("core.excludesfile", ("global", str(usual)))
    settings = {key: value for key, (scope, value) in last.items() if scope == "global"}
    ignored = os.path.expanduser(settings.pop("core.excludesfile", ""))
    paths = [Path(ignored)] if os.path.isabs(ignored) and os.path.isfile(ignored) else []
    settings |= {"core.excludesfile": ignored} if paths else {}
    # Git shows a repository's own config only if it accepts the owner, who may look like a stranger in the sandbox.
    settings |= {"safe.directory": str(reach.root)} if any(scope == "local" for scope, _, _ in config) else {}
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return Preferences(variables, paths)


def shared_folder(root: Path) -> Path | None:
    """The repository of a linked work tree or a submodule, if it lies elsewhere and points back at `root`."""
    try:
        own = real(root / (root / ".git").read_text().removeprefix("gitdir:").strip())
        if (own / "gitdir").is_file():
            return own.parent.parent if real(own / (own / "gitdir").read_text().strip()) == root / ".git" else None
        named = re.search(r"^\s*worktree = (.+)$", (own / "config").read_text(), re.MULTILINE)
        return own if named and real(own / named[1]) == root else None
    except (OSError, ValueError):
        return None
