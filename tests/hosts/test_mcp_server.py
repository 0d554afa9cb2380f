import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.extensions.skills.client import SkillsClientExtension
from mcp.extensions.skills.types import LIST_SKILLS, ListSkillsRequestParams

from deftly import Library
from deftly.hosts.mcp.extension import PAGE_SIZE
from deftly.hosts.mcp.server import create_server
from deftly.library import trust

DEFTLY = str(Path(sys.executable).with_name("deftly"))
USER_ONLY = "disable-model-invocation: true"


def talk(script, server=None, *, trusted=False, **options):
    """Runs `script(client, extension)` against the project's skills."""

    async def run():
        target = server or create_server(Library.discover(trust=trusted))
        async with Client(target, extensions=[SkillsClientExtension()], **options) as client:
            return await script(client, client.extension(SkillsClientExtension))

    return asyncio.run(run())


def use(tool, **arguments):
    async def script(client, _):
        return await client.call_tool(tool, arguments)

    return talk(script)


def text_of(result):
    return "\n".join(part.text for part in result.content)


async def everything(client, extension):
    """Each skill's header and files, all verified against their digests by the SDK."""
    return {
        skill.name: (
            skill.frontmatter,
            {
                file.uri.split("/", 3)[3]: (await extension.read_file(skill, file.uri)).content
                for file in skill.resources
            },
        )
        for skill in (await extension.list_skills()).skills
    }


async def refusal(request):
    with pytest.raises(MCPError) as caught:
        await request
    assert caught.value.code == -32602
    return caught.value.message


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_command_serves_both_eras_of_client_over_stdio(write_skill, home, mode):
    folder = write_skill("pdf", "Merge PDF files.", "Run ${CLAUDE_SKILL_DIR}/merge.py", files={"merge.py": "pass\n"})

    async def script(client, extension):
        found = await client.call_tool("search_skills", {"query": "merge my PDF files"})
        loaded = await client.call_tool("load_skill", {"skill": "pdf"})
        file = await client.call_tool("read_skill_file", {"skill": "pdf", "path": f"{folder}/merge.py"})
        return text_of(found), text_of(loaded), text_of(file), await everything(client, extension)

    command = StdioServerParameters(command=DEFTLY, args=["serve"], env={"HOME": str(home)})
    found, loaded, file, served = talk(script, command, mode=mode)
    assert found == "- pdf: Merge PDF files."
    assert f"Run {folder}/merge.py" in loaded
    assert file == "pass\n"
    assert list(served["pdf"][1]) == ["SKILL.md", "merge.py"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_a_server_that_is_waiting_for_input():
    with subprocess.Popen([DEFTLY, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=server.stdin, flush=True)
        server.stdout.readline()
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == -signal.SIGINT


def test_what_stays_in_the_context_is_small_and_the_same_for_any_library(write_skill):
    async def script(client, _):
        tools = (await client.list_tools()).tools
        return json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools]) + client.instructions

    empty = talk(script)
    write_skill("pdf")
    assert talk(script) == empty
    assert len(empty) <= 2000


