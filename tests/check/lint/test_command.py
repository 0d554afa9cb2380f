import json
import os
from pathlib import Path

import pytest

from deftly.check.lint import Options, lint_skill
from deftly.check.lint.reference import reference
from deftly.check.selection import select_paths

WHEN = "Use when asked."


@pytest.fixture
def skill(write_skill):
    def write(name, description=WHEN, header="", **rest):
        return write_skill(name, description, header=f"name: {name}\n{header}", **rest)

    return write


def codes(done):
    return [found["code"] for found in json.loads(done.stdout)["diagnostics"]]


def test_the_full_format_underlines_the_fault_in_wide_text(skill, deftly):
    skill("pdf", body="先读[表单](forms.md)。\n")
    done = deftly("lint")
    assert done.stdout == (
        "warning[missing-file] `forms.md` does not exist.\n"
        f" --> {Path('.claude/skills/pdf/SKILL.md')}:5:8\n"
        "  |\n"
        "5 | 先读[表单](forms.md)。\n"
        "  |            ^^^^^^^^\n"
        "help: Add the file, or correct the path.\n\n"
    )
    assert (done.returncode, done.stderr) == (1, "Checked 1 skill: 1 warning.\n")


def test_a_long_line_is_cut_around_the_fault_and_holds_no_control_code(skill, deftly):
    skill("pdf", body="word " * 200 + "\x1b[2J [a](forms.md) " + "word " * 200)
    source, carets = deftly("lint").stdout.split("\n")[3:5]
    assert source[carets.index("^") : len(carets)] == "forms.md"
    assert len(source) < 130
    assert "\x1b" not in source


def test_the_formats_for_programs_give_the_same_place(skill, deftly):
    skill("pdf", body="[a](50%,b.md)\n", under="my, skills")
    concise, github, as_json, sarif = (
        deftly("lint", "my, skills", "--output-format", name).stdout for name in ("concise", "github", "json", "sarif")
    )
    message, advice = "`50%,b.md` does not exist.", "Add the file, or correct the path."
    assert concise == f"{Path('my, skills/pdf/SKILL.md')}:5:5: warning[missing-file] {message} {advice}\n"
    assert github == (
        "::warning title=missing-file,file=my%2C skills/pdf/SKILL.md,line=5,endLine=5,col=5,endColumn=13"
        f"::`50%25,b.md` does not exist. {advice}\n"
    )
    place = {
        "path": os.path.abspath("my, skills/pdf/SKILL.md"),
        "line": 5,
        "column": 5,
        "end_line": 5,
        "end_column": 13,
    }
    assert json.loads(as_json)["diagnostics"] == [
        {"code": "missing-file", "severity": "warning", "message": message, "help": advice, **place}
    ]
    [run] = json.loads(sarif)["runs"]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["missing-file"]
    assert run["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%2C%20skills/pdf/SKILL.md"},
        "region": {"startLine": 5, "startColumn": 5, "endLine": 5, "endColumn": 13},
    }


def test_a_note_alone_does_not_fail(skill, deftly):
    skill("pdf", files={"notes.md": ""})
    done = deftly("lint", "--json")
    assert (done.returncode, codes(done)) == (0, ["unreferenced-file"])


def test_fix_reports_what_is_left(skill, deftly):
    skill("pdf", "Use when: asked")
    assert "[*] 1 can be fixed with --fix" in deftly("lint").stderr
    done = deftly("lint", "--fix")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "Checked 1 skill: no findings. Fixed 1.\n")


def test_shadowed_and_unloadable_skills_are_checked(skill, deftly, home):
    skill("pdf", under=home / ".claude/skills")
    skill("pdf", "Merges PDFs.")
    skill("worse", files={"SKILL.md": b"\xff\xff"})
    done = deftly("lint", "--json")
    assert (codes(done), json.loads(done.stdout)["skills"]) == (["shadowed", "no-when", "not-utf8"], 3)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["nowhere"], "nowhere does not exist"),
        (["."], "No skills were found"),
        (["--ignore", "no-wen"], "Did you mean `no-when`?"),
        (["--explain", "zzz"], "there is no rule `zzz`"),
    ],
)
def test_what_cannot_be_checked_is_status_2(arguments, said, deftly):
    done = deftly("lint", *arguments)
    assert done.returncode == 2
    assert said in done.stderr


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["skills/a"], ["a"]),
        (["skills/a/SKILL.md", "skills/a/references/x.md"], ["a"]),
        (["skills"], ["a", "b"]),
        ([".claude"], ["a", "go"]),
        ([".claude/commands/go.md"], ["go"]),
        (["."], ["a", "a", "b", "go"]),
    ],
)
def test_any_kind_of_path_leads_to_its_skills(paths, names, skill, project):
    skill("a", under="skills", files={"references/x.md": ""})
    skill("b", under="skills/group")
    skill("a")
    skill("vendored", under="node_modules")
    (project / "src/a/b/c/d/e/f/g/h").mkdir(parents=True)
    (project / "notes.md").write_text("x")
    (project / ".claude/commands").mkdir()
    (project / ".claude/commands/go.md").write_text("Go.")
    selection = select_paths(paths)
    assert (sorted(found.name for found in selection.skills), selection.diagnostics) == (names, [])


