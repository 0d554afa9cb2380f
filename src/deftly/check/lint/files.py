"""The files that a body points to, and the files that come with it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from deftly.check.lint.reading import without_place
from deftly.check.lint.rule import ADVICE, MENTION, Finding, Group
from deftly.check.lint.source import Source
from deftly.diagnostics import BadFile
from deftly.files import read_json, read_text
from deftly.skill.sidecar import SIDECAR
from deftly.skill.triggers import eval_files

FILES = Group("Bundled files")

_LINK = re.compile(
    r"\]\((?!https?:|#)(?:<(?P<angled>[^<>\n]+)>|(?P<plain>(?:[^\s()<>]|\([^\s()]*\))++))"
    r"(?:[ ]+[\"'][^\n]{0,200}?[\"'])?\)"
)
_DEFINITION = re.compile(r"\n\[[^\]\n^]+\]:[ ]+(?P<plain>\S+)[ ]*(?=\n|\Z)")
_OWN_PATH = re.compile(r"\$\{CLAUDE_SKILL_DIR\}[\"']?/(?P<plain>[\w./-]{0,250}\w)(?![\w./-]{0,250}[<{$*\[])")
# Not the end of a longer path, and not the text of a link.
_REFERENCE = re.compile(
    r"(?P<plain>reference(?<![a-zA-Z_-].{9})(?<![^.]/.{9})(?<!\.\./.{9})s?/[\w./-]{1,250}\.md)(?![a-z]|`?\])"
)
# The pattern, where a match counts, and whether it is a link, which is never just an example.
_POINTERS = (
    (_LINK, ("prose",), True),
    (_DEFINITION, ("prose",), True),
    (_REFERENCE, ("prose", "span"), False),
    (_OWN_PATH, ("prose", "span", "fence"), False),
)
_NOT_NEEDED = re.compile(
    r"examples?\**[:：]|e\.g\.|for example|such as|例如|比如|(?:create|write|save|generate|mkdir|touch|创建|写入|保存)"
    r"[^.。]{0,30}$|(?:>|-o|--out\w*)[ =]*\S*$"
)
_NOT_RELATIVE = re.compile(r"[a-zA-Z][\w+.-]*:|[/#~@]|www\.|[\w-]+\.(?:com|org|io|net|dev|ai)\b")
_STAND_IN = re.compile(r"[{}$*|\[\]…]|\.\.\.|path/to/|\b(?:xxx|XXX|NNN|YYYY)")
_LOOKS_LIKE_A_FILE = re.compile(r"\.[A-Za-z]\w{0,7}$|/$")
_PROJECT = re.compile(r"(.*)[/\\]\.(?:claude|agents)[/\\]")
# What may stand before the name of a module that is imported, or of a topic in an index, which have no suffix.
_BEFORE_A_STEM = ("`", "'", '"', "/", ".", "import ", "from ")
_AFTER_A_STEM = re.compile(r"(?![\w-]|\.[a-z])")
# `assets/`, `assets/*.png`, `assets/{name}.md` or `"assets"`, but not `assets/logo.png`.
_AFTER_A_FOLDER = re.compile(r"""/(?:[\w.-]*[<{$*\[]|(?![\w.-]*\w))|["'`]""")

# Files that are there for people or for tools, which find them by name.
_CONVENTIONAL = re.compile(
    r"""(?ix) (?:^|/)(?: \. | __ | (?:licen[cs]e|notice|copying|readme|changelog|contributing|authors|skill)\b
                      | (?:requirements[\w-]*\.txt|package(?:-lock)?\.json|pyproject\.toml|tsconfig\.json|[\w-]+\.lock)$
                      | (?:tests?|node_modules)/ | test_ | _?meta(?:data)?\.json$ )
            | ^evals/ | \.(?:test|spec)\.\w+$ | _test\.\w+$"""
)
_MAX_FILES = 1_000


@FILES.rule(ADVICE)
def missing_file(source: Source) -> Iterator[Finding]:
    """The body points to a file that is not there.

    Checked: relative Markdown links outside code, paths that start with `${CLAUDE_SKILL_DIR}`, and
    `references/….md` outside fences. A project skill's link may also be relative to its project.
    """
    body, folder = source.body, os.path.dirname(source.skill.file)
    settled = set()
    for pattern, kinds, is_link in _POINTERS[-1:] if source.skill.is_command else _POINTERS:
        for found in pattern.finditer(body):
            start, end = found.span(found.lastgroup or 0)
            if not (path := _local_path(body[start:end])) or path in settled:
                continue
            if _exists(path, folder):
                settled.add(path)
            elif source.kind_at(start) in kinds and (is_link or not _is_not_needed(body, start)):
                settled.add(path)
                yield Finding(source.in_body(start, end), f"`{path}` does not exist.", _remedy(path, source.bundle))


def _is_not_needed(body: str, offset: int) -> bool:
    """The path is only an example, or names a file that is yet to be written."""
    lead = body[max(offset - 200, 0) : offset].rpartition("\n")[2]
    return bool(_NOT_NEEDED.search(lead.lower()))


def _local_path(target: str) -> str | None:
    target = target.removeprefix("${CLAUDE_SKILL_DIR}/").removeprefix("{baseDir}/")
    if _NOT_RELATIVE.match(target) or _STAND_IN.search(target):
        return None
    path = target.partition("#")[0].partition("?")[0].removeprefix("./")
    return path if _LOOKS_LIKE_A_FILE.search(path) else None


def _exists(path: str, folder: str) -> bool:
    if "%" in path:
        from urllib.parse import unquote

        path = unquote(path)
    project = _PROJECT.match(folder)
    return os.path.exists(f"{folder}/{path}") or bool(project and os.path.exists(f"{project[1]}/{path}"))


def _remedy(path: str, bundle: list[str]) -> str:
    name = os.path.basename(path).lower()
    for file in bundle:
        if os.path.basename(file).lower() == name and name != "skill.md":
            return f"Did you mean `{file}`?"
    return "Add the file, or correct the path."


@FILES.rule(MENTION)
def unreferenced_file(source: Source) -> Iterator[Finding]:
    """Nothing points to a bundled file.

    Hosts do not list a skill's files, so the model learns of one only by a mention. A file counts as mentioned if its
    name, or its folder as a whole, appears in SKILL.md or in a file that is itself mentioned. Licences, READMEs,
    tests, `evals/` and manifests are exempt. A folder of such files is reported once, and a skill with over 1,000
    files is not checked.
    """
    folder = os.path.dirname(source.skill.file)
    if source.skill.origin.plugin_root == folder or not 0 < len(source.bundle) <= _MAX_FILES:
        return
    by_folder: dict[str, list[str]] = {}
    for file in _unmentioned(source.text, folder, source.bundle):
        by_folder.setdefault(file.rpartition("/")[0], []).append(file)
    for first, *rest in by_folder.values():
        others = f", or to {len(rest)} more in its folder" if rest else ""
        message = f"Nothing in SKILL.md leads to `{first}`{others}."
        advice = "Say there when to read or run it, or remove it."
        yield Finding(None, message, advice, path=os.path.join(folder, *first.split("/")))


def _unmentioned(text: str, folder: str, bundle: list[str]) -> list[str]:
    wanted = {file for file in bundle if not _CONVENTIONAL.search(file) and file != SIDECAR}
    waiting = set(bundle) - {SIDECAR}
    unread = [SIDECAR] if SIDECAR in bundle else []
    while wanted:
        reached = _mentioned(text, waiting)
        waiting -= reached
        wanted -= reached
        unread += reached
        if not (wanted and unread):
            break
        text = _text_of(folder, unread.pop())
    return sorted(wanted)


def _mentioned(text: str, files: set[str]) -> set[str]:
    def is_named(name: str) -> bool:
        stem = name.rpartition(".")[0]
        if stem.partition(" ")[0] not in text:
            return False
        return (
            name in text
            or name.replace(" ", "%20") in text
            or any(text.endswith(_BEFORE_A_STEM, 0, at) for at in _places(text, stem, _AFTER_A_STEM))
        )

    unnamed = [file.split("/") for file in files if not is_named(file.rpartition("/")[2])]
    folders = {folder for parts in unnamed for folder in parts[:-1]}
    whole = {folder for folder in folders if next(_places(text, folder, _AFTER_A_FOLDER), None) is not None}
    return files - {"/".join(parts) for parts in unnamed if whole.isdisjoint(parts[:-1])}


def _places(text: str, word: str, following: re.Pattern[str]) -> Iterator[int]:
    at = -1
    while word and (at := text.find(word, at + 1)) >= 0:
        if following.match(text, at + len(word)):
            yield at


def _text_of(folder: str, file: str) -> str:
    with suppress(BadFile):
        return read_text(os.path.join(folder, file))
    return ""


@FILES.rule(ADVICE)
def invalid_json(source: Source) -> Iterator[Finding]:
    """A file under `evals/`, a plugin's manifest or a settings file is not valid JSON."""
    for path in eval_files(source.skill.folder) if source.skill.has_evals else ():
        try:
            read_json(path)
        except BadFile as error:
            yield without_place(error.diagnostic)
