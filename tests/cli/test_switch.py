import codecs
import json

import pytest

from deftly import Library


@pytest.fixture
def settings(home, write_skill):
    write_skill("pdf", under=home / ".claude/skills")
    return home / ".claude/settings.json"


def listing():
    return Library.discover().listing().text


@pytest.mark.parametrize(
    ("mark", "newline", "indent"), [(b"", "\n", 2), (codecs.BOM_UTF8, "\r\n", "\t")], ids=["plain", "windows"]
)
def test_switching_off_and_on_again_leaves_the_file_as_it_was(settings, deftly, mark, newline, indent):
    text = json.dumps({"model": "模型", "permissions": {"allow": ["Read"]}}, indent=indent, ensure_ascii=False) + "\n"
    settings.write_bytes(before := mark + text.replace("\n", newline).encode())
    for state, lines in (("name-only", "- pdf"), ("off", ""), ("on", "- pdf: Does a thing.")):
        assert deftly("switch", "PDF", state).returncode == 0
        assert listing() == lines
    assert settings.read_bytes() == before


@pytest.mark.parametrize("text", ['{"model": "x",}', "[]", '{"skillOverrides": ["a"]}'])
def test_a_faulty_file_is_left_alone(settings, deftly, text):
    settings.write_text(text)
    done = deftly("switch", "pdf", "off")
    assert (done.returncode, settings.read_text()) == (2, text)
    assert "settings.json" in done.stderr


def test_a_projects_skill_is_switched_locally_and_trust_holds(write_skill, project, deftly):
    write_skill("pdf")
    local = project / ".claude/settings.local.json"
    local.write_text('{"permissions": {"allow": ["Bash(make)"]}}')
    deftly("trust", "--yes")
    assert json.loads(deftly("switch", "pdf", "user-only", "--json").stdout)["skills"][0]["settings"] == str(local)
    after = Library.discover().settings
    assert after.overrides == {"pdf": "user-invocable-only"} and after.allow


def test_switching_does_not_make_a_strangers_settings_trusted(write_skill, project, deftly):
    write_skill("pdf")
    (project / ".claude/settings.local.json").write_text('{"permissions": {"allow": ["Bash"]}}')
    assert deftly("switch", "pdf", "off").returncode == 0
    assert not Library.discover().settings.allow


def test_a_link_out_of_the_project_is_not_written_through(write_skill, project, tmp_path, deftly):
    write_skill("pdf")
    (project / ".claude/settings.local.json").symlink_to(tmp_path / "elsewhere.json")
    assert deftly("switch", "pdf", "off").returncode == 2
    assert not (tmp_path / "elsewhere.json").exists()


def test_on_undoes_off_whichever_of_the_users_files_holds_it(settings, deftly):
    deftly("switch", "pdf", "off", "--scope", "local")
    assert deftly("switch", "pdf", "on").returncode == 0
    assert listing() == "- pdf: Does a thing."


def test_several_skills_are_switched_at_once_or_none_is(settings, write_skill, deftly):
    write_skill("docx")
    assert deftly("switch", "pdf", "dcox", "off").returncode == 1 and not settings.exists()
    deftly("switch", "pdf", "off")
    switched = json.loads(deftly("switch", "pdf", "docx", "off", "--json").stdout)["skills"]
    assert [(skill["name"], skill["changed"]) for skill in switched] == [("pdf", False), ("docx", True)]
    assert listing() == ""


def test_the_path_of_a_shadowed_skill_does_not_switch_its_namesake(settings, write_skill, deftly):
    assert deftly("switch", write_skill("pdf"), "off").returncode == 1
    assert listing() == "- pdf: Does a thing."


def test_it_says_so_when_another_file_wins(settings, deftly):
    deftly("switch", "pdf", "off", "--scope", "project")
    done = deftly("switch", "pdf", "name-only", "--scope", "personal")
    assert done.returncode == 1 and "stays off" in done.stderr
