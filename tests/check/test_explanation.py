import json

import pytest

from deftly import Library
from deftly.check.explanation import explain


def shown(name, *arguments):
    library = Library.discover()
    return explain(library, library.get(name), *arguments)


@pytest.fixture
def crowded(write_skill):
    write_skill("pdf-merge", "Merges scanned PDF invoices into one PDF. Use when combining invoices.")
    write_skill("pdf-sign", "Signs a PDF contract. Use when a signature is needed.")
    write_skill("rooms", "Books meeting rooms. Use when scheduling.")


def test_the_line_is_the_listings_own(write_skill):
    write_skill("pdf", "Handles <b>PDF</b>.", header="name: acrobat\nwhen_to_use: For scans.")
    found = shown("acrobat")
    assert found.deftly.line == Library.discover().listing().text
    assert found.claude_code == found.deftly


@pytest.mark.parametrize(
    ("header", "setting", "line", "reason", "refused"),
    [
        ("disable-model-invocation: true", "on", None, "disable-model-invocation", ["model"]),
        ("paths: '*.py'", "on", None, "*.py", ["model"]),
        ("user-invocable: false", "on", "- pdf: Does a thing.", "listed", ["user"]),
        ("", "off", None, "switched off", ["user", "model"]),
        ("", "user-invocable-only", None, "skillOverrides", ["model"]),
        ("", "name-only", "- pdf", "name-only", []),
    ],
)
def test_it_says_what_hides_a_skill(write_skill, project, header, setting, line, reason, refused):
    write_skill("pdf", header=header)
    (project / ".claude/settings.json").write_text(json.dumps({"skillOverrides": {"pdf": setting}}))
    found = shown("pdf")
    assert (found.deftly.line, list(found.refusals)) == (line, refused)
    assert reason in found.deftly.reason


def test_a_repaired_header_is_not_promised_to_claude_code(write_skill):
    write_skill("pdf", '"Merges" and "splits"')
    found = shown("pdf")
    assert "repairs" in found.claude_code.reason and "repairs" not in found.deftly.reason


def test_shadowing_is_told_from_both_sides(write_skill, home, deftly):
    loser, winner = write_skill("pdf"), write_skill("pdf", under=home / ".claude/skills")
    assert shown("pdf").shadows == [str(loser / "SKILL.md")]
    found = json.loads(deftly("show", loser, "--json").stdout)
    assert (found["shadowed_by"], found["deftly"]["line"]) == (str(winner / "SKILL.md"), None)


def test_a_skill_outside_the_library_is_judged_as_if_added(crowded, write_skill, tmp_path, deftly):
    draft = write_skill("draft", "Waters tomato plants.", under=tmp_path)
    found = json.loads(deftly("show", draft, "--request", "water my tomato plants", "--json").stdout)
    assert (found["request"]["rank"], found["claude_code"]["line"]) == (1, "- draft: Waters tomato plants.")


def test_a_request_gives_rank_words_and_rivals(crowded, deftly):
    standing = shown("pdf-sign", "merge these scanned PDF invoices").request
    assert (standing.rank, standing.matched_words, standing.offered) == (2, ["pdf"], True)
    assert [rival.name for rival in standing.beaten_by] == ["pdf-merge"]
    assert "pdf-merge" in deftly("show", "pdf-sign", "--request", "merge these scanned PDF invoices").stdout


def test_over_budget_the_verdict_is_the_conversations(crowded, write_skill):
    for number, size in enumerate([1500] * 5 + [400]):
        write_skill(f"a{number}", "x" * size)
    request = "merge these scanned PDF invoices"
    assert shown("pdf-merge").deftly.line == "- pdf-merge"
    assert "as a match" in shown("pdf-merge", request).request.reason
    missed = shown("rooms", request).request
    assert (missed.rank, missed.offered) == (None, False)


def test_powers_and_trust(write_skill, deftly):
    header = "allowed-tools: Bash(git *)\ndisallowed-tools: Write\ncontext: fork"
    write_skill("pr", body="!`git diff \x1b[2J`", header=header)
    powers = shown("pr").powers
    assert (powers.trusted, powers.allowed_tools, powers.disallowed_tools) == (False, ["Bash(git *)"], ["Write"])
    printed = deftly("show", "pr").stdout
    assert "git diff" in printed and "deftly trust" in printed and "\x1b" not in printed


def test_an_unknown_or_broken_skill_is_refused_with_the_cause(write_skill, deftly):
    write_skill("gbk", files={"SKILL.md": "合并".encode("gbk")})
    done = deftly("show", "gbk")
    assert done.returncode == 1 and "UTF-8" in done.stderr
