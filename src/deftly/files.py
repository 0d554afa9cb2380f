"""Reading users' files, and where and how deftly keeps its own."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

import webencodings

from deftly.diagnostics import BadFile

StrPath = str | os.PathLike[str]

MAX_FILE_BYTES = 1_000_000
MAX_JSON_BYTES = 64_000_000

# Without O_NONBLOCK, opening a named pipe waits for a writer for ever.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def read_bytes(path: StrPath, limit: int = MAX_FILE_BYTES, *, status: os.stat_result | None = None) -> bytes:
    """The content of a regular file of at most `limit` bytes. `status` saves a call, if it was only just taken."""
    try:
        descriptor = os.open(path, _READ_FLAGS)
        try:
            status = status or os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise BadFile("not-a-file", str(path), 1, "This is not a regular file. Replace it with a text file.")
            if status.st_size > limit:
                message = f"The file has {status.st_size:,} bytes and the limit is {limit:,}. Split or shorten it."
                raise BadFile("file-too-large", str(path), 1, message)
            return os.read(descriptor, status.st_size)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: StrPath, error: OSError) -> BadFile:
    remedy = "Check its permissions" if isinstance(error, PermissionError) else "Check the path and any link in it"
    return BadFile("unreadable", str(path), 1, f"Cannot read this: {error.strerror}. {remedy}.")


def decode(data: bytes, path: StrPath) -> str:
    """Text with LF line ends, from UTF-8 or from the encoding that a byte order mark names."""
    try:
        text = webencodings.decode(data, webencodings.UTF8, errors="strict")[0]
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadFile("not-utf8", str(path), line, "The file is not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text[:512]:
        raise BadFile("not-utf8", str(path), 1, "The file is binary, or UTF-16 with no mark. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: StrPath, limit: int = MAX_FILE_BYTES) -> str:
    return decode(read_bytes(path, limit), path)


def read_json(path: StrPath, limit: int = MAX_JSON_BYTES) -> Any:
    import json

    try:
        return json.loads(read_text(path, limit))
    except json.JSONDecodeError as error:
        message = f"This is not valid JSON, at column {error.colno}. {_json_slip(error.doc, error.pos) or error.msg}."
        raise BadFile("invalid-json", str(path), error.lineno, message) from error
    except (RecursionError, ValueError) as error:
        message = "This JSON is nested too deeply or holds an enormous number. Simplify it."
        raise BadFile("invalid-json", str(path), 1, message) from error


def _json_slip(text: str, position: int) -> str | None:
    """The slips that people make when typing JSON, which the parser names only by what it expected instead."""
    rest = text[position:]
    # Python 3.13 points at a trailing comma; earlier versions point past it.
    if (text[:position].rstrip()[-1:] + rest.lstrip()[:1] in (",]", ",}")) or re.match(r",\s*[]}]", rest):
        return "Remove the comma after the last item"
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments: remove it"
    if rest.startswith(tuple("'“”‘’，：")):
        return 'Use plain " , and : there'
    return None


def write_atomically(path: StrPath, data: bytes, mode: int = 0o666) -> None:
    """Replace a file so that readers, and a kill at any point, find the old content or the new."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
        if target.exists():
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    except OSError as error:  # It names the draft, which means nothing to the user.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def is_within(path: StrPath, folder: StrPath) -> bool:
    """Whether `path` is `folder` or lies inside it, once links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def cache_folder() -> Path:
    """Holds what can be rebuilt."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "deftly"


def state_folder() -> Path:
    """Holds what cannot be rebuilt: trust, use, traces."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "deftly"


def claude_folder() -> Path:
    """Claude Code's personal folder."""
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
