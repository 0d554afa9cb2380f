import json
import sys
from pathlib import Path

import pytest
from loopback import Loopback, Reply, call

# It answers by hand, so that it starts at once and can misbehave.
TRACKER = """
import json, os, pathlib, sys
pathlib.Path("started").touch()
for request in map(json.loads, sys.stdin):
    params, reply = request.get("params", {}), {"error": {"code": -32601, "message": "Method not found"}}
    if request["method"] == "initialize":
        info = {"name": "tracker", "version": "1"}
        reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
    elif request["method"] == "tools/list":
        names, more = (["close", "x" * 70], {}) if params.get("cursor") else (["get.issue", "die"], {"nextCursor": "2"})
        reply = {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names], **more}}
    elif request["method"] == "tools/call":
        if params["name"] == "die":
            sys.exit(1)
        text = f"{params['name']} {params['arguments']} {os.environ['TEAM']} {os.environ.get('OPENAI_API_KEY')}"
        reply = {"result": {"content": [{"type": "text", "text": text}]}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


@pytest.fixture(autouse=True)
def configure(project):
    def write(**others):
        tracker = {"command": sys.executable, "args": ["tracker.py"], "env": {"TEAM": "${NO_SUCH_TEAM:-core}"}}
        (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"tracker": tracker, **others}}, indent=1))

    (project / "tracker.py").write_text(TRACKER)
    write()
    return write


@pytest.fixture
def agent(deftly):
    def run(script, *arguments, input=""):
        with Loopback(script) as server:
            done = deftly(*arguments, "--model", "openai:scripted", env=server.env, input=input)
        assert done.returncode == 0, done.stderr
        return server.requests[-1], done.stderr

    return run


def test_a_skill_grants_a_servers_tool_and_the_rules_bind_the_rest(agent, deftly, write_skill, project):
    write_skill("triage", header="allowed-tools: mcp__tracker")
    (project / ".claude/settings.json").write_text('{"permissions": {"deny": ["mcp__tracker__close"]}}')
    assert "tracker.py" in deftly("trust", "--yes").stderr
    get = call("mcp__tracker__get_issue", number=7)
    script = [get, call("Skill", skill="triage"), get, call("mcp__tracker__close"), "Done."]
    request, stderr = agent(script, "run", "triage issue 7")
    unapproved, _, granted, denied = request.results
    assert granted == "get.issue {'number': 7} core None"
    assert "core" not in unapproved + denied
    assert max(map(len, request.tools)) == 64
    assert "mcp-tool-renamed" in stderr


def test_failing_servers_and_calls_do_not_end_a_chat(agent, configure):
    configure(
        absent={"command": "no-such-program"},
        crashes={"command": sys.executable, "args": ["-c", "raise SystemExit('bad \\x1b[2Jtoken')"]},
        unset={"type": "http", "url": "${NO_SUCH_URL}"},
        malformed={"command": "x", "args": "y"},
    )
    calls = Reply(calls=(("mcp__tracker__close", {}), ("mcp__tracker__die", {}), ("mcp__tracker__close", {})))
    request, stderr = agent([calls, "Hm.", "Bye."], "chat", "--trust", "--allow=mcp__tracker", input="go\nbye\n")
    assert ["did not carry out" in result for result in request.results] == [False, True, True]
    assert all(f"server {name} is left out" in stderr for name in ("absent", "crashes", "unset", "malformed"))
    assert "token" in stderr
    assert "\x1b" not in stderr


def test_nothing_starts_without_trust_in_the_file_as_it_is_now(deftly, configure, project):
    deftly("trust", "--yes")
    configure(another={"command": "x"})
    done = deftly("cost", "--mcp", "--json")
    assert (done.returncode, json.loads(done.stdout)["mcp"]) == (0, [])
    assert "deftly trust" in done.stderr
    assert not (project / "started").exists()


def test_nothing_starts_that_is_switched_off_or_not_asked_for(deftly, project):
    deftly("cost", "--trust")
    (project / ".claude").mkdir()
    (project / ".claude/settings.local.json").write_text('{"disabledMcpjsonServers": ["tracker"]}')
    deftly("cost", "--mcp", "--trust")
    assert not (project / "started").exists()


def test_cost_sets_catalogues_beside_the_listing(deftly_here, configure, write_skill):
    write_skill("triage")
    configure(skills={"command": str(Path(sys.executable).with_name("deftly")), "args": ["serve"]})
    skills, tracker = json.loads(deftly_here("cost", "--mcp", "--trust", "--json").stdout)["mcp"]
    assert [(each["server"], each["tools"]) for each in (skills, tracker)] == [("skills", 3), ("tracker", 4)]
    assert 500 < skills["chars"] < 2000
    configure()
    table = deftly_here("cost", "--mcp", "--trust").stdout.splitlines()[-2:]
    assert table[0].split()[:5] == ["skills'", "listing", "1", "skill", str(len("- triage: Does a thing."))]
    assert table[1].split()[:5] == ["MCP", "tracker", "4", "tools", str(tracker["chars"])]


def test_a_silent_server_is_given_up_on(deftly_here, project):
    silent = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"silent": silent}}))
    assert "did not answer" in deftly_here("cost", "--mcp", "--trust", env={"MCP_TIMEOUT": "100"}).stderr
