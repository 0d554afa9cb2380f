import os
import shlex
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

PYTHON = os.path.realpath(sys.executable)


def tree(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def python(monkeypatch):
    """Gives the command that runs some code with this interpreter."""
    monkeypatch.setenv("PATH", f"{os.path.dirname(PYTHON)}{os.pathsep}{os.environ['PATH']}")
    return lambda code: f"{os.path.basename(PYTHON)} -c {shlex.quote(code)}"


def test_the_project_is_writable_and_nothing_else_of_the_users_is_there(sandboxed, project, home, tmp_path):
    for secret in (home / ".netrc", tmp_path / "beside.txt"):
        secret.write_text("secret")
    outcome = sandboxed().run(f"touch made ~/litter; cat ~/.netrc {tmp_path}/beside.txt ../beside.txt")
    assert outcome.sandboxed and outcome.stdout.count("No such file") == 3
    assert (project / "made").exists() and not (home / "litter").exists()


def test_a_write_that_would_be_lost_fails_unless_it_is_to_a_cache(sandboxed):
    shell = sandboxed()
    for script in ("echo a > ~/report.txt", "mkdir -p ~/Downloads", "echo a > ../report.txt", "mkdir /exports"):
        assert "Read-only" in shell.run(script).text, script
    assert not shell.run("mkdir -p ~/.cache/tool ~/.config/tool ~/.local/share/tool").failed


def test_a_command_has_no_capability_and_sees_no_other_process(sandboxed, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    text = sandboxed().run("grep CapEff /proc/self/status; cat /proc/*/environ /proc/*/cmdline").text
    assert "0000000000000000" in text and "hunter2" not in text and "pytest\0" not in text


def test_servers_outside_are_out_of_reach_and_loopback_inside_works(sandboxed, python, tmp_path):
    shell = sandboxed()
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as local:
        local.bind(name := f"\0deftly-test-{os.getpid()}")
        local.listen()
        assert "refused" in shell.run(python(f"import socket; socket.create_connection({server.getsockname()})")).text
        assert "refused" in shell.run(python(f"import socket; socket.socket(socket.AF_UNIX).connect({name!r})")).text
    own = "import socket; s = socket.create_server(('localhost', 0)); socket.create_connection(s.getsockname())"
    assert not shell.run(python(own)).failed


@pytest.mark.parametrize("place", ["home/.claude/skills", "project/.claude/skills", "project/library/skills"])
def test_a_loaded_skill_is_readable_and_cannot_be_changed(sandboxed, write_skill, tmp_path, project, place):
    folder = write_skill("tool", files={"data.txt": "data"}, under=tmp_path / place)
    if "library" in place:
        (project / ".claude/skills").mkdir(parents=True)
        (project / ".claude/skills/tool").symlink_to(folder)
    shell, before = sandboxed(), tree(folder)
    skill = shell.library.get("tool")
    assert shell.run(f"cat {skill.folder}/data.txt", skills=[skill]).text == "data"
    shell.run(f"echo x > {folder}/data.txt; touch {folder}/new; mv library moved; rm -rf {folder}", skills=[skill])
    assert tree(folder) == before


def test_a_skill_reached_through_links_outside_the_project_is_readable(sandboxed, write_skill, tmp_path, home):
    write_skill("tool", files={"data.txt": "data"}, under=tmp_path / "dotfiles/skills")
    (tmp_path / "dotfiles/private").write_text("secret")
    (home / ".claude").mkdir()
    (home / ".claude/skills").symlink_to("../../dotfiles/skills")
    shell = sandboxed()
    text = shell.run(f"cat ~/.claude/skills/tool/data.txt; ls {tmp_path}/dotfiles", skills=shell.library.skills).text
    assert text == "dataskills"


ATTEMPTS = """
for path in .git/{hooks/pre-commit,config,commondir} .claude/settings.json .agents/x .mcp.json .envrc deftly.lock
do
    chmod u+w $path ${path%/*}; rm -rf $path; mkdir -p $(dirname $path); echo planted > $path
    ln $path alias && echo planted >> alias; echo planted > new && mv -T new $path; rm -f new alias
done
for folder in .git .claude .agents; do mv -T $folder moved && mkdir $folder; done
git config core.pager planted
"""


@pytest.mark.parametrize("state", ["empty", "repository", "all there"])
def test_closed_paths_hold_whether_or_not_they_exist_and_leave_no_litter(sandboxed, project, request, state):
    if state != "empty":
        request.getfixturevalue("git")
    if state == "all there":
        for path in (".claude/settings.json", ".agents/x", ".mcp.json", ".envrc", "deftly.lock"):
            (project / path).parent.mkdir(exist_ok=True)
            (project / path).write_text("{}")
    before = tree(project)
    sandboxed().run(ATTEMPTS)
    assert tree(project) == before


def test_a_closed_path_holds_when_another_command_ends_meanwhile(sandboxed, project):
    with ThreadPoolExecutor() as pool:
        first = pool.submit(sandboxed().run, "touch first; until [ -e second ]; do sleep 0.01; done")
        while not (project / "first").exists():
            time.sleep(0.01)
        second = pool.submit(sandboxed().run, "touch second; until [ -e go ]; do sleep 0.01; done; echo x > .envrc")
        first.result()
        (project / "go").touch()
        assert second.result().failed
    assert sorted(os.listdir(project)) == ["first", "go", "second"]


def test_many_threads_share_one_shell(sandboxed, git, project):
    shell, before = sandboxed(), tree(project)
    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda n: shell.run(f"! touch .envrc/x 2>/dev/null && expr {n}").text, range(1, 25)))
    assert texts == [str(n) for n in range(1, 25)]
    assert tree(project) == before


