"""What a command really starts: the programs behind wrappers, and the words that a program takes as code."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from deftly.shell.syntax import Script, SimpleCommand, Word, parse

MAX_NESTING = 16
SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "ash", "fish", "csh", "tcsh"})


class _Wrapper(NamedTuple):
    valued: str = ""
    """The options that take the next word as their value."""
    operands: int = 0
    """How many words of its own come before the command."""


_WRAPPERS = {
    "builtin": _Wrapper(),
    "busybox": _Wrapper(),
    "chroot": _Wrapper(operands=1),
    "chrt": _Wrapper(operands=1),
    "command": _Wrapper(),
    "coproc": _Wrapper(),
    "doas": _Wrapper("-u -C"),
    "env": _Wrapper("-u -C -a --unset --chdir --argv0"),
    "exec": _Wrapper("-a"),
    "flock": _Wrapper("-w -E --timeout --conflict-exit-code", 1),
    "ionice": _Wrapper("-c -n --class --classdata"),
    "nice": _Wrapper("-n --adjustment"),
    "nohup": _Wrapper(),
    "setsid": _Wrapper(),
    "stdbuf": _Wrapper("-i -o -e --input --output --error"),
    "strace": _Wrapper("-e -o -p -s"),
    "sudo": _Wrapper("-u -g -C -D -h -p -R -r -t -T -U --user --group --chdir --host --prompt"),
    "taskset": _Wrapper(operands=1),
    "time": _Wrapper("-f -o --format --output"),
    "timeout": _Wrapper("-k -s --kill-after --signal", 1),
    "xargs": _Wrapper("-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"),
}
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_JOIN_THEIR_ARGUMENTS = {"eval", "watch", "ssh", "parallel", "trap", "alias"}
_TAKE_A_SCRIPT = SHELLS | {"su", "runuser", "script", "flock", "npx"}
_CODE_OPTIONS = {
    "python": r"-[A-Za-z]*c",
    "node": r"-[ep]+|--eval|--print",
    "bun": r"-[ep]|--eval|--print",
    "deno": r"eval",
    "perl": r"-[\w]*[eE]",
    "ruby": r"-[\w]*e",
    "php": r"-r",
    "lua": r"-e",
    "rscript": r"-e",
    "osascript": r"-e",
    "pwsh": r"(?i:-c|-command)",
    "powershell": r"(?i:-c|-command)",
    "sed": r"-[A-Za-z]*e|--expression",
    "git": r"-c",
}
# These builtins take names of variables, and bash evaluates the subscript in a name such as `a[$(...)]`.
_TAKE_NAMES = {"let", "read", "unset", "mapfile", "readarray", "getopts", "wait", "compgen", "enable", "hash"}
_DECLARE = {"declare", "typeset", "local", "export", "readonly"}
_COMPARE_NUMBERS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}


class Invocation(NamedTuple):
    words: tuple[Word, ...]
    command: SimpleCommand
    """The command of the outermost script that leads to it."""
    nested: bool = False
    """It comes from a script inside a word, as with `bash -c`, so its words' offsets are into that."""
    opaque: bool = False
    """What it runs cannot be told from the text."""

    @property
    def program(self) -> str:
        return program_name(self.words[0])


def program_name(word: Word) -> str:
    """Without folder, letter case or `.exe`, none of which makes it another program on every system."""
    return re.split(r"[/\\]", word.text)[-1].casefold().removesuffix(".exe")


def invocations(script: Script, _depth: int = 0) -> Iterator[Invocation]:
    """Each command, then whatever it starts through `env`, `xargs`, `find -exec`, `bash -c`, `eval` and the like."""
    for command in script.commands:
        for words in _chain(command.words):
            texts = shell_code(words, command)
            unseen = not words[0].literal or _reads_script(words, command) or not all(text.literal for text in texts)
            inner = parse(" ".join(text.text for text in texts)) if texts and _depth < MAX_NESTING else None
            yield Invocation(words, command, opaque=unseen or bool(texts and (not inner or inner.doubts)))
            if inner:
                yield from (each._replace(command=command, nested=True) for each in invocations(inner, _depth + 1))


def _chain(words: tuple[Word, ...], depth: int = 0) -> Iterator[tuple[Word, ...]]:
    if words and depth > MAX_NESTING:
        yield (words[0]._replace(literal=False), *words[1:])
    elif words:
        yield words
        for inner in wrapped(words):
            yield from _chain(inner, depth + 1)


def wrapped(words: tuple[Word, ...]) -> Iterator[tuple[Word, ...]]:
    """The commands that this one is given as arguments."""
    name = program_name(words[0])
    if name == "find":
        for index, word in enumerate(words):
            if word.text in _FIND_ACTIONS:
                ends = (i for i in range(index, len(words)) if words[i].text in (";", "+"))
                yield tuple(_filled_in(each, "{}") for each in words[index + 1 : next(ends, None)])
    elif name in _WRAPPERS and not (name == "command" and len(words) > 1 and words[1].text in ("-v", "-V")):
        inner = _operands(words, _WRAPPERS[name].valued)[_WRAPPERS[name].operands :]
        while inner and name in ("env", "sudo", "time") and re.match(r"[^=/]+=|!$", inner[0].text):
            inner = inner[1:]
        if inner and name == "xargs":
            own = " ".join(word.text for word in words[: -len(inner)])
            marker = found[1] if (found := re.search(r" -\w*I ?(\S+)", own)) else "{}"
            inner = (*(_filled_in(word, marker) for word in inner), Word("…", False, words[-1].end, words[-1].end))
        yield inner


