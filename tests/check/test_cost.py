import json


def cost(deftly, *options):
    done = deftly("cost", "--json", *options)
    assert done.returncode == 0
    return json.loads(done.stdout)


def test_tiers_are_counted_in_code_points_and_bytes(deftly, write_skill):
    write_skill("merge", "合并😀", "正文😀\n", "when_to_use: PDF", {"ref/a.md": "参考", "b.bin": bytes(10)})
    write_skill("ship", "Ships.", "x" * 86, "disable-model-invocation: true")
    found = cost(deftly)
    assert (found["skills"], found["description_chars"], found["body_chars"], found["support_bytes"]) == (2, 12, 90, 16)
    assert (found["resident_chars"], found["body_ratio"], found["user_only"]) == (len("合并😀 - PDF"), 10, 1)
    assert [(skill["name"], skill["support_files"]) for skill in found["per_skill"]] == [("merge", 2), ("ship", 0)]


def test_only_the_capped_part_of_a_description_is_resident(deftly, write_skill):
    write_skill("fits", "a" * 1536)
    write_skill("spills", "a" * 1537)
    found = cost(deftly)
    assert (found["over_cap"], found["resident_chars"], found["description_chars"]) == (1, 3072, 3073)


def test_the_budget_is_that_of_the_real_listing(deftly, write_skill):
    for number in range(6):
        write_skill(f"skill-{number}", "d" * 100)
    for window, described in ((200_000, 6), (10_000, 3)):
        budget = cost(deftly, "--context-window", window)["budget"]
        listed = json.loads(deftly("list", "--json", "--context-window", window).stdout)
        assert (budget["used"], budget["limit"]) == (len(listed["listing"]), listed["budget"])
        assert (budget["described"], budget["undescribed"], budget["needed"]) == (described, 6 - described, 671)


def test_no_content_or_path_is_printed(deftly, write_skill, project):
    write_skill("plain", "SECRET: unquoted", "SECRET", "SECRET-key: [", {"SECRET.md": "SECRET"})
    write_skill("broken", files={"SKILL.md": b"\xff SECRET"})
    for done in (deftly("cost"), deftly("cost", "--json")):
        assert "plain" in done.stdout and "estimate" in done.stdout
        assert "SECRET" not in done.stdout + done.stderr
        assert str(project) not in done.stdout + done.stderr
        assert "1 file could not be loaded" in done.stderr


def test_a_command_file_does_not_count_its_neighbours(deftly, project):
    (project / ".claude/commands").mkdir(parents=True)
    for name in "ab":
        (project / f".claude/commands/{name}.md").write_text("Do it.")
    assert cost(deftly)["support_bytes"] == 0


def test_an_empty_library_costs_nothing(deftly):
    assert cost(deftly)["body_ratio"] is None
    assert "0 skills" in deftly("cost").stdout
