"""What can be measured of evaluations without a real model: the runner's overhead, a trial's size, the intervals.

python benchmarks/trials.py [--skills DIR] [--delay SECONDS] [--only speed|intervals]
"""

import argparse
import itertools
import json
import sys
import tempfile
import time
from pathlib import Path

from measure import DEFTLY, clean_env, print_table, run

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from loopback import Loopback, call
from simulation import simulate_tasks, simulate_tokens, simulate_triggers, simulate_two_kinds

TRIALS, JOBS = 200, 20
REPEATS = 1_000


def speed(scratch: Path, neighbours: Path | None, delay: float) -> None:
    skill = scratch / "skills/stapler"
    (skill / "evals").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Staples PDF files together.\n---\nStaple them.\n")
    queries = [f"Staple the {number} PDF files of the annual report together" for number in range(TRIALS)]
    (skill / "evals/triggers.json").write_text(json.dumps({"should_trigger": queries}))
    ideal, rows, arrivals = TRIALS / JOBS * delay, [], []

    def answer(_):
        arrivals.append(time.perf_counter())
        return call("Skill", skill="stapler")

    for provider in ("openai", "anthropic"):
        arrivals.clear()
        with Loopback(answer, delay=delay) as server:
            env = clean_env(scratch / "home") | server.env
            command = [DEFTLY, "eval", "triggers", skill, "--skills", neighbours or skill.parent, "--runs=1"]
            command += [f"--jobs={JOBS}", f"--model={provider}:scripted"]
            run([*command, "--dry-run"], env)  # Builds the index.
            whole, stored = run(command, env), run(command, env)
        assert len(arrivals) == TRIALS
        request = server.requests[0]
        skills = sum(len(json.dumps(part.text)) for part in request.parts[:-1])
        ratios = f"{whole.wall / ideal:.2f}x", f"{(arrivals[-1] + delay - arrivals[0]) / ideal:.2f}x"
        rows.append((provider, *ratios, f"{whole.cpu:.1f} s", f"{stored.wall:.1f} s", f"{len(request.raw) - skills:,}"))
    print(f"{TRIALS} trials, {JOBS} at a time, {delay:g} s an answer: ideally {ideal:g} s.\n")
    headings = ["API", "whole command", "first request to last answer", "CPU", "all stored", "request less listing"]
    print_table(headings, rows)


def intervals() -> None:
    recall = [simulate_triggers(*case, REPEATS) for case in itertools.product((4, 10, 40), (-1, 0, 2, 4), (0, 2))]
    sizes = list(itertools.product([(2, 3), (3, 3), (5, 1), (5, 5), (10, 3), (20, 3)], (1, 4)))
    lifts = [(0, 1, 1), (-1, 3, 2), (3, 2, 1), (-3, 6, 3)]
    helped = [simulate_tasks(*size, checks, *lift, REPEATS) for size, checks in sizes for lift in lifts]
    same = [simulate_tasks(*size, checks, ease, 0, 0, REPEATS) for size, checks in sizes for ease in (0, 2)]
    tokens = [simulate_tokens(tasks, 3, factor, REPEATS) for tasks in (2, 3, 5, 10) for factor in (1, 1.5, 3)]
    rare = [simulate_two_kinds(*size, (0.9, 0.9), (1, 0), REPEATS) for size, checks in sizes if checks == 1]
    mixed = [simulate_two_kinds(*size, (1, 0.6), (0, 1), REPEATS) for size, checks in sizes if checks == 1]
    shares = {
        "recall is covered": recall,
        "the difference in pass rate is covered": [covered for covered, _ in helped + same],
        "the same, for a skill that decides one task in five": rare,
        "the same, for one that helps four and ruins the fifth": mixed,
        "the difference in tokens is covered": tokens,
        "a skill against itself wins or loses": [won for _, won in same],
    }
    print(f"{REPEATS:,} seeded evaluations in each setting.\n")
    rows = [(name, len(values), f"{min(values):.1%}", f"{max(values):.1%}") for name, values in shares.items()]
    print_table(["", "settings", "least", "most"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", type=lambda path: Path(path).absolute(), help="a library to run the trials among")
    parser.add_argument("--delay", type=float, default=2, help="of each answer")
    parser.add_argument("--only", choices=["speed", "intervals"])
    options = parser.parse_args()
    if options.only != "intervals":
        with tempfile.TemporaryDirectory() as folder:
            speed(Path(folder), options.skills, options.delay)
    if options.only != "speed":
        intervals()
