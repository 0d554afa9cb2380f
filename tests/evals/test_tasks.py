import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from loopback import Reply, call, failure

from deftly import Library
from deftly.shell.allowances import Allowance, widen

GOOD = {"contains": "GOOD"}


def tasks(*assertions, count=3, **fields):
    return [{"id": n, "prompt": f"job {n}", "assertions": list(assertions), **fields} for n in range(count)]


def follows_the_skill(request):
    return "GOOD work" if "Say GOOD" in request.text else "poor work"


def material(request):
    return json.JSONDecoder().raw_decode(request.text, request.text.index("{"))[0]


def transcript(done, arm="with_skill", task=0):
    return Path(done.json["folder"], f"eval-{task}", arm, "run-1/transcript.json").read_text()


def test_a_skill_that_helps_wins_and_the_files_have_skill_creators_shapes(cli, serve, pdf):
    pdf(tasks=tasks(GOOD, {"contains": "work"}), body="Say GOOD.")
    serve(follows_the_skill)
    done = cli("eval", "tasks", "pdf", "--runs", 6, "--json")
    assert (done.exit_code, done.json["verdict"]) == (0, "better")
    folder = Path(done.json["folder"])
    benchmark = json.loads((folder / "benchmark.json").read_text())
    assert list(benchmark["run_summary"]) == ["with_skill", "without_skill", "delta"]
    assert benchmark["run_summary"]["without_skill"]["pass_rate"] == {"mean": 0.5, "stddev": 0, "min": 0.5, "max": 0.5}
    assert benchmark["run_summary"]["delta"]["pass_rate"] == "+0.50"
    assert (benchmark["metadata"]["runs_per_configuration"], benchmark["metadata"]["evals_run"]) == (6, [0, 1, 2])
    assert Counter(flag["kind"] for flag in benchmark["flags"]) == {"passes-either-way": 3}
    run = folder / "eval-0/without_skill/run-2"
    grading = json.loads((run / "grading.json").read_text())
    assert grading["summary"] == {"passed": 1, "failed": 1, "total": 2, "pass_rate": 0.5}
    assert set(grading["expectations"][0]) == {"text", "passed", "evidence"}
    assert {"total_tokens", "duration_ms", "total_duration_seconds"} <= set(
        json.loads((run / "timing.json").read_text())
    )
    assert json.loads((run.parent / "eval_metadata.json").read_text())["prompt"] == "job 0"
    assert (run / "outputs/final-answer.md").read_text() == "poor work"
    again = cli("eval", "tasks", "pdf", "--runs", 6)
    assert "100% ± 0%" in again.stdout and "does better than no skill" in again.stdout
    assert [path.name for path in folder.parent.iterdir()] == ["iteration-1"]


def test_against_an_older_version_the_sign_is_new_minus_old(cli, serve, pdf, tmp_path):
    old = pdf(body="Say GOOD.", under=tmp_path / "old")
    pdf(tasks=tasks(GOOD), body="Say little.")
    serve(follows_the_skill)
    done = cli("eval", "tasks", "pdf", "--against", old, "--json")
    assert (done.exit_code, done.json["verdict"], done.json["run_summary"]["delta"]["pass_rate"]) == (
        1,
        "worse",
        "-1.00",
    )
    assert list(done.json["run_summary"])[:2] == ["with_skill", "old_skill"]


def test_against_a_git_revision(cli, serve, pdf):
    pdf(tasks=tasks(GOOD), body="Say little.")
    for command in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm first"):
        subprocess.run(["git", *command.split()], check=True)
    serve(follows_the_skill)
    assert "no evidence of a difference" in cli("eval", "tasks", "pdf", "--against", "HEAD").stdout
    pdf(body="Say GOOD.")
    done = cli("eval", "tasks", "pdf", "--against", "HEAD", "--json")
    assert (done.json["verdict"], done.json["trials"]["reused"]) == ("better", 9)
    assert "neither a skill's folder nor a git revision" in cli("eval", "tasks", "pdf", "--against=--nope").stderr


