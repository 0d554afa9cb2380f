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
    r"\]\((?:<(?P<angled>[^<>\n]+)>|(?P<plain>(?:[^\s()<>]|\([^\s()]*\))++))(?:[ ]+[\"'][^\n]*?[\"'])?\)"
)
_DEFINITION = re.compile(r"\n\[[^\]\n^]+\]:[ ]+(?P<plain>\S+)[ ]*(?=\n|\Z)")
_OWN_PATH = re.compile(r"\$\{CLAUDE_SKILL_DIR\}[\"']?/(?P<plain>[\w./-]*\w)(?![\w./-]*[<{$*\[])")
_QUOTED_PATH = re.compile(r"`(?P<plain>(?:\./)?references/[\w./-]+\.md)`")
_NOT_RELATIVE = re.compile(r"[a-zA-Z][\w+.-]*:|[/#~@]|www\.|[\w-]+\.(?:com|org|io|net|dev|ai)\b")
_STAND_IN = re.compile(r"[{}$*|\[\]…]|\.\.\.|path/to/|\b(?:xxx|XXX|NNN|YYYY)")
_LOOKS_LIKE_A_FILE = re.compile(r"\.[A-Za-z]\w{0,7}$|/$")

# Files that are there for people or for tools, which find them by name.
_CONVENTIONAL = re.compile(
    r"""(?ix) (?:^|/)(?: \. | __ | (?:licen[cs]e|notice|copying|readme|changelog|contributing|authors|skill)\b
                      | (?:requirements[\w-]*\.txt|package(?:-lock)?\.json|pyproject\.toml|tsconfig\.json|[\w-]+\.lock)$
                      | (?:tests?|node_modules)/ | test_ | _?meta(?:data)?\.json$ )
            | ^evals/ | \.(?:test|spec)\.\w+$ | _test\.\w+$"""
)
_MAX_FILES_READ = 500


@FILES.rule(ADVICE)
def missing_file(source: Source) -> Iterator[Finding]:
    """The body points to a file that is not there.

    Checked: relative Markdown links outside code, paths that start with `${CLAUDE_SKILL_DIR}`, and
    `references/….md` in a code span. A project skill's link may also be relative to its project.
    """
    body, folder = source.body, os.path.dirname(source.skill.file)
    places = (
        [] if source.skill.is_command else [(_LINK, ("prose",)), (_DEFINITION, ("prose",)), (_QUOTED_PATH, ("span",))]
    )
    reported = set()
    for pattern, kinds in [*places, (_OWN_PATH, ("prose", "span", "fence"))]:
        for found in pattern.finditer(body):
            group = found.lastgroup or 0
            path = _local_path(found[group])
            if not path or path in reported or _exists(path, folder) or source.kind_at(found.start(group)) not in kinds:
                continue
            reported.add(path)
            yield Finding(source.in_body(*found.span(group)), f"`{path}` does not exist.", _remedy(path, source.bundle))


def _local_path(target: str) -> str | None:
    target = target.removeprefix("${CLAUDE_SKILL_DIR}/").removeprefix("{baseDir}/")
    if _NOT_RELATIVE.match(target) or _STAND_IN.search(target):
        return None
    path = target.partition("#")[0].partition("?")[0].removeprefix("./")
    return path if _LOOKS_LIKE_A_FILE.search(path) else None


def _exists(path: str, folder: str) -> bool:
    bases = [folder, *(folder.rpartition(f"{os.sep}{host}{os.sep}")[0] for host in (".claude", ".agents"))]
    if "%" in path:
        from urllib.parse import unquote

        path = unquote(path)
    return any(base and os.path.exists(os.path.join(base, path)) for base in bases)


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
    tests, `evals/` and manifests are exempt. A folder of such files is reported once.
    """
    if source.skill.is_command or source.skill.origin.plugin_root == os.path.dirname(source.skill.file):
        return
    folder = os.path.dirname(source.skill.file)
    files = [file for file in source.bundle if not _CONVENTIONAL.search(file) and file != SIDECAR]
    orphans = _unmentioned(files, source.text, folder, source.bundle)
    by_folder: dict[str, list[str]] = {}
    for file in orphans:
        by_folder.setdefault(file.rpartition("/")[0], []).append(file)
    for first, *rest in by_folder.values():
        others = f", or to {len(rest)} more in its folder" if rest else ""
        advice = "Say in SKILL.md when to read or run it, or remove it."
        yield Finding(
            None, f"Nothing points to `{first}`{others}.", advice, path=os.path.join(folder, *first.split("/"))
        )


def _unmentioned(files: list[str], text: str, folder: str, bundle: list[str]) -> list[str]:
    waiting = bundle
    texts = [text]
    if SIDECAR in bundle:
        texts.append(_text_of(folder, SIDECAR))
    wanted = set(files)
    unread: list[str] = []
    for _ in range(_MAX_FILES_READ):
        if not wanted or not (texts or unread):
            return sorted(wanted)
        text = texts.pop() if texts else _text_of(folder, unread.pop(0))
        reached = {file for file in waiting if _mentions(text, file)}
        waiting = [file for file in waiting if file not in reached]
        wanted -= reached
        unread += sorted(reached)
    return []


def _mentions(text: str, file: str) -> bool:
    *folders, name = file.split("/")
    stem = name.rpartition(".")[0]
    if name in text or name.replace(" ", "%20") in text:
        return True
    # Code imports a module without its suffix, and an index may list topics that way.
    if stem and stem in text and re.search(rf"(?:[`'\"/.]|import |from ){re.escape(stem)}(?![\w-])", text):
        return True
    return any(folder in text and re.search(_whole_folder(folder), text) for folder in folders)


def _whole_folder(name: str) -> str:
    """`assets/`, `assets/*.png`, `assets/{name}.md` or `"assets"`, but not `assets/logo.png`."""
    return rf"""{re.escape(name)}(?:/(?:[\w.-]*[<{{$*\[]|(?![\w.-]*\w))|["'`])"""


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
