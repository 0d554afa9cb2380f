"""A conversation's events on disk, one JSON object a line, written as they happen and readable only by the user."""

import dataclasses
import json
import os
import re
import time
import types
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from deftly.agent import events as run_events
from deftly.agent.events import Started, Streamed
from deftly.conversation import events as conversation_events
from deftly.conversation.events import Event, unwrapped
from deftly.diagnostics import BadFile, DeftlyError, Diagnostic, Refusal
from deftly.files import StrPath, state_folder, unreadable

FORMAT_VERSION = 1

_EVENTS = {
    name: kind
    for module in (conversation_events, run_events)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Event)
}
_KEY_VARIABLE = re.compile(r".*(?:API_KEY|AUTH_TOKEN)")
_KEY_SHAPE = r"(?<![\w-])sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{32,})"
_SHORTEST_KEY = 8


class Record(NamedTuple):
    time: float
    forks: tuple[str, ...]
    """The skills whose forks it happened in, outermost first."""
    event: Event

    def as_json(self) -> dict[str, Any]:
        head = {"version": FORMAT_VERSION, "time": self.time, "type": type(self.event).__name__}
        return {**head, **({"forks": list(self.forks)} if self.forks else {}), **_plain(self.event)}


class Trace(NamedTuple):
    path: Path
    records: list[Record]
    diagnostics: list[Diagnostic]

    @property
    def id(self) -> str:
        return self.path.stem

    @property
    def events(self) -> list[Event]:
        """Those of the conversation itself, without its forks'."""
        return [record.event for record in self.records if not record.forks]

    @property
    def started(self) -> Started | None:
        """The latest start, since resuming may change the model."""
        return next((event for event in reversed(self.events) if isinstance(event, Started)), None)


class TraceWriter:
    """An event handler. It holds a lock, because two runs that wrote to one trace would leave neither resumable."""

    def __init__(self, path: Path, secrets: Iterable[str] = ()) -> None:
        from filelock import FileLock, Timeout

        self.path = path
        keys = {*secrets, *(value.strip() for name, value in os.environ.items() if _KEY_VARIABLE.fullmatch(name))}
        literals = [re.escape(key) for key in sorted(keys, key=len, reverse=True) if len(key) >= _SHORTEST_KEY]
        self._secret = re.compile("|".join([*literals, _KEY_SHAPE]))
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._lock = FileLock(path.with_suffix(".lock"), timeout=0, mode=0o600, thread_local=False)
            self._lock.acquire()
            self._file = open(path, "ab+", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        except Timeout:
            raise Refusal(f"The conversation {path.stem} is open in another deftly. Close that one first.") from None
        except OSError as error:
            remedy = "Set XDG_STATE_HOME to a folder that you can write to, or pass --no-trace."
            raise DeftlyError(f"Cannot save a trace in {path.parent}: {error.strerror}. {remedy}") from error
        if self._file.seek(0, os.SEEK_END):
            self._file.seek(-1, os.SEEK_END)
            if self._file.read(1) != b"\n":  # A kill tore the last line.
                self._file.write(b"\n")

    def __call__(self, event: Event) -> None:
        forks, inner = unwrapped(event)
        if not isinstance(inner, Streamed):
            record = self._redacted(Record(round(time.time(), 3), forks, inner).as_json())
            self._file.write(json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")

    def close(self) -> None:
        if self._file.closed:
            return
        unused = not self._file.tell()
        self._file.close()
        with suppress(OSError):
            if unused:
                self.path.unlink()
            os.unlink(self._lock.lock_file)
        self._lock.release()

    def _redacted(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._redacted(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self._redacted, value))
        return self._secret.sub("[key]", value) if isinstance(value, str) else value


def traces_folder() -> Path:
    return state_folder() / "traces"


def trace_files() -> list[Path]:
    """The most recently used first."""
    return sorted(traces_folder().glob("*.jsonl"), key=os.path.getmtime, reverse=True)


def read_trace(path: StrPath, only: Iterable[type[Event]] = ()) -> Trace:
    """A damaged line costs only itself. `only` skips the parsing of other kinds of event."""
    marks = [f'"type": "{kind.__name__}"'.encode() for kind in only]
    records, diagnostics = [], []
    for number, line in _lines(path):
        if marks and not any(mark in line[:100] for mark in marks):
            continue
        try:
            data = json.loads(line)
            if data["version"] != FORMAT_VERSION:
                message = (
                    f"This trace has format {data['version']}, not {FORMAT_VERSION}. Use the deftly that wrote it."
                )
                raise BadFile("trace-version", str(path), number, message)
            forks = _typed(tuple[str, ...], data.get("forks", []))
            records.append(Record(float(data["time"]), forks, _typed(_EVENTS[data["type"]], data)))
        except (ValueError, KeyError, TypeError, RecursionError):
            message = "This line is damaged, as a kill can leave one. It is skipped; nothing needs doing."
            diagnostics.append(Diagnostic("trace-damaged", "warning", str(path), number, message))
    return Trace(Path(path), records, diagnostics)


def find_trace(name: str, project: Path) -> Trace:
    """By path, by the start of an id, or with "last" the project's latest."""
    if name == "last":
        found = [next((path for path in trace_files() if _project_of(path) == str(project)), None)]
        missing = "No conversation has been saved in this folder. Start one with `deftly run` or `deftly chat`."
    else:
        found = [Path(name)] if os.path.isfile(name) else [p for p in trace_files() if p.stem.startswith(name)]
        missing = f"{len(found) or 'No'} conversations fit {name}. `deftly trace --list` shows their ids."
    if len(found) != 1 or found[0] is None:
        raise Refusal(missing)
    if not (trace := read_trace(found[0])).started:
        raise BadFile("not-a-trace", str(found[0]), 1, "This is not a trace. `deftly trace --list` shows them.")
    return trace


def _project_of(path: Path) -> str | None:
    try:
        return str(json.loads(next(_lines(path))[1])["project"])
    except (BadFile, StopIteration, ValueError, KeyError, TypeError):
        return None


def _lines(path: StrPath) -> Iterator[tuple[int, bytes]]:
    try:
        with open(path, "rb") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())
    except OSError as error:
        raise unreadable(path, error) from error


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) or hasattr(value, "_asdict"):
        return {name: _plain(getattr(value, name)) for name in _fields(value.__class__)}
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def _typed(kind: Any, value: Any) -> Any:
    """The reverse of `_plain`, led by the annotations. Raises `TypeError` for a value of another shape."""
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _typed(arguments[0], value)
    if origin is tuple:
        return tuple(_typed(arguments[0], item) for item in _typed(list, value))
    if dataclasses.is_dataclass(kind) or hasattr(kind, "_asdict"):
        given = _typed(dict, value)
        return origin(**{name: _typed(inner, given[name]) for name, inner in _fields(origin).items() if name in given})
    if not (value in arguments if origin is Literal else isinstance(value, int | float if kind is float else origin)):
        raise TypeError(kind)
    return value


@cache
def _fields(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)
