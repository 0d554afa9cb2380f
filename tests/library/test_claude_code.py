"""Each expectation is what Claude Code 2.1.358 does with the same layout."""

import json
import time

import pytest

from deftly import Library
from deftly.library.claude_code import ClaudeCode
from deftly.library.usage import record_use


def lines(window=200_000):
    return ClaudeCode(Library.discover()).listing(window).text.splitlines()


@pytest.fixture
def thirty(write_skill, home):
    (home / ".claude").mkdir()
    for number in range(30):
        write_skill(f"zz{number:02}", "word " * (10 + number * 7 % 40) + "end.")


def test_it_finds_fewer_skills_than_deftly(write_skill, project, home):
    skills = project / ".claude/skills"
    write_skill("plain")
    write_skill("plain", "Unseen rival.", under=home / ".agents/skills")
    write_skill("group/nested")
    write_skill("synced")
    (skills / "linked").symlink_to(write_skill("group/inner"))
    (write_skill("lower") / "SKILL.md").rename(skills / "lower/skill.md")
    write_skill("sidecar", files={"agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n"})
    assert sorted(lines()) == [f"- {name}: Does a thing." for name in ("linked", "plain", "sidecar")]
    library = Library.discover()
    host = ClaudeCode(library)
    assert [name for skill in library.offered() if (name := host.name(skill))] == ["linked"]
    assert "grouping" in host.why_not(library.get("nested"))


def test_a_given_folder_is_seen_only_as_if_installed(write_skill, project):
    write_skill("pdf", under=project / "skills")
    library = Library(["skills"])
    assert ClaudeCode(library).name(library.get("pdf")) is None
    assert ClaudeCode(library, as_installed=True).name(library.get("pdf")) == "pdf"


@pytest.mark.parametrize(
    ("settings", "window", "described"),
    [
        ({}, 200_000, 12),
        ({}, 1_000_000, 30),
        ({"disableBundledSkills": True}, 200_000, 30),
        ({"skillListingBudgetFraction": 0.014}, 200_000, 30),
    ],
)
def test_bundled_skills_take_most_of_the_budget(thirty, home, settings, window, described):
    (home / ".claude/settings.json").write_text(json.dumps(settings))
    assert sum(": " in line for line in lines(window)) == described


def test_only_its_own_count_of_uses_saves_a_description(thirty, home):
    record_use("zz28", "user")
    used = {"zz27": {"usageCount": 1, "lastUsedAt": time.time() * 1000}}
    (home / ".claude.json").write_text(json.dumps({"skillUsage": used}))
    assert lines()[27].startswith("- zz27: ") and lines()[28] == "- zz28"


def test_every_name_stays_however_many(write_skill):
    names = [f"{number:03}{'n' * 97}" for number in range(90)]
    for name in names:
        write_skill(name)
    assert lines() == [f"- {name}" for name in names]
