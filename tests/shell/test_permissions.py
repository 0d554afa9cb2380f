import os

import pytest

from deftly.skill.rules import parse_rules


@pytest.fixture
def verdict(open_shell):
    def decide(subject, tool="Bash", grants="", forbidden="", **settings):
        shell = open_shell(**settings)
        permissions = shell.permissions(parse_rules(grants), parse_rules(forbidden), shell.library.skills)
        key = {"Bash": "command", "Skill": "skill", "Grep": "path", "Glob": "path"}.get(tool, "file_path")
        decision = permissions.decide(tool, {key: str(subject)})
        assert decision.reason
        return decision.verdict

    return decide


@pytest.fixture
def outside(tmp_path, project):
    """A folder beside the project, with a link to it from inside."""
    (folder := tmp_path / "outside").mkdir()
    (folder / "secret.txt").write_text("secret\n")
    (project / "sub").mkdir()
    (project / "sub/way-out").symlink_to(folder)
    return folder


READ_ONLY = [
    'echo "on $(git branch --show-current) in $PWD" >&2',
    "printf '%s\\n' a; pwd; true; date -u +%F; date -Iseconds",
    "bash --version",
    "ls -la sub 2>/dev/null || echo none",
    "cat *.txt | head -n 3 | grep -c first",
    "head -5 < notes.txt",
    "grep -rn --include='*.txt' -e /etc/passwd .",
    "git status --short -uno && git --no-pager diff --stat HEAD~1...HEAD -- notes.txt",
    "git log --oneline -n 5 --format='%h %s' @{u}..HEAD",
    "git -C sub branch -vv --list 'feature/*'",
    'branch=$(git branch --show-current); echo "$branch"',
    "for name in a b; do echo $name; done",
    "LC_ALL=C ls",
    "timeout 5 cat notes.txt",
]
NOT_READ_ONLY = [
    "touch made",
    "echo a > made",
    "echo $(touch made)",
    "cat <<EOF\n`touch made`\nEOF",
    "cat ../outside/secret.txt",
    "cat sub/way-out/secret.txt",
    "cat sub/*/secret.txt",
    "cat sub/way-out/../outside/secret.txt",
    "cat ~/.ssh/id_rsa",
    "cat < /etc/passwd",
    "cat < /dev/tcp/localhost/1",
    "cat {..,.}/x",
    "cat $FILE",
    "echo ../*",
    "echo /*",
    "echo $HOME/*",
    "git log -pn --output=made",
    "head notes.txt -n /etc/passwd",
    "ls -RL",
    "ls ..",
    "grep -R secret .",
    "grep -f /etc/passwd notes.txt",
    "grep -e a /etc/passwd",
    "grep --file=/etc/passwd notes.txt",
    "grep -- -e /etc/passwd",
    "date -s tomorrow",
    "date 01010000",
    "date -f /etc/passwd",
    "printf -v PATH .",
    "printf '%n' PATH",
    "./ls",
    "./script --version",
    "no-such-program --version",
    "bash --version -c x",
    "PATH=. ls",
    "PATH=.; ls",
    "for PATH in .; do ls; done",
    "GIT_EXTERNAL_DIFF=x git diff",
    "ls() { echo; }; ls",
    "x='a[$(touch made)]'; echo $((x))",
    "git diff --output=made",
    "git diff --outp=made",
    "git diff --ext-diff",
    "git diff --no-index a b",
    "git diff /etc/passwd notes.txt",
    "git log --show-signature",
    "git log --format=%G?",
    "git -c core.pager=x log",
    "git -C .. log",
    "git branch new",
    "git branch -D main",
    "git branch -v new",
    "git push",
    "time -o made ls",
]


def test_the_read_only_list_needs_no_grant(verdict, git, outside):
    assert [command for command in READ_ONLY if verdict(command) != "allow"] == []


def test_anything_else_asks(verdict, git, outside):
    assert [command for command in NOT_READ_ONLY if verdict(command) != "ask"] == []


def test_a_file_named_like_an_option_counts_as_that_option(verdict, git, project):
    (project / "--output=made").touch()
    assert verdict("git diff *") == "ask"


@pytest.mark.parametrize("key", ["core.fsmonitor", "diff.external", "diff.x.textconv", "filter.x.clean", "gpg.program"])
def test_git_asks_when_the_repository_names_a_program(verdict, git, project, key):
    git("config", key, "touch ran")
    assert verdict("git status") == "ask"
    assert not (project / "ran").exists()


def test_git_asks_about_a_hook_that_looking_would_run(verdict, git, project):
    (project / ".git/hooks/post-index-change").touch()
    assert verdict("git diff") == "ask"