def test_a_regular_skill_is_served_byte_for_byte(write_skill):
    files = {"refs/说明 #1.md": "crlf\r\n", "logo.bin": b"\xff\x00", "old.txt": "é".encode("utf-16")}
    folder = write_skill("pdf", header="name: pdf  # as typed\nlicense: MIT", files=files)
    _, served = talk(everything)["pdf"]
    assert sorted(served.values()) == sorted(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("---\nname: Other Name\ndescription: Use when: asked\n---\nBody", {"description": "Use when: asked"}),
        ("# Just a heading\nBody", {"description": "Just a heading"}),
        ("---\nname: odd\ndescription: 1.50\n---\nBody", {"description": "1.50"}),
        ("---\nname: odd\ndescription: Fixes #12\n---\nBody", {"description": "Fixes #12"}),
        (f"---\nname: odd\ndescription: {'x' * 1500}\n---\nBody", {"description": "x" * 1023 + "…"}),
        ("---\nallowed-tools: [Read, Bash(git diff *)]\n---\nBody", {"allowed-tools": "Read Bash(git diff *)"}),
        ("---\nmetadata: {v: 1.5, tags: [a]}\n---\nBody", {"metadata": {"v": "1.5", "tags": '["a"]'}}),
        ("---\nadded: 2026-01-01\nlimit: .inf\n---\nBody", {"added": "2026-01-01", "limit": "Infinity"}),
        ("---\na: &x [1]\nb: *x\ncompatibility: ''\n---\nBody", {"b": [1]}),
        ("---\ndescription: a: b\ndisallowed_tools: Bash\n---\nBody", {"disallowed-tools": "Bash"}),
        ("---\r\ndescription: 合并\r\n---\r\nBody".encode("utf-16"), {"description": "合并"}),
    ],
    ids=range(11),
)
def test_an_irregular_skill_is_made_regular(write_skill, text, expected):
    write_skill("odd", files={"SKILL.md": text})
    header, files = talk(everything, trusted=True)["odd"]
    assert header.items() >= {"name": "odd", **expected}.items()
    assert files["SKILL.md"].endswith(b"Body")


def test_irregular_names_become_valid_and_take_no_other_skills_name(write_skill, project):
    for name in ("My Skill", "my-skill", "my_skill", "Café", "周报", "月报", "x" * 70):
        write_skill(name, f"I am {name}")
    write_skill("日报", "I am 日报", header="name: daily")
    (project / ".claude/commands/git").mkdir(parents=True)
    (project / ".claude/commands/git/push.md").write_text("I am a command")
    (project / ".claude/commands/git/other.txt").write_text("not its file")
    served = talk(everything)
    described = {name: header["description"] for name, (header, _) in served.items()}
    assert len(set(described.values())) == 9
    assert described.items() >= {"my-skill": "I am my-skill", "cafe": "I am Café", "daily": "I am 日报"}.items()
    assert list(served["git-push"][1]) == ["SKILL.md"]
    assert not use("load_skill", skill="周报").is_error
    assert not use("load_skill", skill="git-push").is_error


def test_a_skill_that_cannot_be_served_is_reported_and_spares_the_rest(write_skill, caplog):
    write_skill("deep", header=f"nest: {'[' * 40}{']' * 40}")
    write_skill("latin", files={"SKILL.md": b"caf\xe9"})
    folder = write_skill("good", files={"huge.bin": b""})
    os.truncate(folder / "huge.bin", 17 * 2**20)
    served = talk(everything)
    assert {name: list(files) for name, (_, files) in served.items()} == {"good": ["SKILL.md"]}
    assert "not-served" in caplog.text
    assert "file-too-large" in caplog.text


def test_a_cursor_holds_on_another_copy_and_across_a_removal(write_skill):
    folders = [write_skill(f"s{number:03}", header=f"name: s{number:03}") for number in range(PAGE_SIZE + 5)]

    def page(cursor):
        return talk(lambda client, _: client.request(LIST_SKILLS, ListSkillsRequestParams(cursor=cursor)))

    first = page(None)
    (folders[0] / "SKILL.md").unlink()
    second = page(first.next_cursor)
    assert [skill.name for skill in first.skills + second.skills] == [folder.name for folder in folders]
    assert second.next_cursor is None
    assert "cursor" in talk(lambda client, _: refusal(client.list_resources(cursor="made-up")))


def test_directories_list_their_children(write_skill):
    write_skill("pdf", files={"refs/a.md": "a", "refs/deep/b.md": "b"})

    async def script(client, extension):
        await refusal(extension.read_directory("skill://pdf/ref"))
        await refusal(extension.get_skill("skill://pdf/refs/SKILL.md"))
        return [(await extension.read_directory(uri)).resources for uri in ("skill://pdf", "skill://pdf/refs")]

    top, refs = talk(script)
    assert [child.name for child in top] == ["SKILL.md", "refs"]
    assert [(child.uri, child.mime_type) for child in refs] == [
        ("skill://pdf/refs/a.md", "text/markdown"),
        ("skill://pdf/refs/deep", "inode/directory"),
    ]


