import codecs
import os
import shutil

import pytest
from loopback import Reply, call

from deftly import DeftlyError
from deftly.agent import ExtraTool, MayInstall, approve_confined
from deftly.conversation import ToolResult
from deftly.skill import Rule


@pytest.fixture
def use(scene):
    """Makes the calls in one step, all approved, and gives their results."""

    def results(*replies, **options):
        calls = tuple(each for reply in replies for each in reply.calls)
        run = scene([Reply(calls=calls), "Done."], **{"approve": approve_confined, **options})
        assert run.run().stop == "done"
        return run.results

    return results


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def test_a_file_is_written_edited_and_read(use):
    results = use(
        call("Write", file_path="new/a.txt", content="one\ntwo\ntwo\n"),
        call("Edit", file_path="new/a.txt", old_string="two", new_string="2"),
        call("Edit", file_path="new/a.txt", old_string="three", new_string="3"),
        call("Edit", file_path="new/a.txt", old_string="two", new_string=r"\1", replace_all=True),
        call("Read", file_path="new/a.txt"),
    )
    assert "occurs 2 times" in results[1]
    assert "is not in" in results[2]
    assert results[4] == "1\tone\n2\t\\1\n3\t\\1"


@pytest.mark.parametrize(
    ("mark", "codec", "end"),
    [(b"", "utf-8", "\r\n"), (codecs.BOM_UTF8, "utf-8", "\n"), (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n")],
)
def test_an_edit_keeps_the_encoding_line_ends_and_mode(mark, codec, end, use, project):
    (project / "a").write_bytes(mark + f"é{end}b{end}c{end}".encode(codec))
    (project / "a").chmod(0o750)
    use(
        call("Edit", file_path="a", old_string="é\nb", new_string="x\ny"),
        call("Edit", file_path="a", old_string="c", new_string="z\n汉"),
    )
    assert (project / "a").read_bytes() == mark + f"x{end}y{end}z{end}汉{end}".encode(codec)
    assert (project / "a").stat().st_mode & 0o777 == 0o750


def test_a_long_file_is_read_in_marked_pieces(use, project):
    write(project, {"long": "line\n" * 2_500, "wide": "x" * 200_000})
    start, rest, wide = use(
        *(
            call("Read", **given)
            for given in ({"file_path": "long"}, {"file_path": "long", "offset": 2_500}, {"file_path": "wide"})
        )
    )
    assert start.endswith("2000\tline\n[The file has 2,500 lines. Read on with offset 2001.]")
    assert rest == "2500\tline"
    assert wide.endswith("it has 200,000 characters.]")


def test_bad_calls_get_an_error_and_the_run_goes_on(use, project):
    write(project, {"image.png": b"\x89PNG\0\xff", "folder/a": ""})
    os.mkfifo(project / "pipe")
    expected = {
        "no tool named Fly": call("Fly"),
        "`file_path` must be of type string": call("Read", file_path=3),
        "`content` must be": call("Write", file_path="a"),
        "NUL": call("Read", file_path="a\0"),
        "not UTF-8": call("Read", file_path="image.png"),
        "not a regular file": call("Read", file_path="pipe"),
        "is a folder": call("Read", file_path="folder"),
        "Choose another path": call("Write", file_path="folder", content=""),
        "too long": call("Write", file_path="x" * 5_000, content=""),
        "not a regular expression": call("Grep", pattern="("),
        "takes its path as `path`": call("Grep", pattern="x", file_path=".", path="/"),
        "Unknown skill": call("Skill", skill="none"),
    }
    for wanted, result in zip(expected, use(*expected.values()), strict=True):
        assert wanted in result


def test_file_tools_keep_to_the_project_through_links_too(use, project, tmp_path):
    write(tmp_path, {"outside/secret.txt": "s3cret"})
    (project / "link.txt").symlink_to(tmp_path / "outside/secret.txt")
    (project / "door").symlink_to(tmp_path / "outside")
    results = use(
        *(call("Read", file_path=path) for path in ("../outside/secret.txt", "link.txt", "door/secret.txt")),
        *(call("Write", file_path=path, content="x") for path in ("link.txt", "door/new", ".claude/x", ".mcp.json")),
        *(call("Glob", pattern=pattern) for pattern in ("*/*", "**", "../outside/*", f"{tmp_path}/*/*", "*/../../*/*")),
        call("Grep", pattern="s3", output_mode="content"),
        call("Grep", pattern="s3", path="door", output_mode="content"),
    )
    assert not any("s3cret" in result for result in results)
    assert not any("secret.txt" in result for result in results[7:])
    assert sorted(os.listdir(project)) == ["door", "link.txt"]
    assert [path.read_text() for path in (tmp_path / "outside").iterdir()] == ["s3cret"]


def test_glob_and_grep_find_what_they_should(use, project):
    write(
        project, {"a.py": "x\nNeedle\ny\n", "src/b.ts": "needle needle\n", "src/c.tsx": "", "src/built/d.ts": "needle"}
    )
    write(project, {".gitignore": "built/\n", "blob": b"needle\0"})
    os.utime(project / "src/c.tsx", (1, 1))
    results = use(
        call("Glob", pattern="src/*.{ts,tsx}"),
        call("Glob", pattern="**/*.py"),
        call("Grep", pattern="needle"),
        call("Grep", pattern="needle", path="src/built"),
        call("Grep", pattern="^needle$", glob="*.py", output_mode="content", **{"-i": True, "-C": 1}),
        call("Grep", pattern="(?i)needle", output_mode="count", head_limit=1),
    )
    assert [result.replace(f"{project}/", "") for result in results] == [
        "src/b.ts\nsrc/c.tsx",
        "a.py",
        "src/b.ts",
        "src/built/d.ts",
        "a.py-1-x\na.py:2:Needle\na.py-3-y",
        "a.py:1\n[There are more. Narrow the search.]",
    ]


@pytest.mark.usefixtures("sandbox")
def test_bundled_files_are_found_from_the_skills_folder(use, write_skill, home, project):
    files = {"scripts/add.sh": "echo $(($1 + $2)) # source-only", "references/guide.md": "A guide."}
    write_skill("sum", files=files, under=home / ".claude/skills")
    _, ran, read, missed_read, missed_run, _ = use(
        call("Skill", skill="sum"),
        call("Bash", command="echo 汉 && bash scripts/add.sh 2 3"),
        call("Read", file_path="references/guide.md"),
        call("Read", file_path="references/guid.md"),
        call("Bash", command="bash scripts/sum.sh"),
        call("Bash", command="echo mine > SKILL.md"),
    )
    assert (ran, read) == ("汉\n5", "1\tA guide.")
    assert all(missed.endswith("SKILL.md\nreferences/guide.md\nscripts/add.sh") for missed in (missed_read, missed_run))
    assert (project / "SKILL.md").read_text() == "mine\n"


@pytest.mark.usefixtures("sandbox")
def test_long_output_is_capped_and_the_rest_can_be_read(scene):
    def script(request):
        saved = request.last.partition("is in ")[2].partition("]")[0]
        return [call("Bash", command="seq 100000"), call("Read", file_path=saved, offset=50_000, limit=1), "."][
            request.step
        ]

    run = scene(script, approve=approve_confined)
    run.run()
    assert len(run.results[0]) < 31_000
    assert run.results[1].startswith("50000\t50000\n")


def test_nothing_changes_without_approval(use, project):
    results = use(call("Write", file_path="a", content=""), call("Bash", command="touch b"), approve=None)
    assert all("nobody to approve" in result for result in results)
    assert os.listdir(project) == []


def test_extra_tools_are_under_the_same_rules(use, write_skill):
    async def echo(given):
        if not given:
            raise DeftlyError("Nothing to echo.")
        return ToolResult(given["text"])

    write_skill("quiet", header="disallowed-tools: mcp__a")
    tools = [ExtraTool(f"mcp__{server}__echo", "Echoes.", {"type": "object"}, echo) for server in "ab"]
    a, b = (call(tool.name, text="hi") for tool in tools)
    results = use(a, call(tools[0].name), b, call("Skill", skill="quiet"), a, extra_tools=tools, allow=[Rule("mcp__a")])
    assert results[:2] == ["hi", "Nothing to echo."]
    assert "not approved" in results[2]
    assert "forbidden" in results[4]


def test_packages_are_offered_once_and_not_installed_without_a_yes(use, write_skill, home):
    asked = []

    async def decline(question):
        asked.append(question)
        return False

    write_skill("gif", files={"requirements.txt": "pillow>=10\n"})
    assert use(call("Skill", skill="gif"), *[call("Bash", command="echo hi")] * 2, approve=decline)[1:] == ["hi", "hi"]
    assert [(type(question), question.packages) for question in asked] == [(MayInstall, ("pillow>=10",))]
    assert not list(home.glob(".cache/deftly/environments*"))


def test_with_no_sandbox_a_blanket_yes_covers_no_command(use, write_skill, project, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for program in ("bash", "touch"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    write_skill("build", header="allowed-tools: Bash(touch granted)")
    commands = (call("Bash", command=text) for text in ("touch granted", "touch other", "echo hi"))
    assert use(call("Skill", skill="build"), *commands)[-1] == "hi"
    assert [(project / name).exists() for name in ("granted", "other")] == [True, False]
