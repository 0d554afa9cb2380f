"""Splitting what follows a skill's name into positions."""

import re

# A quote groups only where it opens a word or follows `=`, and only when a matching one follows.
# An apostrophe with a letter on both sides closes nothing, so that 'it's fine' stays one word.
_PIECE = re.compile(
    r"""
      (?P<gap>[ \t\r\n]+)
    | (?<![^ \t\r\n=])(?<!\\[ ])
      (?: "(?P<double>(?:\\"(?=[^"]*")|[^"])*+)"
        | '(?P<single>(?:[^']|(?<=\w)'(?=\w))*+)'
        | (?P<unclosed>["'].*) )
    | \\(?P<space>[ ])
    | (?P<text>[^ \t\r\n=\\]+|.)
    """,
    re.VERBOSE | re.DOTALL,
)


def split_arguments(text: str) -> list[str]:
    """Split on white space as a shell would, but with no operators, globs or comments."""
    words: list[list[str]] = []
    between_words = True
    for piece in _PIECE.finditer(text):
        kind = piece.lastgroup or "text"
        if kind != "gap":
            if between_words:
                words.append([])
            words[-1].append(piece[kind].replace('\\"', '"') if kind == "double" else piece[kind])
        between_words = kind == "gap"
    return ["".join(word) for word in words]
