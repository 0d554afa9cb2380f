"""One shell word: the text that it stands for, and the quoting in force at each place in it."""

import glob
import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

Quoting = Literal["bare", "single", "double", "ansi", "heredoc", "quoted-heredoc", "comment", "expansion"]


class Stretch(NamedTuple):
    """A run of source text under one kind of quoting."""

    start: int
    end: int
    quoting: Quoting


class Word(NamedTuple):
    text: str
    """With quotes and escapes resolved. Expansions stay as written."""
    literal: bool
    """The program receives exactly `text`: there is no variable, substitution, glob, brace or tilde."""
    start: int
    end: int
    glob: str | None = None
    """The pattern, if it has wildcards. With other expansions besides, it is `/**`: anything might match."""


class Reading(NamedTuple):
    word: Word
    stretches: list[Stretch]
    sound: bool
    """False if bash would find something here that the parser did not: an operator, a substitution."""


_BARE = re.compile(
    r"""\\\n|\\(?P<escaped>.)|'(?P<single>[^']*)'|\$'(?P<ansi>(?:[^\\']|\\.)*+)'|(?P<quote>\$?")"""
    r"""|(?P<variable>\$(?:[A-Za-z_]\w*|[\d@*#?$!-]))|(?P<missed>\$[({\[]|[`' \t\n;&|<>()])"""
    r"""|(?P<bare>[^\\'"$` \t\n;&|<>()]+|.)""",
    re.DOTALL | re.ASCII,
)
_EXPANDING = r"|(?P<variable>\$(?:[A-Za-z_]\w*|[\d@*#?$!-]))|(?P<missed>\$[({\[]|`)"
_DOUBLE = re.compile(rf'\\\n|\\(?P<escaped>[$`"\\])|(?P<quote>"){_EXPANDING}|(?P<double>[^\\"$`]+|.)', re.S | re.A)
_HEREDOC = re.compile(rf"\\\n|\\(?P<escaped>[$`\\]){_EXPANDING}|(?P<heredoc>[^\\$`]+|.)", re.S | re.A)
_QUOTINGS: dict[str | None, Quoting] = {q: q for q in ("bare", "single", "double", "ansi", "heredoc")}

_ANSI_ESCAPE = re.compile(rb"\\(?:x([\da-fA-F]{1,2})|([0-7]{1,3})|(.))", re.DOTALL)
_ANSI_LETTERS = dict(zip(b"abeEfnrtv\\'\"?", b"\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_UNCERTAIN_ANSI = re.compile(r"\\[cuU]|\\x\{")
_GLOB = re.compile(r"[*?]|^[^\[]*+\[[^\]]*+\]")
_BRACES_OR_TILDE = re.compile(r"[^{]*+\{(?>.*?(?:,|\.\.))[^}]*+\}|~|\w+=(?:.*:)?~", re.DOTALL)


def read_word(source: str, start: int, end: int, expansions: Mapping[int, int], *, heredoc: bool = False) -> Reading:
    """`expansions` gives the end of each substitution that the parser found, by its start."""
    text, pattern, unquoted, stretches = [], [], [], []
    fixed = sound = True
    for kind, piece, span in _pieces(source, start, end, expansions, _HEREDOC if heredoc else _BARE):
        if kind == "ansi":
            fixed &= not _UNCERTAIN_ANSI.search(piece)
            piece = _resolve_escapes(piece)
        if kind in _QUOTINGS:
            stretches.append(Stretch(*span, _QUOTINGS[kind]))
        fixed &= kind not in ("variable", "missed")
        sound &= kind != "missed"
        text.append(piece)
        pattern.append(piece if kind == "bare" else glob.escape(piece))
        unquoted.append(piece if kind == "bare" else "%")
    active = "".join(unquoted)
    fixed &= not _BRACES_OR_TILDE.match(active)
    matches_files = bool(_GLOB.search(active))
    wildcards = ("".join(pattern) if fixed else "/**") if matches_files else None
    return Reading(Word("".join(text), fixed and not matches_files, start, end, wildcards), stretches, sound)


def _pieces(
    source: str, position: int, end: int, expansions: Mapping[int, int], mode: re.Pattern[str]
) -> Iterator[tuple[str, str, tuple[int, int]]]:
    while position < end:
        if position in expansions:
            start, position = position, expansions[position]
            yield "variable", source[start:position], (start, position)
            continue
        found = mode.match(source, position, end)
        assert found
        position = found.end()
        if found.lastgroup == "quote":
            mode = _BARE if mode is _DOUBLE else _DOUBLE
            yield "escaped", "", found.span()
        elif found.lastgroup:
            yield found.lastgroup, found[found.lastgroup], found.span(found.lastgroup)
    if mode is _DOUBLE:
        yield "missed", "", (end, end)


def _resolve_escapes(text: str) -> str:
    def resolve(escape: re.Match[bytes]) -> bytes:
        if escape[3]:
            return bytes([_ANSI_LETTERS[escape[3][0]]]) if escape[3][0] in _ANSI_LETTERS else escape[0]
        return bytes([int(escape[1], 16) if escape[1] else int(escape[2], 8) % 256])

    resolved = _ANSI_ESCAPE.sub(resolve, text.encode(errors="replace"))
    return resolved.partition(b"\0")[0].decode(errors="surrogateescape")
