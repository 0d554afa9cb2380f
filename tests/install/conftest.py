import subprocess

import pytest
from click.testing import CliRunner

from deftly.cli import deftly as commands


class Repository:
    def __init__(self, folder):
        self.folder, self.url = folder, folder.as_uri()
        folder.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.folder, text=True).strip()

    def commit(self, files):
        for path, text in files.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_bytes(text.encode())
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def upstream(tmp_path):
    return Repository(tmp_path / "upstream")


@pytest.fixture
def run():
    """Runs a command in this process, which is quicker where the process itself is not under test."""
    return lambda *arguments: CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
