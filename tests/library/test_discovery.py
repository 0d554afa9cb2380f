import json
import os
import subprocess
import sys

import pytest

from deftly import DeftlyError, Library, Refusal
from deftly.library import trust
from deftly.library.trust import Subject


def names(library):
    return [skill.name for skill in library.skills]


def codes(library):
    return [found.code for found in library.diagnostics]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


def test_the_loser_of_a_name_is_reported_with_the_winner(write_skill, project):
    winner, loser = write_skill("a"), write_skill("a", under=project / ".agents/skills")
    library = Library.discover()
    assert [skill.folder for skill in library.skills] == [winner]
    [found] = library.diagnostics
    assert (found.code, found.path) == ("shadowed", str(loser / "SKILL.md"))
    assert str(winner) in found.message


def test_one_skill_reached_two_ways_is_no_conflict(write_skill, project):
    real = write_skill("real", under=project / ".agents/skills")
    (project / ".agents/skills/another").symlink_to(real)
    (project / ".claude/skills").mkdir(parents=True)
    (project / ".claude/skills/real").symlink_to(real)
    library = Library.discover()
    assert (names(library), codes(library)) == (["real"], [])


def test_parents_are_searched_up_to_the_repository(write_skill, project):
    write_skill("outside")
    write_skill("top", under=project / "repo/.claude/skills")
    write_skill("near", under=project / "repo/pkg/.claude/skills")
    (project / "repo/.git").mkdir()
    assert names(Library.discover(project=project / "repo/pkg")) == ["near", "top"]


def test_personal_skills_stay_personal_in_a_project_under_the_home_folder(write_skill, home):
    write_skill("mine", under=home / ".claude/skills")
    (home / "work").mkdir()
    assert [skill.origin.scope for skill in Library.discover(project=home / "work").skills] == ["personal"]


def test_command_files_take_their_folders_as_a_prefix(project):
    write(project / ".claude/commands/git/sync.md", "Sync.")
    assert names(Library.discover()) == ["git:sync"]


def test_a_given_folder_may_be_one_skill_and_must_exist(write_skill):
    assert names(Library([write_skill("one")])) == ["one"]
    with pytest.raises(DeftlyError, match="nowhere is not a folder"):
        Library(["nowhere"])


def test_bad_neighbours_are_each_reported_and_stop_nothing(write_skill, project):
    top = write_skill("good").parent
    write_skill("deep", under=top / "1/2/3/4/5/6/7")
    write_skill("deep-enough", under=top / "1/2/3/4/5/6")
    write_skill("line\nbreak")
    (top / "folder/SKILL.md").mkdir(parents=True)
    (top / "self").symlink_to("self")
    (top / "gone").symlink_to("nowhere")
    (top / "1/up").symlink_to("..")
    library = Library.discover()
    assert names(library) == ["deep-enough", "good"]
    assert sorted(codes(library)) == [
        "invalid-name",
        "link-cycle",
        "not-a-file",
        "too-deep",
        "unreadable",
        "unreadable",
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_an_unreadable_folder_is_a_diagnostic(write_skill):
    write_skill("good")
    write_skill("closed").chmod(0)
    script = "from deftly import Library; l = Library.discover(); print(len(l.skills), *l.diagnostics)"
    # Root reads anything until it gives up that right.
    modest = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    output = subprocess.check_output([*modest, sys.executable, "-c", script], text=True)
    assert output.startswith("1 ")
    assert "closed:1: error[unreadable] Cannot read this: Permission denied. Check its permissions." in output


def test_an_unknown_name_suggests_the_nearest_and_a_broken_one_gives_its_cause(write_skill):
    write_skill("pr-summary")
    write_skill("broken", files={"SKILL.md": b"caf\xe9"})
    library = Library.discover()
    with pytest.raises(Refusal, match="Did you mean pr-summary"):
        library.get("pr-sumary")
    with pytest.raises(Refusal, match="Save it as UTF-8"):
        library.get("broken")


def test_another_case_resolves_only_when_one_skill_fits(write_skill, home):
    write_skill("Demo", under=home / ".claude/skills")
    write_skill("demo")
    library = Library.discover()
    assert library.get("Demo").origin.scope == "personal"
    with pytest.raises(Refusal, match="Several skills"):
        library.get("DEMO")


def test_an_untrusted_link_leaves_the_project_only_for_a_skill_folder(write_skill, project, home):
    write(home / "secret.md", "The secret.")
    write(home / "secret2.md", "Another.")
    top = project / ".claude"
    for link, target in {
        "skills/shared": write_skill("shared", under=home / "src"),
        "skills/group": write_skill("grouped", under=home / "group").parent,
        "skills/leak/SKILL.md": home / "secret.md",
        "commands/leak2.md": home / "secret2.md",
    }.items():
        (top / link).parent.mkdir(parents=True, exist_ok=True)
        (top / link).symlink_to(target)
    library = Library.discover()
    assert (names(library), codes(library)) == (["shared"], ["link-leaves-project"] * 3)
    assert names(Library.discover(trust=True)) == ["grouped", "leak", "shared", "leak2"]


def test_plugins_that_claude_code_installed_load_when_enabled(write_skill, home):
    store = home / ".claude/plugins/cache/market"
    write_skill("tool", under=store / "kit/1.0.0/skills")
    write(store / "kit/1.0.0/.claude-plugin/plugin.json", {"name": "kit"})
    write(store / "kit/1.0.0/commands/go.md", "Go.")
    write_skill("picked", under=store / "loose/unknown/skills")
    write_skill("left", under=store / "loose/unknown/skills")
    write_skill("idle", under=store / "off/1/skills")
    picks = {"skills": ["./skills/picked"], "strict": False}
    installed = {
        "kit@market": [{"scope": "user", "installPath": str(store / "kit/1.0.0")}],
        "loose@market": [{"scope": "user", "installPath": str(store / "loose/unknown"), "entryDeclarations": picks}],
        "off@market": [{"scope": "user", "installPath": str(store / "off/1")}],
    }
    write(home / ".claude/plugins/installed_plugins.json", {"version": 2, "plugins": installed})
    write(home / ".claude/settings.json", {"enabledPlugins": {key: key != "off@market" for key in installed}})
    library = Library.discover()
    assert names(library) == ["kit:tool", "kit:go", "loose:picked"]
    assert library.get("tool").name == "kit:tool"


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"a": [1,\n]}', "the comma"), ('{"a": 1,}', "the comma"), ("{ // why\n}", "comments"), ("{“a”: 1}", "plain")],
)
def test_a_slip_in_json_is_named(home, content, cause):
    write(home / ".claude/settings.json", content)
    assert cause in Library.discover().diagnostics[0].message