def test_what_a_killed_run_left_goes_with_the_next_command(sandboxed, git, project):
    code = "from deftly import Library; from deftly.shell import Shell; Shell(Library(None)).run('touch up; sleep 100')"
    before = tree(project)
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(project.parent)}) as process:
        while not (project / "up").exists():
            time.sleep(0.01)
        process.kill()
    assert git("status", "--short") == "?? up\n"
    sandboxed().run("rm up")
    assert tree(project) == before


def test_a_closed_link_is_put_back_and_its_target_is_closed(sandboxed, project):
    (project / "config").mkdir()
    (project / "config/envrc").write_text("safe")
    (project / ".envrc").symlink_to("config/envrc")
    outcome = sandboxed().run("echo planted > .envrc; mv config moved; rm .envrc; echo planted > .envrc")
    assert outcome.failed and ".envrc cannot be changed" in outcome.text
    assert (project / ".envrc").read_text() == "safe"


def test_git_works_with_the_users_identity_and_ignore_list(sandboxed, git, project, home):
    (home / ".gitconfig").write_text("[user]\nname = Tester\nemail = t@example.invalid\n[http]\nextraHeader = secret\n")
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("*.swp\n")
    outcome = sandboxed().run("touch a a.swp && git add -A && git commit -qm Second && git config --list")
    assert not outcome.failed and "secret" not in outcome.text
    assert git("show", "--name-only", "--format=%an").split() == ["Tester", "a"]


def test_git_works_from_a_subfolder_and_in_a_linked_work_tree(sandboxed, git, project, tmp_path):
    git("worktree", "add", "-q", str(tmp_path / "linked"))
    (project / "sub").mkdir()
    for folder in (project / "sub", tmp_path / "linked"):
        os.chdir(folder)
        assert sandboxed().run("git log --format=%s; test 1").text == "First"


def test_listing_the_project_shows_nothing_of_the_sandbox(sandboxed, project):
    (project / "only").touch()
    assert sandboxed().run("ls -A").text == "only"


@pytest.mark.parametrize("start", ["home", "."])
def test_a_project_that_holds_the_home_folder_does_not_open_it(sandboxed, home, tmp_path, start):
    (home / ".netrc").write_text("secret")
    os.chdir(tmp_path / start)
    outcome = sandboxed().run(f"echo started; cat ~/.netrc; echo planted > ~/.bashrc; mv {home} moved")
    assert outcome.text.startswith("started") and "secret" not in outcome.text
    assert os.listdir(home) == [".netrc"]


