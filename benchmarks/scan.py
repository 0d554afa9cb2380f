"""`deftly scan` against cisco-ai-skill-scanner, on one skill and on 200; and how many skills get an error.

    python benchmarks/scan.py REPOSITORIES [--peer SKILL_SCANNER] [--corpus SKILLS]

REPOSITORIES is a folder of checkouts whose skills come with their scripts. Run it with no network.
"""

import argparse
import json
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from measure import DEFTLY, clean_env, compare, print_table, run

MANY = 200


def skills_in(folder: Path) -> list[Path]:
    return sorted(file.parent for file in folder.rglob("SKILL.md"))


def verdicts(skills: list[Path]) -> list[object]:
    from deftly.check.scan import Baseline, scan_skill

    empty = Baseline(Path("unused"), {})
    counts = Counter(scan_skill(skill, empty).verdict for skill in skills)
    return [len(skills), f"{counts['hostile']} ({counts['hostile'] / len(skills):.2%})", counts["incomplete"]]


def times(skills: list[Path], peer: str | None, rounds: int, scratch: Path) -> None:
    sample = random.Random(0).sample(skills, MANY)
    for number, skill in enumerate(sample):
        shutil.copytree(skill, scratch / "many" / f"{skill.name}-{number}", symlinks=True)
    one = next(skill for skill in sample if any(skill.rglob("*.py")))
    env = clean_env(scratch / "home") | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    rows = []
    for label, path, theirs in ((one.name, one, ["scan"]), (f"{MANY} skills", scratch / "many", ["scan-all"])):
        commands = {"deftly": [DEFTLY, "scan", path, "--json"]}
        if peer:
            commands["peer"] = [peer, *theirs, path, "--format", "json"]
        scanned = json.loads(run(commands["deftly"], env, ok=(0, 1)).stdout)["skills"]
        assert len(scanned) == (1 if path == one else MANY), "deftly did not scan every skill"
        jobs = {name: lambda command=command: run(command, env, ok=(0, 1)) for name, command in commands.items()}
        samples = compare(jobs, rounds)
        for name, (wall, cpu, megabytes, _) in samples.items():
            ratios = (f"{wall / samples['deftly'].wall:.1f}", f"{cpu / samples['deftly'].cpu:.1f}")
            rows.append([label, name, f"{wall:.2f}", f"{cpu:.2f}", f"{megabytes:.0f}", *ratios])
    print_table(["Input", "Scanner", "Wall s", "CPU s", "Peak MB", "Wall ÷ deftly", "CPU ÷ deftly"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", type=Path)
    parser.add_argument("--peer", help="the skill-scanner executable")
    parser.add_argument("--corpus", type=Path, help="another folder of skills to count errors in")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    skills = skills_in(options.repositories.resolve())
    with tempfile.TemporaryDirectory() as scratch:
        times(skills, options.peer, options.rounds, Path(scratch))
    sets = {"repositories": skills} | ({"corpus": skills_in(options.corpus)} if options.corpus else {})
    print_table(["Set", "Skills", "Hostile", "Incomplete"], [[name, *verdicts(each)] for name, each in sets.items()])


if __name__ == "__main__":
    main()
