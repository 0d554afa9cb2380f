"""Where skills come from: what the user types, and the skills found there."""

import os
import posixpath
import re
import stat
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple, Protocol

from deftly.diagnostics import BadFile, DeftlyError, Refusal
from deftly.files import decode
from deftly.install.git import Commit, without_secrets
from deftly.install.tree import File, Tree, check_paths, check_size, is_litter, parents, read_file
from deftly.skill.bundle import bundled_files
from deftly.skill.document import parse_document

MAX_SOURCE_BYTES = 1_000_000_000
_LONGEST_LINK = 500

Kind = Literal["git", "folder", "archive"]

_SHORTHAND = re.compile(r"(?:github:)?(?P<repository>\w[\w-]*/[\w.-]+)(?:/(?P<path>[^@]+))?(?:@(?P<ref>.+))?")
_WEB_PAGE = re.compile(r"(?P<url>https?://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/(?P<ref>[^/]+)/?(?P<path>.*)")
_GIT_ADDRESS = re.compile(r"[a-z][a-z+]*://.+|(?:[\w.-]+@)?\w[\w.-]+:[^:].*")
_ARCHIVES = (".zip", ".skill")
# In a working folder. Copied into a project, one would leak with the next commit and the other would not work.
_LOCAL = frozenset({".env", ".env.local", ".venv"})


class Source(NamedTuple):
    kind: Kind
    location: str
    ref: str | None = None
    path: str = ""
    """The subfolder to look in."""

    def __str__(self) -> str:
        return without_secrets(self.location)


def parse_source(text: str, ref: str | None = None, path: str | None = None) -> Source:
    """`ref` and `path` win over what the text says, which may end in `#ref` or `#ref:subfolder`."""
    text = os.path.expanduser(text)
    address, _, fragment = (text, "", "") if os.path.exists(text) else text.partition("#")
    typed_ref, _, typed_path = fragment.partition(":")
    kind: Kind = "git"
    if os.path.exists(address):
        address = os.path.abspath(os.path.dirname(address) if _is_skill_file(Path(address).name) else address)
        if os.path.isfile(address):
            kind = "archive"
        elif not (ref or typed_ref or all(os.path.exists(Path(address, part)) for part in ("HEAD", "objects"))):
            kind = "folder"
        elif not any(os.path.exists(Path(address, part)) for part in (".git", "HEAD")):
            raise DeftlyError(f"{address} is not the top of a git repository, as a ref needs. Give that, and --path.")
    elif address.lower().endswith(_ARCHIVES) and not _SHORTHAND.fullmatch(address):
        raise DeftlyError(f"{without_secrets(address)} is not a file here. Download the archive, then add that file.")
    elif found := _SHORTHAND.fullmatch(address.rstrip("/")) or _WEB_PAGE.fullmatch(address):
        address = found.groupdict().get("url") or f"https://github.com/{found['repository'].removesuffix('.git')}.git"
        typed_ref, typed_path = typed_ref or found["ref"] or "", typed_path or found["path"] or ""
    elif not _GIT_ADDRESS.fullmatch(address):
        raise DeftlyError(f"{address} does not exist. Give owner/repo, a git URL, a folder, or a .zip or .skill file.")
    folder = posixpath.normpath((path or typed_path).replace("\\", "/").strip("/"))
    if _is_skill_file(posixpath.basename(folder)):
        folder = posixpath.dirname(folder)
    return Source(kind, address.removeprefix("git+"), ref or typed_ref or None, "" if folder == "." else folder)


class Contents(Protocol):
    sizes: dict[str, int]

    def read(self, paths: Sequence[str]) -> dict[str, File]: ...


