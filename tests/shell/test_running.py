import asyncio
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from deftly import Refusal
from deftly.shell.process import MAX_OUTPUT
from deftly.skill import Rule
from deftly.skill.commands import Command

# Holds a lock for as long as it, or any child of it, lives.
LINGER = "flock held sh -c 'touch started; sleep 100' & sleep 100"


@pytest.fixture(params=["sandboxed", "unconfined"])
def shell(request, open_shell):
    if request.param == "sandboxed":
        return request.getfixturevalue("sandboxed")()
    request.getfixturevalue("no_sandbox")
    shell = open_shell()
    assert "no permission" in shell.unconfined
    return shell


def until_started():
    while not os.path.exists("started"):
        time.sleep(0.01)


def nothing_lingers():
    return subprocess.run(["flock", "--wait", "20", "held", "true"]).returncode == 0


def load(shell, name, arguments=""):
    return shell.library.conversation(shell=shell).invoke(name, arguments, by="user").text


def test_a_command_runs_in_the_project_with_no_inherited_secret(shell, project, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    assert shell.run("pwd; echo ${MY_TOKEN:-none} >&2").text == f"{project}\nnone"


def test_a_hook_gets_input_and_variables_and_its_streams_stay_apart(shell):
    outcome = shell.run("wc -c; echo $NAME >&2; exit 2", stdin="x" * 200_000, variables={"NAME": "n"}, merge=False)
    assert (outcome.status, outcome.stdout.strip(), outcome.stderr, outcome.failed) == (2, "200000", "n\n", True)


def test_long_output_is_cut_and_saved_where_it_can_be_read(shell):
    text = shell.run("seq 200000").text
    assert len(text) < MAX_OUTPUT + 500 and text.startswith("1\n2\n") and text.endswith("\n200000")
    saved = re.search(r"is in (.+)\]", text)[1]
    assert Path(saved).read_text().split() == [str(n) for n in range(1, 200_001)]
    assert shell.permissions().readable(saved)
    assert shell.run(f"grep -c '' {saved}").text == "200000"


def test_a_script_can_be_longer_than_the_system_allows_an_argument(shell):
    assert shell.run(f"printf %s {'x' * 300_000} | wc -c").text.strip() == "300000"


def test_output_that_is_not_text_does_no_harm(shell):
    assert shell.run(r"printf 'a\xffb'").text == "a\ufffdb"


def test_a_timeout_ends_the_whole_group(shell):
    outcome = shell.run(f"echo before; {LINGER}", timeout=0.5)
    assert outcome.timed_out and outcome.failed
    assert outcome.text.startswith("before") and "0.5 seconds" in outcome.text
    assert nothing_lingers()


def test_a_background_process_ends_with_its_command(shell):
    assert not shell.run(
        "flock held sh -c 'touch started; sleep 100' & until [ -e started ]; do sleep 0.01; done"
    ).failed
    assert nothing_lingers()


def test_cancelling_the_task_ends_the_whole_group(shell):
    async def cancel():
        task = asyncio.create_task(shell.run_async(LINGER))
        await asyncio.to_thread(until_started)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    assert nothing_lingers()


def test_ctrl_c_ends_every_inline_command(shell, write_skill, project):
    write_skill("slow", header="allowed-tools: Bash", body=f"!`{LINGER}` and !`sleep 100`")
    command = [Path(sys.executable).with_name("deftly"), "load", "slow", "--trust"]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=restore) as process:
        until_started()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert nothing_lingers()
    assert sorted(path.name for path in project.iterdir()) == [".claude", "held", "started"]


def test_the_caller_can_stop_inline_commands(write_skill, open_shell):
    write_skill("slow")
    shell, stop = open_shell(), threading.Event()
    commands = [Command((LINGER,), 1), Command(("sleep 100",), 2)]
    threading.Thread(target=lambda: (until_started(), stop.set())).start()
    with pytest.raises(Refusal, match="interrupted"):
        shell.run_inline(shell.library.get("slow"), commands, [Rule("Bash")], [], stop=stop)
    assert nothing_lingers()


def test_inline_commands_run_at_the_same_time(shell, write_skill, open_shell):
    wait = "touch {}; until [ -e {} ]; do sleep 0.01; done; echo {}"
    write_skill("both", header="allowed-tools: Bash", body=f"!`{wait.format(*'ab1')}` !`{wait.format(*'ba2')}`")
    assert load(open_shell(), "both").endswith("1 2")


def test_no_inline_command_runs_unless_all_may(shell, write_skill, open_shell, project):
    write_skill("two", header="allowed-tools: Bash(touch *)", body="!`touch made`\n!`mkdir $ARGUMENTS`")
    with pytest.raises(Refusal, match=r"SKILL.md:6: The command `mkdir x` was not run.*allowed-tools"):
        load(open_shell(), "two", "x")
    assert not (project / "made").exists()


def test_the_failure_reported_is_the_one_that_ended_the_others(write_skill, open_shell):
    write_skill("two", header="allowed-tools: Bash", body="!`sleep 100` !`echo oops; exit 3`")
    with pytest.raises(Refusal, match=r"(?s)`echo oops; exit 3` failed.*oops.*Exit code 3"):
        load(open_shell(), "two")


def test_permission_sees_the_words_that_arguments_make(write_skill, open_shell, git):
    write_skill("log", body="!`git log $ARGUMENTS`")
    assert load(open_shell(), "log", "-1 --format=%s").endswith("First")
    with pytest.raises(Refusal, match="--output"):
        load(open_shell(), "log", "--output=made")


def test_a_bundled_script_runs_under_its_grant_from_an_awkward_folder(write_skill, open_shell, home):
    header = "allowed-tools: Bash(sh ${CLAUDE_SKILL_DIR}/run.sh *)"
    body = "!`sh ${CLAUDE_SKILL_DIR}/run.sh $ARGUMENTS`"
    write_skill(
        "tool", header=header, body=body, files={"run.sh": 'echo "got $1"'}, under=home / ".claude/skills/Bob's 工具"
    )
    assert load(open_shell(), "tool", "a;b").endswith("got a;b")


@pytest.mark.parametrize("arguments", [("load", "tool"), ("prompt", "/tool")])
@pytest.mark.parametrize(("command", "warned"), [("touch made", True), ("touch no/such", True), ("pwd", False)])
def test_a_command_that_ran_with_no_sandbox_is_reported(no_sandbox, write_skill, deftly, arguments, command, warned):
    write_skill("tool", header="allowed-tools: Bash(touch *)", body=f"!`{command}`")
    assert ("ran with no sandbox" in deftly(*arguments, "--trust").stderr) == warned