def test_a_repository_that_is_a_plugin_has_all_its_skills_checked(skill, project):
    skill("a", under="skills")
    skill("b", under="extras")
    (project / ".claude-plugin").mkdir()
    (project / ".claude-plugin/plugin.json").write_text('{"name": "kit"}')
    assert [found.name for found in select_paths(["."]).skills] == ["kit:a", "b"]


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_a_skill_linked_in_for_another_host_is_checked_beside_its_files(skill, project, deftly):
    real = skill("a", under="skills", body="[x](x.md)", files={"x.md": ""})
    (project / ".gemini/a").mkdir(parents=True)
    (project / ".gemini/a/SKILL.md").symlink_to(real.resolve() / "SKILL.md")
    assert json.loads(deftly("lint", ".", "--json").stdout) == {"diagnostics": [], "skills": 1, "fixed": 0}


@pytest.mark.parametrize(
    ("description", "header", "body", "left"),
    [
        ("Merges.", "", "[a](a.md)\n\n[b](b.md)", ["no-when", "missing-file", "missing-file"]),
        ("Merges. # deftly: ignore[no-when]", "", "[a](a.md) <!-- deftly: ignore[missing-file] -->", []),
        (WHEN, "", "<!-- deftly: ignore[missing-file] -->\n[a](a.md)\n[b](b.md)", ["missing-file"]),
        (WHEN, "# deftly: ignore[model-switch]\nmodel:\n  opus", "", []),
        ("Merges.", "# deftly: ignore-file[no-when, missing-file]", "[a](a.md)", []),
        ("Merges.", "", "```\n<!-- deftly: ignore-file[no-when] -->\n```", ["no-when"]),
    ],
)
def test_a_comment_ignores_only_what_it_covers(description, header, body, left, skill):
    found = lint_skill(skill("pdf", description, header, body=body), Options())
    assert [each.code for each in found] == left


@pytest.mark.parametrize(("file", "table"), [("deftly.toml", "lint"), ("pyproject.toml", "tool.deftly.lint")])
def test_a_project_keeps_its_options_in_a_file(file, table, skill, project, deftly):
    skill("Old", "Merges.", "model: opus", body="[a](a.md)")
    skill("new", body="[a](a.md)")
    options = 'target = "claude-code"\nignore = ["no-when"]\nper-skill-ignores = { "O*" = ["missing-file"] }'
    (project / file).write_text(f"[{table}]\n{options}")
    assert codes(deftly("lint", "--json", "--ignore", "model-switch")) == ["missing-file"]
    assert codes(deftly("lint", "--json", "--select", "no-when")) == ["no-when"]


@pytest.mark.parametrize("text", ["[lint", "[lint]\nignroe = []", "[lint]\nignore = 3", 'target = "spec"', "lint = 1"])
def test_a_broken_options_file_is_named(text, skill, project, deftly):
    skill("pdf")
    (project / "deftly.toml").write_text(text)
    done = deftly("lint")
    assert done.returncode == 2
    assert "deftly.toml" in done.stderr


def test_statistics_count_each_rule(skill, deftly):
    skill("a", "Merges.")
    skill("b", "Splits.")
    assert deftly("lint", "--statistics").stdout.split() == ["count", "rule", "level", "2", "no-when", "warning"]


def test_a_rule_explains_itself(deftly):
    assert "Positions start at zero" in deftly("lint", "--explain", "position-from-one").stdout


@pytest.mark.parametrize("command", ["lint", "scan"])
def test_the_example_skills_are_clean(command, deftly):
    done = deftly(command, Path(__file__).parents[3] / "examples/skills", "--json")
    assert (done.returncode, json.loads(done.stdout)["diagnostics"]) == (0, [])


def test_the_rule_reference_is_not_stale():
    """To renew it: deftly lint --rules > docs/rules.md"""
    assert (Path(__file__).parents[3] / "docs/rules.md").read_text(encoding="utf-8") == reference() + "\n"
