import json
import re
import subprocess
import time

import pytest

from deftly.library.hook_entry import installed_in

REQUEST = "merge these two PDF invoices into one document"
FITS = "Merge PDF invoices into one document."
COMPACTED = {"type": "system", "subtype": "compact_boundary"}


@pytest.fixture
def transcript(tmp_path):
    def append(*records):
        with open(tmp_path / "transcript.jsonl", "a") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)

    return append


@pytest.fixture
def hook(deftly, project, tmp_path):
    """Sends a prompt, and gives the names that the hook suggested."""

    def send(prompt=REQUEST, *options, env=None, **fields):
        event = {"hook_event_name": "UserPromptSubmit", "session_id": "one", "cwd": str(project), "prompt": prompt}
        event |= {"transcript_path": str(tmp_path / "transcript.jsonl"), **fields}
        done = deftly("hook", "--wait=60", *options, input=json.dumps(event), cwd=tmp_path, env=env)
        assert (done.returncode, done.stderr) == (0, "")
        if not done.stdout:
            return []
        send.context = json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]
        return re.findall(r"^- (.+?): ", send.context, re.MULTILINE)

    return send


@pytest.fixture(autouse=True)
def skills(write_skill):
    write_skill("pdf", FITS)
    write_skill("bake", "Bake sourdough bread.")
    write_skill("knit", "Knit a woollen scarf.")


def attachment(kind, **fields):
    return {"type": "attachment", "attachment": {"type": kind, **fields}}


def test_it_suggests_once_a_conversation_and_again_after_compaction(hook, transcript):
    assert hook() == ["pdf"]
    assert f"- pdf: {FITS}" in hook.context
    assert hook() == []
    assert hook(session_id="../two") == ["pdf"]
    transcript(COMPACTED)
    assert hook() == ["pdf"]
    assert hook() == []


@pytest.mark.parametrize("prompt", ["thanks", "", "what is the capital of Peru?", f"/bake {REQUEST}"])
def test_it_says_nothing_when_nothing_fits_or_the_user_has_chosen(hook, prompt):
    assert hook(prompt) == []


def test_the_transcript_tells_a_resumed_session_what_it_has_had(hook, transcript):
    hook()
    transcript(attachment("hook_additional_context", content=[hook.context]))
    assert hook(session_id="fork") == []


@pytest.mark.parametrize(
    ("record", "suggested"),
    [
        (attachment("skill_listing", content=f"- bake\n- pdf (alias): {FITS}", isInitial=True), []),
        (attachment("skill_listing", content="- pdf\n- bake: Bake.", isInitial=True), ["pdf"]),
        ({"type": "user", "toolUseResult": {"success": True, "commandName": "pdf"}}, []),
        ({"attachment": ["skill_listing"]}, ["pdf"]),
    ],
)
def test_it_adds_only_what_claude_code_has_not_sent(hook, transcript, record, suggested):
    transcript(record)
    assert hook() == suggested


def test_it_suggests_only_what_claude_code_can_invoke_by_its_names(hook, write_skill, project):
    write_skill("codex", FITS, under=project / ".agents/skills")
    write_skill("group/nested", FITS)
    write_skill("manual", FITS, header="disable-model-invocation: true")
    write_skill("held", FITS, header="paths: '*.pdf'")
    write_skill("off", FITS)
    write_skill("denied", FITS)
    write_skill("folder", FITS, header="name: header")
    (project / ".claude/skills/link").symlink_to(write_skill("group/target", FITS))
    settings = {"skillOverrides": {"off": "off"}, "permissions": {"deny": ["Skill(denied)"]}}
    (project / ".claude/settings.json").write_text(json.dumps(settings))
    assert sorted(hook()) == ["folder", "link", "pdf"]


def test_a_held_back_skill_is_suggested_once_claude_code_has_listed_it(hook, write_skill, transcript):
    write_skill("held", FITS, header="paths: '*.pdf'")
    transcript(attachment("skill_listing", content="- held", names=["held"], isInitial=False))
    assert "held" in hook()


def test_skills_come_from_where_the_session_began(hook, project, write_skill):
    write_skill("inner", FITS, under=project / "sub/.claude/skills")
    assert hook(cwd=str(project / "sub"), env={"CLAUDE_PROJECT_DIR": str(project)}) == ["pdf"]


def test_it_works_without_a_cache(hook, tmp_path):
    (tmp_path / "file").touch()
    assert hook(env={"XDG_CACHE_HOME": str(tmp_path / "file")}) == ["pdf"]


