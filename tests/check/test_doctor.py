# ruff: noqa: F401, F811
import json
import re
from pathlib import Path

import pytest
from browser import browser, visit

from deftly import Library
from deftly.check.doctor import examine

SAMPLES = Path(__file__).with_name("transcripts")
GOOD = "Rotates scanned invoices. Use when a scan is upside down."
MARKUP = "<img src=x onerror=alert(1)>"


def findings(**options):
    report = examine(Library.discover(), **options)
    return {found.code: found for found in report.findings}


def subjects(finding):
    return [case.subject for case in finding.cases]


@pytest.fixture
def troubled(write_skill, home, project):
    write_skill("changelog", "Writes changelog entries from merged commits. Use when preparing a release.")
    write_skill("release", "Writes the changelog from merged commits. Use when preparing a release.")
    write_skill("review", GOOD, "!`no-such-program-1 --all`")
    write_skill("review", GOOD, "!`no-such-program-1 --all`", under=home / ".claude/skills")
    write_skill("gbk", files={"SKILL.md": "---\ndescription: 合并\n---\n".encode("gbk")})
    write_skill("slip", "Use when: the header is not valid YAML, and hosts differ.")
    write_skill("codex", "Books meeting rooms for a team. Use when scheduling.", under=project / ".agents/skills")
    for number in range(3):
        write_skill(f"wordy-{number}", f"w{number} " * 330)


def test_a_healthy_library_has_no_findings(write_skill, deftly):
    write_skill("rotate", GOOD)
    assert not findings()
    assert "Nothing needs attention" in deftly("doctor").stdout


def test_each_kind_of_trouble_is_found_worst_first(troubled):
    found = findings(transcripts=[SAMPLES])
    assert next(iter(found)) == "broken" and list(found)[-1] == "never-used"
    assert found["broken"].cases[0].path.endswith(str(Path("gbk/SKILL.md")))
    assert found["faulty"].cases[0].line == 2
    assert subjects(found["erased"]) == ["wordy-1", "wordy-2"]
    assert subjects(found["not-discovered"]) == ["codex"]
    assert subjects(found["shadowed"]) == subjects(found["missing-program"]) == ["review"]
    assert subjects(found["overlap"]) == ["changelog / release"]
    assert subjects(found["weak-description"]) == ["wordy-0", "wordy-1", "wordy-2"]
    assert subjects(found["never-used"]) == ["wordy-0", "wordy-1", "wordy-2", "slip", "codex"]


def test_the_suggested_fraction_keeps_every_description(troubled, home):
    setting = re.search(r'`("skillListingBudgetFraction".*?)`', findings()["erased"].remedy)[1]
    (home / ".claude/settings.json").write_text(f"{{{setting}}}")
    assert "erased" not in findings()


def test_erased_descriptions_are_no_trouble_once_the_hook_sends_them(troubled, deftly):
    assert findings()["erased"].severity == "warning"
    assert "hook --install" in deftly("show", "wordy-2").stdout
    assert deftly("hook", "--install").returncode == 0
    assert findings()["erased"].severity == "info"
    assert "hook --install" not in deftly("show", "wordy-2").stdout + deftly("doctor").stdout


def test_an_unused_skill_is_not_blamed_for_an_erased_description(troubled):
    assert "erases 2 of those" in findings(transcripts=[SAMPLES])["never-used"].remedy


def test_with_no_history_nothing_is_called_unused(troubled):
    assert "never-used" not in findings()


def test_a_description_that_lint_accepts_is_not_worth_rewriting(write_skill):
    write_skill("rotate", "Rotates scanned invoices and receipts.", header="when_to_use: Upside-down scans")
    write_skill("merge", "يدمج ملفات متعددة في ملف واحد عندما يطلب المستخدم ذلك")
    assert not findings()


def test_hidden_skills_neither_compete_nor_need_rewriting(write_skill):
    write_skill("rotate", GOOD)
    write_skill("rotate-by-hand", GOOD, header="disable-model-invocation: true")
    write_skill("ship", "Ships.", header="disable-model-invocation: true")
    assert not findings()