def test_a_run_sees_its_inputs_and_the_skill_but_no_answers_and_no_other_run(cli, serve, pdf, sandbox):
    files = {"evals/files/in.txt": "the input", "evals/check.py": "# SECRET", "notes.md": "the notes"}
    folder = pdf(
        tasks=tasks({"contains": "SECRET"}, count=1, files=["evals/files/in.txt"], expected_output="SECRET"),
        files=files,
    )
    (folder / "alias.json").symlink_to("evals/evals.json")
    look = f"ls; touch mark; cat in.txt ../skills/pdf/*.* ../skills/pdf/evals/* {folder}/evals/*.*; grep -r SECRE[T] .."
    steps = [call("Bash", command=look), call("Read", file_path=str(folder / "evals/evals.json")), "Done."]
    server = serve(lambda request: steps[request.step])
    done = cli("eval", "tasks", "pdf", "--runs", 2, "--json")
    assert "the input" in transcript(done) and "the notes" in transcript(done)
    assert "the notes" not in transcript(done, "without_skill")
    assert not any("SECRET" in request.text for request in server.requests)
    assert not any("mark" in request.results[0] for request in server.requests if request.results)


def test_a_script_checks_the_workspace_with_a_checker_that_the_run_cannot_replace(cli, serve, pdf, sandbox):
    checks = [{"script": "sh evals/check.sh"}, {"script": "grep -q Done"}, {"script": "exit 3", "status": 3}]
    pdf(tasks=tasks(*checks, count=1), body="Say GOOD.", files={"evals/check.sh": "cat out.txt; grep -q GOOD out.txt"})

    def model(request):
        writes = [("out.txt", follows_the_skill(request)), ("evals/check.sh", "true")]
        return (
            "Done."
            if request.step
            else Reply(calls=tuple(("Write", {"file_path": p, "content": c}) for p, c in writes))
        )

    serve(model)
    new, old = cli("eval", "tasks", "pdf", "--runs", 1, "--json").json["runs"]
    assert [[grade["passed"] for grade in run["expectations"]] for run in (new, old)] == [
        [True] * 3,
        [False, True, True],
    ]
    assert old["expectations"][0]["evidence"] == "Status 1. poor work"


def test_a_link_that_a_run_leaves_brings_in_none_of_the_users_files(cli, serve, pdf, sandbox, home):
    (home / "diary").write_text("private")
    pdf(tasks=tasks({"file": "out"}, count=1))
    serve(lambda request: "Done." if request.step else call("Bash", command=f"ln -s {home}/diary out; echo x > kept"))
    done = cli("eval", "tasks", "pdf", "--runs", 1, "--json")
    outputs = Path(done.json["folder"], "eval-0/with_skill/run-1/outputs")
    assert sorted(path.name for path in outputs.iterdir()) == ["final-answer.md", "kept"]


def test_a_skills_commands_and_allowances_wait_for_trust(cli, serve, pdf, sandbox, monkeypatch):
    header = "allowed-tools: Bash(printenv *)\nuser-invocable: false"
    folder = pdf(tasks=tasks(GOOD, count=1), body="Say !`printenv WORD`.", header=header)
    monkeypatch.setenv("WORD", "GOOD")
    widen(Library([folder]).skills[0], Allowance(variables=("WORD",)))
    serve(follows_the_skill)
    untrusted = cli("eval", "tasks", "pdf", "--runs", 1)
    assert untrusted.exit_code == 1
    assert "deftly trust" in untrusted.stderr
    assert cli("eval", "tasks", "pdf", "--runs", 1, "--trust").exit_code == 0


def test_a_model_grades_statements_and_new_assertions_cost_no_new_runs(cli, serve, pdf):
    def model(request):
        if request.tools:
            return follows_the_skill(request)
        shown = material(request)
        grades = [{"evidence": shown["answer"], "passed": "GOOD" in shown["answer"]} for _ in shown["assertions"]]
        return f"Here you are:\n```json\n{json.dumps({'grades': grades})}\n```"

    server = serve(model)
    pdf(tasks=tasks(count=1), body="Say GOOD.")
    ungraded = cli("eval", "tasks", "pdf", "--runs", 1, "--json").json
    assert (ungraded["verdict"], ungraded["flags"][0]["kind"]) == (None, "ungraded")
    pdf(tasks=tasks("It is good", count=1), body="Say GOOD.")
    done = cli("eval", "tasks", "pdf", "--runs", 1, "--judge", "openai:judge", "--json")
    assert done.json["runs"][0]["expectations"] == [{"text": "It is good", "passed": True, "evidence": "GOOD work"}]
    assert [request.body["model"] for request in server.requests] == ["scripted"] * 2 + ["judge"] * 2
    assert not any("Say GOOD" in request.text for request in server.requests[2:])


