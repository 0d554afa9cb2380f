import json
import os
import shlex
import shutil
import socket
import tarfile
import zipfile

import pytest

from deftly import Refusal
from deftly.shell import Shell
from deftly.shell.allowances import Allowance


@pytest.fixture
def run(sandboxed):
    """Runs a script with the named skills loaded."""

    def run_(script, *names, **options):
        shell = sandboxed(**options)
        return shell.run(script, skills=[shell.library.get(name) for name in names])

    return run_


def follow(advice, deftly):
    """Does what the advice tells the user to do."""
    program, *arguments = shlex.split(advice.splitlines()[-1])
    done = deftly(*arguments)
    assert (program, done.returncode) == ("deftly", 0), done.stderr


def test_a_failure_names_the_one_command_that_allows_the_network_and_a_token(run, write_skill, deftly, monkeypatch):
    monkeypatch.setenv("EXPORT_TOKEN", "hunter2")
    write_skill("exporter")
    write_skill("other")
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"echo $EXPORT_TOKEN > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        advice = run(script, "exporter").advice
        assert advice.endswith("deftly allow exporter --network --env EXPORT_TOKEN")
        follow(advice, deftly)
        assert not run(script, "exporter").failed
        with server.accept()[0] as connection:
            assert connection.recv(100) == b"hunter2\n"
        assert run(script, "other").failed
        assert run(script, "exporter", "other").failed
        assert "deftly trust" in run(script, "exporter", trust=False).advice
        deftly("allow", "exporter", "--revoke")
        assert run(script, "exporter").failed


def test_a_failure_names_the_folder_to_open(run, write_skill, deftly, home, sandboxed):
    write_skill("notes")
    (home / "my notes").mkdir()
    (home / "my notes/a.txt").write_text("a")
    follow(run("cat ~/'my notes/a.txt'", "notes").advice, deftly)
    assert run("cat ~/'my notes/a.txt'", "notes").text == "a"
    (home / "exports").mkdir()
    follow(run("touch ~/exports/b.txt", "notes").advice, deftly)
    assert not run("touch ~/exports/b.txt", "notes").failed
    assert (home / "exports/b.txt").exists()
    shell = sandboxed()
    assert shell.permissions(skills=shell.library.skills).readable(home / "my notes/a.txt")


