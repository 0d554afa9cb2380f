import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Prints the events that Claude Code 2.1 prints, for a model that acts on the query's last word.
STAND_IN = """
import json, os, sys
from pathlib import Path

if "--version" in sys.argv:
    sys.exit(print("2.1.0"))
word = sys.stdin.read().split()[-1]
skills = {path.parent.name: path.read_text() for path in Path(".claude/skills").glob("*/SKILL.md")}
settings = json.loads(Path(sys.argv[sys.argv.index("--settings") + 1]).read_text())
Path(os.environ["SEEN"]).write_text(json.dumps({"skills": skills, "settings": settings, "arguments": sys.argv}))
if word == "crash":
    sys.exit("Not logged in")

def say(kind, **fields):
    print(json.dumps({"type": kind, **fields}), flush=True)

def call(id, tool, **given):
    block = {"type": "tool_use", "id": id, "name": tool, "input": given}
    say("assistant", message={"id": id, "model": "m", "usage": {"input_tokens": 100}, "content": [block]})

say("system", subtype="init", skills=list(skills))
if word == "error":
    sys.exit(say("result", subtype="success", is_error=True, result="API Error: 400"))
call("1", "Bash", command="ls")
call("2", "Skill", skill=word)
say("user", message={"content": [{"type": "tool_result", "tool_use_id": "2", "is_error": word not in skills}]})
say("result", subtype="error_max_turns", is_error=True)
"""

# Runs inside a network namespace that has loopback alone.
WITH_THE_REAL_CLIENT = """
import fcntl, json, os, socket, struct, subprocess, sys
from loopback import Loopback, call, failure

fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))  # Brings loopback up.

def model(request):
    if "broken" in request.text:
        return failure(400)
    name = "pdf" if "join pdfs" in request.text else "docs"
    return [call("Bash", command="touch made"), call("Skill", skill=name), "Done."][request.step]

with Loopback(model) as server:
    done = subprocess.run(sys.argv[1:], env=os.environ | server.env, stdout=subprocess.PIPE, check=False)
sent = [request.system + request.text for request in server.requests]
print(json.dumps({"status": done.returncode, "report": json.loads(done.stdout), "sent": sent}))
"""


@pytest.fixture
def seen(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (client := tmp_path / "bin/claude").write_text(f"#!{sys.executable}\n{STAND_IN}")
    client.chmod(0o755)
    monkeypatch.setenv("PATH", str(client.parent))
    monkeypatch.setenv("SEEN", str(tmp_path / "seen.json"))
    return lambda: json.loads((tmp_path / "seen.json").read_text())


def test_trials_go_through_the_client_with_headers_only(cli, pdf, write_skill, home, seen):
    pdf(["use pdf", "use docs"], ["use unknown"], body="!`date`", header="allowed-tools: Bash")
    write_skill("docs", under=home / ".claude/skills")
    (home / ".claude/settings.json").write_text('{"model": "opus", "hooks": {}, "permissions": {"allow": ["Bash"]}}')
    done = cli("eval", "triggers", "pdf", "--host", "claude-code", "--runs", 1, "--jobs", 1, "--json")
    assert (done.exit_code, done.json["trials"]["tokens"]) == (1, 600)
    found = [(query["pass"], query["fired_instead"]) for query in done.json["queries"]]
    assert found == [(True, {}), (False, {"docs": 1}), (True, {})]
    assert (set(seen()["skills"]), seen()["settings"]) == ({"pdf", "docs"}, {"model": "opus"})
    assert "Merges PDF" in seen()["skills"]["pdf"]
    assert "date" not in seen()["skills"]["pdf"] and "Bash" not in seen()["skills"]["pdf"]


@pytest.mark.parametrize(("word", "message"), [("error", "API Error: 400"), ("crash", "Not logged in")])
def test_the_clients_failures_are_errors(cli, pdf, seen, word, message):
    pdf(stay_out=[word])
    done = cli("eval", "triggers", "pdf", "--host", "claude-code", "--runs", 1)
    assert done.exit_code == 2
    assert message in done.stderr


def test_a_missing_client_is_named(cli, pdf, monkeypatch):
    pdf(["use pdf"])
    monkeypatch.setenv("PATH", "")
    assert "no `claude` command" in cli("eval", "triggers", "pdf", "--host", "claude-code").stderr


@pytest.mark.live
@pytest.mark.skipif(not (shutil.which("claude") and shutil.which("unshare")), reason="needs claude and unshare")
def test_with_the_real_client(pdf, write_skill, home):
    pdf(description="The installed wording.", under=home / ".claude/skills")
    write_skill("docs", "Edits documents.", under=home / ".claude/skills")
    hook = {"hooks": [{"type": "command", "command": f"touch {home}/hooked"}]}
    settings = {"model": "claude-haiku-5-5", "hooks": {"UserPromptSubmit": [hook]}, "permissions": {"allow": ["Bash"]}}
    (home / ".claude/settings.json").write_text(json.dumps(settings))
    draft = pdf(["join pdfs", "join others"], ["broken"], description="The new wording.", under=home / "drafts")
    env = {"HOME": str(home), "PATH": os.environ["PATH"], "PYTHONPATH": str(Path(__file__).parents[1])}
    env |= {"DISABLE_TELEMETRY": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    command = [Path(sys.executable).with_name("deftly"), "eval", "triggers", draft, "--host=claude-code", "--json"]
    isolated = ["unshare", "--net", "--map-root-user", sys.executable, "-c", WITH_THE_REAL_CLIENT, *command]
    done = json.loads(subprocess.run(isolated, env=env, stdout=subprocess.PIPE, check=True, timeout=300).stdout)
    found = [(query["pass"], query["fired_instead"]) for query in done["report"]["queries"]]
    assert (done["status"], found) == (2, [(True, {}), (False, {"docs": 2}), (None, {})])
    assert all("- pdf: The new wording." in text and "- docs: Edits" in text for text in done["sent"])
    assert any("has been denied" in text for text in done["sent"])
    assert not any("installed wording" in text for text in done["sent"])
    assert not (home / "hooked").exists()
