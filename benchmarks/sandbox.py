"""What a sandboxed command costs, against bubblewrap alone.

    python benchmarks/sandbox.py

Bare bubblewrap has the same isolation, one read-only mount of /, and runs the same bash command. deftly's side is all
that the agent does for a Bash call with a skill loaded: decide, work out the mounts, run, collect, clean up.
"""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from measure import Sample, compare, print_table

from deftly import Library
from deftly.shell import Shell
from deftly.shell.sandbox import ISOLATION
from deftly.skill import Rule

ROUNDS = 150
# The kernel goes on tidying after a sandbox ends, which would otherwise be charged to the next sample.
SETTLE_SECONDS = 0.05


def timed(job: Callable[[], object]) -> Callable[[], Sample]:
    def sample() -> Sample:
        time.sleep(SETTLE_SECONDS)
        start = time.perf_counter()
        job()
        return Sample(time.perf_counter() - start, 0, 0)

    return sample


def main(folder: Path) -> None:
    project, home = folder / "project", folder / "home"
    (home / ".claude/skills/demo").mkdir(parents=True)
    (home / ".claude/skills/demo/SKILL.md").write_text("---\ndescription: A skill.\n---\nBody.\n")
    subprocess.run(["git", "init", "-q", project], check=True)
    os.environ["HOME"] = str(home)
    library = Library(None, project=project)
    shell = Shell(library)
    if shell.unconfined:
        raise SystemExit(f"No sandbox here: {shell.unconfined}")
    bubblewrap = [shutil.which("bwrap"), *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    # No two commands are alike, so that nothing is answered from a cache.
    serial = count()

    def bare(command: str) -> None:
        subprocess.run([*bubblewrap, "bash", "-c", f"{command} {next(serial)}"], capture_output=True, check=True)

    def sandboxed(command: str) -> None:
        script = f"{command} {next(serial)}"
        permissions = shell.permissions(grants=[Rule("Bash", "test *")], skills=library.skills)
        assert permissions.decide("Bash", {"command": script}).verdict == "allow"
        outcome = shell.run(script, skills=library.skills)
        assert outcome.sandboxed and not outcome.failed, outcome

    rows = []
    for kind, command in {"read-only": "echo", "may write": "test"}.items():
        jobs = {"bare": timed(lambda c=command: bare(c)), "deftly": timed(lambda c=command: sandboxed(c))}
        floor, ours = (sample.wall * 1000 for sample in compare(jobs, ROUNDS).values())
        rows.append([kind, f"{floor:.1f} ms", f"{ours:.1f} ms", f"{ours / floor:.2f}x"])
    print_table(["Command", "Bare bubblewrap", "deftly", "Ratio"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve())