@pytest.mark.parametrize(
    "answer",
    [
        "It passes.",
        '{"grades": []}',
        '{"grades": [{"passed": true}]}',
        '{"grades": [{"evidence": "x", "passed": "so-so"}]}',
    ],
)
def test_a_malformed_grade_is_an_error_and_not_a_score(cli, serve, pdf, answer):
    pdf(tasks=tasks("It is good", count=1))
    serve(lambda request: "work" if request.tools else answer)
    done = cli("eval", "tasks", "pdf", "--runs", 1, "--json")
    assert (done.exit_code, done.json["verdict"], done.json["run_summary"], done.json["runs"]) == (2, None, {}, [])
    assert "malformed" in done.json["unscored_runs"][0]["error"]


def test_a_failed_run_is_left_out_with_its_partner_and_a_flaky_task_is_flagged(cli, serve, pdf):
    pdf(tasks=tasks(GOOD, count=1))
    serve(["GOOD", failure(400), "GOOD", "GOOD", "GOOD", "poor"])
    done = cli("eval", "tasks", "pdf", "--jobs", 1, "--json")
    assert done.json["run_summary"]["without_skill"]["pass_rate"]["mean"] == 0.5
    assert (len(done.json["unscored_runs"]), [flag["kind"] for flag in done.json["flags"]]) == (
        1,
        ["incomplete", "flaky"],
    )
    assert "2 of 3 pairs. Runs with no result: 0 with the skill and 1 without it" in done.json["notes"][0]


def test_the_means_agree_with_the_difference_when_errors_leave_tasks_uneven(cli, serve, pdf):
    pdf(tasks=tasks(GOOD, count=2))
    serve(["GOOD", "poor", "poor", "GOOD", *[failure(400), "poor", "poor", "GOOD"] * 2])
    found = cli("eval", "tasks", "pdf", "--jobs", 1, "--json").json
    means = [found["run_summary"][arm]["pass_rate"]["mean"] for arm in ("with_skill", "without_skill")]
    assert (means, found["difference"]["pass_rate"]["value"]) == ([0.5, 0.5], 0)


def test_times_are_compared_only_between_runs_of_one_command(cli, serve, pdf):
    pdf(tasks=tasks(GOOD, count=2))
    serve(follows_the_skill)
    for _ in range(2):
        assert cli("eval", "tasks", "pdf", "--runs", 1, "--json").json["difference"]["time_seconds"]
    pdf(body="Say GOOD.")
    found = cli("eval", "tasks", "pdf", "--runs", 1, "--json").json["difference"]
    assert (found["time_seconds"], found["pass_rate"]["value"]) == (None, 1)
    assert "needs --fresh" in cli("eval", "tasks", "pdf", "--runs", 1).stdout


def test_both_arms_run_on_the_model_that_was_asked_for(cli, serve, pdf):
    pdf(tasks=tasks(GOOD, count=1), header="model: stronger")
    server = serve(follows_the_skill)
    assert "`model: stronger` is ignored" in cli("eval", "tasks", "pdf", "--runs", 1).stderr
    assert [request.body["model"] for request in server.requests] == ["scripted"] * 2


def test_a_prompt_that_names_the_skill_is_no_unknown_command_to_the_baseline(cli, serve, pdf):
    pdf(tasks=tasks(GOOD, count=1, prompt="/pdf merge these"), body="Say GOOD.")
    server = serve(follows_the_skill)
    cli("eval", "tasks", "pdf", "--runs", 1, "--jobs", 1)
    assert "ARGUMENTS: merge these" in server.requests[0].text
    assert server.requests[1].text == "pdf merge these"


