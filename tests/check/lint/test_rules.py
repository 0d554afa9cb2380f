"""For each rule, skills that trip it and near misses that do not."""

import codecs
import os
from typing import NamedTuple

import pytest

from deftly import Library
from deftly.check.lint import RULES, Options, lint, lint_skill
from deftly.check.selection import select_library

WHEN = "Merges PDFs. Use when the user has several."
PADDING = "Plain words that ask for nothing at all, one after another. " * 340 + "\n\n"


class Case(NamedTuple):
    body: str = "Body.\n"
    header: str = ""
    description: str = WHEN
    name: str = "pdf"
    files: dict = {}  # noqa: RUF012
    raw: bytes | None = None
    file: str = "SKILL.md"
    folder: str = "pdf"

    @property
    def data(self):
        text = f"---\nname: {self.name}\ndescription: {self.description}\n{self.header}\n---\n{self.body}"
        return text.encode() if self.raw is None else self.raw

    def write(self, under):
        for path, content in {self.file: self.data, **self.files}.items():
            target = under / self.folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content if isinstance(content, bytes) else content.encode())
        return under / self.folder


def headers(*texts):
    return [Case(header=text) for text in texts]


def bodies(*texts, header=""):
    return [Case(body=text, header=header) for text in texts]


def descriptions(*texts):
    return [Case(description=text) for text in texts]


CLEAN = Case().data
FORK = "context: fork"
HINT = "argument-hint: '[id]'"
RULES_AS_WRITTEN = (
    *("NEVER push.", "- Always test.", "You must ask.", "Do NOT push.", "Don't commit secrets.", "- never delete data"),
    *("**Important:** test first.", "All output must be JSON.", "严禁删除文件。", "不要直接推送。", "千万别删除数据。"),
)

