"""A skill as an archive whose bytes depend on its content alone."""

import io
import re
import stat
import zipfile
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from deftly.check.lint import Options, lint_skill
from deftly.diagnostics import Diagnostic, Refusal
from deftly.files import is_within, read_text
from deftly.install.tree import File, Tree, check_paths, check_size, is_litter, read_file, write_tree
from deftly.skill.bundle import bundled_files

_CACHES = ("node_modules", ".venv", "venv", ".*cache", ".tox", ".idea", "*.pyc", "*.swp", "*~", "*.skill", ".git")
_SECRETS = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".git-credentials", ".ssh", ".aws"),
    *("id_rsa", "id_ecdsa", "id_ed25519", "*.pem", "*.key", "*.p12", "*.pfx", "*.keystore"),
    *("credentials", "credentials.json", "secrets.json", "secrets.y*ml", "secrets.toml", "token.json", "*.local.json"),
)
_TEMPLATES = (".example", ".sample", ".template")
_CREDENTIAL = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)+[A-Za-z0-9+/]{16}"
    rb"|\b(?:gh[pousr]_\w{36}|github_pat_\w{60}|AKIA[0-9A-Z]{16}\b|AIza[\w-]{35}|xox[abprs]-\d+-[\w-]{20}"
    rb"|sk-(?:ant-|proj-)[\w-]{32}|sk[-_](?:live_)?[A-Za-z0-9]{24})"
)
_PLACEHOLDER = re.compile(rb"example|your|x{6}|0{8}", re.IGNORECASE)


class Packed(NamedTuple):
    archive: bytes | None
    """None if lint found fault, or a file that must ship holds a credential."""
    files: list[str]
    diagnostics: list[Diagnostic]


def pack(folder: Path, options: Options, target: Path) -> Packed:
    """What is linted is what ships, so a link to a file that was left out is caught."""
    tree, diagnostics = _contents(folder, target)
    check_paths(tree, folder.name)
    with TemporaryDirectory(prefix="deftly-") as scratch:
        copy = Path(scratch, folder.name)
        write_tree(tree, copy)
        found = lint_skill(copy, options)
    diagnostics += (each._replace(path=each.path.replace(str(copy), str(folder), 1)) for each in found)
    passes = all(each.severity == "info" for each in diagnostics)
    return Packed(_zipped(tree, folder.name) if passes else None, sorted(tree), diagnostics)


def _contents(folder: Path, target: Path) -> tuple[Tree, list[Diagnostic]]:
    ignore_file = folder / ".gitignore"
    ignored = GitIgnoreSpec.from_lines(read_text(ignore_file).splitlines() if ignore_file.is_file() else [])
    left_out: dict[Path, str] = {}
    paths = {}
    for path in bundled_files(folder):
        if is_within(path, target):  # The last archive, when it is written into the skill.
            continue
        name = path.relative_to(folder).as_posix()
        if path.is_symlink() and not (is_within(path, folder) and path.is_file()):
            reason = _reason_to_leave(name, ignored)
            if not reason:
                raise Refusal(f"{path} links to a folder, or out of the skill. Put a copy in its place.")
        else:
            real = path.resolve().relative_to(folder.resolve()).as_posix() if path.is_symlink() else name
            reason = _reason_to_leave(name, ignored) or _reason_to_leave(real, ignored)
        if reason:
            left_out[folder / reason[0]] = reason[1]
        else:
            paths[name] = path
    check_size(folder.name, (path.stat().st_size for path in paths.values()))

    tree: Tree = {}
    diagnostics = []
    for name, path in paths.items():
        file = read_file(path.resolve())
        secret = next((found for found in _CREDENTIAL.finditer(file.data) if not _PLACEHOLDER.search(found[0])), None)
        if secret and not file.data[: secret.start()].strip():
            left_out[path] = "a secret"
            continue
        if secret:
            line = file.data.count(b"\n", 0, secret.start()) + 1
            message = "This looks like a real credential. Remove it, and have the skill read it from a variable."
            diagnostics.append(Diagnostic("credential", "error", str(path), line, message))
        # Windows keeps no mode, so the first line decides what is a program.
        tree[name] = File(file.data, "program" if file.data.startswith((b"#!", b"\x7fELF")) else "file")
    notes = [Diagnostic("left-out", "info", str(path), 1, f"Left out, as {why}.") for path, why in left_out.items()]
    return tree, notes + diagnostics


def _reason_to_leave(name: str, ignored: GitIgnoreSpec) -> tuple[str, str] | None:
    """The file or the folder above it that stays out, and why."""
    parts = name.split("/")
    for depth, part in enumerate(parts, 1):
        if is_litter(part) or any(fnmatch(part, pattern) for pattern in _CACHES):
            return "/".join(parts[:depth]), "a cache"
        if not part.endswith(_TEMPLATES) and any(fnmatch(part.lower(), pattern) for pattern in _SECRETS):
            return "/".join(parts[:depth]), "a secret"
    return (name, ".gitignore says") if ignored.match_file(name) else None


def _zipped(tree: Tree, name: str) -> bytes:
    buffer = io.BytesIO()
    # Stored, because builds of zlib do not all compress alike.
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_STORED) as archive:
        for path in sorted(tree):
            member = zipfile.ZipInfo(f"{name}/{path}", date_time=(1980, 1, 1, 0, 0, 0))
            member.create_system = 3  # Unix, so that the mode is honoured.
            member.external_attr = (stat.S_IFREG | (0o755 if tree[path].kind == "program" else 0o644)) << 16
            archive.writestr(member, tree[path].data)
    return buffer.getvalue()
