import json
import shutil
from pathlib import Path

import pytest
from loopback import Loopback, Reply, call

from deftly import DeftlyError, Library
from deftly.check import transcripts
from deftly.check.usage import gather_usage

SAMPLES = Path(__file__).with_name("transcripts")
EXPECTED = {"changelog": (4, 0), "release": (0, 2), "review": (1, 0), "python-style": (1, 0)}


@pytest.fixture
def library(write_skill):
    for name in (*EXPECTED, "unused"):
        write_skill(name)
    return Library.discover()


@pytest.fixture
def sessions(home):
    return shutil.copytree(SAMPLES, home / ".claude/projects/-home-user-project")


def counts(usage):
    return {name: (use.by_model, use.by_user) for name, use in usage.skills.items() if use.calls}


def append(path, *records):
    with path.open("a") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def typed(text, uuid):
    return {"type": "user", "uuid": uuid, "timestamp": "2026-03-04T12:00:00Z", "message": {"content": text}}


def test_each_call_counts_once_for_whoever_made_it(library, sessions):
    usage = gather_usage(library)
    assert counts(usage) == EXPECTED
    assert (usage.transcripts, usage.torn_records) == (3, 0)
    body = "Base directory for this skill: /home/user/project/.claude/skills/release\n\nRelease version 1.2.0.\n"
    assert usage.of("release").loaded_tokens == 2 * -(-len(body) // 4)
    assert usage.of("release").turn_tokens == 2 * 160


def test_a_resumed_sessions_copies_do_not_count(library, sessions):
    shutil.copy(sessions / "invocations.jsonl", sessions / "resumed.jsonl")
    assert counts(gather_usage(library)) == EXPECTED


def test_a_failed_call_is_not_a_use(library, sessions, write_skill):
    write_skill("deploy")
    use = gather_usage(Library.discover()).of("deploy")
    assert (use.calls, use.failed) == (0, 1)


def test_torn_unknown_and_overlong_records_cost_only_themselves(library, sessions, monkeypatch):
    monkeypatch.setattr(transcripts, "MAX_RECORD_BYTES", 10_000)
    path = sessions / "invocations.jsonl"
    odd = [["Skill"], {"type": "new", "name": "Skill"}, {"type": "assistant", "message": {"content": [1, "Skill"]}}]
    odd += [{"type": "user", "isMeta": True, "message": None}, typed("/unused " + "x" * 50_000, "long")]
    junk = "".join(json.dumps(record) + "\n" for record in odd).encode() + b'\xff"Skill"\n\n'
    path.write_bytes(junk + path.read_bytes() + b'{"type":"assistant","message":{"content":[{"name":"Skill","inp')
    usage = gather_usage(library)
    assert (counts(usage), usage.torn_records) == (EXPECTED, 2)


def test_a_forked_skill_that_the_user_starts_counts(library, sessions):
    append(sessions / "fork.jsonl", typed("/unused src/app.py", "1"), typed("/unused/file is a path", "2"))
    use = gather_usage(library).of("unused")
    assert (use.by_user, use.last_day) == (1, "2026-03-04")


def test_another_projects_skill_of_the_same_name_does_not_count(library, sessions, write_skill, tmp_path):
    for uuid, folder in enumerate([write_skill("unused", under=tmp_path / "other"), library.get("unused").folder]):
        body = typed([{"type": "text", "text": f"Base directory for this skill: {folder}\n\nBody."}], f"body-{uuid}")
        start = typed("<command-name>/unused</command-name>", str(uuid))
        append(sessions / f"{uuid}.jsonl", start, body | {"isMeta": True, "parentUuid": str(uuid)})
    assert gather_usage(library).of("unused").calls == 1


def test_calls_outlive_their_transcripts(library, sessions, home):
    kept = {"unused": {"usageCount": 5, "lastUsedAt": 1.7e12}, "changelog": {"usageCount": 4, "lastUsedAt": 1.7e12}}
    (home / ".claude.json").write_text(json.dumps({"skillUsage": kept}))
    usage = gather_usage(library)
    assert (usage.of("unused").calls, usage.of("changelog").calls) == (5, 4)


def test_deftlys_own_calls_count_once_with_or_without_a_trace(library, deftly):
    with Loopback([call("Skill", skill="review"), Reply("Done.", input_tokens=700)]) as server:
        assert deftly("run", "review it", "--model", "openai:scripted", env=server.env).returncode == 0
    library.conversation().user_turn("/release")
    usage = gather_usage(library)
    assert (counts(usage), usage.traces) == ({"review": (1, 0), "release": (0, 1)}, 1)
    assert 700 <= usage.of("review").turn_tokens < 750
    assert usage.of("review").loaded_tokens


def test_transcripts_can_be_named(library):
    assert counts(gather_usage(library, [SAMPLES / "compaction.jsonl"])) == {"changelog": (1, 0), "release": (0, 1)}
    with pytest.raises(DeftlyError, match="does not exist"):
        gather_usage(library, ["missing"])
