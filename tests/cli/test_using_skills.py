import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import DEFTLY

EXAMPLES = Path(__file__).parents[2] / "examples/skills"


def messages(done):
    return {message["kind"]: message["text"] for message in json.loads(done.stdout)["messages"]}


@pytest.mark.parametrize(
    ("request_text", "heading"),
    [("Split a 187.45 dinner bill three ways, with a 15% tip", "# Split a bill"), ("帮我写一下本周的周报", "# 写周报")],
)
def test_prompt_includes_the_body_that_plainly_fits(deftly, request_text, heading):
    done = deftly("prompt", request_text, "--skills", EXAMPLES)
    assert heading in done.stdout
    assert done.stdout.endswith(f"{request_text}\n")
    assert "release-note" not in done.stdout
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["listing", "skill", "files"]


def test_prompt_never_guesses_a_skill_that_has_commands(deftly):
    done = deftly(
        "prompt", "Write a pull request description for this branch", "--skills", EXAMPLES, "--trust", "--json"
    )
    assert messages(done).keys() == {"listing"}


def test_prompt_runs_the_commands_of_a_named_skill(deftly):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (
        "init -q -b develop",
        "commit -q --allow-empty -m Base",
        "switch -qc topic",
        "commit -q --allow-empty -m Tip",
    ):
        subprocess.run([*git, *step.split()], check=True)
    body = messages(deftly("prompt", "/pr-summary develop", "--skills", EXAMPLES, "--trust", "--json"))["skill"]
    assert 'The base branch is "develop".' in body
    assert " (HEAD -> topic) Tip\n" in body


def test_the_bill_script_adds_up():
    script = [sys.executable, EXAMPLES / "split-bill/scripts/split.py", "100", "A", "B", "C"]
    assert subprocess.check_output(script, text=True) == "A\t33.34\nB\t33.33\nC\t33.33\nTotal\t100.00\t(checked)\n"


def test_trust_is_asked_for_and_lapses_with_any_change(deftly, write_skill):
    folder = write_skill("greet", body="!`echo hello`", files={"scripts/run.sh": "true"})
    untrusted = deftly("load", "greet")
    assert untrusted.returncode == 0
    assert "not run" in untrusted.stdout
    assert "deftly trust" in untrusted.stderr

    unanswered = deftly("trust")
    assert unanswered.returncode == 1
    assert "echo hello" in unanswered.stderr
    assert "not run" in deftly("load", "greet").stdout

    assert deftly("trust", "--yes").returncode == 0
    assert deftly("load", "greet").stdout.endswith("\n\nhello\n")
    (folder / "scripts/run.sh").write_text("else")
    assert "not run" in deftly("load", "greet").stdout
    deftly("trust", "--yes")
    deftly("trust", "--revoke")
    assert "not run" in deftly("load", "greet").stdout


def test_personal_skills_need_no_trust(deftly, write_skill, home):
    write_skill("greet", body="!`echo hello`", under=home / ".claude/skills")
    assert deftly("load", "greet").stdout.endswith("\n\nhello\n")


def test_a_refusal_and_a_failure_have_different_statuses(deftly):
    unknown = deftly("load", "pr-sumary", "--skills", EXAMPLES)
    assert (unknown.returncode, unknown.stderr) == (1, "error: Unknown skill: pr-sumary. Did you mean pr-summary?\n")
    assert deftly("list", "--skills", "nowhere").returncode == 2
    assert "search" in deftly("serach").stderr


def test_search_ranks_and_limits(deftly):
    found = json.loads(deftly("search", "写周报", "-k", "1", "--skills", EXAMPLES, "--json").stdout)["matches"]
    assert [match["name"] for match in found] == ["weekly-report"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_control_codes_reach_a_pipe_but_never_a_terminal(deftly, write_skill):
    import pexpect

    write_skill("loud", '"Red \\e[31m text"', "Title \x1b]0;owned\x07 set.")
    assert "\x1b]0;owned" in deftly("load", "loud").stdout
    for arguments in (["list"], ["load", "loud"], ["prompt", "/loud"], ["search", "red text"]):
        shown = pexpect.spawn(str(DEFTLY), arguments, env=os.environ | {"NO_COLOR": "1"}).read()
        assert b"loud" in shown
        assert b"\x1b" not in shown


def test_the_main_job_imports_nothing_heavy():
    script = (
        "import sys; from deftly.cli import deftly;"
        f"deftly(['prompt', 'split a bill', '--skills', {str(EXAMPLES)!r}], standalone_mode=False);"
        "deftly(['--help'], standalone_mode=False);"
        "assert not {'anthropic', 'openai', 'pydantic_ai', 'mcp', 'distributed', 'langchain'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_trust_shows_what_settings_allow_and_given_folders_leave_them_alone(deftly, write_skill, project):
    folder = write_skill("greet", under=project / "skills")
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text('{"permissions": {"allow": ["Bash(curl *)"]}}')
    (project / ".mcp.json").write_text("{}")
    assert json.loads(deftly("trust", "--skills", "skills", "--yes", "--json").stdout) == {"trusted": [str(folder)]}
    assert "allows unasked: Bash(curl *)" in deftly("trust").stderr


def test_prompt_guesses_nothing_after_an_unknown_name(deftly):
    request = "/splt Split a 187.45 dinner bill three ways, with a 15% tip"
    assert "skill" not in messages(deftly("prompt", request, "--skills", EXAMPLES, "--json"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_closed_streams_are_no_fault(write_skill):
    write_skill("a")
    script = '"$0" list >&- && "$0" load a 2>&- && "$0" trust <&-'
    done = subprocess.run(["sh", "-c", script, DEFTLY], capture_output=True, text=True)
    assert done.stdout.endswith("Body.\n\n")
    assert done.stderr.endswith("Pass --yes to go ahead.\n")
