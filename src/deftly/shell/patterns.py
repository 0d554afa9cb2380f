"""Whether a rule covers a tool, a command or a path. Rules that allow match narrowly; rules that restrict, widely."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from deftly.shell.programs import program_name
from deftly.shell.reach import Reach, real
from deftly.shell.syntax import Word
from deftly.skill import Rule

READING_TOOLS = ("Read", "Glob", "Grep")
WRITING_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")


def names_tool(rule: Rule, tool: str, *, restricting: bool) -> bool:
    """A rule with a path speaks for the tool's whole family: what may not be read may not be searched or edited."""
    name, tool = (rule.tool.casefold(), tool.casefold()) if restricting else (rule.tool, tool)
    if name == tool or (name.startswith("mcp__") and tool.startswith(name.removesuffix("__") + "__")):
        return True
    if "*" in name and (restricting or re.match(r"mcp__[^*]+__", name)):
        return fnmatchcase(tool, name)
    if rule.pattern is None:
        return False
    reading, writing = ({t.casefold() if restricting else t for t in tools} for tools in (READING_TOOLS, WRITING_TOOLS))
    return {name, tool} <= reading or {name, tool} <= writing or (restricting and name == "read" and tool in writing)


def covers_everything(rule: Rule) -> bool:
    return rule.pattern in (None, "*", ":*")


def matches_text(pattern: str, text: str) -> bool:
    """`*` stands for anything; a final ` *` or `:*` stands for any further words, or none."""
    pattern = re.sub(r":\*$", " *", pattern)
    whole = re.sub(r"[?[]", r"[\g<0>]", pattern)
    return fnmatchcase(text, whole) or (whole.endswith(" *") and fnmatchcase(text, whole[:-2]))


def _unquoted(pattern: str) -> str:
    pattern = re.sub(r"""("|')(.*?)\1|\\([ ()])""", lambda found: found[3] or found[2], pattern)
    return re.sub(r"[ \t]+", " ", re.sub(r":\*$", " *", pattern))


def allows_command(pattern: str, words: Sequence[Word]) -> bool:
    text = " ".join(word.text for word in words)
    plain = _unquoted(pattern)
    # `scripts/*` does not reach `scripts/../../elsewhere`.
    for folder in re.findall(r"\S*/(?=[^\s/]*\*)", plain):
        if any(word.text.startswith(folder) and "/../" in word.text[len(folder) - 1 :] + "/" for word in words):
            return False
    return matches_text(plain, text)


def restricts_command(pattern: str, words: Sequence[Word]) -> bool:
    """In any letter case, by any path to the program, and wherever the options stand."""
    plain = _unquoted(pattern).casefold()
    arguments = [word.text.casefold() for word in words[1:]]
    first, _, rest = plain.partition(" ")
    spellings = [
        (plain, words[0].text.casefold()),
        (f"{first.rpartition('/')[2]} {rest}".strip(), program_name(words[0])),
    ]
    if any(matches_text(each, " ".join([name, *arguments])) for each, name in spellings):
        return True
    wanted = rest.split()
    if wanted[-1:] != ["*"] or not fnmatchcase(program_name(words[0]), first.rpartition("/")[2]):
        return False
    if not _options(wanted) <= _options(arguments):
        return False
    operands = " ".join(word for word in wanted if not word.startswith("-"))
    for index, argument in enumerate(arguments):
        if matches_text(operands, " ".join(word for word in arguments[index:] if not word.startswith("-"))):
            return True
        if not argument.startswith("-") and not (index and arguments[index - 1].startswith("-")):
            break
    return False


def _options(words: Sequence[str]) -> set[str]:
    letters = {letter for word in words if re.fullmatch(r"-\w+", word) for letter in word[1:]}
    return letters | {
        word.partition("=")[0] for word in words if word.startswith("-") and not re.fullmatch(r"-\w+", word)
    }


def might_restrict_command(pattern: str, words: Sequence[Word]) -> bool:
    """Whether the rule could come to match, once the shell has expanded the words that are not literal."""
    if all(word.literal for word in words):
        return False
    first = _unquoted(pattern).casefold().partition(" ")[0].rpartition("/")[2]
    if not words[0].literal:
        return True
    if not fnmatchcase(program_name(words[0]), first):
        return False
    wanted = [word for word in _unquoted(pattern).casefold().split()[1:] if not word.startswith("-")]
    settled = len(words) > 1 and words[1].literal and not words[1].text.startswith("-")
    return not (settled and wanted and not fnmatchcase(words[1].text.casefold(), wanted[0]))


def matches_path(pattern: str, path: Path, reach: Reach, *, restricting: bool) -> bool:
    """gitignore patterns: `//` starts at the file system's root, `~/` at home, `/` at the project's root."""
    if pattern.startswith("//"):
        anchors = [(Path(path.anchor), pattern[1:])]
    elif pattern.startswith("~/"):
        anchors = [(reach.home, pattern[1:])]
    elif pattern.startswith("/"):
        # An expanded `${CLAUDE_SKILL_DIR}` is an absolute path with one slash.
        anchors = [(reach.root, pattern), (Path(path.anchor), pattern)]
    else:
        anchors = [
            (base, pattern.removeprefix(".") if pattern.startswith("./") else pattern)
            for base in {reach.project, reach.root if restricting else reach.project}
        ]
    for base, rest in anchors:
        fixed = re.match(r"(?:/[^/*?\[\\]+)*(?=/|$)", rest)
        if fixed and fixed[0] and (restricting or base == Path(path.anchor)):
            folder = real(base / fixed[0][1:])
            if path == folder and rest[fixed.end() :] in ("", "/", "/**"):
                return True
            if _matches_below(folder, rest[fixed.end() :] or "/**", path, restricting):
                return True
        if _matches_below(base, rest, path, restricting):
            return True
    return False


def _matches_below(base: Path, pattern: str, path: Path, fold: bool) -> bool:
    text, top = (os.fspath(each).casefold() if fold else os.fspath(each) for each in (path, base))
    if not Path(text).is_relative_to(top):
        return False
    expression = _gitignore(pattern.casefold() if fold else pattern)
    if expression is None:
        return fold
    return bool(expression.search(Path(text).relative_to(top).as_posix() + ("/" if path.is_dir() else "")))


@lru_cache(maxsize=512)
def _gitignore(pattern: str) -> re.Pattern[str] | None:
    from pathspec import GitIgnoreSpec

    try:
        compiled = GitIgnoreSpec.from_lines([re.sub(r"^[!#]", r"\\\g<0>", pattern)]).patterns
    except ValueError:
        return None
    expression: re.Pattern[str] | None = getattr(next(iter(compiled), None), "regex", None)
    return expression
