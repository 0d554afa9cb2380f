"""CPU time of `deftly lint` against agnix, on the same folder of skills.

    python benchmarks/lint.py SKILLS... --agnix PATH

Every run has a new home, so neither tool has a cache.
"""

import argparse
import json
import tempfile
from pathlib import Path

from measure import DEFTLY, Sample, clean_env, compare, print_table, run


def cold(*command: str | Path) -> Sample:
    with tempfile.TemporaryDirectory() as home:
        return run(command, clean_env(Path(home)), ok=(0, 1))


def measure(folder: Path, agnix: Path, rounds: int) -> list[list[str]]:
    skills = json.loads(cold(DEFTLY, "lint", folder, "--json").stdout)["skills"]
    rows = []
    for name, ours, theirs in [("JSON", ["--json"], ["--format", "json"]), ("text", [], [])]:
        jobs = {
            "deftly": lambda ours=ours: cold(DEFTLY, "lint", folder, *ours),
            "agnix": lambda theirs=theirs: cold(agnix, *theirs, folder),
        }
        deftly, peer = compare(jobs, rounds).values()
        times = [f"{sample.cpu:.2f} ({sample.wall:.2f})" for sample in (deftly, peer)]
        rows.append([str(folder), f"{skills:,}", name, *times, f"{deftly.cpu / peer.cpu:.2f}"])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="SKILLS", help="a folder of skills")
    parser.add_argument("--agnix", type=Path, required=True, help="its executable")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rows = [
        row for folder in options.folders for row in measure(folder.resolve(), options.agnix.resolve(), options.rounds)
    ]
    print_table(["folder", "skills", "output", "deftly, CPU s (wall)", "agnix", "CPU ratio"], rows)