# The skills that trip each rule, then those that do not.
CASES = {
    "not-utf8": ([Case(raw=CLEAN + "价格".encode("gbk"))], [Case(body="价格")]),
    "not-a-file": ([Case(file="SKILL.md/inner")], [Case()]),
    "file-too-large": (bodies("x" * 1_000_001), bodies("x" * 300_000)),
    "header-too-large": (headers("notes: " + "x" * 64_001), headers("notes: " + "x" * 60_000)),
    "header-too-complex": (headers("deep: " + "[" * 3_000), headers("deep: [[[1]]]")),
    "file-name": ([Case(file="skill.md")], [Case()]),
    "late-header": ([Case(raw=b"\n" + CLEAN)], [Case(raw=codecs.BOM_UTF8 + CLEAN)]),
    "unclosed-header": ([Case(raw=b"---\nname: pdf\n\nBody.")], [Case(raw=b"---\nname: pdf\n---")]),
    "invalid-yaml": (descriptions("Use when: asked"), descriptions('"Use when: asked"')),
    "hash-in-text": (descriptions("Use when fixing #12"), descriptions("Use when writing C#", "Use when x # note")),
    "not-text": (descriptions("[draft]"), headers("argument-hint: [id]")),
    "key-spelling": (headers("when-to-use: x", "Allowed_Tools: Bash"), headers("when_to_use: x")),
    "unclear-restriction": (headers("disable-model-invocation: ture"), headers("disable-model-invocation: yes")),
    "misplaced-restriction": (
        headers("metadata:\n  disable-model-invocation: true"),
        headers("disable-model-invocation: true"),
    ),
    "no-description": (descriptions(""), [Case()]),
    "byte-order-mark": ([Case(raw=codecs.BOM_UTF8 + CLEAN)], [Case()]),
    "utf16": ([Case(raw=CLEAN.decode().encode("utf-16"))], [Case(raw=codecs.BOM_UTF8 + CLEAN)]),
    "misplaced-header": (
        [Case(raw=b"# PDF\n\n" + CLEAN), Case(raw=CLEAN[4:]), Case(raw=b"```markdown\n" + CLEAN + b"```\n")],
        [Case(body=CLEAN.decode()), Case(raw=b"An example:\n\n```\n" + CLEAN + b"```\n")],
    ),
    "dashes-in-header": (descriptions("Use when a --- b"), descriptions("Use when a -- b")),
    "duplicate-key": (headers("description: Use when y"), headers("metadata:\n  name: other")),
    "misspelt-key": (
        headers("user-invokable: true", "alowed-tools: Bash", "modle: opus", "arguement-hint: x", "use_when: x"),
        headers("agents: [a]", "mode: quick", "version: 1", "tags: [a]", "content: x", "user_invocable: true"),
    ),
    "unknown-key": (headers("version: 1", HINT), headers("license: MIT\nmetadata:\n  version: 1")),
    "strict-yaml": (
        headers("allowed-tools: [Bash]", "metadata:\n  tags: {a: b}", "metadata:\n  a: &x b\n  c: *x"),
        headers("license: '[MIT]'", "license: >\n  [MIT] or\n  * other", "metadata:\n  a: |\n    b: [c]"),
    ),
    "name-missing": ([Case(name=""), Case(raw=b"---\ndescription: x\n---\nBody")], [Case()]),
    "name-format": (
        [Case(name=name, folder=name) for name in ("PDF", "a_b", "a--b", "a-", "a" * 65)],
        [Case(name=name, folder=name) for name in ("a" * 64, "合并-pdf", "0451")],
    ),
    "name-mismatch": ([Case(name="other")], [Case(name="cafe\u0301", folder="caf\u00e9")]),
    "compatibility-too-long": (headers("compatibility: " + "x" * 501), headers("compatibility: " + "长" * 500)),
    "invalid-value": (headers("context: forked", "effort: hard", "shell: zsh"), headers(FORK, "effort: high")),
    "model-switch": (headers("model: opus"), headers("model: inherit", f"model: opus\n{FORK}")),
    "description-too-long": (descriptions("x" * 1_025), descriptions("长" * 1_024)),
    "description-cut": (headers("when_to_use: " + "x" * 1_500), descriptions("长" * 1_536)),
    "no-when": (
        descriptions("Merges PDFs.", "合并 PDF 文件。", "Merges PDFs. Do not use when they are scanned."),
        [
            *descriptions("触发：「写 PR 描述」", "يدمج الملفات"),
            Case(description="Merges PDFs.", header="when_to_use: Several PDFs"),
            Case(description="Merges PDFs.", header="disable-model-invocation: true"),
        ],
    ),
    "buried-when": (
        [
            *descriptions("Merges PDFs. " * 25 + "Use when asked.", "合并文件。" * 60 + "当用户要合并时使用。"),
            Case(description="Merges PDFs. " * 25, header="when_to_use: Several PDFs"),
        ],
        descriptions("Use when asked. " + "Merges PDFs. " * 25, "Merges PDFs. " * 25),
    ),
    "unread-triggers": (headers("triggers: [join files, combine]"), headers("triggers: [merges, pdfs]")),
    "body-too-long": (bodies("line\n" * 501), bodies("line\n" * 500 + "\n\n")),
    "late-rule": (
        [
            *bodies(*(PADDING + rule for rule in RULES_AS_WRITTEN)),
            Case("这一段只是说明背景。" * 700 + "\n\n必须先运行测试。"),
        ],
        [
            *bodies("NEVER push.\n" + PADDING, PADDING + "```\nNEVER push\n```", PADDING + "Skip it if you must."),
            *bodies(PADDING + "People must feel safe.", PADDING + "问用户要不要继续。"),
            Case(body=PADDING + "NEVER push.", header="context: Fork"),
        ],
    ),
    "fork-needs-conversation": (
        bodies(
            *("Summarise our conversation.", "Test the changes we just made.", "Based on the conversation, file it."),
            *("Write up this session.", "Take the plan from earlier.", "总结上面的讨论。", "根据上文生成工单。"),
            header=FORK,
        ),
        [*bodies("Review $ARGUMENTS.", "You cannot see this conversation.", header=FORK), Case("Use this chat.")],
    ),
    "position-from-one": (
        [*bodies("Fix issue $1.", "修复问题 $1", "Fix $ARGUMENTS[1]."), Case("Compare $1 with $2.", HINT)],
        [
            *bodies("Compare $0 with $1.", "It costs $1 a month.", "```sql\nSELECT $1\n```", r"Keep \$1.", header=HINT),
            *bodies("The fee is $1.", "```sh\necho $1\n```"),
            Case("Compare $old with $1.", "arguments: old new"),
        ],
    ),
    "dollar-overwritten": (
        [
            *bodies("It costs $5 per month.", "```sql\nWHERE id = $1\n```", "`awk 'NR>1 {print $1}'`", "每月费用 $5。"),
            Case("```sh\nf() { echo $1; }\n```", HINT),
        ],
        [
            *bodies("$1.50, $1,000, $100, US$1", "`awk -F: '{print $1, $2}'`", "`=$B$6`", r"It costs \$5."),
            Case("Compare $0 with $1.", HINT),
        ],
    ),
    "command-can-fail": (
        bodies(
            *("!`git diff`", "!`git diff && echo ok`", "!`cat a || cat b`", "```!\necho a\ngh pr view\n```"),
            *("!`set -e; git diff; echo ok`", "!`set -o pipefail; git diff | head`", "!`echo a | xargs git show`"),
            "!`git fetch && git log | head`",
        ),
        bodies(
            "!`git diff || true`",
            "!`git diff 2>/dev/null || echo none`",
            "!`git log | head -5`",
            "!`test -f a && echo yes || echo no`",
            '!`echo "$(git branch)"`',
            "```!\ngit diff\necho done\n```",
            "```!\nif test -f a; then echo yes; fi\n```",
            "!`date`",
            "!`set -eo pipefail; git diff | head || true; echo ok`",
            "!`git ls-files | xargs wc -l`",
            "!`git log | grep fix`",
            "Run `git diff`.",
        ),
    ),
    "arguments-in-command": (
        [*bodies('!`echo "$ARGUMENTS"`', "!`echo $0`"), Case("!`echo $id`", "arguments: id")],
        bodies("!`date` for $ARGUMENTS", "!`echo ${CLAUDE_SKILL_DIR}`", "!`ps | awk '{print $1}'`"),
    ),
    "command-not-run": (
        bodies("当前改动：!`git diff`", "The branch (!`git branch`)"),
        bodies("当前改动： !`git diff`", "Say `hi!` or `bye`", "```\nx:!`date`\n```", "Write `!`cmd`` there"),
    ),
    "subagent-tools": (headers("tools: Read, Bash", "tools:\n  - Bash(git *)"), headers("tools: [claude, cursor]")),
    "command-shown-only": (bodies("<!-- !`date` -->", "```md\nNow: !`date`\n```"), bodies("!`date`", "Say `hi!` now")),
    "tool-spelling": (
        headers("allowed-tools: bash", "allowed-tools: web_fetch", "allowed-tools: '*'"),
        headers("allowed-tools: Bash(git *) mcp__x__read"),
    ),
    "grant-as-restriction": (
        [Case(header="allowed-tools: Read, Grep"), Case("This skill is read-only.", "allowed-tools: Bash(git log *)")],
        headers("allowed-tools: Bash(git log *)", "allowed-tools: Read\ndisallowed-tools: Write"),
    ),
    "missing-file": (
        bodies(
            "See [it](forms.md).",
            "见[表单](references/表单.md#填写)。",
            "Read `references/forms.md`.",
            "Read ./reference/forms.md first.",
            "详见references/表单.md。",
            "```sh\npython ${CLAUDE_SKILL_DIR}/run.py\n```",
            "See [it].\n\n[it]: forms.md\n",
            "- item\n  ```\n  x\n  ```\n\n![chart](a.png 'Title')",
        ),
        [
            Case(
                "[a](my%20forms.md#top) [b](<my forms.md>) [c](${CLAUDE_SKILL_DIR}/a/b.py)",
                files={"my forms.md": "", "a/b.py": ""},
            ),
            *bodies("[a](https://a.org/b.md) [b](#top) [c](url) [d]({name}.md)", "For example, `references/a.md`."),
            *bodies("[`references/a.md`](https://a.org/references/a.md)", "See ../other/references/a.md."),
            *bodies("`[a](b.md)`", "```\n[a](b.md)\n```", "~~~\n[a](b.md)\n~~~", "````\n```\n[a](b.md)\n````"),
        ],
    ),
    "unreferenced-file": (
        [Case(files={"notes.md": ""}), Case("Run scripts/a.py.", files={"scripts/a.py": "", "scripts/b.py": ""})],
        [
            Case("Run scripts/a.py.", files={"scripts/a.py": "import lib", "scripts/lib.py": ""}),
            Case("Pick one from `assets/`.", files={"assets/a.png": b"\xff"}),
            Case(files={"LICENSE.txt": "", "README.md": "", "evals/evals.json": "[]", "agents/openai.yaml": ""}),
        ],
    ),
    "invalid-json": ([Case(files={"evals/evals.json": "[,]"})], [Case(files={"evals/evals.json": "[]"})]),
    "invalid-ignore": (
        bodies("<!-- deftly: ignore[no-wen] -->", "<!-- deftly: ignore -->"),
        bodies("<!-- deftly: ignore[no-when] -->", "`<!-- deftly: ignore[example] -->`"),
    ),
}


