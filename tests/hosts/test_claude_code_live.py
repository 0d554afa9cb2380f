"""The real Claude Code, found on PATH, against a scripted model. It gets a fresh home and a dummy key.

DEFTLY_POOL may name a folder of real `skills/` and their `queries.jsonl`; otherwise a thousand skills are made up.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from loopback import Loopback, call

from deftly import Library

CLAUDE = shutil.which("claude")
DEFTLY = str(Path(sys.executable).with_name("deftly"))
REQUEST, FITS = "merge these two PDF invoices into one document", "Merge PDF invoices into one document."

pytestmark = [pytest.mark.live, pytest.mark.skipif(not CLAUDE, reason="`claude` is not on PATH")]


@pytest.fixture
def claude(home):
    """Sends one prompt. The model takes the steps in `script` and then answers. Gives its last request."""

    def run(prompt, *options, script=()):
        steps = list(script)
        with Loopback(lambda request: steps.pop(0) if steps and request.tools else "<summary>Done.</summary>") as model:
            env = {name: value for name, value in model.env.items() if name.startswith("ANTHROPIC")}
            env |= {"HOME": str(home), "PATH": os.environ["PATH"]}
            env |= {"DISABLE_TELEMETRY": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
            done = subprocess.run([CLAUDE, "-p", *options], input=prompt, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return model.requests[-1]

    return run


def everything_in(request):
    return f"{request.system}\n{request.text}"


@pytest.fixture
def cases(home, write_skill):
    """Requests, each with the skill that it should fire, in a personal library too large for the listing."""
    skills = home / ".claude/skills"
    if pool := os.environ.get("DEFTLY_POOL"):
        shutil.copytree(f"{pool}/skills", skills)
        queries = map(json.loads, Path(pool, "queries.jsonl").read_text(encoding="utf-8").splitlines())
        wanted = [(case["query"], case["gold"][0]) for case in queries if case["should_trigger"]]
        return [(query, name) for query, name in wanted if (skills / name).exists() and query[0] != "/"][:20]
    for number in range(999):
        write_skill(f"filler-number-{number}", f"Tend plot {number} of the garden.", under=skills)
    write_skill("pdf", FITS, under=skills)
    return [(REQUEST, "pdf")]


def test_the_hook_brings_back_an_erased_description(claude, deftly, cases):
    library = Library.discover()

    def described():
        openings = [library.lines.full_text(library.get(name))[:80].strip() for _, name in cases]
        return sum(text in everything_in(claude(query)) for (query, _), text in zip(cases, openings, strict=True))

    without = described()
    deftly("hook", "--install")
    with_hook = described()
    print(f"Of {len(cases)} requests among {len(library.skills):,} skills: {without} without, {with_hook} with.")
    assert without == 0
    assert with_hook >= 0.8 * len(cases)


def test_a_match_can_be_invoked_and_repeats_only_after_compaction(claude, deftly, write_skill, home):
    for number in range(1_500):
        write_skill(f"filler-number-{number}")
    write_skill("pdf", FITS, "PDF-BODY", header="name: other-name")
    deftly("hook", "--install")
    assert everything_in(claude(REQUEST)).count(FITS) == 1
    assert everything_in(claude(REQUEST, "--continue")).count(FITS) == 1
    claude("/compact", "--continue")
    assert FITS not in everything_in(claude("thanks", "--continue"))
    last = everything_in(claude(REQUEST, "--continue", script=[call("Skill", skill="pdf")]))
    assert (last.count(FITS), last.count("PDF-BODY")) == (1, 1)


def test_a_failing_hook_lets_the_prompt_through(claude, home):
    hooks = [{"type": "command", "command": f"{DEFTLY} hook {option}"} for option in ("--typo", "--skills missing")]
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": hooks}]}}))
    assert REQUEST in claude(REQUEST).text


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_claude_code_uses_the_server(claude, write_skill, tmp_path, transport, request):
    team = tmp_path / "team"
    write_skill("pdf", FITS, "PDF-BODY", files={"api.md": "API-NOTES"}, under=team)
    write_skill("deploy", "SHIP-IT", "DEPLOY-BODY $ARGUMENTS", header="disable-model-invocation: true", under=team)
    entry = {"command": DEFTLY, "args": ["serve", "--skills", str(team)]}
    if transport == "http":
        command, env = [DEFTLY, *entry["args"], "--port=0"], os.environ | {"DEFTLY_TOKEN": "sesame"}
        server = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)
        request.addfinalizer(lambda: (server.terminate(), server.communicate()))
        url = server.stderr.readline().split()[-1]
        entry = {"type": "http", "url": url, "headers": {"Authorization": "Bearer sesame"}}
    options = ["--mcp-config", json.dumps({"mcpServers": {"deftly": entry}}), "--allowedTools", "mcp__deftly"]
    script = [
        call("mcp__deftly__search_skills", query=REQUEST),
        call("mcp__deftly__load_skill", skill="pdf"),
        call("mcp__deftly__read_skill_file", skill="pdf", path="api.md"),
        call("Skill", skill="mcp__deftly__deploy"),
    ]
    last = claude(REQUEST, *options, script=script)
    for expected, result in zip([FITS, "PDF-BODY", "API-NOTES"], last.results, strict=False):
        assert expected in result
    assert len(last.results) == 4
    assert "SHIP-IT" not in everything_in(last)
    assert "DEPLOY-BODY" not in everything_in(last)
    assert "DEPLOY-BODY v2" in claude("/mcp__deftly__deploy v2", *options).text
