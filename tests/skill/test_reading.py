import codecs
import json
import os
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deftly.diagnostics import BadFile
from deftly.skill import Rule, read_document
from deftly.skill.document import parse_document

SLIPS = [
    *("description: Use when: asked", 'description: "never closed', "description: 'it's", "description: >", "  more"),
    *("argument-hint: [a] [b]", "not yaml", "x: [a", "  b: {", "\tk: v", "- item", "name: *alias", "? :", "", "# c"),
    *('other: end"', "description: |", "metadata:", "...", "%YAML 9", "a: !tag b", "date: 2026-13-45", "\x07", "1: 2"),
    *("disable-model-invocation: false", "disallowed-tools: Read", "disallowed-tools: []", "hooks: {a: [}", "paths: 3"),
]
slips = st.lists(st.sampled_from(SLIPS), max_size=5)


def parse(header, body="Body.\n"):
    return parse_document(f"---\n{header}\n---\n{body}", "SKILL.md")


def codes(document):
    return [found.code for found in document.diagnostics]


@given(st.lists(st.sampled_from([*SLIPS, "---", ":", "\n"]) | st.text(max_size=12)), st.sampled_from(["", "---\n"]))
def test_reading_never_raises(pieces, opener):
    with suppress(BadFile):
        document = parse_document(opener + "\n".join(pieces), "SKILL.md")
        assert document.description
        assert document.text.endswith(document.body)
        assert all(isinstance(item, str) for item in (*document.paths, *document.argument_names))
        assert all(isinstance(rule, Rule) for rule in document.allowed_tools + document.disallowed_tools)


@given(
    slips,
    slips,
    st.sampled_from(["", " ", "  ", "\t"]),
    st.sampled_from(
        [
            *("disable-model-invocation", "Disable_Model_Invocation", "disableModelInvocation"),
            *("disable\u2011model\u2011invocation\xa0", "disble-model-invocation", "**disable-modle-invocation**"),
        ]
    ),
    st.sampled_from([": true", ":true", "：true", " : yes # why", ': "TRUE"', " = true", ": ture", ":", ":\n    true"]),
    st.sampled_from(["---\n", "\n---\n", "", "<!-- note -->\n---\n"]),
    st.sampled_from(["---", "--", ""]),
)
def test_no_slip_lifts_user_only(before, after, indent, key, value, opener, closer):
    text = opener + "\n".join([*before, f"{indent}{key}{value}", *after, closer, "Body."])
    assert parse_document(text, "SKILL.md").user_only


@given(slips, slips, st.sampled_from([": Bash", ": [Edit, Bash", ":\n  - Edit\n- Bash", ": Bash(rm *", ":Edit Bash"]))
def test_no_slip_lifts_disallowed_tools(before, after, value):
    rules = parse("\n".join([*before, f"disallowed_tools{value}", *after])).disallowed_tools
    assert Rule("Bash") in rules or any(rule.tool == "Bash" for rule in rules if "(" in value)


@pytest.mark.parametrize("header", ["disalowed-tools: Bash", "dissallowed_tools: Bash", "disallowed-tools: {Bash: no}"])
def test_a_misspelt_restriction_on_tools_holds(header):
    assert parse(header).disallowed_tools == (Rule("Bash"),)


@pytest.mark.parametrize(
    "text",
    [
        '---\ndescription: "D" disable-model-invocation: true\n---\nBody.',
        "---\ndescription: one\n---\ntwo\ndisable-model-invocation: true\n---\nBody.",
        "```yaml\n---\ndisable-model-invocation: true\n---\n```\nBody.",
    ],
)
def test_a_restriction_in_a_mangled_header_holds(text):
    assert parse_document(text, "SKILL.md").user_only


def test_an_example_in_a_file_with_no_header_restricts_nothing():
    assert not parse_document("Write:\n\n```yaml\ndisable-model-invocation: true\n```\n", "new-skill.md").user_only


def test_a_restriction_just_past_a_stray_closer_holds():
    document = parse("description: D", "disable-model-invocation: true\n---\nBody.")
    assert document.user_only
    assert codes(document) == ["misplaced-restriction"]


@pytest.mark.parametrize(
    "header",
    [
        "description: D\ndisable-model-invocation: false",
        "description: D\n# disable-model-invocation: true",
        'description: "Explains `disable-model-invocation: true`, and more"',
        'description: "Covers name, disable-model-invocation: true, and hooks"',
        "description: D # disable-model-invocation: true",
        "description: D\ndisable-user-invocation: true",
        '{"description": "D", "disable-model-invocation": false}',
    ],
)
def test_speaking_of_a_restriction_sets_none(header):
    document = parse(header, "Write this:\n\n```yaml\ndisable-model-invocation: true\n```\n")
    assert (document.user_only, codes(document)) == (False, [])


@given(st.text(st.characters(exclude_categories=["Cs", "Cc", "Zl", "Zp", "Cn"]), min_size=1).filter(str.strip))
def test_a_quoted_description_arrives_as_written(text):
    assert parse(f"description: {json.dumps(text, ensure_ascii=False)}").description == text.strip()