def _filled_in(word: Word, marker: str) -> Word:
    return word._replace(literal=False) if marker in word.text else word


def _operands(words: tuple[Word, ...], valued: str) -> tuple[Word, ...]:
    """What follows the leading options."""
    index, options = 1, valued.split()
    while index < len(words) and (text := words[index].text).startswith("-"):
        letters = [f"-{letter}" for letter in text[1:]] if text[1:2] != "-" else [text]
        takes_value = [option in options for option in letters]
        index += 2 if True in takes_value and takes_value.index(True) == len(letters) - 1 else 1
        if text == "--":
            break
    return words[index:]


def shell_code(words: tuple[Word, ...], command: SimpleCommand) -> tuple[Word, ...]:
    """The words that the program runs as a shell script."""
    name = program_name(words[0])
    if name in _JOIN_THEIR_ARGUMENTS:
        operands = _operands(words, "-n -p -i -o -l -j")
        if name == "alias":
            return tuple(word._replace(text=word.text.partition("=")[2]) for word in operands)
        return operands[1:] if name == "ssh" else operands[:1] if name == "trap" else operands
    if name == "env":
        split = [(index, re.match(r"-[a-z]*S|--split-string=?", word.text)) for index, word in enumerate(words)]
        own = len(words) - len(_operands(words, _WRAPPERS[name].valued))
        for index, found in split[:own]:
            if found:
                return (words[index]._replace(text=words[index].text[found.end() :]), *words[index + 1 :])
    if name in _TAKE_A_SCRIPT:
        own = len(words) - len(_operands(words, "-o -O")) if name in SHELLS else len(words)
        for index, word in enumerate(words[:own]):
            if re.fullmatch(r"-[A-Za-z]*c[A-Za-z]*|--command|--call", word.text):
                return _operands(words[index:], "-o -O")[:1]
        if name in SHELLS and _takes_input_as_code(words):
            return tuple(redirect.target for redirect in command.redirects if redirect.is_text)
    return ()


def _takes_input_as_code(words: tuple[Word, ...]) -> bool:
    operands = _operands(words, "-o -O -W -X")
    options = [word.text for word in words[1 : len(words) - len(operands)]]
    if "--version" in options:
        return False
    return not operands or "-" in options or "-s" in options or operands[0].text.startswith(("/dev/", "<("))


def _reads_script(words: tuple[Word, ...], command: SimpleCommand) -> bool:
    if program_name(words[0]) not in SHELLS | {"source", "."} or shell_code(words, command):
        return False
    return _takes_input_as_code(words)


def language(words: Sequence[Word]) -> str:
    return re.sub(r"(?<=[a-z])[\d.]+$|(?<=^node)js$|^[gmn](?=awk$|sed$)", "", program_name(words[0]))


def interprets_input(words: tuple[Word, ...]) -> bool:
    """Whether this is an interpreter, other than a shell, that takes its program from standard input."""
    name = language(words)
    if name not in _CODE_OPTIONS or name in ("sed", "git"):
        return False
    return _takes_input_as_code(words) and not any(re.match(_CODE_OPTIONS[name], word.text) for word in words[1:])


def other_code(words: tuple[Word, ...], command: SimpleCommand) -> Iterator[Word]:
    """The words that the program takes as code in a language of its own."""
    name = language(words)
    if interprets_input(words):
        yield from (redirect.target for redirect in command.redirects if redirect.is_text)
    if name == "awk":
        yield from _operands(words, "-F -v -f")[:1]
    elif name in _CODE_OPTIONS:
        valued = {"git": "-c -C", "sed": "-f"}.get(name, "-W -X -r -I")
        own = len(words) if name in ("sed", "deno", "perl") else len(words) - len(_operands(words, valued))
        found = [index for index in range(1, own) if re.match(_CODE_OPTIONS[name], words[index].text)]
        for index in found:
            apart = re.fullmatch(_CODE_OPTIONS[name], words[index].text)
            yield from words[index + 1 : index + 2] if apart else (words[index],)
        if name == "sed" and not found:
            yield from _operands(words, valued)[:1]


def evaluated(words: tuple[Word, ...]) -> Iterator[Word]:
    """The words that bash itself evaluates, as arithmetic or as the name of a variable."""
    name, arguments = words[0].text, words[1:]
    if name in _TAKE_NAMES:
        yield from arguments
    elif name in _DECLARE:
        typed = any(re.match(r"-\w*[inaA]", word.text) for word in arguments)
        plain = re.compile(r"\w+=" if name in ("export", "readonly") else r"\w+=(?!\()")
        yield from (word for word in arguments if typed or not plain.match(word.text))
    elif name == "printf" and arguments and arguments[0].text.startswith("-v"):
        yield from arguments[:2]
    elif name in ("[", "[[", "test"):
        for index, word in enumerate(arguments):
            if word.text in ("-v", "-R"):
                yield from arguments[index + 1 : index + 2]
            elif name == "[[" and word.text in _COMPARE_NUMBERS:
                yield from (words[index], *arguments[index + 1 : index + 2])