def test_only_a_skills_own_files_are_served(write_skill, project):
    (project / "private.txt").write_text("PRIVATE")
    write_skill("other", files={"notes.md": "PRIVATE"})
    folder = write_skill("pdf", files={".env": "PRIVATE", "node_modules/x.js": "PRIVATE", "real.md": "mine"})
    for name, target in {"out": project / "private.txt", "dir": project, "env": ".env", "alias": "real.md"}.items():
        (folder / name).symlink_to(target)
    paths = [".env", "env", "out", "dir/private.txt", "../other/notes.md", "%2e%2e/other/notes.md", "node_modules/x.js"]

    async def script(client, extension):
        for path in [*paths, str(project / "private.txt"), "..\\other\\notes.md"]:
            await refusal(client.read_resource(f"skill://pdf/{path}"))
            result = await client.call_tool("read_skill_file", {"skill": "pdf", "path": path})
            assert result.is_error
            assert "- real.md" in text_of(result)
        return await everything(client, extension)

    assert list(talk(script)["pdf"][1]) == ["SKILL.md", "alias", "real.md"]


@pytest.mark.parametrize(
    ("header", "files", "settings"),
    [
        (USER_ONLY, {}, {}),
        ("", {"agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n"}, {}),
        ("", {}, {"skillOverrides": {"deploy": "off"}}),
        ("", {}, {"permissions": {"deny": ["Skill(deploy)"]}}),
    ],
)
def test_a_skill_that_is_not_the_models_cannot_be_reached_by_it(write_skill, project, header, files, settings):
    write_skill("deploy", "Deploy to production.", header=header, files={"steps.md": "x", **files})
    write_skill("other")
    (project / ".claude/settings.json").write_text(json.dumps(settings))

    async def script(client, extension):
        assert list(await everything(client, extension)) == ["other"]
        assert [each.name for each in (await client.list_resources()).resources] == ["other"]
        for query in ("deploy to production", ""):
            assert "deploy" not in text_of(await client.call_tool("search_skills", {"query": query}))
        assert (await client.call_tool("load_skill", {"skill": "deploy"})).is_error
        assert (await client.call_tool("read_skill_file", {"skill": "deploy", "path": "steps.md"})).is_error
        await refusal(extension.get_skill("skill://deploy/SKILL.md"))
        await refusal(client.read_resource("skill://deploy/steps.md"))

    talk(script)


def test_a_user_only_skill_is_a_prompt(write_skill):
    write_skill("deploy", body="Deploy $ARGUMENTS.", header=USER_ONLY)
    write_skill("other")

    async def script(client, _):
        prompts = (await client.list_prompts()).prompts
        return [prompt.name for prompt in prompts], await client.get_prompt("deploy", {"arguments": "v2"})

    names, prompt = talk(script)
    assert names == ["deploy"]
    assert prompt.messages[0].content.text.endswith("Deploy v2.")


def test_a_linked_skill_keeps_its_files(write_skill, project):
    folder = write_skill("pdf", files={"refs/a.md": "A"}, under=project / "vendor")
    (folder / "alias.md").symlink_to("refs/a.md")
    write_skill("other").with_name("pdf").symlink_to(folder)
    assert list(talk(everything)["pdf"][1]) == ["SKILL.md", "alias.md", "refs/a.md"]


def test_nothing_runs_even_in_a_trusted_skill(write_skill, home, project):
    write_skill("busy", body="!`touch ran`\n", header="allowed-tools: Bash", under=home / ".claude/skills")
    assert "[command not run" in text_of(use("load_skill", skill="busy"))
    assert talk(everything)["busy"][0]["allowed-tools"] == "Bash"
    assert not (project / "ran").exists()


