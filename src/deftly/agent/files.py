"""Read, Write and Edit. Each is given an absolute path that the permission rules have passed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import webencodings

from deftly.agent import prompts
from deftly.diagnostics import BadFile, Refusal
from deftly.files import decode, read_bytes, read_text, write_atomically
from deftly.text import counted, shorten

MAX_BYTES = 64_000_000
MAX_LINES = 2_000
MAX_CHARS = 60_000


def read(given: Mapping[str, Any]) -> str:
    path = Path(given["file_path"])
    if path.is_dir():
        raise Refusal(f"{path} is a folder. List it with Glob.")
    try:
        lines = read_text(path, MAX_BYTES).removesuffix("\n").split("\n")
    except BadFile as error:
        # The usual remedy, to save it as UTF-8, would have a model convert the user's file.
        if error.diagnostic.code != "not-utf8":
            raise
        raise Refusal(f"{path} is not UTF-8 text, and Read shows nothing else. Examine it with a command.") from error
    if lines == [""]:
        return prompts.EMPTY_FILE
    first = max(given.get("offset", 1), 1)
    if first > len(lines):
        raise Refusal(f"{path} has only {counted(len(lines), 'line')}.")
    shown: list[str] = []
    room = MAX_CHARS
    for number, line in enumerate(lines[first - 1 : first - 1 + max(given.get("limit", MAX_LINES), 1)], first):
        if shown and len(line) > room:
            break
        cut = prompts.LINE_CUT.format(chars=len(line)) if len(line) > MAX_CHARS else ""
        shown.append(f"{number}\t{shorten(line, MAX_CHARS)}{cut}")
        room -= len(shown[-1])
    if (following := first + len(shown)) <= len(lines):
        shown.append(prompts.MORE_LINES.format(total=len(lines), following=following))
    return "\n".join(shown)


def write(given: Mapping[str, Any]) -> str:
    path = Path(given["file_path"])
    if (existed := path.exists()) and not path.is_file():
        raise Refusal(f"{path} is not a regular file. Choose another path.")
    write_atomically(path, given["content"].encode())
    return f"{'Replaced' if existed else 'Created'} {path}."


def edit(given: Mapping[str, Any]) -> str:
    """The file keeps its encoding, its byte order mark and its line ends."""
    path, old, new = Path(given["file_path"]), given["old_string"], given["new_string"]
    if not old:
        raise Refusal("`old_string` is empty. To create a file, use Write.")
    data = read_bytes(path, MAX_BYTES)
    decode(data, path)  # Refuses what is not text.
    codec = webencodings.decode(data, webencodings.UTF8)[1].name
    text = data.decode(codec)
    if "\r\n" in text and ("\n" not in old or old not in text):
        old, new = (each.replace("\r\n", "\n").replace("\n", "\r\n") for each in (old, new))
    if not (found := text.count(old)):
        raise Refusal(f"`old_string` is not in {path}. Read the file and copy the text exactly.")
    if found > 1 and not given.get("replace_all"):
        raise Refusal(f"`old_string` occurs {found} times in {path}. Give more of its context, or set `replace_all`.")
    write_atomically(path, text.replace(old, new).encode(codec))
    return f"Made {counted(found, 'replacement')} in {path}."