def test_git_asks_when_a_nested_repository_names_a_program(verdict, git, project):
    git("clone", "-q", ".", "inner")
    git("add", "inner")
    assert verdict("git status") == "allow"
    git("config", "core.fsmonitor", "touch ran", cwd=project / "inner")
    assert verdict("git status") == "ask"


@pytest.mark.parametrize(
    ("grants", "command", "expected"),
    [
        ("Bash", "anything $((x)) > anywhere", "allow"),
        ("bash *", "touch a", "ask"),
        ("Bash(npm run *)", "npm run", "allow"),
        ("Bash(npm run:*)", "npm  'run' test -- $X", "allow"),
        ("Bash(npm run *)", "npm runner", "ask"),
        ("Bash(npm test)", "npm test --watch", "ask"),
        ("Bash(npm test)", "timeout 60 npm test 2>&1 | head", "allow"),
        ("Bash(npm *)", "NODE_OPTIONS=x npm test", "ask"),
        ("Bash(npm *)", "./npm test", "ask"),
        ("Bash(npm *)", "npm test && rm a", "ask"),
        ("Bash(npm *)", "npm test $(rm a)", "ask"),
        ("Bash(npm *)", "npm test\n\\rm a", "ask"),
        ("Bash(npm *)", "npm test > log", "ask"),
        ("Bash(npm *) Write", "npm test > log", "allow"),
        ("Bash(npm *) Write", "npm test > .envrc", "ask"),
        ("Bash(npm test > log)", "npm test > log", "allow"),
        ("Bash(npm test | wc -l)", "npm test | wc -l", "allow"),
        ("Bash(cd *)", "cd sub && cat a", "allow"),
        ("Bash(cd *)", "cd / && cat etc/passwd", "ask"),
        ("Bash(cd *)", "cd && cat .netrc", "ask"),
        ("Bash(test *)", "test -v 'a[$(rm a)]'", "ask"),
        ('Bash(python "/my skill/x.py" *)', "python '/my skill/x.py' 1", "allow"),
        ("Bash(python /skill/scripts/*)", "python /skill/scripts/x.py ../a", "allow"),
        ("Bash(python /skill/scripts/*)", "python /skill/scripts/../../x.py", "ask"),
    ],
)
def test_each_part_needs_its_own_grant(verdict, grants, command, expected):
    assert verdict(command, grants=grants) == expected


DISGUISES = [
    "rm a",
    "RM a",
    "/bin/rm a",
    "\\rm a",
    "r''m a",
    "$'\\x72m' a",
    "A=1 rm a",
    "echo $(rm a)",
    "true && (command rm a)",
    "env A=1 nice rm a",
    "ls | xargs rm",
    "find . -exec rm {} ';'",
    "sh -c 'rm a'",
    "cat <<EOF\n`rm a`\nEOF",
    "r\\\nm a",
    "git push",
    "git -C . -c a=b push origin",
    "npm publish --tag x --force",
    "npm --force publish",
]


def test_deny_wins_however_the_command_is_written(verdict):
    deny = ["bash(rm:*)", "Bash(git push *)", "Bash(npm publish --force *)"]
    assert [each for each in DISGUISES if verdict(each, grants="Bash", allow=["Bash"], deny=deny) != "deny"] == []
    innocent = ["echo rm a", "git commit -m push", "git log $REF", "npm publish", "rmdir a", "command -v rm"]
    assert [each for each in innocent if verdict(each, grants="Bash", deny=deny) != "allow"] == []


@pytest.mark.parametrize(
    "command", ["$X a", "/bin/r? a", "git $(echo push)", "cat x | sh", 'eval "$X"', "echo push | xargs git"]
)
def test_what_might_break_a_deny_rule_is_never_granted(verdict, command):
    assert verdict(command, grants="Bash", forbidden="Bash(rm *) Bash(git push *)") == "ask"


def test_restrictions_bind_even_the_read_only_list(verdict):
    assert verdict("echo a", forbidden="Bash") == "deny"
    assert verdict("ls", grants="Bash", ask=["Bash(ls *)"]) == "ask"


def test_rules_for_files_bind_commands_too(verdict, project):
    (project / ".env").write_text("TOKEN=1")
    deny = ["Read(./.env)", "Edit(/docs/**)"]
    for command in ("cat .env", "head < .env", "cat .e*", "echo a > docs/a.md"):
        assert verdict(command, grants="Bash", deny=deny) == "deny", command
    assert verdict("grep -r TOKEN .", deny=deny) == "ask"