def _link(link, target):
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(target)


# What to do to a skills folder that holds one clean skill.
LAYOUTS = {
    "unreadable": lambda skills: _link(skills / "gone/SKILL.md", "nowhere"),
    "invalid-name": lambda skills: Case(folder="a\x1bb").write(skills),
    "shadowed": lambda skills: Case().write(skills / "group"),
    "loose-file": lambda skills: (skills / "notes.md").write_text("x"),
    "too-deep": lambda skills: Case().write(skills / "a/b/c/d/e/f/g/h"),
    "link-cycle": lambda skills: _link(skills / "group/up", skills),
    "link-leaves-project": lambda skills: _link(skills / "out", os.environ["HOME"]),
    "invalid-plugin": lambda skills: Case(files={".claude-plugin/plugin.json": "[]"}, folder="kit").write(skills),
}


def _each(side):
    return [
        pytest.param(code, case, id=f"{code}-{number}")
        for code, sides in CASES.items()
        for number, case in enumerate(sides[side])
    ]


def _codes(case, project, code):
    target = None if RULES[code].levels.default else "spec"
    return [found.code for found in lint_skill(case.write(project), Options(target))]


def test_every_rule_has_fixtures():
    assert {*CASES, *LAYOUTS} == set(RULES)


@pytest.mark.parametrize(("code", "case"), _each(0))
def test_a_rule_finds_its_fault(code, case, project):
    assert code in _codes(case, project, code)


