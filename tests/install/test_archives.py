import os
import stat
import zipfile
from pathlib import Path

import pytest

from deftly import DeftlyError
from deftly.install.sources import Source, parse_source

SKILL = "---\nname: tides\ndescription: Use when the user asks about the tides at a harbour.\n---\nLook them up.\n"


def archive(members, links=None):
    with zipfile.ZipFile("source.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
        for name, content in members.items():
            out.writestr(name, content)
        for name, target in (links or {}).items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (stat.S_IFLNK | 0o777) << 16
            out.writestr(member, target)
    return "source.zip"


@pytest.fixture
def tides(write_skill, project):
    return write_skill("tides", files={"SKILL.md": SKILL}, under=project / "src")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("team/skills", ("https://github.com/team/skills.git", None, "")),
        ("team/skills/office/pdf@v2", ("https://github.com/team/skills.git", "v2", "office/pdf")),
        ("https://example.invalid/t/s/tree/main/a/b", ("https://example.invalid/t/s", "main", "a/b")),
        ("https://example.invalid/t/g/s/-/blob/v1/a/SKILL.md", ("https://example.invalid/t/g/s", "v1", "a")),
        ("git@example.invalid:t/s.git#feature/x:a", ("git@example.invalid:t/s.git", "feature/x", "a")),
    ],
)
def test_git_sources(text, expected):
    assert parse_source(text) == Source("git", *expected)


@pytest.mark.parametrize("text", ["./nowhere", "nowhere", "nowhere.zip", "ext::sh", "--upload-pack=x"])
def test_what_is_no_source_says_so(text):
    with pytest.raises(DeftlyError, match="not"):
        parse_source(text)


@pytest.mark.parametrize(
    "name", ["SKILL.md", "tides/SKILL.md", "download-main/skills/tides/SKILL.md", "tides\\SKILL.md"]
)
def test_an_archive_installs_however_it_was_zipped(run, name):
    assert run("add", archive({name: SKILL, "__MACOSX/tides/._SKILL.md": "\0"}), "--yes").exit_code == 0
    assert [path.as_posix() for path in Path(".agents").rglob("*.md")] == [".agents/skills/tides/SKILL.md"]


@pytest.mark.parametrize(
    ("members", "links"),
    [
        ({"tides/../../../../out": "x"}, {}),
        ({"/out": "x"}, {}),
        ({"tides\\..\\..\\out": "x"}, {}),
        ({"C:/out": "x"}, {}),
        ({"tides/up/out": "x"}, {"tides/UP": "../../../.."}),
        ({}, {"tides/notes.md": "../../../../../out"}),
    ],
)
def test_an_archive_cannot_reach_outside_its_folder(run, project, tmp_path, members, links):
    assert run("add", archive({"tides/SKILL.md": SKILL, **members}, links), "--yes").exit_code == 1
    assert (os.listdir(project), list(tmp_path.rglob("out"))) == (["source.zip"], [])


def test_an_archive_cannot_expand_past_the_limit(run):
    done = run("add", archive({"tides/SKILL.md": SKILL, "tides/zeros": bytes(100_000_001)}), "--yes")
    assert (done.exit_code, "limits" in done.stderr) == (1, True)


def test_a_broken_archive_is_named(run):
    Path("source.skill").write_text("Not a zip.")
    done = run("add", "source.skill", "--yes")
    assert (done.exit_code, "not a sound" in done.stderr) == (2, True)


def test_a_folder_in_the_project_is_pinned_by_a_relative_path_and_survives_removal(run, tides):
    run("add", "src/tides", "--yes")
    assert '"source": "./src/tides"' in Path("deftly.lock").read_text()
    assert run("remove", "tides").exit_code == 0
    assert (tides / "SKILL.md").read_text() == SKILL


def test_pack_is_reproducible_and_leaves_out_secrets_and_caches(run, tides):
    run("pack", tides, "-o", "clean.skill")
    key = "-----BEGIN PRIVATE KEY-----\n" + "QUJD" * 16
    for name, text in {".env": "A=1", "__pycache__/a.pyc": "", "node_modules/a/b.js": "", "deploy": key}.items():
        (tides / name).parent.mkdir(parents=True, exist_ok=True)
        (tides / name).write_text(text)
    os.utime(tides / "SKILL.md", (1e9, 1e9))
    done = run("pack", tides)
    assert Path("tides.skill").read_bytes() == Path("clean.skill").read_bytes()
    assert ".env" in done.stderr
    assert run("add", "tides.skill", "--yes").exit_code == 0
    assert run("lint", ".agents/skills/tides").exit_code == 0


@pytest.mark.parametrize("addition", ["See [the tables](tables.md).", "Use ghp_" + "a1B2" * 9])
def test_pack_refuses_a_skill_that_fails_lint_or_holds_a_credential(run, tides, addition):
    (tides / "SKILL.md").write_text(SKILL + addition)
    assert (run("pack", tides).exit_code, os.path.exists("tides.skill")) == (1, False)
