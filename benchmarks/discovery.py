"""Starting up on a large library, beside strands-agents and beside the floor.

    python benchmarks/discovery.py SKILLS --peer PYTHON [--sizes 10 100 100000]

SKILLS is a folder of skill folders, and PYTHON an interpreter that has strands-agents. "In process" times start
after a tool's own import, for the peer as for deftly; the rest are whole processes. Sizes above the folder's repeat it.
"""

import argparse
import shutil
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from measure import DEFTLY, FLOOR, Sample, clean_env, compare, print_table, run

REQUEST = "Merge these two PDF files and add page numbers"
TIMED = "{}\nimport sys, time\nstart = time.perf_counter()\n{}\nprint(time.perf_counter() - start)"
PEER = TIMED.format(
    "from strands.vended_plugins.skills import AgentSkills, Skill",
    "AgentSkills(skills=Skill.from_directory(sys.argv[1]))._generate_skills_xml()",
)
LIST = TIMED.format("from deftly import Library", "Library([sys.argv[1]]).listing().text")
SEARCH = TIMED.format("from deftly import Library", f"assert Library([sys.argv[1]]).search({REQUEST!r})")


def measure(skills: Path, scratch: Path, peer: Path | None, rounds: int) -> dict[str, Sample]:
    warm = clean_env(scratch / "warm")

    def in_process(python, script, env):
        sample = run([python, "-c", script, skills], env)
        return sample._replace(wall=float(sample.stdout))

    def cold(python, script):
        shutil.rmtree(scratch / "cold", ignore_errors=True)
        return in_process(python, script, clean_env(scratch / "cold"))

    run([DEFTLY, "search", REQUEST, "--skills", skills], warm)
    jobs = {
        "floor": lambda: run([sys.executable, "-c", FLOOR, skills], warm),
        "list, no cache": lambda: cold(sys.executable, LIST),
        "list, cached": lambda: in_process(sys.executable, LIST, warm),
        "first search": lambda: cold(sys.executable, SEARCH),
        "deftly search": lambda: run([DEFTLY, "search", REQUEST, "--skills", skills], warm),
        "deftly prompt": lambda: run([DEFTLY, "prompt", REQUEST, "--skills", skills], warm),
    }
    return compare(jobs | ({"peer": lambda: cold(peer, PEER)} if peer else {}), rounds)


def resized(skills: Path, size: int, folder: Path) -> Path:
    for number, skill in enumerate(islice(cycle(sorted(skills.iterdir())), size)):
        (folder / f"{skill.name}-{number}").mkdir(parents=True)
        shutil.copyfile(skill / "SKILL.md", folder / f"{skill.name}-{number}/SKILL.md")
    time.sleep(0.1)  # Files that have only just changed are not cached.
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("skills", type=lambda text: Path(text).absolute())
    parser.add_argument("--peer", type=lambda text: Path(text).absolute())
    parser.add_argument("--sizes", type=int, nargs="*", default=[])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        results = measure(options.skills, Path(scratch), options.peer, options.rounds)
    floor, peer = results["floor"], results.get("peer")
    print_table(
        ["job", "ms", "x the floor", "x faster than the peer", "peak MB"],
        [
            [
                name,
                f"{wall * 1000:,.0f}",
                f"{wall / floor.wall:.1f}",
                f"{peer.wall / wall:.1f}" if peer else "",
                f"{mb:.0f}",
            ]
            for name, (wall, _, mb, _) in results.items()
        ],
    )
    rows = []
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            skills = resized(options.skills, size, Path(scratch, "skills"))
            results = measure(skills, Path(scratch), None, options.rounds if size <= 10_000 else 1)
        rows.append([f"{size:,}", *(f"{wall * 1000:,.0f} ms, {mb:.0f} MB" for wall, _, mb, _ in results.values())])
    if rows:
        print_table(["skills", *results], rows)


if __name__ == "__main__":
    main()