def test_the_weakest_description_comes_first(write_skill):
    write_skill("a-silent", "Converts spreadsheets between all of the common formats.")
    write_skill("b-short", "Helps.")
    write_skill("c-missing", files={"SKILL.md": "# Notes\n"})
    write_skill("d-chinese", "根据提交记录生成描述。触发：「写 PR 描述」「总结改动」")
    assert subjects(findings()["weak-description"]) == ["c-missing", "b-short", "a-silent"]


@pytest.mark.parametrize(
    ("skill", "missing"),
    [
        ({"body": "!`cd x && env A=1 absent-1 | absent-2`"}, ["absent-1", "absent-2"]),
        ({"header": "hooks:\n  Stop:\n    - hooks:\n        - command: absent-1 check"}, ["absent-1"]),
        ({"header": 'metadata: {"openclaw": {"requires": {"bins": ["absent-1", "git"]}}}'}, ["absent-1"]),
        ({"header": "allowed-tools: Bash(absent-1:*) Bash(git diff *) Bash(./run.sh) Read"}, ["absent-1"]),
        ({"files": {"scripts/run": "#!/usr/bin/env -S absent-1 run\n"}}, ["absent-1"]),
        ({"body": "!`command -v absent-1 && absent-1`\n!`f() { git log; }; f; $TOOL; ./scripts/x`"}, []),
        ({"body": "<!-- !`absent-1` -->\n```bash\nabsent-2\n```"}, []),
    ],
)
def test_missing_programs(write_skill, skill, missing):
    write_skill("tool", GOOD, **skill)
    found = findings().get("missing-program")
    assert (re.findall("`(.*?)`", found.cases[0].detail) if found else []) == missing


def test_the_report_fits_a_screen_and_runs_nothing(troubled, write_skill, deftly, project):
    write_skill("eager", GOOD, "!`touch ran`", "allowed-tools: Bash(touch *)")
    for number in range(40):
        write_skill(f"copy-{number}", "Stuff: \x1b[2J and nonsense.")
    done = deftly("doctor", "--trust", "--transcripts", SAMPLES)
    assert done.returncode == 0
    assert len(done.stdout.splitlines()) <= 45
    assert "\x1b" not in done.stdout
    assert deftly("show", "eager", "--trust", "--request", "/eager").returncode == 0
    assert not (project / "ran").exists()


def test_json_has_every_skills_use(troubled, deftly):
    report = json.loads(deftly("doctor", "--json", "--transcripts", SAMPLES).stdout)
    uses = {use["name"]: use for use in report["usage"]["skills"]}
    assert (uses["changelog"]["by_model"], uses["release"]["by_user"], uses["slip"]["last"]) == (4, 2, None)
    assert "changelog" in report["overlaps"][0]["words"]


def test_the_page_never_replaces_another_kind_of_file(write_skill, deftly):
    file = write_skill("rotate", GOOD) / "SKILL.md"
    assert deftly("doctor", "--html", file).returncode == 2
    assert GOOD in file.read_text()


def test_the_page_shows_findings_and_charts(troubled, write_skill, deftly, project, visit):
    write_skill(MARKUP, MARKUP)
    assert deftly("doctor", "--html", "--transcripts", SAMPLES).returncode == 0
    page = visit(project / "deftly-doctor.html", viewport={"width": 380, "height": 700})
    for chart in ("budget", "overlap", "cost", "use"):
        assert page.locator(f"#{chart} svg :is(rect, path)").first.bounding_box()["height"] > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    erased = page.locator("details", has_text="would erase")
    erased.locator("summary").click()
    assert "wordy-2" in erased.inner_text()
    assert MARKUP in page.inner_text("#skills") and not page.locator("img").count()
    page.click("#skills th:has-text('By model')")
    assert page.locator("#skills tbody td").first.inner_text() == "changelog"


def test_an_empty_library_has_a_page(deftly, project, visit):
    assert deftly("doctor", "--html", "out/report.html").returncode == 0
    assert "0 skills" in visit(project / "out/report.html").inner_text("header")
