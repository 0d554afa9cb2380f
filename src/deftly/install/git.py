"""Reading a commit through the user's own git, so that their credentials and URL rewrites apply."""

import io
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from deftly.diagnostics import DeftlyError
from deftly.install.tree import File

COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")

# Inherited from a git hook, these would turn every command onto the user's own repository.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_KINDS: dict[bytes, Literal["program", "link"]] = {b"100755": "program", b"120000": "link"}


def without_secrets(text: str) -> str:
    """A token typed into a URL must reach neither the lock file nor the screen."""
    return re.sub(r"(?<=://)[^/@\s:]*:[^/\s]*@|(?:(?<=https://)|(?<=http://))[^/\s]*@", "", text)


class Commit:
    """Objects are read as they are stored. With no checkout, no filter, hook or line-end setting touches them."""

    def __init__(self, url: str, ref: str | None, scratch: Path) -> None:
        self._folder = scratch
        self._git("init", "--quiet", "--bare", "--template=")
        try:
            self._git("fetch", "--quiet", "--no-tags", "--depth=1", "--", url, ref or "HEAD")
            wanted = "FETCH_HEAD"
        except DeftlyError:
            # Plain HTTP servers give no shallow history, and many others no commit by its id.
            everything = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"] if ref else ["+HEAD:refs/heads/tip"]
            self._git("fetch", "--quiet", "--", url, *everything)
            wanted = ref or "tip"
        try:
            self.id = self._git("rev-parse", "--verify", "--end-of-options", f"{wanted}^{{commit}}").decode().strip()
        except DeftlyError:
            raise DeftlyError(f"{without_secrets(url)} has no branch, tag or commit {ref}. Check the name.") from None

        self.sizes: dict[str, int] = {}
        self.submodules: list[str] = []
        self._objects: dict[str, tuple[bytes, bytes]] = {}
        for record in filter(None, self._git("ls-tree", "-r", "-l", "-z", self.id).split(b"\0")):
            facts, _, name = record.partition(b"\t")
            mode, kind, object_id, size = facts.split()
            if kind == b"blob":
                self.sizes[os.fsdecode(name)] = int(size)
                self._objects[os.fsdecode(name)] = mode, object_id
            else:
                self.submodules.append(os.fsdecode(name))

    def read(self, paths: Sequence[str]) -> dict[str, File]:
        request = b"".join(self._objects[path][1] + b"\n" for path in paths)
        reply = io.BytesIO(self._git("cat-file", "--batch", "--buffer", given=request))
        files = {}
        for path in paths:
            reply.readline()
            files[path] = File(reply.read(self.sizes[path]), _KINDS.get(self._objects[path][0], "file"))
            reply.read(1)
        return files

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        done = run_git(["--git-dir", str(self._folder), *arguments], given)
        if done.returncode:
            reason = without_secrets(done.stderr.decode(errors="replace").strip())
            raise DeftlyError(f"git {arguments[0]} failed. Check the address, and that git can clone it.\n{reason}")
        return done.stdout


def run_git(arguments: Sequence[str], given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    env = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    # Away from the terminal, neither git nor ssh can wait for a password that nobody will type.
    unattended = not (sys.stdin and sys.stdin.isatty())
    if unattended:
        env["GIT_TERMINAL_PROMPT"] = "0"
    command = ["git", "-c", "protocol.ext.allow=never", "-c", "maintenance.auto=false", *arguments]
    try:
        return subprocess.run(command, input=given, env=env, capture_output=True, start_new_session=unattended)
    except FileNotFoundError:
        raise DeftlyError("This needs git, which is not on PATH. Install it.") from None
