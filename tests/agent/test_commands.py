"""`run`, `chat` and `trace`, as processes."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from loopback import Loopback, Reply, call, failure

DEFTLY = str(Path(sys.executable).with_name("deftly"))
MODEL = ("--model", "openai:scripted")
# It holds a lock for as long as it lives, so a test can see from outside that it has ended.
LINGER = call("Bash", command="(flock held sh -c 'touch began; sleep 600' &); sleep 600")
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs a terminal, signals and flock")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended():
    return subprocess.run(["flock", "-n", "held", "true"]).returncode == 0


def test_with_no_model_run_says_how_to_set_one(deftly):
    done = deftly("run", "hello")
    assert (done.returncode, done.stdout) == (2, "")
    assert all(word in done.stderr for word in ("--model", "DEFTLY_MODEL", "OPENAI_BASE_URL"))
    assert "No conversation" in deftly("run", "hello", "--continue").stderr


def test_run_streams_into_a_pipe_and_trace_tells_each_stage(deftly, write_skill, project):
    write_skill("pdf", under=project / "skills")
    script = [
        call("Skill", skill="pdf"),
        call("Bash", command="touch refused \x1b[2J"),
        call("Write", file_path="allowed", content=""),
        Reply("Half", fault="cut"),
        Reply("Merged.", input_tokens=900, cached_tokens=800),
    ]
    with Loopback(script) as server:
        env = server.env | {"DEFTLY_MODEL": "openai:scripted"}
        done = deftly("run", "-", "--skills", "skills", "--allow", "Write", input="Merge them.", env=env)
    assert (done.returncode, done.stdout, sorted(os.listdir())) == (0, "Half\nMerged.\n", ["allowed", "skills"])
    assert "The answer broke off" in done.stderr
    assert "--allow RULE" in done.stderr

    told = deftly("trace").stdout
    assert [line.split()[0] for line in told.splitlines()[3:]] == [
        *("user", "listed", "model", "loaded", "result", "injected"),
        *("model", "refused", "model", "ran", "result", "retrying", "model", "done"),
    ]
    assert "900 tokens in (800 from the cache)" in told
    assert "\x1b" not in told + done.stderr + deftly("trace", "--full").stdout
    (saved,) = json.loads(deftly("trace", "--list", "--json").stdout)["traces"]
    assert json.loads(deftly("trace", saved["id"][:6], "--json").stdout)["events"][1]["text"] == "Merge them."
    assert "The model loaded it." in deftly("trace", "--skill", "pdf").stdout


def test_trace_tells_what_went_wrong_after_a_skill_loaded(deftly, write_skill):
    write_skill("build", header="allowed-tools: Bash(make)")
    script = [call("Read", file_path="earlier"), call("Skill", skill="build"), call("Bash", command="make"), "Sorry."]
    with Loopback(script) as server:
        deftly("run", "Build it.", *MODEL, env=server.env)
    (turn,) = json.loads(deftly("trace", "--skill", "build", "--json").stdout)["turns"]
    untrusted, refused = turn["troubles"]
    assert turn["stage"] == "loaded" and "not trusted" in untrusted and "covers `make`" in refused


def test_a_warning_of_the_model_library_is_one_plain_line(deftly):
    with Loopback([call("Glob", pattern="*"), "Done."]) as server:
        done = deftly("run", "Go.", "--model", "openai:gpt-5", env=server.env)
    assert done.stderr.count("is deprecated") == 1 and "site-packages" not in done.stderr


@pytest.mark.parametrize(
    ("reply", "status", "stop"), [(call("Glob", pattern="*"), 1, "steps"), (failure(401), 2, "error")]
)
def test_the_status_tells_a_limit_from_a_failure(reply, status, stop, deftly, home):
    with Loopback([reply]) as server:
        done = deftly("run", "Go.", *MODEL, "--json", "--max-steps", 1, "--no-trace", env=server.env)
    assert (done.returncode, json.loads(done.stdout)["stop"], list(home.rglob("*.jsonl"))) == (status, stop, [])


@posix
def test_a_killed_run_leaves_no_command_and_resumes_without_repeating_it(deftly, write_skill, project, sandbox):
    write_skill("pdf", under=project / "skills")
    with Loopback([LINGER, "Resumed."]) as server:
        command = [DEFTLY, "run", "Go.", *MODEL, "--yes", "--skills", "skills"]
        with subprocess.Popen(command, env=os.environ | server.env, stderr=subprocess.DEVNULL) as process:
            wait_for((project / "began").exists)
            process.send_signal(signal.SIGKILL)
        wait_for(has_ended)
        assert "was killed" in deftly("trace").stdout
        assert sorted(os.listdir()) == ["began", "held", "skills"]
        assert deftly("chat", "--continue", input="Go on.\n", env=server.env).stdout == "Resumed.\n"
    assert [part.kind for part in server.requests[1].parts] == ["user", "user", "call", "result", "user"]
    assert "may or may not have run" in server.requests[1].results[0]


@posix
def test_chat_in_a_real_terminal(write_skill, project):
    import pexpect

    write_skill("release-note", header="argument-hint: '[version]'", body="Write the note for $ARGUMENTS.")
    script = [
        *(call("Write", file_path=name, content="A line.") for name in ("declined", "first", "second")),
        "Written \x1b]0;title\x07 well.",
        LINGER,
        "A summary.",
        "Still here.",
    ]
    with Loopback(script) as server:
        env = os.environ | server.env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        chat = pexpect.spawn(DEFTLY, ["chat", *MODEL], env=env, encoding="utf-8", timeout=120, dimensions=(40, 160))

        def enter(text, after):
            chat.expect(after)
            chat.send(f"{text}\r")

        # The line editor turns bracketed paste on whenever it starts to read.
        ready = re.escape("\x1b[?2004h")
        try:
            chat.expect(ready)
            chat.send("/rel")
            chat.expect_exact("/release-note [version]")
            chat.send("\t")
            enter("2.0", after=re.escape("[version]"))
            chat.expect_exact("+A line.")
            enter("n", after=ready)
            enter("a", after=ready)
            chat.expect_exact(r"\x1b]0;title\x07 well.")
            enter("/context", after=ready)
            chat.expect(r"tier 2: body +release-note +\d+")
            enter("Wait.", after=ready)
            chat.expect_exact("sleep 600")
            enter("y", after=ready)
            wait_for((project / "began").exists)
            chat.sendintr()
            chat.expect_exact("Interrupted.")
            wait_for(has_ended)
            enter("/compact", after=ready)
            chat.expect("restored +whole: release-note")
            enter("Hello?", after=ready)
            chat.expect_exact("here.")
            chat.expect(ready)
            chat.sendeof()
            chat.expect_exact("deftly chat --resume")
            assert chat.wait() == 0
        finally:
            chat.close(force=True)
    assert server.requests[0].last.endswith("Write the note for 2.0.")
    assert [(project / name).exists() for name in ("declined", "first", "second")] == [False, True, True]
