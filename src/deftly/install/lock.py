"""The lock file: what was installed, from where, and what it must hash to. It may be a stranger's."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple, get_args

from deftly.diagnostics import BadFile
from deftly.files import read_json
from deftly.install.git import COMMIT, without_secrets
from deftly.install.sources import Kind, Source

FORMAT_VERSION = 1

_NAME = re.compile(r"(?![.\s-])[^/\\:*?\"<>|]{1,200}(?<![.\s])")
_HASH = re.compile(r"sha256:[0-9a-f]{64}")
_REF = re.compile(r"[^\s:+^*-][^\s:^*]*")
_REPAIR = "It was left untouched. Repair it, or restore it from version control."


class Pin(NamedTuple):
    kind: Kind
    source: str
    ref: str | None
    """What `update` follows; None for the default branch."""
    path: str
    commit: str | None
    hash: str

    @classmethod
    def of(cls, source: Source, folder: str, commit: str | None, content_hash: str, base: Path) -> "Pin":
        """A source inside `base` is recorded from there, so that the lock works in every clone."""
        location = Path(source.location)
        inside = location.is_absolute() and location.is_relative_to(base)
        where = f"./{location.relative_to(base).as_posix()}" if inside else without_secrets(source.location)
        return cls(source.kind, where, source.ref, folder, commit, content_hash)

    def source_at(self, ref: str | None, base: Path) -> Source:
        return Source(self.kind, os.path.normpath(base / self.source) if self.source[:2] == "./" else self.source, ref)


Lock = dict[str, Pin]


def is_safe_name(name: str) -> bool:
    """One folder name, and the same one on every platform."""
    return name.isprintable() and bool(_NAME.fullmatch(name))


def read_lock(path: Path) -> Lock:
    if not os.path.lexists(path):
        return {}
    try:
        data = read_json(path)
    except BadFile as error:
        found = error.diagnostic
        conflicted = found.code == "invalid-json" and b"\n<<<<<<< " in b"\n" + path.read_bytes()
        cause = "The lock has a merge conflict." if conflicted else found.message
        raise BadFile("damaged-lock", found.path, found.line, f"{cause} {_REPAIR}") from error
    if not isinstance(data, dict) or type(data.get("version")) is not int or not isinstance(data.get("skills"), dict):
        raise BadFile("damaged-lock", str(path), 1, f"The lock needs a `version` and `skills`. {_REPAIR}")
    if data["version"] != FORMAT_VERSION:
        message = f"The lock has version {data['version']}, and this deftly reads {FORMAT_VERSION}. Upgrade deftly."
        raise BadFile("damaged-lock", str(path), 1, message)
    for name, entry in data["skills"].items():
        if field := _bad_field(name, entry):
            raise BadFile("damaged-lock", str(path), 1, f"The {field} of {name!r} is missing or invalid. {_REPAIR}")
    return {name: Pin._make(map(entry.get, Pin._fields)) for name, entry in data["skills"].items()}


def lock_text(lock: Lock) -> str:
    skills = {name: lock[name]._asdict() for name in sorted(lock)}
    return json.dumps({"version": FORMAT_VERSION, "skills": skills}, indent=2, ensure_ascii=False) + "\n"


def _bad_field(name: str, entry: Any) -> str | None:
    if not isinstance(entry, dict):
        return "entry"

    def fits(key: str, pattern: re.Pattern[str]) -> bool:
        return isinstance(entry.get(key), str) and bool(pattern.fullmatch(entry[key]))

    checks = {
        "name": is_safe_name(name),
        "kind": entry.get("kind") in get_args(Kind),
        "source": fits("source", re.compile(r"[^-\0][^\0]*")),
        "ref": entry.get("ref") is None or fits("ref", _REF),
        "path": isinstance(entry.get("path"), str),
        "commit": fits("commit", COMMIT) if entry.get("kind") == "git" else entry.get("commit") is None,
        "hash": fits("hash", _HASH),
    }
    return next((field for field, holds in checks.items() if not holds), None)
