"""Scanning many skills on all cores.

Workers are fresh interpreters, not `multiprocessing`: they import nothing of the caller's, so a script needs no main
guard, they inherit none of its locks, and they end with their input, so none outlives a kill.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from deftly.check.scan.baseline import Baseline
from deftly.check.scan.report import Scan
from deftly.check.scan.scanner import scan_skill

SKILLS_PER_WORKER = 20
"""Fewer would not repay a worker's start."""
_WORKER = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Job(NamedTuple):
    path: Path
    skip: Collection[Path] = ()


def scan_all(jobs: Iterable[Job], count: int, baseline: Baseline) -> Iterator[Scan]:
    """In order. `jobs` has about `count` items, and may still be making the later ones while the first are scanned."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    size = min(cores, count // SKILLS_PER_WORKER)
    if size < 2 or not sys.executable or getattr(sys, "frozen", False):
        yield from (scan_skill(job.path, baseline, skip=job.skip) for job in jobs)
        return
    from concurrent.futures import ThreadPoolExecutor
    from queue import SimpleQueue

    idle = SimpleQueue["subprocess.Popen[bytes]"]()

    def delegate(job: Job) -> tuple[Job, Scan | None]:
        worker = idle.get()
        try:
            return job, _ask(worker, job)
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(size) as threads, ExitStack() as stack:
        for _ in range(size):
            idle.put(stack.enter_context(_worker()))
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        for job, scan in threads.map(delegate, jobs):
            baseline.check_outside(job.path)
            # Whatever stopped a worker happens again here, where the caller can see it.
            yield baseline.apply(scan) if scan else scan_skill(job.path, baseline, skip=job.skip)


@contextmanager
def _worker() -> Iterator["subprocess.Popen[bytes]"]:
    command, pipe = [sys.executable, "-P", "-c", _WORKER, *sys.path], subprocess.PIPE
    worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    try:
        yield worker
    finally:
        worker.kill()
        with suppress(OSError), worker:  # Closes its pipes, in which a job may be stuck.
            pass


def _ask(worker: "subprocess.Popen[bytes]", job: Job) -> Scan | None:
    assert worker.stdin
    assert worker.stdout
    try:
        pickle.dump(job, worker.stdin)
        worker.stdin.flush()
        scan: Scan = pickle.load(worker.stdout)
    except (OSError, EOFError, ValueError, pickle.UnpicklingError):
        worker.kill()
        return None
    return scan


def serve() -> None:
    gc.set_threshold(100_000)  # Syntax trees are many small objects with no cycles.
    nothing_accepted = Baseline(Path(), {})
    while True:
        job = pickle.load(sys.stdin.buffer)
        pickle.dump(scan_skill(job.path, nothing_accepted, skip=job.skip), sys.stdout.buffer)
        sys.stdout.buffer.flush()
