import json
from collections import Counter

import pytest
from loopback import Reply, call, failure

from deftly import Library
from deftly.evals.stage import Stage
from deftly.library.usage import use_scores


def query_of(request):
    return [part.text for part in request.parts if part.kind == "user"][-1].splitlines()[-1]


def by_word(request):
    if request.step:
        return "Done."
    query = query_of(request)
    return call("Skill", skill="pdf") if "pdf" in query else call("Skill", skill="docs") if "doc" in query else "Sure."


def test_it_reports_recall_false_triggers_and_who_fired_instead(cli, serve, pdf, write_skill):
    pdf(["join pdfs", "join these docs"], ["what is a pdf", "hello", "bye"])
    write_skill("docs", body="The other body.")
    server = serve(by_word)
    done = cli("eval", "triggers", "pdf", "--json")
    assert done.exit_code == 1
    assert [(done.json[key]["count"], done.json[key]["total"]) for key in ("recall", "false_triggers")] == [
        (1, 2),
        (1, 3),
    ]
    assert done.json["fired_instead"] == {"docs": 2}
    assert "- docs" in server.requests[0].text
    assert not any("The other body" in request.text for request in server.requests)
    assert not use_scores()
    text = cli("eval", "triggers", "pdf").stdout
    assert "missed" in text and "docs ×2" in text and "95% interval 1% to 99%" in text


def test_it_watches_past_the_first_step_and_runs_nothing(cli, serve, pdf, project):
    pdf(["join"], body="!`touch loaded`")
    steps = [
        call("Bash", command="touch ran"),
        call("SkillSearch", query="merges PDF files"),
        call("Skill", skill="PDF"),
    ]
    server = serve(lambda request: steps[request.step])
    assert cli("eval", "triggers", "pdf", "--trust").exit_code == 0
    assert "- pdf: Merges" in server.requests[-1].results[-1]
    assert [path.name for path in project.iterdir()] == [".claude"]
    assert cli("eval", "triggers", "pdf", "--steps", 2).exit_code == 1


def test_a_settled_query_is_not_repeated(cli, serve, pdf):
    pdf(["steady", "wavering"])
    seen = Counter()

    def model(request):
        seen[query := query_of(request)] += 1
        return "No." if query == "wavering" and seen[query] <= 2 else call("Skill", skill="pdf")

    serve(model)
    assert cli("eval", "triggers", "pdf", "--runs", 5, "--jobs", 1).exit_code == 0
    assert seen == {"steady": 3, "wavering": 5}


@pytest.mark.parametrize(
    "reply",
    [
        failure(400),
        Reply(""),
        Reply(calls=(("Skill", '{"skill": "pd'),)),
        call("Skill", name="pdf"),
        call("pdf"),
        Reply('<tool_call>{"name": "Skill", "arguments": {"skill": "pdf"}}'),
    ],
)
def test_errors_and_malformed_answers_give_no_score(cli, serve, pdf, reply):
    pdf(["join pdfs"], ["broken"])
    serve(lambda request: reply if query_of(request) == "broken" else by_word(request))
    done = cli("eval", "triggers", "pdf", "--json", "--steps", 1)
    assert (done.exit_code, done.json["recall"], done.json["false_triggers"]) == (2, None, None)
    assert [query["pass"] for query in done.json["queries"]] == [True, None]
    assert "not scored" in done.stderr


def test_one_error_need_not_cost_the_verdict(cli, serve, pdf):
    pdf(["join"])
    serve([failure(400), call("Skill", skill="pdf"), call("Skill", skill="pdf")])
    done = cli("eval", "triggers", "pdf", "--json")
    assert (done.exit_code, done.json["trials"]["errors"], done.json["queries"][0]["runs"]) == (0, 1, 2)


def test_the_copy_under_test_takes_the_installed_ones_place(cli, serve, pdf, home, tmp_path):
    pdf(description="The installed wording.", under=home / ".claude/skills")
    draft = pdf(["join pdfs"], description="The new wording.", under=tmp_path / "drafts")
    server = serve(by_word)
    assert cli("eval", "triggers", draft).exit_code == 0
    assert "- pdf: The new wording." in server.requests[0].text
    assert "installed" not in server.requests[0].text


@pytest.mark.parametrize("model", ["openai:scripted", "anthropic:scripted"])
def test_a_request_is_small_apart_from_the_listing(cli, serve, pdf, write_skill, model):
    pdf(["join these docs"])
    write_skill("docs", body="Long. " * 5_000)
    server = serve(by_word)
    cli("eval", "triggers", "pdf", "--model", model)
    assert max(len(request.raw) for request in server.requests) <= 8_000


def test_offline_is_called_a_proxy_and_cannot_find_a_query_by_itself(cli, pdf, write_skill):
    pdf(["merge PDF files", "staple zebra quartets"], ["draw bar charts"])
    write_skill("charts", "Draws bar charts.")
    assert cli("search", "staple zebra quartets", "--json").json["matches"][0]["name"] == "pdf"
    done = cli("eval", "triggers", "pdf", "--offline", "--json")
    assert (done.exit_code, done.json["proxy"]) == (1, True)
    assert [query["pass"] for query in done.json["queries"]] == [True, False, True]
    assert "proxy" in cli("eval", "triggers", "pdf", "--offline").stdout


def test_a_query_is_out_of_the_index_even_where_a_neighbour_has_it_too(cli, pdf, write_skill):
    pdf(stay_out=["staple zebra quartets"])
    write_skill("other", files={"evals/triggers.json": '{"should_trigger": ["staple zebra quartets"]}'})
    assert cli("eval", "triggers", "pdf", "--offline", "--json").json["queries"][0]["fired_instead"] == {}


def test_a_skill_that_the_model_may_not_load_is_not_scored(cli, serve, pdf):
    pdf(["join pdfs"], header="disable-model-invocation: true")
    server = serve(by_word)
    done = cli("eval", "triggers", "pdf")
    assert (done.exit_code, server.requests) == (2, [])
    assert "Only the user" in done.stderr


def test_with_no_model_it_says_what_to_give(deftly, pdf):
    pdf(["join pdfs"])
    done = deftly("eval", "triggers", "pdf")
    assert done.returncode == 2
    assert "--model" in done.stderr and "--offline" in done.stderr


def test_results_never_overwrite_the_queries(cli, pdf):
    folder = pdf(["merge PDF files"])
    assert cli("eval", "triggers", "pdf", "--offline", "--out", folder / "evals").exit_code == 2
    assert json.loads((folder / "evals/triggers.json").read_text())[0]["query"] == "merge PDF files"


def test_a_skill_added_during_a_run_changes_none_of_its_trials(pdf, write_skill):
    pdf()
    library = Library.discover()
    stage = Stage(library, library.get("pdf"))
    write_skill("late", "Merges anything.")
    stage.library.refresh()
    for each in (stage, stage.described_as("Joins PDF files.")):
        assert each.opening("merge these")[0].skills == ("pdf",)