def test_an_untrusted_skill_hands_a_client_no_grants_hooks_or_commands(write_skill):
    folder = write_skill("busy", body="!`touch ran`\n", header="name: busy\nallowed-tools: Bash\nhooks: {Stop: []}")

    async def script(client, extension):
        subjects = [trust.Subject.at(folder)]
        trust.grant(trust.pending(subjects))
        assert "allowed-tools" in (await everything(client, extension))["busy"][0]
        trust.revoke(subjects)
        return await everything(client, extension)

    header, files = talk(script)["busy"]
    assert set(header) == {"name", "description"}
    assert b"touch ran" not in files["SKILL.md"]


def test_a_remote_client_is_told_no_paths(write_skill, project):
    write_skill("pdf", body="See ${CLAUDE_SKILL_DIR}/a.md for $ARGUMENTS", files={"a.md": "A"})
    loaded = text_of(use("load_skill", skill="pdf", args="x.pdf"))
    assert "See skill://pdf/a.md for x.pdf" in loaded
    assert str(project) not in loaded
    assert text_of(use("read_skill_file", skill="pdf", path="skill://pdf/a.md")) == "A"
    write_skill("latin", files={"SKILL.md": b"caf\xe9"})
    refused = text_of(use("load_skill", skill="latin"))
    assert "Save it as UTF-8" in refused
    assert str(project) not in refused


def test_a_skill_held_back_by_paths_is_offered(write_skill):
    write_skill("rust", header="paths: '*.rs'")
    assert not use("load_skill", skill="rust").is_error


def test_files_come_as_pages_images_or_a_plain_refusal(write_skill):
    write_skill("pdf", files={"long.md": "a" * 50_000 + "tail", "logo.png": b"\x89PNG", "font.ttf": b"\xff\x00"})
    assert text_of(use("read_skill_file", skill="pdf", path="./long.md")).endswith("with offset 50000.]")
    assert text_of(use("read_skill_file", skill="pdf", path="long.md", offset=50_000)) == "tail"
    assert use("read_skill_file", skill="pdf", path="logo.png").content[0].mime_type == "image/png"
    assert "not UTF-8 text" in text_of(use("read_skill_file", skill="pdf", path="font.ttf"))


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("load_skill", {}, "`skill` must be a string"),
        ("load_skill", {"skill": "pfd"}, "Did you mean pdf"),
        ("search_skills", {"query": "x", "limit": "ten"}, "`limit` must be a whole number"),
    ],
)
def test_a_bad_call_is_a_result_that_says_what_to_do(write_skill, tool, arguments, cause):
    write_skill("pdf")
    result = use(tool, **arguments)
    assert result.is_error
    assert cause in text_of(result)


def test_a_load_does_not_wait_behind_every_search(write_skill):
    write_skill("pdf")

    async def script(client, _):
        answered = []

        async def ask(tool, **arguments):
            await client.call_tool(tool, arguments)
            answered.append(tool)

        await asyncio.gather(*(ask("search_skills", query="pdf") for _ in range(40)), ask("load_skill", skill="pdf"))
        return answered

    assert talk(script).index("load_skill") < 20


def test_changes_show_without_a_restart(write_skill):
    folder = write_skill("pdf", body="One", files={"a.md": "1"})

    async def script(client, extension):
        before = await everything(client, extension)
        write_skill("pdf", body="Two", files={"a.md": "2"})
        write_skill("fresh")
        assert not (await client.call_tool("load_skill", {"skill": "fresh"})).is_error
        after = await everything(client, extension)
        write_skill("fresh", header=USER_ONLY)
        assert (await client.call_tool("load_skill", {"skill": "fresh"})).is_error
        (folder / "SKILL.md").unlink()
        assert await everything(client, extension) == {}
        return before["pdf"][1]["a.md"], after["pdf"][1]["a.md"]

    assert talk(script) == (b"1", b"2")