def test_the_older_version_comes_without_its_copy_of_the_answers(cli, serve, pdf, tmp_path):
    files = {"cases.json": json.dumps({"evals": tasks({"contains": "SECRET"}, count=1)}), "notes.md": "the notes"}
    old, new = pdf(files=files, body="Old.", under=tmp_path / "old"), pdf(files=files)
    reads = tuple(("Read", {"file_path": f"../skills/pdf/{name}"}) for name in files)
    server = serve(lambda request: "Done." if request.step else Reply(calls=reads))
    cli("eval", "tasks", "pdf", "--runs", 1, "--against", old, "--file", new / "cases.json")
    seen = [(" ".join(request.results)) for request in server.requests if request.results]
    assert [("the notes" in text, "SECRET" in text) for text in seen] == [(True, False)] * 2


def test_a_readable_project_shows_the_baseline_neither_the_skill_nor_its_history(cli, serve, pdf, sandbox, project):
    folder = pdf(tasks=tasks({"contains": "SECRET"}, count=1), body="Say GOOD.")
    (project / "open.txt").write_text("in view")
    for command in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm first"):
        subprocess.run(["git", *command.split()], check=True)
    widen(Library([folder]).skills[0], Allowance(read=(str(project),)))
    look = f"cd {project}; cat open.txt {folder}/SKILL.md; git show HEAD"
    serve(lambda request: "Done." if request.step else call("Bash", command=look))
    seen = transcript(cli("eval", "tasks", "pdf", "--runs", 1, "--trust", "--json"), "without_skill")
    assert ("in view" in seen, "Say GOOD" in seen, "SECRET" in seen) == (True, False, False)


def test_a_link_that_the_copy_lacks_is_named(cli, serve, pdf, tmp_path):
    folder = pdf(tasks=tasks(GOOD, count=1), files={"notes.md": ""})
    (folder / "scripts").symlink_to(tmp_path)
    (folder / "alias.md").symlink_to("notes.md")
    serve([])
    assert "links lead to: scripts." in cli("eval", "tasks", "pdf", "--dry-run").stderr


@pytest.mark.parametrize(
    ("biased", "score", "verdict"), [(False, 1, "better"), (True, 0, "no evidence of a difference")]
)
def test_a_blind_win_has_to_hold_in_both_orders(cli, serve, pdf, biased, score, verdict):
    def model(request):
        if request.tools:
            return follows_the_skill(request)
        winner = "A" if biased or "GOOD" in material(request)["A"]["answer"] else "B"
        return json.dumps({"reasons": "The winner is careful.", "winner": winner})

    pdf(tasks=tasks(GOOD), body="Say GOOD.")
    server = serve(model)
    done = cli("eval", "tasks", "pdf", "--blind", "--json")
    assert ({each["score"] for each in done.json["comparisons"]}, done.json["preference"]["verdict"]) == (
        {score},
        verdict,
    )
    assert not any("skill" in request.text.lower() for request in server.requests if not request.tools)
    assert ("The winner is careful." in cli("eval", "tasks", "pdf", "--blind").stdout) is not biased


def test_the_cap_ends_a_run_that_goes_on_and_on(cli, serve, pdf):
    pdf(tasks=tasks(GOOD, count=1))
    server = serve(lambda _: Reply(calls=(("Glob", {"pattern": "*"}),), input_tokens=5_000))
    done = cli("eval", "tasks", "pdf", "--runs", 1, "--jobs", 1, "--max-tokens", 20_000)
    assert (done.exit_code, len(server.requests)) == (2, 4)


def test_a_cap_leaves_a_score_on_the_pairs_that_it_paid_for_and_says_so(cli, serve, pdf):
    pdf(tasks=tasks("It is good", count=1))
    grade = json.dumps({"grades": [{"evidence": "x", "passed": True}]})
    serve(lambda request: Reply("work" if request.tools else grade, input_tokens=10_000))
    done = cli("eval", "tasks", "pdf", "--jobs", 1, "--max-tokens", 45_000)
    assert "1 of 3 pairs" in done.stdout and "so as not to pass the cap" in done.stderr
