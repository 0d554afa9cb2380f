"""What the user has agreed to rely on. Each agreement is tied to content, and lapses when that changes."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from deftly.diagnostics import BadFile
from deftly.files import StrPath, is_within, read_json, state_folder, unreadable, write_atomically
from deftly.skill import Skill
from deftly.skill.bundle import bundled_files

FORMAT_VERSION = 1
MAX_LINKED_FILES = 20_000
_LITTER = frozenset({".DS_Store", "Thumbs.db"})  # A file browser writes these when it only looks.


class Subject(NamedTuple):
    """Something that can be trusted: a folder or file for its content, or a link for where it leads."""

    path: str
    is_link: bool = False

    @classmethod
    def of(cls, skill: Skill) -> "Subject":
        """A plugin's skills share its scripts, so they are trusted together."""
        return cls.at(skill.origin.plugin_root or (skill.file if skill.is_command else skill.folder))

    @classmethod
    def at(cls, path: StrPath) -> "Subject":
        return cls(os.path.realpath(path))

    @property
    def key(self) -> str:
        return f"link:{self.path}" if self.is_link else self.path

    def digest(self) -> str:
        import hashlib

        def describe(path: Path) -> bytes:
            if self.is_link:
                return os.fsencode(os.path.realpath(path))
            target = os.fsencode(os.readlink(path)) if path.is_symlink() else b""
            if not path.is_file():
                return target
            with path.open("rb") as file:
                return target + b"\0" + hashlib.file_digest(file, "sha256").digest()

        top = Path(self.path)
        whole = hashlib.sha256()
        try:
            for path in _content(top) if top.is_dir() and not self.is_link else [top]:
                whole.update(os.fsencode(path.relative_to(top)) + b"\0" + hashlib.sha256(describe(path)).digest())
        except OSError as error:
            raise unreadable(error.filename or top, error) from error
        return whole.hexdigest()


def _content(top: Path) -> Iterator[Path]:
    """A folder's files, and those of the folders that it links to, where skills often keep the scripts they share."""
    folders, linked = [top], 0
    for folder in folders:
        for path in bundled_files(folder, keep=lambda name: name not in _LITTER):
            yield path
            linked += folder is not top
            if linked > MAX_LINKED_FILES:
                message = f"This link leads to over {MAX_LINKED_FILES:,} files, too many to trust. Link to fewer."
                raise BadFile("unreadable", str(folder), 1, message)
            if path.is_dir() and not any(is_within(path, seen) for seen in folders) and not is_within(top, path):
                folders.append(path)


class Trust:
    """Answers from the user's record as it stands now. With `assumed`, projects and given folders pass unasked."""

    def __init__(self, assumed: bool = False) -> None:
        self.assumed = assumed
        self.asked: dict[Subject, None] = {}
        """Every subject that has been asked about, in order: what `deftly trust` has to offer."""

    def covers(self, skill: Skill) -> bool:
        subject = Subject.of(skill)
        if skill.origin.scope != "personal":
            return self.allows(subject)
        # The user's own skills need no record. One that was installed has a record, and must still match it.
        return subject.key not in (record := _read()) or record[subject.key] == subject.digest()

    def allows(self, subject: Subject) -> bool:
        self.asked[subject] = None
        return self.assumed or ((digest := _read().get(subject.key)) is not None and digest == subject.digest())


def pending(subjects: Iterable[Subject]) -> dict[Subject, str]:
    """Those that are not trusted as they are now, each with the digest to grant."""
    record = _read()
    digests = {subject: subject.digest() for subject in subjects}
    return {subject: digest for subject, digest in digests.items() if record.get(subject.key) != digest}


def recorded(subjects: Iterable[Subject]) -> list[Subject]:
    record = _read()
    return [subject for subject in subjects if subject.key in record]


def grant(digests: dict[Subject, str]) -> None:
    """Takes digests, so that what is recorded is what the user was shown."""
    _change(lambda record: record | {subject.key: digest for subject, digest in digests.items()})


def revoke(subjects: Iterable[Subject]) -> None:
    """Leaves a record that nothing matches, so that a personal skill is not trusted by default either."""
    grant(dict.fromkeys(subjects, ""))


def forget(subjects: Iterable[Subject]) -> None:
    keys = {subject.key for subject in subjects}
    _change(lambda record: {key: digest for key, digest in record.items() if key not in keys})


def _file() -> Path:
    return state_folder() / "trust.json"


def _read() -> dict[str, str]:
    if not os.path.exists(_file()):
        return {}
    data = read_json(_file())
    if not isinstance(data, dict) or data.get("version") != FORMAT_VERSION or not isinstance(data.get("trusted"), dict):
        message = "This is not a trust record that this deftly can read. Upgrade deftly, or delete it and trust again."
        raise BadFile("trust-unreadable", str(_file()), 1, message)
    return data["trusted"]  # type: ignore[no-any-return]


def _change(change: Callable[[dict[str, str]], dict[str, str]]) -> None:
    import json

    from filelock import FileLock

    _file().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(_file().with_suffix(".lock")):
        record = {"version": FORMAT_VERSION, "trusted": change(_read())}
        write_atomically(_file(), json.dumps(record, indent=1).encode(), mode=0o600)
