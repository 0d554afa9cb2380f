"""How often the right description reaches the model, and how often matches appear unwanted, by library size.

    uv run --with matplotlib python benchmarks/routing.py POOL_OF_10000 POOL_OF_1000 --plot docs/images/shown.svg

A pool is a folder with `skills/` and `queries.jsonl`, each line of which has a `query`, the names of its `gold`
skills, `should_trigger`, and a `source` that starts with its repository. Smaller libraries are drawn at random from
the smaller pool.
"""

import argparse
import json
import os
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from measure import print_table
from routing_requests import SHORT, UNWANTED

from deftly import Library, Skill

# Library size, how many such libraries to draw, and the share of unwanted requests to try on each.
SMALL = ((4, 60, 0.1), (20, 20, 0.2), (50, 10, 0.4), (200, 3, 1.0))


class Case(NamedTuple):
    text: str
    kind: str
    right: frozenset[str] = frozenset()
    owner: str = ""
    """Of the repository that it comes from."""


def read_pool(pool: Path) -> tuple[list[Skill], list[Case]]:
    """The skills that a model may load, and the requests for them."""
    skills = Library([pool / "skills"]).offered()
    names = frozenset(skill.name for skill in skills)
    queries = map(json.loads, (pool / "queries.jsonl").read_bytes().splitlines())
    return skills, [
        Case(query["query"], "corpus", names.intersection(query["gold"]), query["source"].split("/")[0])
        for query in queries
        if query["should_trigger"] and names.intersection(query["gold"])
    ]


def samples(skills: Sequence[Skill], size: int, count: int, chance: random.Random) -> Iterator[list[Skill]]:
    return (chance.sample(skills, size) for _ in range(count))


def cases_for(
    skills: Sequence[Skill], corpus: list[Case], chance: random.Random, *, tuning: bool, share: float = 1.0
) -> list[Case]:
    """The requests to try on one library. `tuning` chooses the half of our own that fitting may see."""
    names = frozenset(skill.name for skill in skills)
    half = slice(0 if tuning else 1, None, 2)
    cases = [case for case in corpus if case.right & names]
    for text, word in SHORT[half]:
        if right := frozenset(name for name in names if word in name):
            cases.append(Case(text, "short", right))
    for kind, texts in UNWANTED.items():
        cases += [Case(text, kind) for text in texts[half] if chance.random() < share]
    if len(skills) <= 50:
        absent = [case for case in corpus if not case.right & names]
        cases += [Case(case.text, "absent", owner=case.owner) for case in chance.sample(absent, round(100 * share))]
    return cases


def try_library(library: Library, cases: list[Case], results: dict[str, list[bool]]) -> None:
    listed = set(library.listing().described)
    for case in cases:
        winner = library.index.clear_winner(case.text, library.is_offered)
        if not case.right:
            results[case.kind].append(bool(library.index.fitting(case.text, 1, library.is_offered)))
            results["winner unwanted" if case.kind in UNWANTED else "winner absent"].append(winner is not None)
            continue
        messages = library.conversation(record_use=False).user_turn(case.text)
        matched = {name for message in messages if message.kind == "matches" for name in message.skills}
        results[case.kind].append(not case.right.isdisjoint(listed | matched))
        if case.kind == "corpus":
            found = [match.skill.name for match in library.search(case.text, 10)]
            for k in (1, 5, 10):
                results[f"Hit@{k}"].append(not case.right.isdisjoint(found[:k]))
            results["listed"].append(not case.right.isdisjoint(listed))
            results["winner"].append(winner is not None)
            results["winner right"] += [winner.skill.name in case.right] if winner else []


def library_of(skills: list[Skill], scratch: str) -> Library:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for skill in skills:
        (folder / skill.name).mkdir()
        (folder / skill.name / "SKILL.md").write_bytes(skill.path.read_bytes())
    return Library([folder])


def plot(results: dict[int, dict[str, list[bool]]], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "deftly", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    sizes = sorted(results)
    for key, label, colour in (("corpus", "Listing and matches", "#1f6feb"), ("listed", "Listing alone", "#8b949e")):
        axes.plot(sizes, [100 * mean(results[size][key]) for size in sizes], "o-", color=colour, label=label)
    axes.set(xscale="log", ylim=(-4, 104), xlabel="Skills in the library", ylabel="Right description shown, %")
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(path, metadata={"Date": None})


def report(results: dict[int, dict[str, list[bool]]], columns: dict[str, str]) -> None:
    rows = [
        [f"{size:,}", *(f"{100 * mean(found[key]):.1f} of {len(found[key])}" if found[key] else "" for key in columns)]
        for size, found in sorted(results.items())
    ]
    print_table(["Skills", *columns.values()], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pools", type=Path, nargs=2)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    chance = random.Random(1)
    results = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(XDG_CACHE_HOME=scratch, XDG_STATE_HOME=scratch, CLAUDE_CONFIG_DIR=scratch)
        for pool in options.pools:
            skills, corpus = read_pool(pool)
            library = Library([pool / "skills"])
            try_library(library, cases_for(skills, corpus, chance, tuning=False), results[len(library.skills)])
        for size, count, share in SMALL:
            for drawn in samples(skills, size, count, chance):
                cases = cases_for(drawn, corpus, chance, tuning=False, share=share)
                try_library(library_of(drawn, scratch), cases, results[size])

    report(results, {f"Hit@{k}": f"Hit@{k}" for k in (1, 5, 10)})
    report(results, {"listed": "Shown by the listing alone", "corpus": "With matches", "short": "Short requests"})
    report(results, {kind: f"Matches on {kind}" for kind in [*UNWANTED, "absent"]})
    report(results, {key: key.capitalize() for key in ("winner", "winner right", "winner unwanted", "winner absent")})
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
