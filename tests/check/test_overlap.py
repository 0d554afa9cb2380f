import random
from itertools import combinations

import pytest

from deftly.check import overlap
from deftly.skill import Origin, Skill


def skills(descriptions):
    return [Skill(name, "", Origin("", "given"), text) for name, text in descriptions.items()]


OTHERS = {
    "deploy": "Deploys the app to staging. Use when the user asks to ship a build.",
    "lint-css": "Checks style sheets. Use when the user asks to check a file for errors.",
    "plugin:one": "Draws charts. Use when the user asks to plot a file.",
    "plugin:two": "Books rooms. Use when the user asks to schedule.",
}


@pytest.mark.parametrize(
    ("first", "second", "word"),
    [
        (
            "Merges and splits PDF files. Use when combining PDFs.",
            "Split or merge PDF documents and rotate pages.",
            "pdf",
        ),
        ("根据提交记录生成周报，汇总本周工作。", "生成周报：整理提交记录和本周工作。", "提交记录"),
    ],
)
def test_only_the_competing_pair_is_found_with_its_words(first, second, word):
    (pair,) = overlap.find_overlaps(skills({"alpha": first, **OTHERS, "beta": second}))
    assert (pair.first, pair.second) == ("alpha", "beta")
    assert word in pair.words
    assert not {"and", "use"} & set(pair.words)


def test_two_skills_alone_can_compete():
    assert overlap.find_overlaps(skills(dict.fromkeys("ab", "Rotates scanned invoices.")))[0].similarity == 1


def test_it_agrees_with_comparing_all_pairs():
    chance = random.Random(1)
    vocabulary = [f"word{number}x" for number in range(600)]
    topics = [chance.sample(vocabulary, 14) for _ in range(60)]
    library = skills({f"s{n}": " ".join(chance.sample(chance.choice(topics), 10)) for n in range(150)})
    vectors = dict(zip((skill.name for skill in library), overlap.weigh(library), strict=True))
    exact = {
        (a, b) for a, b in combinations(vectors, 2) if overlap.similarity(vectors[a], vectors[b]) >= overlap.THRESHOLD
    }
    assert len(exact) > 50
    assert {(pair.first, pair.second) for pair in overlap.find_overlaps(library)} == exact


def test_identical_skills_are_all_reported_without_listing_every_pair():
    found = overlap.find_overlaps(
        skills({f"s{n}": "Rotates and crops scanned paper invoices daily." * 4 for n in range(300)})
    )
    assert len({name for pair in found for name in (pair.first, pair.second)}) == 300
    assert len(found) < 300 * 20
