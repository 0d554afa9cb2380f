import pytest
from hypothesis import given
from hypothesis import strategies as st

from deftly import Refusal
from deftly.skill.arguments import split_arguments
from deftly.skill.document import parse_document
from deftly.skill.render import prepare

TRICKY = ["$0", "$ARGUMENTS", "${CLAUDE_SKILL_DIR}", "!`date`", "\n```!\ndate\n```\n", "\\", "'", '"', " ", "$name"]
argument_text = st.lists(st.sampled_from(TRICKY) | st.text(max_size=5)).map("".join)


def template(body, arguments="", header="description: D"):
    return prepare(parse_document(f"---\n{header}\n---\n{body}", "SKILL.md"), arguments, {"CLAUDE_SKILL_DIR": "/s"})


@given(argument_text)
def test_argument_text_arrives_unaltered_and_never_becomes_a_command(text):
    filled = template("A $ARGUMENTS B", text, "arguments: name")
    assert filled.commands == []
    assert filled.fill([]) == f"A {text} B"


@given(argument_text.filter(str.strip))
def test_arguments_that_nothing_takes_are_appended_whole(text):
    assert template("It costs $1.", text).fill([]) == f"It costs $1.\n\nARGUMENTS: {text}"


@given(st.lists(st.text(st.characters(exclude_characters='"\\'), max_size=8), max_size=6))
def test_quoted_words_survive_splitting(words):
    assert split_arguments(" ".join(f'"{word}"' for word in words)) == words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('--title="a b" c', ["--title=a b", "c"]),
        (r"my\ file x", ["my file", "x"]),
        ("'it's fine' x", ["it's fine", "x"]),
        (r'"say \"hi\"" x', ['say "hi"', "x"]),
        ('"C:\\dir\\" x', ["C:\\dir\\", "x"]),
        ("the dogs' bowls", ["the", "dogs'", "bowls"]),
        ("a;b | c * #d", ["a;b", "|", "c", "*", "#d"]),
    ],
)
def test_splitting(text, words):
    assert split_arguments(text) == words


@pytest.mark.parametrize(
    "text",
    [
        *("$1.50", "$1,000", "$1k", "US$1", "$1/M", "$1/mo", "$1 per month", "$1 a day", "$1/月", "$1-5", "costs $1"),
        *("$1 x 11,000 units", '<td id="revenue">$0</td>', 'cd "$(dirname "$0")"', "```awk\n$1 > 3\n```"),
        *("awk -F'|' -v n=2 '$1 > n {\n  print $0\n}' f", "gawk '$1 == 3'"),
        *("$1/night", "USD $1", "**$1**/mo", "$1 monthly", "$1 每月", "a $1 fee", "Price: $5", "from $5 to $10"),
        *("under $5", "$5/pax", "| Pro | $9 |\n| Team | $20 |", "awk -v a=$(date +%s) '/it'\\''s/ {n += $1}'"),
    ],
)
def test_amounts_and_code_stay_even_where_positions_are_declared(text):
    assert template(f"{text}\n\nFor $0.", "a b", "argument-hint: x y").fill([]) == f"{text}\n\nFor a."


@pytest.mark.parametrize(
    ("body", "filled"),
    [
        ("From $0 to $1.", "From a to b."),
        ("Copy $0/$1 and $0-$1.", "Copy a/b and a-b."),
        ("$ARGUMENTS[0] and $1\n```\n$1\n```", "a and b\n```\n$1\n```"),
        ("Read api/$0/orders and $1/user.ts.", "Read api/a/orders and b/user.ts."),
        ("Pay attention: turn $0 off, and run $1 each time.", "Pay attention: turn a off, and run b each time."),
        ("The budget is $0.", None),
        ("The discount brings it to $0.", None),
        ("From $0 to €5.", None),
        ("价格为 $0。", None),
        ("Only $1 here.", None),
        ("Use $1.\n```sh\necho $0\n```", None),
        ('Use $1 in `dirname "$0"`.', None),
    ],
)
def test_an_undeclared_skill_takes_positions_only_when_it_shows_so(body, filled):
    assert template(body, "a b").fill([]) == (filled or f"{body}\n\nARGUMENTS: a b")


@pytest.mark.parametrize(
    ("body", "commands"),
    [
        ("分支：\n\n当前 !`git branch`", ["git branch"]),
        ("<context>\n!`date`\n</context>", ["date"]),
        ("Use `foo !` and !`date`", ["date"]),
        ("```json\n!`date`\n```", ["date"]),
        ("1. Step\n   ```\n   !`date`\n   ```", ["date"]),
        ("Run ```! date``` now", ["date"]),
        ("`<!--` opens a comment. !`date`", ["date"]),
        ("```\nNow: !`date`\n```", []),
        ("```\n!`date`\n!`pwd`\n```", []),
        ("```markdown\n!`date`\n```", []),
        ("```markdown:SKILL.md\n!`date`\n```", []),
        ("Like so:\n\n    ```\n    Now: !`date`\n    ```\n\n!`pwd`", ["pwd"]),
        ("````md\n```!\ndate\n```\n````", []),
        ("<example>\n```\nNow: !`date`\n```\n</example>", []),
        ("Write `` !`date` `` to run it.", []),
        ("<!--\n\n```!\ndate\n```\n\n-->", []),
        ("~~~!\ndate\n~~~", []),
    ],
)
def test_only_live_commands_are_found(body, commands):
    assert [str(command) for command in template(body).commands] == commands


def test_positions_that_a_skill_about_money_shows_it_takes_are_filled():
    assert template("Price $0, $1 and $2.", "a b c", "argument-hint: items").fill([]) == "Price a, b and c."
    assert template("Price $2.", "a b c", "argument-hint: <shop> <a day> <item>").fill([]) == "Price c."


def test_a_body_of_endless_commands_is_refused():
    with pytest.raises(Refusal, match="200 commands"):
        template("!`date` " * 100_000)


def test_arguments_taken_only_by_a_command_that_did_not_run_are_appended():
    assert template("!`echo $ARGUMENTS`", "x").fill(["[not run]"], ran=False) == "[not run]\n\nARGUMENTS: x"