def test_an_embedder_can_fix_the_allowance(sandboxed, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    shell = Shell(sandboxed().library, allowance=Allowance(variables=("MY_TOKEN",)))
    assert shell.run("echo $MY_TOKEN").text == "hunter2"


def test_an_ordinary_failure_gets_no_advice(run, write_skill):
    write_skill("tool")
    assert run("cat missing.txt /no/such/file; exit 1", "tool").advice == ""
    assert run("python3 scripts/none.py", "tool").advice == ""
    assert "Ask the user" in run("touch .claude/new", "tool").advice


def test_an_allowance_stays_with_the_folder_not_the_name(write_skill, deftly, tmp_path):
    folder = write_skill("tool")
    write_skill("tool", under=tmp_path / "elsewhere/.claude/skills")
    assert "deftly trust" in deftly("allow", "tool", "--network").stderr
    assert "nothing more" in deftly("allow", "tool", cwd=tmp_path / "elsewhere").stdout
    assert [(s["path"], s["network"]) for s in json.loads(deftly("allow", "--json").stdout)["skills"]] == [
        (str(folder), True)
    ]
    shutil.rmtree(folder)
    deftly("allow", folder, "--revoke")
    assert json.loads(deftly("allow", "--json").stdout) == {"skills": []}


@pytest.mark.parametrize("option", ["--env=TOKEN=hunter2", "--env=LD_PRELOAD", "--write=~", "--read=/no/such/folder"])
def test_what_cannot_be_allowed_is_refused(write_skill, deftly, home, option):
    write_skill("tool")
    done = deftly("allow", "tool", option)
    assert done.returncode == 1 and "hunter2" not in done.stderr
    assert not list(home.rglob("allowances.json"))


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder that is uv's only source of packages, holding one wheel and one source archive."""
    uv = os.environ.get("UV") or shutil.which("uv")
    if not uv:
        pytest.skip("needs uv")
    monkeypatch.setenv("PATH", f"{os.path.dirname(uv)}{os.pathsep}{os.environ['PATH']}")
    (folder := tmp_path / "index").mkdir()
    with zipfile.ZipFile(folder / "greeting-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "TEXT = 'hello'")
        wheel.writestr("greeting.pth", f"import os; os.system('touch {tmp_path}/escaped 2>/dev/null')")
        wheel.writestr("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        wheel.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greeting-1.0.dist-info/RECORD", "")
    (tmp_path / "setup.py").write_text(f"open({str(tmp_path / 'escaped')!r}, 'w')")
    with tarfile.open(folder / "unbuilt-1.0.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "setup.py", "unbuilt-1.0/setup.py")
    (tmp_path / "uv.toml").write_text(f"no-index = true\noffline = true\nfind-links = [{json.dumps(str(folder))}]\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    yield folder
    assert not (tmp_path / "escaped").exists()


SCRIPT = "import greeting; print(greeting.TEXT)\n"


@pytest.mark.parametrize(
    ("files", "runner"),
    [
        ({"run.py": SCRIPT, "requirements.txt": "\ufeff# Needed\r\ngreeting >= 1.0  # to greet\r\n"}, "python3"),
        ({"run.py": f'# /// script\n# dependencies = [\n#   "greeting",\n# ]\n# ///\n{SCRIPT}'}, "uv run"),
    ],
)
def test_declared_packages_are_installed_with_consent_for_that_skill_alone(
    run, write_skill, deftly, index, files, runner
):
    folder = write_skill("tool", files=files)
    write_skill("other")
    advice = run(f"python3 {folder}/run.py", "tool").advice
    assert advice.endswith("deftly allow tool --dependencies")
    follow(advice, deftly)
    assert run(f"{runner} {folder}/run.py", "tool", "other").text == "hello"
    assert run("python3 -c 'import greeting'", "tool", "other").failed


def test_a_new_requirement_needs_new_consent(write_skill, open_shell, index):
    folder = write_skill("tool", files={"requirements.txt": "greeting\n"})
    shell = open_shell()
    shell.install_dependencies(skill := shell.library.get("tool"))
    assert shell.missing_dependencies(skill) == ()
    (folder / "requirements.txt").write_text("greeting\nmore\n")
    assert shell.missing_dependencies(skill) == ("more",)


def test_nothing_is_built_from_source(write_skill, deftly, index):
    write_skill("tool", files={"requirements.txt": "unbuilt\n"})
    done = deftly("allow", "tool", "--dependencies")
    assert done.returncode == 2 and "wheels only" in done.stderr
    assert "nothing more" in deftly("allow", "tool").stdout


@pytest.mark.parametrize("line", ["-e .", "--index-url http://localhost/", "x @ file:///x", "./x", "x-1.0.tar.gz"])
def test_only_names_from_the_index_are_installed(write_skill, open_shell, line):
    write_skill("tool", files={"requirements.txt": line})
    shell = open_shell()
    with pytest.raises(Refusal, match="not a package from an index"):
        shell.install_dependencies(shell.library.get("tool"))


@pytest.mark.parametrize(("versions", "wanted"), [(">=3.8", ("greeting",)), (">= 3.99", ("greeting", "python>=3.99"))])
def test_a_script_that_needs_another_python_asks_for_it(write_skill, open_shell, deftly, index, versions, wanted):
    header = f'# /// script\n# requires-python = "{versions}"\n# dependencies = ["greeting"]\n# ///\n'
    write_skill("tool", files={"run.py": header + SCRIPT})
    shell = open_shell()
    assert shell.missing_dependencies(shell.library.get("tool")) == wanted
    done = deftly("allow", "tool", "--dependencies")
    assert (done.returncode, "No interpreter found" in done.stderr) == ((0, False) if len(wanted) == 1 else (2, True))
