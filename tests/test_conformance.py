"""Cases of how skills behave in Claude Code, and of where deftly differs on purpose. Each says which in `origin`."""

import base64
import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from deftly.cli import deftly

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_bytes().splitlines()]


def cases(action):
    return pytest.mark.parametrize("case", [pytest.param(c, id=c["id"]) for c in CASES if action in c["action"]])


def run(case, top, *arguments):
    files = {path: text.encode() for path, text in case.get("files", {}).items()}
    files |= {path: base64.b64decode(data) for path, data in case.get("files_b64", {}).items()}
    if "settings" in case:
        files["home/.claude/settings.json"] = json.dumps(case["settings"]).encode()
    for path in [*files, *case.get("symlinks", {})]:
        (top / path).parent.mkdir(parents=True, exist_ok=True)
    for path, data in files.items():
        (top / path).write_bytes(data)
    for path, target in case.get("symlinks", {}).items():
        (top / path).symlink_to(target)
    return CliRunner().invoke(deftly, [*arguments, "--json"], env=case.get("env"), catch_exceptions=False)


@cases("list")
def test_listing(case, tmp_path):
    result, expect = json.loads(run(case, tmp_path, "list").stdout), case["expect"]
    lines = {line[1]: line[2] for line in re.finditer(r"(?m)^- (\S+?)(?: \([^)]*\))?(?:: (.*))?$", result["listing"])}
    wanted = expect.get("lines", {})
    assert {name: lines.get(name, "(not listed)") for name in wanted} == wanted
    if expect.get("ordered"):
        assert [name for name in lines if name in wanted] == list(wanted)
    descriptions = {skill["name"]: skill["description"] for skill in result["skills"] if skill["name"] in lines}
    for name, text in expect.get("described", {}).items():
        assert descriptions[name].split() == text.split()
    assert not lines.keys() & expect.get("absent", [])
    for fragment in expect.get("diagnosed", []):
        assert any(fragment in Path(found["path"]).as_posix() for found in result["diagnostics"])


@cases("invoke")
def test_invocation(case, tmp_path, project):
    action, expect = case["action"], case["expect"]
    done = run(case, tmp_path, "load", action["invoke"], f"--args={action['args']}", "--by", action["by"], "--trust")
    if expect.get("error"):
        assert (done.exit_code, done.stdout) == (1, "")
        assert done.stderr.strip()
        return
    message = json.loads(done.stdout)["message"]
    if "message" in expect:
        folder = str(project / ".claude/skills/demo")
        assert message == expect["message"].replace("{SKILL_DIR}", folder).replace("{PROJECT_DIR}", str(project))
    assert [text for text in expect.get("contains", []) if text not in message] == []
    assert [text for text in expect.get("lacks", []) if text in message] == []