class Fetched:
    """A source, open for reading."""

    def __init__(self, source: Source, contents: Contents) -> None:
        self.source, self._contents = source, contents
        self.commit = contents.id if isinstance(contents, Commit) else None
        self.submodules = contents.submodules if isinstance(contents, Commit) else []
        self.left_out = contents.left_out if isinstance(contents, _Folder) else []
        self._paths = [path for path in contents.sizes if not is_litter(path)]

    def skill_folders(self) -> list[str]:
        """The outermost folders that hold a SKILL.md: shallow ones first, those in dot folders last."""
        folders = {
            posixpath.dirname(path)
            for path in self._paths
            if _is_skill_file(posixpath.basename(path))
            and self.source.path in parents(path)
            and "node_modules" not in path.split("/")
        }
        outermost = [folder for folder in folders if not folder or folders.isdisjoint(parents(folder))]
        return sorted(outermost, key=lambda folder: (folder.startswith("."), folder.count("/"), folder))

    def aliases(self, folders: Collection[str]) -> set[str]:
        """Those whose SKILL.md only links to a file elsewhere in the source, as repositories make for other agents."""
        sizes = self._contents.sizes
        short = [path for folder in folders if 0 < sizes.get(path := f"{folder}/SKILL.md", 0) < _LONGEST_LINK]
        aliases = set()
        for path, file in (self._contents.read(short) if short else {}).items():
            folder = posixpath.dirname(path)
            target = posixpath.normpath(posixpath.join(folder, file.data.decode(errors="replace")))
            is_inside = target.partition("/")[0] not in ("", "..")
            if file.kind == "link" and is_inside and folder not in parents(target):
                aliases.add(folder)
        return aliases

    def name_of(self, folder: str) -> str:
        """A skill at the very top has no folder of its own to name it, so its header does, or else the source."""
        if folder:
            return posixpath.basename(folder)
        stem = re.split(r"[/\\:]", self.source.location.rstrip("/"))[-1]
        if self.source.kind == "folder":
            return stem
        file = min(filter(_is_skill_file, self._paths))
        with suppress(BadFile):
            name = parse_document(decode(self._contents.read([file])[file].data, file), file).get("name")
            if re.fullmatch(r"\w[\w.-]*", name):
                return name
        return re.sub(r"\.(git|zip|skill)$", "", stem)

    def trees(self, folders: Collection[str]) -> dict[str, Tree]:
        """The files of each folder; none for one that the source lacks."""
        members: dict[str, list[str]] = {folder: [] for folder in folders}
        for path in self._paths:
            for parent in filter(members.__contains__, parents(path)):
                members[parent].append(path)
        sizes = self._contents.sizes
        for folder, paths in members.items():
            check_paths(paths, str(self.source))
            check_size(folder or str(self.source), (sizes[path] for path in paths))
        wanted = [path for paths in members.values() for path in paths]
        if sum(sizes[path] for path in wanted) > MAX_SOURCE_BYTES:
            raise Refusal(f"The skills in {self.source} pass {MAX_SOURCE_BYTES:,} bytes. Choose fewer with --skill.")
        files = self._contents.read(wanted)
        return {
            folder: {path.removeprefix(f"{folder}/"): files[path] for path in paths}
            for folder, paths in members.items()
        }


@contextmanager
def fetch(source: Source) -> Iterator[Fetched]:
    if source.kind == "git":
        with TemporaryDirectory(prefix="deftly-", ignore_cleanup_errors=True) as scratch:
            yield Fetched(source, Commit(source.location, source.ref, Path(scratch)))
    elif not os.path.exists(source.location):
        raise DeftlyError(f"{source} does not exist. Put it back, or add the skill again from where it is now.")
    elif source.kind == "folder":
        yield Fetched(source, _Folder(Path(source.location)))
    else:
        try:
            with closing(_Archive(source.location)) as archive:
                yield Fetched(source, archive)
        except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeDecodeError, NotImplementedError) as error:
            raise DeftlyError(f"{source} is not a sound .zip or .skill archive: {error}. Get it again.") from error


class _Folder:
    def __init__(self, top: Path) -> None:
        self._top = top
        # In a worktree or a submodule, .git is a file.
        paths = {path.relative_to(top).as_posix(): path for path in bundled_files(top, lambda name: name != ".git")}
        local = {name: _local_part(name) for name in paths}
        self.left_out = sorted(set(filter(None, local.values())))
        self.sizes = {name: path.lstat().st_size for name, path in paths.items() if not local[name]}

    def read(self, paths: Sequence[str]) -> dict[str, File]:
        return {path: read_file(self._top / path) for path in paths}


class _Archive:
    def __init__(self, location: str) -> None:
        self._zip = zipfile.ZipFile(location)
        # Some Windows tools write backslashes, and a zipped checkout brings its .git along.
        named = {member.filename.replace("\\", "/").removeprefix("./"): member for member in self._zip.infolist()}
        self._members = {
            name: member for name, member in named.items() if name[-1:] not in "/" and ".git" not in name.split("/")
        }
        check_paths(self._members, location)
        self.sizes = {name: member.file_size for name, member in self._members.items()}

    def read(self, paths: Sequence[str]) -> dict[str, File]:
        return {path: self._file(self._members[path]) for path in paths}

    def close(self) -> None:
        self._zip.close()

    def _file(self, member: zipfile.ZipInfo) -> File:
        # Only deflate can be stopped at the declared size, which is the one that the limits were checked against.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refusal(f"{member.filename} is encrypted or oddly compressed. Unpack the archive and add its folder.")
        with self._zip.open(member) as stream:
            data = stream.read(member.file_size + 1)
        mode = member.external_attr >> 16
        return File(data, "link" if stat.S_ISLNK(mode) else "program" if mode & 0o100 else "file")


def _local_part(path: str) -> str | None:
    return next((part for part in (*parents(path), path) if posixpath.basename(part) in _LOCAL), None)


def _is_skill_file(name: str) -> bool:
    return name.lower() == "skill.md"
