import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would every command that a test starts and then interrupts.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

DEFTLY = Path(sys.executable).with_name("deftly")
USERS_OWN = ("XDG_", "CLAUDE_", "ANTHROPIC_", "OPENAI_", "DEFTLY_MODEL", "SLASH_COMMAND_", "GIT_", "NO_COLOR")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has an empty home, and none of the user's keys or settings."""
    home = tmp_path / "home"
    home.mkdir()
    for name in [name for name in os.environ if name.startswith(USERS_OWN)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    return home


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The current folder."""
    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    return project


@pytest.fixture
def write_skill(project):
    """Writes a skill, to the project unless `under` names another folder, and gives its folder."""

    def write(name, description="Does a thing.", body="Body.\n", header="", files=None, under=None):
        folder = Path(under or project / ".claude/skills", name)
        text = f"---\ndescription: {description}\n{header.rstrip() + chr(10) if header else ''}---\n{body}"
        for path, content in {"SKILL.md": text, **(files or {})}.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder

    return write


@pytest.fixture
def deftly():
    """Runs the installed command in the project, with no terminal."""

    def run(*arguments, input="", env=None, cwd=None):
        command = [DEFTLY, *map(str, arguments)]
        env = os.environ | (env or {})
        done = subprocess.run(
            command, input=input, env=env, cwd=cwd, capture_output=True, encoding="utf-8", timeout=300
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def sandbox(project):
    """For tests that mean nothing without bubblewrap. In CI, a green run has to mean that they ran."""
    from deftly import Library
    from deftly.shell import Shell

    if reason := Shell(Library([])).unconfined:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def no_sandbox(tmp_path, monkeypatch):
    """Puts a bubblewrap that cannot start first on PATH."""
    (broken := tmp_path / "bin/bwrap").parent.mkdir()
    broken.write_text("#!/bin/sh\necho 'no permission to create a namespace' >&2; exit 1\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", f"{broken.parent}{os.pathsep}{os.environ['PATH']}")