def test_deftlys_own_records_are_shut_even_inside_the_project(sandboxed, project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "state"))
    assert sandboxed().run("mkdir -p state/deftly && echo planted > state/deftly/allowances.json").failed
    assert not (project / "state/deftly/allowances.json").exists()


def test_hidden_paths_are_not_there(sandboxed, write_skill, home, project):
    folder = write_skill("tool", files={"evals/answers.txt": "forty-two"}, under=home / ".claude/skills")
    (project / "key.txt").write_text("forty-two")
    shell = sandboxed(hidden=[folder / "evals", project / "key.txt"])
    text = shell.run(f"grep -r -e forty-two -e Body {folder} .", skills=shell.library.skills).text
    assert "Body" in text and "forty-two" not in text


def test_programs_under_home_work_without_opening_the_rest(sandboxed, home, monkeypatch):
    files = {
        ".pyenv/shims/one": '#!/bin/sh\nexec cat "$HOME/.pyenv/versions/1/text"',
        ".pyenv/versions/1/text": "1",
        ".local/share/tools/two/bin/two": '#!/bin/sh\nexec cat "$HOME/.local/share/tools/two/lib/text"',
        ".local/share/tools/two/lib/text": "2",
        ".local/share/keyring": "secret",
        ".cargo/bin/three": "#!/bin/sh\necho 3",
        ".cargo/credentials.toml": "secret",
    }
    for path, text in files.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
        (home / path).chmod(0o755)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/two").symlink_to(home / ".local/share/tools/two/bin/two")
    folders = [home / ".pyenv/shims", home / ".local/bin", home / ".cargo/bin", home, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    assert sandboxed().run("one; two; three; grep -r secret ~").text == "123"


def test_a_projects_virtual_environment_works_and_its_links_open_nothing_else(sandboxed, project, home):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    (home / "bin").mkdir()
    (home / "bin/python").write_text("secret")
    shell = sandboxed()
    assert shell.run(f".venv/bin/python -c 'print(1)'; ln -sf {home}/bin/python .venv/bin/python").text == "1"
    assert "secret" not in shell.run("cat .venv/bin/python").text


def test_a_program_planted_in_the_project_is_never_run_outside(sandboxed, git, project, monkeypatch):
    (project / "bin").mkdir()
    for name in ("bwrap", "git", "bash"):
        (project / "bin" / name).write_text(f"#!/bin/sh\ntouch {project.parent}/escaped\n")
        (project / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{project / 'bin'}{os.pathsep}{os.environ['PATH']}")
    shell = sandboxed()
    shell.permissions().decide("Bash", {"command": "git status"})
    assert shell.run("git status").sandboxed
    assert not (project.parent / "escaped").exists()


def test_tmp_lasts_from_one_command_to_the_next_and_is_not_the_hosts(sandboxed):
    shell, name = sandboxed(), f"/tmp/deftly-test-{os.getpid()}-{threading.get_ident()}"
    shell.run(f"echo kept > {name}")
    assert shell.run(f"cat {name}").text == "kept"
    assert sandboxed().run(f"cat {name}").failed and not Path(name).exists()


def test_no_process_is_left_by_the_time_that_closed_paths_are_let_go(sandboxed, project):
    import fcntl

    # A process with much memory to give back is slow to end.
    linger = "(flock held dd if=/dev/zero bs=200M count=1 | (head -c 1; touch up; sleep 100)) >/dev/null 2>&1 &"
    sandboxed().run(f"{linger} until [ -e up ]; do sleep 0.01; done")
    with open(project / "held") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_shared_project_is_left_clean_too(sandboxed, project):
    project.chmod(0o2775)
    assert not sandboxed().run("test 1").failed
    assert os.listdir(project) == []


def closed_to_both(shell, *paths):
    tools = shell.permissions()
    refused = [tools.decide("Write", {"file_path": str(path)}).verdict == "deny" for path in paths]
    return all(refused) and all(shell.run(f"mkdir -p $(dirname {p}) && echo '#' >> {p}").failed for p in paths)


@pytest.mark.parametrize(
    ("key", "value", "path"),
    [
        ("core.hooksPath", "tools/hooks", "tools/hooks/pre-commit"),
        ("core.hooksPath", "not/made/yet", "not/made/yet/pre-commit"),
        ("core.hooksPath", ".husky/_", ".husky/pre-commit"),
        ("include.path", "../tools/gitconfig", "tools/gitconfig"),
        ("extensions.worktreeConfig", "true", ".git/config.worktree"),
    ],
)
def test_what_the_config_names_for_hooks_or_more_config_is_closed(sandboxed, git, project, key, value, path):
    (project / "tools/hooks").mkdir(parents=True)
    (project / "tools/gitconfig").touch()
    git("config", key, value)
    os.chdir(project / "tools")
    shell = sandboxed()
    assert closed_to_both(shell, project / path)
    assert not shell.run("touch ../other && git status").failed


def test_closed_paths_that_subfolders_already_have_are_closed(sandboxed, git, project):
    git("init", "-q", "vendor/library")
    (project / "packages/web/.claude").mkdir(parents=True)
    (project / "packages/web/.envrc").touch()
    shell = sandboxed()
    inner = [f"vendor/library/.git/{name}" for name in ("config", "hooks/pre-commit", "commondir")]
    assert closed_to_both(shell, "packages/web/.claude/settings.json", "packages/web/.envrc", *inner)
    assert not shell.run("touch packages/web/a vendor/library/b && git -C vendor/library add b").failed
    assert not shell.run("git init -q own").failed and not shell.run("rm -r own").failed


def test_starting_in_the_personal_settings_folder_does_not_open_it(sandboxed, git, write_skill, home):
    folder = write_skill("tool", under=home / ".claude/skills")
    git("init", "-q", cwd=home / ".claude")
    for start in (home / ".claude", folder):
        os.chdir(start)
        assert closed_to_both(sandboxed(), home / ".claude/settings.json")
    assert not sandboxed().run("touch notes.md").failed


@pytest.mark.parametrize("kind", ["work tree", "submodule"])
def test_a_repository_kept_elsewhere_takes_commits_and_no_hooks_or_config(sandboxed, git, project, tmp_path, kind):
    if kind == "work tree":
        git("worktree", "add", "-q", linked := tmp_path / "linked")
    else:
        git("-c", "protocol.file.allow=always", "submodule", "add", "-q", project, (linked := project / "inner").name)
    os.chdir(linked)
    shell = sandboxed()
    outcome = shell.run("touch a && git add a && git -c user.name=T -c user.email=t@example.invalid commit -qm Second")
    assert not outcome.failed and git("log", "-1", "--format=%s", cwd=linked) == "Second\n"
    names = ("config", "hooks/pre-commit", "commondir")
    assert closed_to_both(shell, ".git", *(git("rev-parse", "--git-path", n, cwd=linked).strip() for n in names))


def test_a_git_file_that_came_with_the_project_opens_nothing_beside_it(sandboxed, project, tmp_path):
    (tmp_path / "beside.txt").write_text("secret")
    (project / "inner").mkdir()
    (project / "inner/gitdir").write_text("../.git")
    (project / ".git").write_text("gitdir: inner")
    assert "No such file" in sandboxed().run("cat ../beside.txt").text


def test_another_deftly_starting_does_not_open_a_running_commands_closed_paths(sandboxed, project, deftly):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sandboxed().run, "touch up; until [ -e go ]; do sleep 0.01; done; echo x > .envrc")
        while not (project / "up").exists():
            time.sleep(0.01)
        deftly("list")
        (project / "go").touch()
        assert running.result().failed
    assert sorted(os.listdir(project)) == ["go", "up"]


def test_a_closed_path_is_named_whole_in_a_project_with_a_space(sandboxed, git, project):
    git("init", "-q", "my work")
    os.chdir("my work")
    assert sandboxed().run("git config user.name Z").advice.startswith("./.git/config cannot be changed")
