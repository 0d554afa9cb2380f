import json
import subprocess

import pytest

from deftly import Library
from deftly.shell import Shell


@pytest.fixture
def git(project):
    """Runs git in the project, which is a repository with one commit."""

    def run(*arguments, cwd=project):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return subprocess.run(
            ["git", *identity, *arguments], cwd=cwd, check=True, capture_output=True, text=True
        ).stdout

    (project / "notes.txt").write_text("first\n")
    run("init", "-q")
    run("add", ".")
    run("commit", "-qm", "First")
    return run


@pytest.fixture
def open_shell(home):
    """A shell for the current folder. Keyword arguments other than its own are the personal `permissions`."""

    def open_(hidden=(), timeout=60, trust=True, **permissions):
        if permissions:
            (home / ".claude").mkdir(exist_ok=True)
            (home / ".claude/settings.json").write_text(json.dumps({"permissions": permissions}))
        library = Library(None, trust=trust)
        shell = Shell(library, hidden=hidden, timeout=timeout)
        shell.library = library
        return shell

    return open_


@pytest.fixture
def sandboxed(open_shell, sandbox):
    """As `open_shell`, for tests that mean nothing without bubblewrap."""
    return open_shell