def test_no_rule_or_grant_lifts_a_question_while_settings_are_unreadable(verdict, project):
    (project / ".claude").mkdir()
    (project / ".claude/settings.json").write_text("{ broken")
    assert verdict("touch a", grants="Bash", allow=["Bash"]) == "ask"


@pytest.mark.parametrize(
    ("rule", "path", "covered"),
    [
        ("Edit(src/**)", "src/a/b.py", True),
        ("Edit(src/**)", "lib/src/b.py", False),
        ("Edit(/src/*.py)", "src/b.py", True),
        ("Edit(./src/*.py)", "src/a/b.py", False),
        ("Edit(*.md)", "docs/a.md", True),
        ("Edit(/{project}/docs/**)", "docs/a.md", True),
        ("Write({project}/docs/**)", "docs/a.md", True),
        ("Edit(~/../project/docs)", "docs/a.md", None),
        ("Edit(src/**)", "src/../b.py", False),
    ],
)
def test_path_rules_follow_gitignore(verdict, project, rule, path, covered):
    rule = rule.format(project=project)
    assert verdict(path, "Write", grants=rule) == ("allow" if covered else "ask")
    assert verdict(path, "Edit", grants="Edit", forbidden=rule) == ("allow" if covered is False else "deny")


def test_a_denied_file_is_denied_by_any_name_and_to_any_tool(verdict, open_shell, project):
    (project / "secrets").mkdir()
    (project / "alias").symlink_to("secrets/key")
    for tool, path in [("Read", "alias"), ("Read", "SECRETS/key"), ("Grep", "secrets"), ("Edit", "secrets/key")]:
        assert verdict(path, tool, deny=["Read(./secrets/**)"]) == "deny", (tool, path)
    assert not open_shell().permissions().readable(project / "secrets/key")


def test_file_tools_keep_to_the_project_through_links_too(verdict, outside):
    assert verdict("notes.txt", "Read") == "allow"
    assert verdict("notes.txt", "Write") == "ask"
    for path in (outside / "secret.txt", "../outside/secret.txt", "sub/way-out/secret.txt", "~/.netrc", "a\0b"):
        assert verdict(path, "Read", grants="Read") == verdict(path, "Write", grants="Write") == "deny"


def test_a_loaded_skill_can_be_read_and_not_changed(verdict, write_skill, home):
    file = write_skill("mine", under=home / ".claude/skills") / "SKILL.md"
    assert verdict(file, "Read") == verdict(f"cat {file}") == "allow"
    assert verdict(file, "Edit", grants="Edit") == "deny"
    assert verdict(home / ".claude/settings.json", "Read") == "deny"


CLOSED = [
    ".git/hooks/pre-commit",
    ".git/config",
    ".git/commondir",
    ".claude/settings.json",
    ".agents/skills/x/SKILL.md",
]
CLOSED += [".mcp.json", ".envrc", "deftly.lock", ".CLAUDE/settings.json", "pkg/.claude/skills/x/SKILL.md", "alias/x"]


def test_closed_paths_are_closed_to_file_tools(verdict, git, project):
    (project / "alias").symlink_to(".claude")
    assert [path for path in CLOSED if verdict(path, "Write", grants="Write") != "deny"] == []
    assert verdict(".gitignore", "Write", grants="Write") == "allow"


def test_a_project_that_is_the_home_folder_does_not_open_it(verdict, home):
    (home / ".netrc").touch()
    os.chdir(home)
    assert verdict(".netrc", "Read") == "deny"
    assert verdict("cat .netrc") == "ask"
    os.chdir(home.parent)
    assert verdict("grep -r password .") == "ask"
    assert verdict("project/a", "Read") == "allow"


def test_hidden_paths_cannot_be_read(verdict, project):
    assert verdict("evals/answers.json", "Read", hidden=[project / "evals"]) == "deny"


def test_rules_name_skills_and_mcp_tools(verdict):
    assert verdict("deploy", "Skill") == "allow"
    assert verdict("/Deploy", "Skill", deny=["Skill(deploy)"]) == "deny"
    assert verdict("ops:deploy", "Skill", deny=["Skill(ops:*)"]) == "deny"
    assert verdict("deploy-docs", "Skill", deny=["Skill(deploy *)"]) == "allow"
    assert verdict("", "mcp__db__query") == verdict("", "mcp__db2__query", grants="mcp__db *") == "ask"
    for rule in ("mcp__db", "mcp__db__*", "mcp__db__query"):
        assert verdict("", "mcp__db__query", grants=rule) == "allow"
        assert verdict("", "mcp__db__query", grants=rule, forbidden=rule) == "deny"
