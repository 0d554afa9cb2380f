import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deftly.shell.programs import invocations
from deftly.shell.syntax import parse


def commands(source):
    return [[word.text for word in command.words] for command in parse(source).commands if command.words]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a 1 && b || c; d | e &", [["a", "1"], ["b"], ["c"], ["d"], ["e"]]),
        (r"""a 'b c' "d\"e" f\ g $'h\x41\n' '' """, [["a", "b c", 'd"e', "f g", "hA\n", ""]]),
        ('a "x $(b 1) `c`" <(d)', [["a", "x $(b 1) `c`", "<(d)"], ["b", "1"], ["c"], ["d"]]),
        ("if a; then b; else c; fi; for x in $(d); do e; done", [["a"], ["b"], ["c"], ["d"], ["e"]]),
        ("a >out b 2>&1 c", [["a", "b", "c"]]),
        ("a 1\n\\rm x", [["a", "1"], ["rm", "x"]]),
        ("a \\\n  b # c; d", [["a", "b"]]),
        ("a b\rc 你好\u3000d", [["a", "b\rc", "你好\u3000d"]]),
        ("a <<EOF | b\n$(c)\nEOF\nd", [["a"], ["b"], ["c"], ["d"]]),
        ("a <<'EOF'\n$(c) `d`\nEOF", [["a"]]),
        ("a <<\\EOF\n$(c)\nEOF", [["a"]]),
        ("[ -f x ] && [[ $(a) == b ]]", [["[", "-f", "x", "]"], ["[[", "$(a)", "==", "b", "]]"], ["a"]]),
        (
            "export A=$(b); c ${x:-$(d)} $((1 + 2))",
            [["export", "A=$(b)"], ["b"], ["c", "${x:-$(d)}", "$((1 + 2))"], ["d"]],
        ),
        ("f() { a; }; case $x in y) b;; esac", [["a"], ["b"]]),
        ("python3 - <<'EOF'\nprint(1)\nEOF", [["python3", "-"]]),
        ("a \"$(b <<'EOF'\nit's (fine\nEOF\n)\"", [["a", "$(b <<'EOF'\nit's (fine\nEOF\n)"], ["b"]]),
        ("[[ a == -$(b) ]]", [["[[", "a", "==", "-$(b)", "]]"], ["b"]]),
        ("a -i >& f 0>&1 3<g", [["a", "-i"]]),
        ("", []),
    ],
)
def test_a_script_is_its_simple_commands(source, expected):
    assert commands(source) == expected
    assert not parse(source).doubts


@pytest.mark.parametrize("word", ["$x", '"$x"', "*.py", "a?", "[ab]", "{a,b}", "{1..3}", "~/x", "a=~", "$(a)", "`a`"])
def test_a_word_that_expands_is_not_literal(word):
    assert not parse(f"a {word}").commands[0].words[1].literal


@pytest.mark.parametrize("word", ["'$x'", '"*"', r"\*", "HEAD~1", "@{u}..HEAD", "{}", "a#b", "--x=%h^", "a$"])
def test_a_word_that_only_looks_special_is_literal(word):
    assert parse(f"a {word}").commands[0].words[1].literal


@pytest.mark.parametrize(
    "source",
    [
        "a <<EOF\n`b`\nEOF",
        "a `b \\`c\\``",
        "ec\\\nho",
        'a "$\\\n(b)"',
        "a $((x))",
        "a ${x@P}",
        "a ${!x}",
        "a ${x[y]}",
        "a ${x:y}",
        "a ${x:=y}",
        "a ${x:-`b`}${y#`c`}${z/a/<(d)} )",
        "((x))",
        "for ((i = x; ; )); do a; done",
        "a 'unclosed",
        "coproc a",
        "a >&'$(b)'",
        "a {PATH}>/dev/null",
        "a <<E |\nE\nb\nc\nE\n",
        "a <<EOF\nno end",
        pytest.param("$(" * 500 + ")" * 500, id="deep"),
        pytest.param("a | " * 50_000 + "a", id="long"),
    ],
)
def test_what_cannot_be_followed_is_a_doubt(source):
    assert parse(source).doubts


def test_redirects_belong_to_their_command():
    first, second, test = parse("a <in && b >>out 2>&1; [ x > y ]").commands
    assert [(r.operator, r.target.text, r.writes) for r in first.redirects] == [("<", "in", False)]
    assert [(r.opens_file, r.writes) for r in second.redirects] == [(True, True), (False, False)]
    assert test.redirects[0].writes


def test_pipelines_substitutions_and_positions_are_kept():
    source = "é=1; x $(curl u 2>/dev/null | tee f | sh)"
    script = parse(source)
    assert [[[c.words[0].text for c in stage] for stage in p] for p in script.pipelines] == [
        [["curl"], ["tee"], ["sh"]]
    ]
    last = script.commands[-1]
    assert source[last.start : last.end] == "sh"
    assert source[slice(*last.substituted_in)].startswith("$(curl")


@pytest.mark.parametrize(
    "source",
    [
        "env -u A B=1 rm x",
        "sudo -u root nice -n 5 timeout -k 1 5 rm x",
        "ls | xargs -n1 -I {} rm {}",
        "find . -exec rm {} +",
        "bash -ec 'a; rm x'",
        "eval rm x",
        "env -S 'rm x'",
        "sh <<EOF\nrm x\nEOF",
        "trap 'rm x' EXIT",
    ],
)
def test_a_wrapper_does_not_hide_the_program(source):
    assert "rm" in [each.program for each in invocations(parse(source))]


PIECES = [
    *"\n\n  ;&|()'\"`\\#{}$<=!\r\t[]",
    "$(",
    "${x:-",
    "${x#",
    "<<E",
    "\nE\n",
    "<(",
    "\\\n",
    "&&",
    "$'",
    "a",
    "echo ",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*PIECES, *["mark ", " mark", "echo "] * 4]), max_size=10).map("".join))
def test_bash_runs_nothing_that_the_parser_neither_shows_nor_doubts(source):
    script = parse(source)
    names = [command.words[0] for command in script.commands if command.words]
    if "mark" in source and not script.doubts and all(name.literal and name.text != "mark" for name in names):
        prelude = "exec 9>&1; mark() { echo MARKED >&9; }\n"
        done = subprocess.run(["bash", "-c", prelude + source], stdin=subprocess.DEVNULL, capture_output=True)
        assert b"MARKED" not in done.stdout


@pytest.mark.parametrize("source", ["a | # b\n" * 50_000 + "c", "$(" * 200 + "a" + ")" * 200], ids=["pipes", "depth"])
def test_a_script_past_a_limit_is_one_doubt_that_names_the_limit(source):
    script = parse(source)
    assert "over" in script.unread and not script.commands
    assert [(doubt.start, doubt.end) for doubt in script.doubts] == [(0, len(source))]
