import os
import shutil
import subprocess
import sys
import time

import pytest

from deftly import Library
from deftly.library import cache, entries

COUNT = cache.SMALL_LIBRARY + 5


@pytest.fixture
def top(write_skill):
    for number in range(COUNT):
        folder = write_skill(f"s{number}", f"Handles topic{number} well.")
    time.sleep(0.1)  # Files that have only just changed are not cached.
    Library([folder.parent])
    return folder.parent


@pytest.fixture
def reads(monkeypatch):
    """The names of the skills whose files are read."""
    read, names = entries.read_bytes, []
    monkeypatch.setattr(
        entries, "read_bytes", lambda path, **more: names.append(path.split(os.sep)[-2]) or read(path, **more)
    )
    return names


def described(top):
    return {skill.name: skill.description for skill in Library([top]).skills}


def stored(home):
    return list(home.glob(".cache/deftly/stores/*/entries"))


def test_only_changed_files_are_read_again(top, reads, write_skill):
    write_skill("s3", "Changed.")
    assert described(top)["s3"] == "Changed."
    assert reads == ["s3"]


def test_an_edit_of_the_same_size_and_time_is_seen(top):
    file = top / "s3/SKILL.md"
    before = file.stat()
    for word in ("aaaa", "bbbb", "cccc"):
        file.write_text(f"---\ndescription: Handles topic3 {word}.\n---\nBody.\n")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert file.stat().st_size == before.st_size
        assert [match.skill.description for match in Library([top]).search(word, 1)] == [f"Handles topic3 {word}."]


def test_renames_swaps_and_deletions_are_seen(top):
    shutil.rmtree(top / "s1")
    (top / "s2").rename(top / "s1")
    (top / "s3/SKILL.md").unlink()
    found = described(top)
    assert found["s1"] == "Handles topic2 well."
    assert not found.keys() & {"s2", "s3"}


def test_side_files_that_appear_later_are_seen(top):
    for side, content in (
        ("s1/agents/openai.yaml", "policy:\n  allow_implicit_invocation: false"),
        ("s2/evals/t.json", ""),
        ("s4/.claude-plugin/plugin.json", '{"name": "kit"}'),
    ):
        (top / side).parent.mkdir()
        time.sleep(0.1)
        Library([top])
        (top / side).write_text(content or '[{"query": "feed the axolotl", "should_trigger": true}]')
    library = Library([top])
    assert library.get("s1").user_only
    assert library.get("s4").name == "kit:s4"
    assert library.search("axolotl", 1)[0].skill.name == "s2"
    assert library.under_test(library.get("s2")).search("axolotl") == []


@pytest.mark.parametrize(
    "change",
    [
        lambda top: None,
        lambda top: shutil.copytree(top / "s1", top / "group/inner/new"),
        lambda top: shutil.copy(top / "s1/SKILL.md", top / "empty"),
        lambda top: shutil.copy(top / "s1/SKILL.md", top / "loose.md"),
        lambda top: (top / "group/inner").rename(top / "group/renamed"),
        lambda top: (top / "link").symlink_to("nowhere"),
    ],
)
def test_a_cached_walk_finds_what_a_fresh_one_does(top, home, write_skill, change):
    write_skill("s1", "Use when: asked", under=top / "group/inner")
    (top / "empty").mkdir()
    time.sleep(0.1)
    Library([top])
    change(top)
    time.sleep(0.1)
    cached = [Library(folders) for folders in ([top], [top / "group", top])]
    for library, folders in zip(cached, ([top], [top / "group", top]), strict=True):
        shutil.rmtree(home / ".cache")
        fresh = Library(folders)
        assert [skill[:-1] for skill in library.skills] == [skill[:-1] for skill in fresh.skills]
        assert library.diagnostics == fresh.diagnostics


def test_cached_diagnostics_are_still_reported(top, write_skill):
    write_skill("s1", "Use when: asked")
    time.sleep(0.1)
    assert Library([top]).diagnostics == Library([top]).diagnostics != []


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:999], lambda data: data.replace(b"well", b"evil")]
)
def test_a_damaged_cache_is_rebuilt(top, home, damage, reads):
    right = described(top)
    [file] = stored(home)
    file.write_bytes(damage(file.read_bytes()))
    assert described(top) == described(top) == right
    assert len(reads) == COUNT


def test_a_cache_from_other_code_is_not_used(top, reads, monkeypatch):
    monkeypatch.setattr(cache, "_code_version", lambda: "another")
    assert len(described(top)) == len(reads) == COUNT


def test_no_cache_folder_is_needed(top, home):
    shutil.rmtree(home / ".cache")
    (home / ".cache").write_text("A file, so that nothing can be made here.")
    assert Library([top]).search("topic7", 1)[0].skill.name == "s7"


def test_processes_that_start_together_agree(top, home):
    shutil.rmtree(home / ".cache")
    script = "import sys, deftly; print(deftly.Library([sys.argv[1]]).search('topic7', 1)[0].skill.name)"
    processes = [subprocess.Popen([sys.executable, "-c", script, top], stdout=subprocess.PIPE) for _ in range(4)]
    assert [process.communicate()[0].strip() for process in processes] == [b"s7"] * 4


def test_idle_stores_and_abandoned_drafts_are_pruned(top, home, write_skill):
    [file] = stored(home)
    idle, draft = file.parent.with_name("idle"), file.with_name(".entries.0.tmp")
    idle.mkdir()
    draft.touch()
    for path in (idle, draft):
        os.utime(path, (0, 0))
    write_skill("new")
    Library([top])
    assert (idle.exists(), draft.exists(), file.exists()) == (False, False, True)


def test_a_small_library_stores_nothing(write_skill, home):
    write_skill("tides", "Look up the tides.")
    assert Library.discover().search("tides")
    assert list(home.iterdir()) == []
