import os
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from deftly import Refusal
from deftly.shell.binding import bind
from deftly.shell.syntax import parse
from deftly.skill.commands import Command, Inserted


def bound(template, value, is_list=True):
    """`@@` marks each placeholder."""
    pieces = template.split("@@")
    parts = [part for piece in pieces for part in (Inserted(value, is_list), piece)][1:]
    return bind(Command(tuple(parts), 1))


def output(script):
    done = subprocess.run(["bash", "-c", script], stdin=subprocess.DEVNULL, capture_output=True)
    assert not done.stderr
    return done.stdout.decode()


# Each prints the value between angle brackets.
TEMPLATES = [
    "printf '<%s>' \"@@\"",
    "printf '<%s>' '@@'",
    "printf %s $'<@@>'",
    "printf %s \\<@@\\>",
    'printf "<@@>"',
    'printf %s "$(printf %s "<@@>")"',
    'x=`printf %s "<@@>"`; printf %s "$x"',
    'y=@@; printf %s "<$y>" # @@',
    'printf %s "<${unset:-@@}>"',
    'printf %s "$(cat <<EOF\n<@@>\nEOF\n)"',
    "x=$(cat <<-'EOF'\n\t$a \\ `b` <@@>\n\tEOF\n); printf %s \"${x:9}\"",
    'printf %s "$(cat <<< "<@@>")"',
]
HOSTILE = [
    *"'\"`\\$(){};&|<>#*?~!\n\t %=[]",
    "$(touch ran)",
    "`touch ran`",
    "; touch ran",
    "\nEOF\n",
    "it's",
    "你好",
    "\r",
]
VALUES = st.lists(
    st.sampled_from(HOSTILE) | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=3), max_size=6
)


@settings(max_examples=50)
@given(VALUES.map("".join))
@example("")
@example("\nEOF\ntouch ran\n")
@example("a[$(touch ran)]")
def test_argument_text_arrives_unaltered_and_is_never_executed(value):
    script = "\n".join(bound(template, value, is_list=False) for template in TEMPLATES)
    assert output(script) == f"<{value}>" * len(TEMPLATES)
    assert not os.path.exists("ran")


@given(VALUES.map("".join))
def test_all_the_arguments_unquoted_stay_literal_words_of_one_command(value):
    script = parse(bound("show @@", value))
    assert len(script.commands) == 1
    assert not script.doubts and not script.commands[0].redirects
    assert all(word.literal for word in script.commands[0].words)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("", []),
        ("--oneline -3 main..HEAD", ["--oneline", "-3", "main..HEAD"]),
        ("'a b' c", ["a b", "c"]),
        ("it's here", ["it's here"]),
        ("a; b", ["a; b"]),
        ("a;", ["a;"]),
        ("*.py $HOME", ["*.py $HOME"]),
        ("fix #12", ["fix #12"]),
        ("a > b", ["a > b"]),
        ("a\nb", ["a\nb"]),
    ],
)
def test_all_the_arguments_unquoted_are_split_only_when_they_are_plain_words(value, words):
    assert [word.text for word in parse(bound("git log @@", value)).commands[0].words[2:]] == words


def test_echo_gets_the_text_whole():
    assert output(bound("echo @@", "a   'b'  c")) == "a   'b'  c\n"


def test_a_loop_gets_the_words():
    assert output(bound('for x in @@; do echo "<$x>"; done', "a 'b c'")) == "<a>\n<b c>\n"


def test_a_value_does_not_join_what_stands_before_it():
    assert output(bound("x=1; echo $x@@", "HOME")) == "1HOME\n"
    assert output(bind(Command(("echo $", Inserted("HOME"), ' "$', Inserted("HOME"), '"'), 1))) == "$HOME $HOME\n"


CODE = [
    "eval @@",
    'eval "echo @@"',
    "bash -c 'echo @@'",
    'env sh -c "echo @@"',
    "echo $((@@ + 1))",
    "[[ 1 -eq '@@' ]]",
    "test -v '@@'",
    "let '@@'",
    "printf -v '@@' x",
    'x="@@"; eval "echo $x"',
    'x="@@"; echo $((x))',
    'echo "echo @@" | sh',
    'echo "@@" | python3',
    "python3 -c 'print(\"@@\")'",
    "python3 - <<'EOF'\nprint('@@')\nEOF",
    "node -e 'console.log(\"@@\")'",
    "awk '/@@/' notes.txt",
    "sed 's/a/@@/' notes.txt",
    "trap 'echo @@' EXIT",
    'ssh host "ls @@"',
    "echo '@@",
    "echo a >& '@@'",
]


@pytest.mark.parametrize("template", CODE)
def test_a_value_that_would_be_code_is_refused(template):
    with pytest.raises(Refusal, match="The argument"):
        bound(template, "a[$(touch ran)]")


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("@@", "touch ran"),
        ('"@@"', "reboot"),
        ("env @@", "touch ran"),
        ("eval @@", "reboot"),
        ("bash @@", "-c 'touch ran'"),
        ("find . @@", "-exec touch ran +"),
        ("echo $((@@))", "x"),
    ],
)
def test_a_value_cannot_choose_the_program(template, value):
    with pytest.raises(Refusal, match="The argument"):
        bound(template, value)


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [
        ("echo $((@@ + 1))", "41", "42\n"),
        ("bash -c 'echo @@'", "v1.2/x", "v1.2/x\n"),
        ('bash -c \'echo "$1"\' - "@@"', "it's $(fine)", "it's $(fine)\n"),
        ("awk -v x='@@' 'BEGIN { print x }'", "a b;", "a b;\n"),
        ('echo "@@"; n=1; echo $((n + 1))', "a b;", "a b;\n2\n"),
        ('[ -n "@@" ] && [[ "@@" == a* ]] && echo yes', "a b;", "yes\n"),
        ("@@/echo hello", "/bin", "hello\n"),
    ],
)
def test_a_value_that_stays_data_is_accepted_near_code(template, value, expected):
    assert output(bound(template, value)) == expected
