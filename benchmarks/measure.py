"""Timing whole processes side by side. Every figure is a ratio within one run, so the machine cancels out."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

DEFTLY = str(Path(sys.executable).with_name("deftly"))

# The least that any tool must do to know that nothing in a folder of skills has changed.
FLOOR = "import os, sys\nfor entry in os.scandir(sys.argv[1]): os.stat(entry.path + '/SKILL.md')"


class Sample(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float
    stdout: str = ""


def clean_env(home: Path) -> dict[str, str]:
    """A fresh home, no telemetry, and nothing inherited but the search path."""
    home.mkdir(parents=True, exist_ok=True)
    quiet = {"DO_NOT_TRACK": "1", "DISABLE_TELEMETRY": "1", "OTEL_SDK_DISABLED": "true"}
    return {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8", **quiet}


def run(
    command: Sequence[str | Path], env: Mapping[str, str], *, stdin: str = "", cwd: Path | None = None, ok=(0,)
) -> Sample:
    start = time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, cwd=cwd or env["HOME"], encoding="utf-8", **pipes) as process:
        process.stdin.write(stdin)
        process.stdin.close()
        stdout = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    wall = time.perf_counter() - start
    if process.returncode not in ok:
        sys.exit(f"{command} ended with status {process.returncode}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Sample(wall, usage.ru_utime + usage.ru_stime, megabytes, stdout)


def compare(jobs: Mapping[str, Callable[[], Sample]], rounds: int = 5) -> dict[str, Sample]:
    """The median of each job. They take turns, so that a change in load falls on all alike."""
    samples = [{name: job() for name, job in jobs.items()} for _ in range(rounds)]
    return {name: Sample(*(median(turn[name][field] for turn in samples) for field in range(3))) for name in jobs}


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()
