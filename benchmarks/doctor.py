"""How `doctor` grows from a small library to a large one, and how fast it reads transcripts.

python benchmarks/doctor.py SMALL_SKILLS LARGE_SKILLS
"""

import argparse
import json
import os
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import DEFTLY, clean_env, compare, print_table, run

from deftly import Library
from deftly.check import overlap

# The least that a check of every skill's text can do.
READ_ALL = "import os, sys\nfor entry in os.scandir(sys.argv[1]): open(entry.path + '/SKILL.md', 'rb').read().decode()"
PARSE_ALL = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"
SAMPLE = Path(__file__).parents[1] / "tests/check/transcripts/invocations.jsonl"
TRANSCRIPT_BYTES = 200_000_000
SAMPLED_SKILLS = 200


def growth(small: Path, large: Path, env: dict[str, str], rounds: int) -> None:
    commands = {
        "read every file (floor)": [sys.executable, "-c", READ_ALL],
        "cost": [DEFTLY, "cost", "--skills"],
        "doctor": [DEFTLY, "doctor", "--skills"],
        "doctor --html": [DEFTLY, "doctor", "--html", "report.html", "--skills"],
    }
    jobs = {
        (name, folder): partial(run, [*command, folder], env)
        for name, command in commands.items()
        for folder in (small, large)
    }
    results = compare(jobs, rounds)
    rows = []
    for name in commands:
        few, many = results[name, small], results[name, large]
        ratios = f"{many.cpu / few.cpu:.1f}x", f"{many.wall / few.wall:.1f}x"
        rows.append([name, f"{few.cpu:.2f}", f"{many.cpu:.2f}", *ratios, f"{many.peak_mb:.0f}"])
    print_table(["job", "small, CPU s", "large, CPU s", "CPU ratio", "wall ratio", "large, peak MB"], rows)


def transcripts(home: Path, env: dict[str, str], rounds: int) -> None:
    """A sample session over and over, each copy with ids of its own and a tool's long output."""
    session = SAMPLE.read_text("utf-8")
    output = json.dumps({"type": "user", "message": {"content": [{"type": "tool_result", "content": "line\n" * 9000}]}})
    path = home / "long.jsonl"
    with path.open("w", encoding="utf-8") as file:
        for copy in range(TRANSCRIPT_BYTES // (len(session) + len(output))):
            print(session.replace('"uuid":"', f'"uuid":"{copy}-') + output, file=file)
    jobs = {
        "parse every record": partial(run, [sys.executable, "-c", PARSE_ALL, path], env),
        "doctor": partial(run, [DEFTLY, "doctor", "--transcripts", path], env),
    }
    rows = [[name, f"{got.cpu:.2f}", f"{got.peak_mb:.0f}"] for name, got in compare(jobs, rounds).items()]
    print_table([f"{path.stat().st_size / 1e6:.0f} MB of transcript", "CPU s", "peak MB"], rows)


def recall(folder: Path) -> None:
    """What the shortcut misses, against comparing a sample of skills with every other."""
    skills = Library([folder]).offered()
    found = {frozenset((pair.first, pair.second)) for pair in overlap.find_overlaps(skills)}
    vectors = {skill.name: vector for skill, vector in zip(skills, overlap.weigh(skills), strict=True)}
    pairs, closest = [], []
    for name in random.Random(0).sample(list(vectors), min(SAMPLED_SKILLS, len(vectors))):
        scores = {other: overlap.similarity(vectors[name], vectors[other]) for other in vectors if other != name}
        rivals = sorted((other for other in scores if scores[other] >= overlap.THRESHOLD), key=scores.get, reverse=True)
        hits = [frozenset((name, rival)) in found for rival in rivals]
        pairs += hits
        closest += hits[:1]
    rows = [["competing pairs", sum(pairs), len(pairs)], ["each skill's closest rival", sum(closest), len(closest)]]
    print_table([f"overlap, {SAMPLED_SKILLS} sampled skills", "found", "by all pairs"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("small", type=Path)
    parser.add_argument("large", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    small, large = options.small.resolve(), options.large.resolve()
    with tempfile.TemporaryDirectory() as home:
        env = clean_env(Path(home))
        growth(small, large, env, options.rounds)
        transcripts(Path(home), env, options.rounds)
        os.environ["XDG_CACHE_HOME"] = home
        recall(large)


if __name__ == "__main__":
    main()
