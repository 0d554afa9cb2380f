import json

import pytest

from deftly import Library
from deftly.evals.suite import read_queries, read_tasks

SKILL = {
    "description": "Writes notes: short ones. Use when the user wants release notes.",
    "body": "# Notes\n\n1. Write.",
}
TRIGGERS = {"should_trigger": ["notes for v2"], "should_not_trigger": ["take meeting notes"]}
TASKS = {"evals": [{"prompt": "notes for v3", "expected_output": "Notes.", "expectations": ["They are short"]}]}


@pytest.mark.parametrize(
    ("name", "about"), [("release-notes", ""), ("2026", ""), ("周报", ""), ("no", 'a: <b> #1 "x"\n合并 ' * 90)]
)
def test_a_new_skill_lints_clean_and_has_eval_files(cli, name, about):
    assert cli("new", name, "--about", about).exit_code == 0
    assert cli("lint", "--json").json["diagnostics"] == []
    skill = Library.discover().get(name)
    assert {query.should_trigger for query in read_queries(skill)[0]} == {True, False}
    assert read_tasks(skill)[0].assertions


@pytest.mark.parametrize(
    ("about", "description"),
    [
        ("整理周报。", "整理周报。 Use when the user asks for help with 周报."),
        ("当用户要写周报时使用。", "当用户要写周报时使用。"),
    ],
)
def test_the_authors_words_are_kept_as_typed(cli, about, description):
    cli("new", "周报", "--about", about)
    assert Library.discover().get("周报").description == description


@pytest.mark.parametrize("name", ["My Skill", "../out", "a--b", "x" * 65, "", "pdf"])
def test_a_bad_or_taken_name_is_refused(cli, pdf, project, name):
    pdf()
    before = sorted(project.rglob("*"))
    assert cli("new", name).exit_code == 1
    assert sorted(project.rglob("*")) == before


def test_a_model_drafts_it_and_hears_what_lint_finds(cli, serve):
    def model(request):
        if "Draft an Agent Skill" in request.text:
            return json.dumps(SKILL if request.step else SKILL | {"body": "See [this](references/missing.md)."})
        return json.dumps(TRIGGERS if "near misses" in request.text else TASKS)

    server = serve(model)
    done = cli("new", "notes", "--about", "release notes", "--json")
    assert (done.json["drafted"], done.json["diagnostics"]) == (True, [])
    assert "missing.md" in server.requests[1].last
    skill = Library.discover().get("notes")
    assert (skill.description, skill.read().body) == (SKILL["description"], SKILL["body"] + "\n")
    assert [query.text for query in read_queries(skill)[0]] == ["notes for v2", "take meeting notes"]
    assert read_tasks(skill)[0].prompt == "notes for v3"


def test_a_failed_draft_leaves_nothing_behind(cli, serve, project):
    serve(lambda request: json.dumps(SKILL) if "Draft an Agent Skill" in request.text else "Sorry.")
    done = cli("new", "notes", "--about", "release notes")
    assert (done.exit_code, list(project.iterdir())) == (2, [])
    assert "malformed" in done.stderr