@pytest.mark.parametrize(
    ("header", "description"),
    [
        ("description: 0451", "0451"),
        ("description: 1.50 # a note", "1.50"),
        ("description: Fix #12 now # a note", "Fix #12 now"),
        ("description: #1 tool", "#1 tool"),
        ("description: Use when: x # a note", "Use when: x"),
        ("description: 'it's fine'", "it's fine"),
        ('description: "Say "hi" to all"', 'Say "hi" to all'),
        ('description: "当用户说"写周报"时"', '当用户说"写周报"时'),
        ('description: "Reads C:\\dir\\x"', "Reads C:\\dir\\x"),
        ("description: [TODO: say when]", "[TODO: say when]"),
        ("description: [Beta] Does it", "[Beta] Does it"),
        ("description: **Bold** start", "**Bold** start"),
        ("description：写周报", "写周报"),
        ("name: x\ndescription:tight", "tight"),
        ("name: x\n description: indented", "indented"),
        ("  name: x\n  description: 1.50", "1.50"),
        ("description: >\nnot indented\nlicense: MIT", "not indented"),
        ("description:\n  - one\n  - two", "one; two"),
        (f"description: {json.dumps('Party 🎉 写')}", "Party 🎉 写"),
        ("description: 2026-13-45", "2026-13-45"),
    ],
)
def test_a_description_is_the_text_as_typed(header, description):
    assert parse(header).description == description


def test_a_repair_names_its_line_and_keeps_the_other_fields():
    document = parse("name: x\ndescription: Use when: asked\nallowed-tools:\n  - Read\n  - Bash(git commit: *)")
    assert [(found.code, found.line) for found in document.diagnostics] == [("invalid-yaml", 3), ("invalid-yaml", 4)]
    assert document.allowed_tools == (Rule("Read"), Rule("Bash", "git commit: *"))


@pytest.mark.parametrize("value", ["Bash(git diff *", "Bash()", "Bash[git]"])
def test_a_broken_grant_never_widens(value):
    assert Rule("Bash") not in parse(f"allowed-tools: {value}").allowed_tools


def test_only_what_was_written_is_granted():
    assert parse("allowed-tools: [Bash(echo a, Write, b)]").allowed_tools == (Rule("Bash", "echo a, Write, b"),)
    assert parse("allowed-tools: {Read: true, Bash: false}").allowed_tools == (Rule("Read"),)


@pytest.mark.parametrize("value", ["\n  - *.py # c\n  - '**/*.js'", " [*.py, **/*.js]", ' "*.py", "**/*.js"'])
def test_unquoted_patterns_are_each_kept(value):
    assert parse(f"paths:{value}").paths == ("*.py", "**/*.js")


@pytest.mark.parametrize("value", [" [on, to]", "\n  - on\n  - to", " <on> <to>", " $on, $to"])
def test_argument_names_are_the_text_as_typed(value):
    assert parse(f"arguments:{value}").argument_names == ["on", "to"]


def test_invisible_characters_beside_the_dashes_do_not_hide_the_header():
    document = parse_document("\ufeff---\xa0\ndescription: D\n---\u3000\nBody.", "SKILL.md")
    assert (document.description, document.body) == ("D", "Body.")


def test_a_rule_in_the_body_does_not_close_a_header_that_was_left_open():
    body = "# Title\n\nFirst.\n\n---\n\nSecond."
    document = parse_document(f"---\ndescription: D\n\n{body}", "SKILL.md")
    assert (document.description, document.body.strip(), codes(document)) == ("D", body, ["unclosed-header"])
    assert parse("name: x\n\n# A comment\ndescription: one\ntwo").description == "one two"


def test_an_unclosed_header_keeps_both_fields_and_body():
    document = parse_document("---\ndescription: D\n\n# Title\n", "SKILL.md")
    assert (document.description, document.body.strip(), codes(document)) == ("D", "# Title", ["unclosed-header"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_every_way_of_saving_reads_alike(project, encoding, line_end):
    text = "---\ndescription: 写周报\n---\nOne\nTwo\n"
    mark = codecs.BOM_UTF16_BE if encoding == "utf-16-be" else b""
    (project / "SKILL.md").write_bytes(mark + text.replace("\n", line_end).encode(encoding))
    assert read_document(project / "SKILL.md").text == text


ALIAS_BOMB = "a: &a [x, x]\n" + "".join(
    f"{chr(98 + n)}: &{chr(98 + n)} [{f'*{chr(97 + n)}, ' * 9}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"\x89PNG\r\n\x1a\n", "not-utf8"),
        ("---\ndescription: D\n---\n".encode("utf-16-le"), "not-utf8"),
        (b"x" * 1_000_001, "file-too-large"),
        (b"---\ndescription: " + b"x" * 70_000 + b"\n---\n", "header-too-large"),
        (f"---\n{ALIAS_BOMB}---\n".encode(), "header-too-complex"),
        (b"---\n" + b"- disallowed-tools\n" * 3_000 + b"---\n", "header-too-complex"),
        (b"---\nhooks: &a [*a]\n---\n", "header-too-complex"),
        (b"---\nx: " + b"[" * 30_000 + b"]" * 30_000 + b"\n---\n", "header-too-complex"),
        (b"---\nx:\n" + b"- " * 30_000 + b"\n---\n", "header-too-complex"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_past_a_limit_is_refused_with_the_cause(project, content, code):
    (project / "SKILL.md").write_bytes(content)
    with pytest.raises(BadFile) as caught:
        read_document(project / "SKILL.md")
    assert caught.value.diagnostic.code == code


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting(project):
    os.mkfifo(project / "SKILL.md")
    with pytest.raises(BadFile, match="not a regular file"):
        read_document(project / "SKILL.md")