@pytest.mark.parametrize(
    ("options", "event"),
    [
        ([], ""),
        ([], "[1"),
        ([], '{"prompt": 5}'),
        ([], "[" * 100_000),
        (["--skills=missing"], '{"prompt": "x"}'),
        (["--no-such-option"], '{"prompt": "x"}'),
    ],
    ids=range(6),
)
def test_no_failure_blocks_the_prompt(deftly, options, event):
    done = deftly("hook", *options, input=event)
    assert done.returncode == (options == ["--no-such-option"])
    assert done.stdout == ""
    assert done.stderr.startswith("error:")


def test_a_long_first_build_goes_on_behind_the_prompt(deftly, hook, write_skill, home, project):
    for number in range(300):
        write_skill(f"filler-{number}")
    (project / "json.py").write_text("raise SystemExit")
    done = deftly("hook", "--wait=0", input=json.dumps({"prompt": REQUEST, "session_id": "one"}))
    assert done.returncode == 0
    assert list(json.loads(done.stdout)) == ["systemMessage"]
    deadline = time.monotonic() + 120
    while not list(home.glob(".cache/deftly/stores/*/manifest")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert hook() == ["pdf"]


def test_installing_and_uninstalling_keep_everything_else(deftly, home):
    mine = [{"hooks": [{"type": "command", "command": "deftly hook | tee log"}]}]
    before = json.dumps({"model": "é", "hooks": {"UserPromptSubmit": mine, "Stop": []}}, indent=4, ensure_ascii=False)
    file = home / ".claude/settings.json"
    file.parent.mkdir()
    file.write_text(before + "\n", encoding="utf-8")
    assert deftly("hook", "--install").returncode == 0
    assert not json.loads(deftly("hook", "--install", "--json").stdout)["changed"]
    deftly("hook", "--install", "--wait=60")
    kept, (entry,) = (group["hooks"] for group in json.loads(file.read_bytes())["hooks"]["UserPromptSubmit"])
    assert kept == mine[0]["hooks"]
    event = json.dumps({"prompt": REQUEST})
    assert FITS in subprocess.run(entry["command"], shell=True, input=event, text=True, capture_output=True).stdout
    assert deftly("hook", "--uninstall").returncode == 0
    assert file.read_text(encoding="utf-8") == before + "\n"


def test_a_teams_settings_name_nobodys_folders(deftly, project):
    deftly("hook", "--install", "--scope=project")
    file = project / ".claude/settings.json"
    assert json.loads(file.read_text())["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"] == "deftly hook"
    deftly("hook", "--uninstall", "--scope=project")
    assert json.loads(file.read_text()) == {}


def test_installing_says_what_to_expect(deftly, home, write_skill):
    for number in range(150):
        write_skill(f"filler-number-{number}")
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    done = deftly("hook", "--install")
    assert "no room to describe the skills here" in done.stdout
    assert "disableAllHooks" in done.stderr


def test_with_no_scope_the_users_own_entry_is_the_one_changed(deftly, project):
    for scope in ("local", "project"):
        deftly("hook", "--install", "--scope", scope)
    done = deftly("hook", "--uninstall", "--json")
    assert json.loads(done.stdout) == {"settings": str(project / ".claude/settings.local.json"), "changed": True}
    assert "--scope project" in done.stderr


@pytest.mark.parametrize(
    ("command", "places"),
    [
        ("'/my tools/deftly' hook --wait=5", ["local"]),
        (r"C:\tools\deftly.exe hook", ["local"]),
        ("deftly hook | tee log", ["local"]),
        ("echo 'try deftly hook'", []),
        ("not-deftly hook", []),
        ("bash ~/deftly hook.sh", []),
    ],
)
def test_only_a_command_that_runs_the_hook_counts_as_installed(project, command, places):
    settings = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": command}]}]}}
    (project / ".claude/settings.local.json").write_text(json.dumps(settings))
    assert installed_in(project) == places


@pytest.mark.parametrize("text", ['{"model": ', '{"hooks": ["x"]}', '{"hooks": {"UserPromptSubmit": "x"}}'])
def test_settings_that_cannot_be_understood_are_left_alone(deftly, home, text):
    file = home / ".claude/settings.json"
    file.parent.mkdir()
    file.write_text(text)
    done = deftly("hook", "--install")
    assert (done.returncode, file.read_text()) == (2, text)
    assert "settings.json" in done.stderr
