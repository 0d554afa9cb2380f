import json
import os
import pickle
import random
import shutil
import subprocess
import sys

import pytest

from deftly.library.search import Index

REQUESTS = ("merge two PDFs", "deploy the kafka service", "audit redis", "quokka service", "会议纪要")

# Prints its answers. With a third argument it stops for good in the middle of writing, and says so.
SEARCHER = f"""
import json, sys, time
from pathlib import Path
from deftly import Library
from deftly.library.search import Index

def progress(done, total):
    if sys.argv[3:] and done == total:
        print("writing", flush=True)
        time.sleep(600)

index = Index(Library([sys.argv[1]]).skills, Path(sys.argv[2]), progress=progress)
found = [[[m.skill.name, m.score] for m in index.search(request, 60, bool)] for request in {REQUESTS!a}]
print(json.dumps(found))
"""


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def skills(library_of):
    """With stamps that only the test changes."""
    return [skill._replace(stamp=1) for skill in library_of(100)]


@pytest.fixture
def start(project, store):
    def start(*extra):
        command = [sys.executable, "-c", SEARCHER, project / ".claude/skills", store, *extra]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    return start


def finish(process):
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (0, "")
    return json.loads(output)


def answers(skills, store=None):
    """How many skills had to be indexed, and what is found."""
    written = []
    index = Index(skills, store, progress=lambda done, total: written.append(done))
    found = [[[match.skill.name, match.score] for match in index.search(request, 60, bool)] for request in REQUESTS]
    return len(written), found


def edited(skill, body):
    skill.path.write_text(f"---\ndescription: {skill.description}\n---\n{body}", "utf-8")
    return skill._replace(stamp=skill.stamp + 1)


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_only_what_changed_is_indexed(skills, store):
    assert answers(skills, store) == (104, answers(skills)[1])
    assert answers(skills, store) == (0, answers(skills)[1])
    skills[0] = edited(skills[0], "A quokka.")
    skills[1] = skills[1]._replace(name="quokka-renamed")
    skills[2] = edited(skills[2]._replace(description="A quokka."), "")
    del skills[3]
    written, found = answers(skills, store)
    assert (written, found) == (3, answers(skills)[1])
    assert {name for name, _ in found[3][:3]} == {skill.name for skill in skills[:3]}


def test_a_description_on_trial_is_found_and_leaves_no_trace(skills, store):
    expected = answers(skills, store)[1]
    for description, request in (("Groom a wombat.", "wombat"), ("Feed a numbat.", "numbat")):
        trial = skills[0]._replace(description=description)
        index = Index([trial, *skills[1:]], store, held_out=[trial.name])
        assert [match.skill for match in index.search(request, 5, bool)] == [trial]
    assert Index(skills, store).search("wombat numbat", 5, bool) == []
    assert answers(skills, store) == (0, expected)


def test_neither_results_nor_size_depend_on_the_history(skills, store):
    chance = random.Random(0)
    answers(skills, store)
    fresh = size(store)
    for _ in range(25):
        for place in chance.sample(range(len(skills)), 6):
            skills[place] = edited(
                skills[place], chance.choice(["quokka ", "kafka service ", "x "]) * chance.randrange(9)
            )
        present = chance.sample(skills, 100)
        assert answers(present, store)[1] == answers(sorted(present, key=lambda skill: skill.name))[1]
        assert size(store) < 4 * fresh
    assert len([path for path in store.iterdir() if path.is_dir()]) == 1


def test_an_open_index_keeps_its_answers_while_the_store_moves_on(skills, store):
    index = Index(skills, store)
    Index(skills[:-1], store)
    Index(skills[:2], store)
    assert index.search("kafka service", 200, bool) == Index(skills).search("kafka service", 200, bool)


@pytest.mark.parametrize("damage", ["flip", "truncate", "delete"])
def test_damage_to_any_file_is_repaired(library_of, store, damage, capfd):
    skills = library_of(10)
    expected = answers(skills, store)
    for place in range(len([path for path in store.rglob("*") if path.is_file() and path.stat().st_size])):
        files = [path for path in store.rglob("*") if path.is_file() and path.stat().st_size]
        path = sorted(files, key=lambda path: (path.suffix, path.name))[place]
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 0xFF
        path.unlink()
        if damage != "delete":
            path.write_bytes(data if damage == "flip" else b"")
        assert answers(skills, store) == expected, path
        assert answers(skills, store)[0] == 0, path
    assert capfd.readouterr().err == ""


def test_a_store_from_another_version_is_rebuilt(skills, store):
    expected = answers(skills, store)
    manifest = store / "manifest"
    manifest.write_bytes(manifest.read_bytes().replace(b"deftly index ", b"deftly index 9", 1))
    assert answers(skills, store) == expected
    assert answers(skills, store)[0] == 0


def test_a_store_that_cannot_be_made_is_not_needed(skills, store):
    store.write_text("a file in the way")
    assert answers(skills, store / "below") == answers(skills)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="needs permissions to be enforced")
def test_a_read_only_store_is_never_stale(skills, store):
    answers(skills, store)
    for path in [store, *store.rglob("*")]:
        path.chmod(0o500)
    skills[0] = edited(skills[0], "A quokka.")
    assert answers(skills, store)[1] == answers(skills)[1]


def test_a_store_that_is_pruned_during_a_build_is_not_needed(skills, store):
    index = Index(skills, store, progress=lambda done, total: shutil.rmtree(store, ignore_errors=True))
    assert index.search("kafka", 5, bool) == Index(skills).search("kafka", 5, bool)


def test_processes_share_a_store(skills, start, store):
    for _ in range(2):
        processes = [start() for _ in range(4)]
        assert list(map(finish, processes)) == [answers(skills)[1]] * 4
        skills[0] = edited(skills[0], "A quokka.")
    assert len([path for path in store.iterdir() if path.is_dir()]) == 1


def test_a_kill_during_a_build_or_an_update_loses_nothing(skills, start, store):
    for body in ("First.", "A quokka."):
        skills[0] = edited(skills[0], body)
        with start("hang") as victim:
            assert victim.stdout.readline() == "writing\n"
            victim.kill()
        assert finish(start()) == answers(skills)[1]
    assert len([path for path in store.iterdir() if path.is_dir()]) == 1


def test_a_kill_between_the_commit_and_the_manifest_loses_nothing(skills, store):
    expected = answers(skills, store)
    before = (store / "manifest").read_bytes()
    answers(skills[1:], store)
    (store / "manifest").write_bytes(before)
    assert answers(skills, store) == expected


def test_a_current_store_loads_no_lock_library(skills, store):
    Index(skills, store)
    script = "import pickle, sys\nfrom deftly.library.search import Index\nIndex(*pickle.load(sys.stdin.buffer))\n"
    done = subprocess.run(
        [sys.executable, "-c", script + "sys.exit('filelock' in sys.modules)"], input=pickle.dumps((skills, store))
    )
    assert done.returncode == 0
