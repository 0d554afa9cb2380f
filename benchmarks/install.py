"""Installing 100 skills from a local git repository, beside npm's `skills`.

    python benchmarks/install.py SKILLS --peer EXECUTABLE

SKILLS is any folder with skills in it, at any depth. deftly's time includes its scan; the peer does not scan.
"""

import argparse
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

from measure import DEFTLY, clean_env, compare, print_table, run

from deftly.check.scan import scan_skill
from deftly.check.selection import select_paths


def make_repository(skills: Path, folder: Path, size: int) -> None:
    """Only skills that scan clean, since one that does not would stop the install early."""
    by_name = {skill.folder.name: skill.folder for skill in select_paths([skills]).skills if not skill.is_command}
    clean = [name for name, source in by_name.items() if scan_skill(source).verdict == "clean"]
    for name in clean[:: max(len(clean) // size, 1)][:size]:
        shutil.copytree(by_name[name], folder / "skills" / name)
    git = ["git", "-C", folder, "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for step in ("init -q", "add -A", "commit -qm Skills", "gc -q"):
        subprocess.run([*git, *step.split()], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("skills", type=Path)
    parser.add_argument("--peer", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--size", type=int, default=100)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        repository, runs, installed = Path(scratch, "skills.git"), count(), {}
        make_repository(options.skills, repository, options.size)

        def install(name, *command):
            top = Path(scratch, str(next(runs)))
            (top / "project").mkdir(parents=True)
            sample = run(command, clean_env(top / "home"), cwd=top / "project")
            installed[name] = len(list((top / "project/.agents/skills").iterdir()))
            return sample

        url = repository.as_uri()
        results = compare(
            {
                "deftly": lambda: install("deftly", DEFTLY, "add", url, "--yes"),
                "peer": lambda: install(
                    "peer", options.peer, "add", url, "-s", "*", "-a", "claude-code", "codex", "-y"
                ),
            }
        )
    print_table(
        ["tool", "skills installed", "s", "CPU s", "x faster than the peer"],
        [
            [name, installed[name], f"{wall:.2f}", f"{cpu:.2f}", f"{results['peer'].wall / wall:.1f}"]
            for name, (wall, cpu, *_) in results.items()
        ],
    )


if __name__ == "__main__":
    main()
