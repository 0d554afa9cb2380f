import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from loopback import Reply, call, failure

from deftly.files import state_folder

QUERIES = [f"join {number}" for number in range(12)]
FIRE = call("Skill", skill="pdf")


def test_nothing_is_paid_for_twice(cli, serve, pdf):
    pdf(QUERIES[:2])
    server = serve(lambda _: FIRE)
    first = cli("eval", "triggers", "pdf", "--json").json
    pdf(QUERIES[:2], body="Another body.")
    again = cli("eval", "triggers", "pdf", "--json").json
    assert (len(server.requests), again["trials"]["tokens"], again["queries"]) == (4, 0, first["queries"])
    for changed in (["--fresh"], ["--model", "openai:other"], ["--steps", 2]):
        assert cli("eval", "triggers", "pdf", "--json", *changed).json["trials"]["run"] == 4
    pdf(QUERIES[:3], description="Other words.")
    assert cli("eval", "triggers", "pdf", "--json").json["trials"]["run"] == 6


def test_errors_and_damaged_records_are_run_again(cli, serve, pdf):
    pdf(QUERIES[:3])
    server = serve([FIRE, FIRE, failure(400), FIRE, FIRE])
    assert cli("eval", "triggers", "pdf", "--runs", 1).exit_code == 2
    next((state_folder() / "trials").glob("*/*.json")).write_text("{")
    assert cli("eval", "triggers", "pdf", "--runs", 1).exit_code == 0
    assert len(server.requests) == 5


def test_an_interrupted_run_resumes(cli, serve, pdf):
    pdf(QUERIES)
    stuck, release = threading.Event(), threading.Event()

    def model(_):
        if len(server.requests) == 6:
            stuck.set()
            release.wait(60)
        return FIRE

    server = serve(model)
    arguments = ["eval", "triggers", "pdf", "--runs", "1", "--jobs", "1"]
    with subprocess.Popen(
        [Path(sys.executable).with_name("deftly"), *arguments], stderr=subprocess.PIPE, text=True
    ) as process:
        assert stuck.wait(60)
        process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    release.set()
    trials = cli(*arguments, "--json").json["trials"]
    assert (trials["reused"], trials["run"]) == (5, 7)


def test_trials_run_side_by_side_up_to_the_limit(cli, serve, pdf):
    pdf(QUERIES)
    together, arrivals = threading.Barrier(4, timeout=30), []

    def model(_):
        together.wait()
        arrivals.append(len(server.requests))
        together.wait()
        return FIRE

    server = serve(model)
    assert cli("eval", "triggers", "pdf", "--runs", 1, "--jobs", 4).exit_code == 0
    assert set(arrivals) == {4, 8, 12}


def test_the_cap_holds_with_trials_in_flight(cli, serve, pdf):
    pdf(QUERIES)
    serve(lambda _: Reply(calls=FIRE.calls, input_tokens=1_200))
    done = cli("eval", "triggers", "pdf", "--max-tokens", 6_000, "--jobs", 20, "--json")
    assert (done.exit_code, done.json["recall"]) == (2, None)
    assert 3_000 < done.json["trials"]["tokens"] <= 6_000
    assert "--max-tokens" in done.stderr


def test_a_cap_in_dollars_needs_a_price_and_holds(cli, serve, pdf):
    pdf(QUERIES)
    serve(lambda _: FIRE)
    assert "price of openai:scripted is not known" in cli("eval", "triggers", "pdf", "--max-cost", 1).stderr
    done = cli("eval", "triggers", "pdf", "--max-cost", 0.02, "--model", "anthropic:sonnet", "--json")
    assert done.exit_code == 2
    assert 0 < done.json["trials"]["dollars"] <= 0.02


def test_the_estimate_comes_before_any_request_and_is_near(cli, serve, pdf):
    pdf(QUERIES)
    server = serve(lambda _: FIRE)
    estimate = cli("eval", "triggers", "pdf", "--runs", 1, "--dry-run", "--json").json["estimate"]
    assert (estimate["trials"], server.requests) == (12, [])
    done = cli("eval", "triggers", "pdf", "--runs", 1, "--json")
    assert done.stderr.startswith("Up to 12 trials")
    assert 0.7 < estimate["tokens"] / done.json["trials"]["tokens"] < 1.4


def test_in_a_large_library_the_estimate_comes_from_a_sample(cli, serve, pdf, write_skill):
    for number in range(100):
        write_skill(f"other-{number}")
    pdf([f"join {number}" for number in range(60)])
    serve(lambda _: FIRE)
    estimate = cli("eval", "triggers", "pdf", "--runs", 1, "--dry-run", "--json").json["estimate"]
    spent = cli("eval", "triggers", "pdf", "--runs", 1, "--json").json["trials"]
    assert estimate["trials"] == spent["run"] == 60
    assert 0.7 < estimate["tokens"] / spent["tokens"] < 1.4


def test_a_broken_setup_stops_early(cli, serve, pdf):
    pdf(QUERIES)
    server = serve(lambda _: failure(401))
    done = cli("eval", "triggers", "pdf", "--jobs", 1)
    assert (done.exit_code, len(server.requests)) == (2, 10)
    assert "OPENAI_API_KEY" in done.stderr


def test_a_timeout_is_an_error_and_not_a_miss(cli, serve, pdf):
    pdf(stay_out=["hello"])
    serve(lambda _: Reply("Hello.", delay=5))
    done = cli("eval", "triggers", "pdf", "--runs", 1, "--timeout", 0.05)
    assert done.exit_code == 2
    assert "--timeout" in done.stderr
