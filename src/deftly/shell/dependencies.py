"""The Python packages that a skill's scripts declare, and the environment of their own that they go into."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from deftly.diagnostics import BadFile, DeftlyError, Refusal
from deftly.files import cache_folder, read_text
from deftly.shell.allowances import allowance_of
from deftly.shell.reach import Reach
from deftly.shell.toolchains import host_path, host_program
from deftly.skill import Skill
from deftly.skill.bundle import bundled_files

FORMAT_VERSION = 1
INSTALL_TIMEOUT = 900

# A name from the user's own index, with extras, versions and markers. Never a URL, a path or an option.
_REQUIREMENT = re.compile(
    r"(?P<name>[A-Za-z0-9][\w.-]*) *(?:\[[\w., -]*\])? *(?:\(?(?: *(?:[<>]=?|[=!~]=|===) *[\w.*+!-]+ *,?)+\)?)?"
    r" *(?:;[\w.<>=!~'\"() -]+)?",
    re.ASCII,
)
_PYTHON = re.compile(r"python *([<>=!~][^;]*)")
_ARCHIVE = re.compile(r"\.(?:whl|zip|tar|tgz|tbz|txz|gz|bz2|xz|zst)$", re.IGNORECASE)
_METADATA = re.compile(r"^# /// script$\n((?:^#(?: .*)?$\n)+?)^# ///$", re.MULTILINE)
# `uv run script.py` would build an environment of its own, for which there is no network.
_UV_SHIM = """#!/bin/sh
PATH=${PATH#*:}
[ "$1" = run ] || exec uv "$@"
shift
exec uv run --quiet --active --no-project --offline "$@"
"""


def declared(skill: Skill) -> tuple[str, ...]:
    """From every `requirements.txt` and every script's inline metadata. `python` is among them if ours will not do."""
    if skill.is_command:
        return ()
    files = (path for path in bundled_files(skill.folder) if path.relative_to(skill.folder).parts[0] != "evals")
    found = sorted({requirement for path in files for requirement in _declared_in(path)})
    versions, packages = _python_apart(found)
    return tuple(packages if _fits_own_python(versions) else found)


def _python_apart(requirements: Sequence[str]) -> tuple[str, list[str]]:
    """The versions of Python that all of them accept, and the other requirements."""
    versions = [found[1] for each in requirements if (found := _PYTHON.fullmatch(each))]
    return ",".join(versions), [each for each in requirements if not _PYTHON.fullmatch(each)]


def _fits_own_python(versions: str) -> bool:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return ".".join(map(str, sys.version_info[:3])) in SpecifierSet(versions)
    except InvalidSpecifier:  # uv will say what is wrong with it.
        return False


def missing(skill: Skill) -> tuple[str, ...]:
    agreed = allowance_of(skill).packages
    return tuple(requirement for requirement in declared(skill) if requirement not in agreed)


def _declared_in(path: Path) -> Iterator[str]:
    if path.name == "requirements.txt":
        lines = read_text(path).replace("\\\n", " ").splitlines()
        yield from filter(None, (re.sub(r"(?:^|\s)(?:#.*|--hash[= ]\S+)", "", line).strip() for line in lines))
    elif path.suffix in (".py", "") and (block := _metadata(path)):
        import tomllib

        try:
            metadata = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1]))
            if not isinstance(listed := metadata.get("dependencies", []), list):
                raise ValueError("`dependencies` is not a list")
        except ValueError as error:
            line = block.string.count("\n", 0, block.start()) + 1
            message = f"The script's metadata cannot be read: {error}. Correct it."
            raise BadFile("invalid-script-metadata", str(path), line, message) from error
        yield from map(str, listed)
        if versions := str(metadata.get("requires-python", "")).replace(" ", ""):
            yield f"python=={versions}.*" if versions[0].isdigit() else f"python{versions}"


def _metadata(path: Path) -> re.Match[str] | None:
    try:
        return _METADATA.search(read_text(path))
    except BadFile:
        # Not text, so not a script.
        return None


def updated(agreed: Sequence[str], wanted: Sequence[str]) -> tuple[str, ...]:
    """`wanted`, and those of `agreed` that are about other packages."""

    def name(requirement: str) -> str:
        return re.sub(r"[_.-]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()

    return (*(each for each in agreed if name(each) not in map(name, wanted)), *dict.fromkeys(wanted))


def environment_for(requirements: Sequence[str]) -> Path:
    """Named for what is in it, so that it never changes once built. It may not exist yet."""
    import hashlib

    digest = hashlib.sha256("\n".join([sys.version, *sorted(requirements)]).encode()).hexdigest()
    return cache_folder() / f"environments-{FORMAT_VERSION}" / digest[:20]


def install(requirements: Sequence[str], reach: Reach) -> Path:
    """Takes wheels only: unpacking one runs nothing, where building from source would run a stranger's code."""
    for requirement in requirements:
        found = _REQUIREMENT.fullmatch(requirement)
        if not found or _ARCHIVE.search(found["name"]):
            raise Refusal(
                f"{requirement!r} is not a package from an index, and deftly installs no URL, path or option. "
                "Name the packages yourself with `deftly allow SKILL --package NAME`."
            )
    target = environment_for(requirements)
    if target.exists():
        return target
    if not (uv := host_program("uv", reach)):
        raise DeftlyError("Installing a skill's packages needs uv: https://docs.astral.sh/uv/getting-started/")
    import tempfile

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        # Away from the project, so that neither its uv.toml nor its interpreter has a say.
        draft = Path(folder, "environment")
        versions, packages = _python_apart(requirements)
        python = os.path.realpath(sys.executable) if _fits_own_python(versions) else versions
        _uv(uv, folder, reach, "venv", "--no-project", "--relocatable", f"--python={python}", str(draft))
        if packages:
            _uv(uv, folder, reach, "pip", "install", f"--python={draft}", "--only-binary", ":all:", "--", *packages)
        (draft / "shims").mkdir()
        (draft / "shims/uv").write_text(_UV_SHIM)
        (draft / "shims/uv").chmod(0o755)
        try:
            draft.rename(target)
        except OSError:
            if not target.exists():
                raise
    return target


def program_path(environment: Path) -> list[str]:
    return [str(environment / "shims"), str(environment / ("Scripts" if sys.platform == "win32" else "bin"))]


def _uv(uv: str, folder: str, reach: Reach, *arguments: str) -> None:
    # uv starts each interpreter that it finds, and a command could have planted one in the project.
    variables = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    variables["PATH"] = os.pathsep.join(host_path(reach))
    try:
        done = subprocess.run(
            [uv, "--quiet", *arguments],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=INSTALL_TIMEOUT,
        )
    except subprocess.TimeoutExpired as error:
        raise DeftlyError(
            f"uv did not finish in {INSTALL_TIMEOUT} seconds. Check the network, then try again."
        ) from error
    if done.returncode:
        raise DeftlyError(
            f"uv could not install the packages:\n{done.stderr.decode(errors='replace').strip()[-2000:]}\n"
            "deftly installs wheels only. To choose packages yourself: `deftly allow SKILL --package NAME`."
        )
