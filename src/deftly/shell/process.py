"""Running one process to its end, within limits of time and memory, and leaving none of its group behind."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from deftly.shell import prompts

MAX_OUTPUT = 30_000
"""Bytes of each stream that are returned. The whole goes to a file."""
MAX_SAVED = 64_000_000
_TAIL = 6_000
_POLL = 0.05


class Outcome(NamedTuple):
    status: int
    stdout: str
    """With standard error too, unless the two were kept apart."""
    stderr: str = ""
    timed_out: bool = False
    failed: bool = False
    """Status 1 from grep, which only means that nothing matched, is no failure."""
    advice: str = ""
    """What the user can do about it, when the limits or the sandbox look like the cause."""
    sandboxed: bool = False

    @property
    def text(self) -> str:
        """For a model."""
        output = prompts.tidy("\n".join(filter(None, (self.stdout, self.stderr))))
        ending = prompts.exit_status(self.status) if self.failed and not self.timed_out else ""
        return "\n\n".join(filter(None, (output, ending, self.advice))) or prompts.NO_OUTPUT


class _Capture:
    """Keeps the two ends of a stream in memory."""

    def __init__(self, stream: IO[bytes], new_file: Callable[[], Path]) -> None:
        self._stream, self._new_file = stream, new_file
        self._head = self._tail = b""
        self._size = 0
        self._saved: Path | None = None
        self.thread = _start(self._drain)

    def _drain(self) -> None:
        with self._stream:
            while self._size <= MAX_OUTPUT and (chunk := self._next()):
                self._head += chunk
            if self._size > MAX_OUTPUT:
                with suppress(OSError), (path := self._new_file()).open("wb", buffering=0) as file:
                    file.write(self._head)
                    self._saved = path
                    while self._size < MAX_SAVED and (chunk := self._next()):
                        file.write(chunk)
            while self._next():
                pass

    def _next(self) -> bytes:
        chunk = self._stream.read(1 << 16)
        self._size += len(chunk)
        self._tail = (self._tail + chunk)[-_TAIL:]
        return chunk

    def text(self) -> str:
        if self._size <= MAX_OUTPUT:
            return self._head.decode(errors="replace")
        head, tail = (end.decode(errors="ignore") for end in (self._head[: MAX_OUTPUT - _TAIL], self._tail))
        return head + prompts.cut(self._size, self._saved, self._size > MAX_SAVED) + tail


def run_process(
    arguments: Sequence[str],
    *,
    folder: Path,
    variables: Mapping[str, str],
    timeout: float,
    new_file: Callable[[], Path],
    stdin: bytes | None = None,
    merge: bool = True,
    stop: threading.Event | None = None,
    descriptors: Sequence[int] = (),
) -> Outcome:
    """Setting `stop` ends it early, as does any exception in this thread, Ctrl-C included."""
    process = subprocess.Popen(
        arguments,
        bufsize=0,
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if merge else subprocess.PIPE,
        pass_fds=descriptors,
        start_new_session=True,
    )
    deadline, timed_out = time.monotonic() + timeout, False
    try:
        captures = [_Capture(stream, new_file) for stream in (process.stdout, process.stderr) if stream]
        if process.stdin and stdin is not None:
            _start(_feed, process.stdin, stdin)
        waiter = _start(process.wait)
        while waiter.is_alive() and not (stop and stop.is_set()) and not (timed_out := time.monotonic() > deadline):
            waiter.join(_POLL)
    finally:
        _end_group(process)
    for capture in captures:
        # With no sandbox, a process that left the group may keep the pipe open for ever.
        capture.thread.join(2)
    stdout, stderr = [*(capture.text() for capture in captures), ""][:2]
    return Outcome(process.returncode, stdout, stderr, timed_out, failed=process.returncode != 0)


def _start(target: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _feed(pipe: IO[bytes], data: bytes) -> None:
    with suppress(OSError), pipe:
        rest = memoryview(data)
        while rest:
            rest = rest[pipe.write(rest) :]


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        if process.poll() is None:
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
