import codecs

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from deftly import Library
from deftly.check.lint import Options, fix_skill, lint_skill
from deftly.skill import read_document

BODY = "Body:  \t“é” 价格 costs $5.\n\n\n"


def fixed(project, data, options=Options()):  # noqa: B008
    file = project / "pdf/SKILL.md"
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(data)
    fix_skill(Library([file.parent]).skills[0], options)
    return file.read_bytes()


def skill(header):
    return f"---\nname:   pdf  # kept\n{header}\n---\n{BODY}"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("description: Use when: asked", 'description: "Use when: asked"'),
        ('description:  Use when: "a\\b"  # why', 'description:  "Use when: \\"a\\\\b\\""  # why'),
        ("description: Use when\n  asked: twice\n# note", 'description: "Use when\n  asked: twice"\n# note'),
        ("description: Use when: one\nor two", 'description: "Use when: one\n  or two"'),
        ("description: 'Use when it's late'", 'description: "Use when it\'s late"'),
        ("description: Use when fixing #12", 'description: "Use when fixing #12"'),
        ("description: [draft]", 'description: "[draft]"'),
        ("description：合并时使用", "description: 合并时使用"),
        ("argument-hint: [a] [b]\ndescription: >\n  x\n", 'argument-hint: "[a] [b]"\ndescription: >\n  x\n'),
        ("description: >\n  x\nargument-hint: [a] [b]", 'description: >\n  x\nargument-hint: "[a] [b]"'),
        ("metadata:\n\tauthor: me", "metadata:\n  author: me"),
        ("When-To-Use: a: b", 'when_to_use: "a: b"'),
        ("disable_model_invocation: true", "disable-model-invocation: true"),
        ("license: MIT\n# note\nlicense: MIT", "# note\nlicense: MIT"),
    ],
)
def test_a_fix_changes_only_the_fault(before, after, project):
    assert fixed(project, skill(before).encode()).decode() == skill(after)


@pytest.mark.parametrize(
    "header",
    [
        "user-invokable: false",
        "license: MIT\nlicense: ISC",
        "when-to-use: a\nwhen_to_use: b",
        "metadata:\n  tags: [a\n  author: me",
        "compatibility:\n  python: '3'",
    ],
)
def test_a_fault_with_no_safe_fix_is_left_and_not_offered(header, project):
    assert fixed(project, skill(header).encode()).decode() == skill(header)
    assert not any(found.fixable for found in lint_skill(project / "pdf"))


@pytest.mark.parametrize("line_ends", [["\n"], ["\r\n"], ["\r"], ["\r\n", "\n", "\r\n"]])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_the_encoding_the_mark_and_each_line_end_stay(mark, encoding, line_ends, project):
    def saved(text, start=""):
        lines = (line + line_ends[number % len(line_ends)] for number, line in enumerate(text.split("\n")))
        return mark + (start + "".join(lines)).encode(encoding)

    before = saved(skill("description: 😀 Use when\n  合并: x\nuser_invocable: true"), start=line_ends[0])
    assert fixed(project, before) == saved(skill('description: "😀 Use when\n  合并: x"\nuser-invocable: true'))


def test_an_ignored_fault_is_not_fixed(project):
    data = skill("description: Use when: asked\nuser_invocable: true # deftly: ignore[key-spelling]").encode()
    assert fixed(project, data, Options(ignore=["invalid-yaml"])) == data


KEYS = ["description", "Description", "when-to-use", "allowed-tools", "disable_model_invocation", " model", "x"]
PIECES = ["a", ": ", " #1", " # c", '"', "'", "\\", "[", "]", "\n  ", "\n", "\n\t", "- ", ">", "true", "中", "*"]
FIELDS = st.tuples(
    st.sampled_from(KEYS), st.sampled_from([": ", ":", "："]), st.lists(st.sampled_from(PIECES), max_size=5)
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(FIELDS, max_size=4))
def test_fixing_is_idempotent_and_deftly_reads_the_same(project, fields):
    def reading():
        document = read_document(project / "pdf/SKILL.md")
        [found] = Library([project / "pdf"]).skills
        return found._replace(stamp=0), document.body, document.allowed_tools, document.get("model")

    data = skill("\n".join(key + colon + "".join(pieces) for key, colon, pieces in fields)).encode()
    assert fixed(project, data, Options(select=["no-when"])) == data
    before = reading()
    once = fixed(project, data)
    assert reading() == before
    assert fixed(project, once) == once