def test_an_untrusted_project_can_only_tighten_settings(home, project):
    write(home / ".claude/settings.json", {"skillOverrides": {"a": "off"}, "disableSkillShellExecution": True})
    shared = {
        "skillOverrides": {"a": "on", "b": "off"},
        "disableSkillShellExecution": False,
        "skillListingBudgetFraction": 1,
        "permissions": {"allow": ["Bash"], "deny": ["Bash(rm *)"]},
    }
    write(project / ".claude/settings.json", shared)
    settings = Library.discover().settings
    assert (settings.overrides, settings.shell_disabled) == ({"a": "off", "b": "off"}, True)
    assert (settings.budget_fraction, settings.allow, len(settings.deny)) == (0.01, (), 1)
    assert [found.code for found in settings.diagnostics] == ["untrusted-setting"] * 4

    trust.grant(trust.pending([Subject.at(project / ".claude/settings.json")]))
    settings = Library.discover().settings
    assert (settings.overrides["a"], settings.shell_disabled, len(settings.allow)) == ("on", False, 1)


@pytest.mark.parametrize(
    ("content", "line", "intact"),
    [
        ('{\n"a": 1\n"b": 2}', 3, False),
        ("[]", 1, False),
        ('{\n"permissions": ["Bash"]}', 2, False),
        ('{\n"skillListingBudgetFraction": "0.5"}', 2, True),
    ],
)
def test_broken_settings_are_named_by_line_and_skills_still_load(write_skill, home, content, line, intact):
    write_skill("a")
    write(home / ".claude/settings.json", content)
    library = Library.discover()
    assert (names(library), [found.line for found in library.diagnostics]) == (["a"], [line])
    assert library.settings.intact is intact


def test_a_stray_skill_file_hides_no_skills_and_near_misses_are_reported(write_skill, project):
    top = write_skill("a").parent
    for path in ("SKILL.md", "synced/SKILL.md", "b/SKILL.md.txt", "c.skill", "README.md", "group/notes.md"):
        write(top / path, "Text.")
    library = Library.discover()
    reported = {os.path.relpath(found.path, top).replace(os.sep, "/") for found in library.diagnostics}
    assert (names(library), reported) == (["a"], {"SKILL.md", "synced/SKILL.md", "b/SKILL.md.txt", "c.skill"})


def test_any_name_that_is_listed_can_be_loaded(write_skill):
    write_skill("周报\u3000一")
    write_skill("joined\u200cword")
    library = Library.discover()
    listed = [line[2:].partition(":")[0] for line in library.listing().text.split("\n")]
    assert [library.get(name).name for name in listed] == ["joined\u200cword", "周报\u3000一"]


def test_an_override_holds_under_any_name_and_no_other_undoes_it(write_skill, home, project):
    write_skill("deploy")
    write_skill("purge", header="name: wipe")
    write(home / ".claude/settings.json", {"skillOverrides": {"Deploy": "off", "wipe": "off"}})
    write(project / ".claude/settings.json", {"skillOverrides": {"deploy": "on", "purge": "on"}})
    assert Library.discover().offered() == []


def test_a_link_that_was_not_followed_is_the_cause_given_for_its_name(project, home):
    write(home / "notes.md", "Mine.")
    write(home / "lower/skill.md", "---\ndescription: D\n---\n")
    (project / ".claude/skills/notes").mkdir(parents=True)
    (project / ".claude/skills/notes/SKILL.md").symlink_to(home / "notes.md")
    (project / ".claude/skills/lower").symlink_to(home / "lower")
    library = Library.discover()
    assert names(library) == ["lower"]
    with pytest.raises(Refusal, match="deftly trust"):
        library.get("notes")


def test_trust_covers_the_folders_that_a_skill_links_to(write_skill, project):
    folder = write_skill("a")
    write(project / "shared/run.sh", "true")
    (folder / "scripts").symlink_to(project / "shared")
    (project / "shared/again").symlink_to(project / "shared")
    library = Library.discover()
    trust.grant(trust.pending([Subject.at(folder)]))
    write(folder / ".DS_Store", "")
    assert library.trust.covers(library.get("a"))
    write(project / "shared/run.sh", "false")
    assert not library.trust.covers(library.get("a"))
