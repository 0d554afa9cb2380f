"""What holds for every command: errors, help, completion and the way to a missing extra."""

import json
import os
import subprocess
import sys
from pathlib import Path

import click
import pytest

from deftly import DeftlyError
from deftly.cli import deftly as commands
from deftly.cli import output
from deftly.extras import require_extra
from deftly.files import write_atomically
from deftly.text import columns


def test_help_states_no_numeric_ranges():
    top = click.Context(commands)
    found = [commands.get_command(top, name) for name in commands.list_commands(top)]
    for command in [*found, *commands.get_command(top, "eval").commands.values()]:
        text = command.get_help(click.Context(command, top))
        assert "Examples:" in text and "<=x" not in text and "x>" not in text, command.name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search", "a", "-k", "0"], "Give a whole number of at least 1, not '0'."),
        (["list", "--context-window", "200k"], "Give a whole number from 1 to 1,000,000,000, not '200k'."),
        (["eval", "tasks", "a", "--timeout", "nan"], "See `deftly eval tasks --help`."),
        (["--nope"], "See `deftly --help`."),
        (["lsit"], "list"),
    ],
)
def test_a_usage_error_reads_like_any_other(deftly, arguments, message):
    done = deftly(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ") and message in done.stderr


def test_user_means_the_personal_settings_too(deftly, write_skill, home):
    write_skill("pdf")
    deftly("switch", "pdf", "off", "--user")
    deftly("hook", "--install", "--user")
    settings = json.loads((home / ".claude/settings.json").read_text())
    assert settings["skillOverrides"] == {"pdf": "off"} and settings["hooks"]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("deftly sw", ["plain,switch"]),
        ("deftly show p", ["plain,pdf", "plain,pptx"]),
        ("deftly switch pdf pp", ["plain,pptx"]),
        ("deftly eval triggers --skills other p", ["plain,pack"]),
        ("deftly show ./ot", ["file,./ot"]),
        ("deftly show --skills missing p", ["file,p"]),
    ],
)
def test_the_shell_completes_commands_and_skills(deftly, write_skill, line, offered):
    for name in ("pdf", "pptx", "p$(date)", "docx"):
        write_skill(name)
    write_skill("pack", under="other")
    done = deftly(env={"_DEFTLY_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))})
    assert done.stdout.splitlines() == offered


def test_adding_an_extra_to_a_uv_tool_keeps_those_it_has(tmp_path, monkeypatch):
    (tmp_path / "uv-receipt.toml").write_text('[tool]\nrequirements = [{ name = "deftly", extras = ["models"] }]\n')
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    with pytest.raises(DeftlyError, match=r'uv tool install --force .*"deftly\[mcp,models\] @ '):
        require_extra("mcp", "a_module_that_is_not_there")


def test_a_failed_write_names_the_file_and_leaves_no_draft(deftly, write_skill, project):
    (project / "taken").mkdir()
    with pytest.raises(OSError) as raised:
        write_atomically("taken", b"")
    assert (raised.value.filename, os.listdir(project)) == ("taken", ["taken"])
    write_skill("pdf")
    (project / "file").touch()
    done = deftly("doctor", "--html", "file/report.html")
    assert done.returncode == 2 and "file" in done.stderr and "Errno" not in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="Windows does not delete a folder that is in use.")
def test_a_deleted_folder_is_named_as_the_cause():
    command = ["sh", "-c", 'mkdir gone; cd gone; rmdir ../gone; "$0" list', Path(sys.executable).with_name("deftly")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "The current folder has been deleted." in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="Windows has another error for a closed pipe.")
def test_a_closed_pipe_ends_a_command_quietly(write_skill, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    write_skill("pdf")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        command = [Path(sys.executable).with_name("deftly"), "search", "pdf"]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "")


def test_wide_characters_wrap_within_the_terminal(monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(os, "get_terminal_size", lambda: os.terminal_size((40, 24)))
    text = "当用户要写周报a整理本周工作总结时使用。" * 5
    output.labelled("about  ", text)
    lines = capsys.readouterr().out.splitlines()
    assert max(map(columns, lines)) <= 40 and "".join(line[7:] for line in lines) == text


@pytest.mark.parametrize(("module", "extra"), [("langchain", "langchain"), ("pydantic_ai", "pydantic-ai")])
def test_an_adapter_names_the_extra_that_it_lacks(module, extra):
    script = f"import sys; sys.modules[{module!r}] = None; import deftly.hosts.{module}"
    assert f"deftly[{extra}]" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