@pytest.mark.parametrize(("code", "case"), _each(1))
def test_a_rule_lets_a_near_miss_pass(code, case, project):
    assert code not in _codes(case, project, code)


@pytest.mark.skipif(os.name == "nt", reason="needs links, and a control character in a name")
@pytest.mark.parametrize("code", LAYOUTS)
def test_a_fault_in_the_layout_is_found(code, project):
    skills = Case().write(project / ".claude/skills").parent
    assert lint(select_library(Library.discover())) == []
    LAYOUTS[code](skills)
    assert [found.code for found in lint(select_library(Library.discover()))].count(code) == 1


@pytest.mark.parametrize(
    ("case", "default", "spec", "claude_code"),
    [
        (Case(), [], [], []),
        (Case(description="Use when: asked"), ["error"], ["error"], ["info"]),
        (Case(description="Use when\n  asked: twice"), ["error"], ["error"], ["error"]),
        (Case(description="Use when: asked", header="license: >\n  MIT"), ["error"], ["error"], ["error"]),
        (Case(header=HINT), [], ["error"], []),
        (Case(name="PDF", folder="PDF"), ["warning"], ["error"], []),
        (Case(description="Merges PDFs."), ["warning"], ["info"], ["warning"]),
        (Case(body="It costs $5 per month."), ["warning"], [], ["warning"]),
        (Case(body="背景。" * 2_400 + "必须测试。"), ["warning"], [], ["info"]),
        (Case(body="背景。" * 7_000 + "必须测试。"), ["warning"], [], ["warning"]),
        (Case(description="Use when " + "x" * 1_100), ["warning"], ["error"], []),
    ],
)
def test_each_target_judges_by_its_own_host(case, default, spec, claude_code, project):
    folder = case.write(project)
    levels = [[found.severity for found in lint_skill(folder, Options(t))] for t in (None, "spec", "claude-code")]
    assert levels == [default, spec, claude_code]


@pytest.mark.parametrize("filler", ["word ", "背景"])
def test_a_rule_is_late_when_compaction_drops_it(filler, project):
    for size in (19_000, 21_000):
        folder = Case(filler * (size // len(filler.encode())) + "\n\nNEVER push.").write(project / str(size))
        conversation = Library([folder]).conversation()
        conversation.user_turn("/pdf")
        returns = any("NEVER push" in message.text for message in conversation.compacted())
        assert returns == (size < 20_000) == (not lint_skill(folder))


def test_a_missing_file_names_the_one_that_was_probably_meant(project):
    case = Case("See [it](Forms.md).", files={"references/forms.md": ""})
    [found] = lint_skill(case.write(project), Options(select=["missing-file"]))
    assert (found.line, found.column, found.end_column) == (6, 10, 18)
    assert found.help == "Did you mean `references/forms.md`?"


def test_a_project_skill_may_link_to_its_project(project):
    (project / "STYLE.md").write_text("x")
    assert lint_skill(Case("Follow [the guide](STYLE.md).").write(project / ".claude/skills")) == []


def test_a_flood_of_one_fault_is_cut_off_and_says_so(project):
    found = lint_skill(Case("".join(f"[a](f{number}.md) " for number in range(5_000))).write(project))
    assert len(found) == 200
    assert "not listed" in found[-1].message
