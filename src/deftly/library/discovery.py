"""Walking folders for skills. One bad file never stops the others."""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from operator import attrgetter

from deftly.diagnostics import BadFile, Diagnostic
from deftly.files import is_within, unreadable
from deftly.library import cache
from deftly.library.entries import SIDE_FOLDERS, Entry, Reading, Survey, layout, make_entry, read_files, signature
from deftly.library.plugins import MANIFEST, plugin_origins
from deftly.library.trust import Subject, Trust
from deftly.skill import Origin, Skill

MAX_DEPTH = 6
"""How many grouping folders may lie between a skills folder and a skill."""

Progress = Callable[[str, int, int], None]
"""Takes what is being done, how many are done, and of how many."""

_NEVER_SEARCHED = frozenset({".git", "node_modules", "__pycache__", ".venv", "__MACOSX"})
_SEP = os.sep
# Claude Code keeps this folder for the skills that it syncs.
_SYNCED = os.path.join(".claude", "skills", "synced")
# Reading some files and then parsing them is a sixth faster than taking turns, which evicts the processor's caches.
_BATCH = 256


class Discovery:
    """One pass over some origins. `known` holds what an earlier pass read, by folder."""

    def __init__(self, trust: Trust, known: dict[str, Survey], progress: Progress | None) -> None:
        self.skills: list[Skill] = []
        self.diagnostics: list[Diagnostic] = []
        self.surveys: dict[str, Survey] = {}
        self._trust, self._known, self._progress = trust, known, progress
        self._visited: set[str] = set()
        self._real_path: Callable[[str], str] = lru_cache(None)(os.path.realpath)
        self._plugins: list[Origin] = []
        self._unparsed: list[tuple[str, Reading, str, str]] = []

    def search(self, origins: Iterable[Origin]) -> None:
        """Add the skills of each origin, and after them those of the plugins that were met on the way."""
        for origin in origins:
            self._search(origin)
        while self._plugins:
            self._search(self._plugins.pop(0))

    def _search(self, origin: Origin) -> None:
        top = origin.folder
        if not os.path.lexists(top) or top in self.surveys:
            return
        self._origin = origin
        self._prefix = f"{origin.plugin}:" if origin.plugin else ""
        before = self.surveys[top] = self._known.get(top) or cache.load_survey(top)
        self._before = before.entries
        # In a loop of their own, the system calls do not evict the rest from the processor's caches.
        self._unchanged = {path: entry for path, entry in self._before.items() if entry[0] == signature(entry[1])}
        real = os.path.realpath(top)
        if not self._may_follow(top, real):
            self.surveys[top] = Survey({})
        elif not self._replay(before, real):
            self.surveys[top] = after = self._walk(real)
            if len(after.entries) >= cache.SMALL_LIBRARY and after != before:
                cache.save_survey(top, after)

    def _walk(self, real: str) -> Survey:
        top = self._origin.folder
        self._entries: dict[str, Entry] = {}
        self._found: dict[str, Skill] = {}
        self._groups: dict[str, int] = {}
        self._is_plain = not self._origin.commands
        start, plugins = len(self.diagnostics), len(self._plugins)
        self._visit(top, os.path.basename(top), real, depth=0)
        self._parse()
        self.diagnostics[start:] = sorted(self.diagnostics[start:], key=attrgetter("path"))
        order = sorted(self._found, key=lambda path: self._found[path].name.lower())
        self.skills += map(self._found.__getitem__, order)
        only_entries = len(self.diagnostics) - start == sum(len(entry[5]) for entry in self._entries.values())
        is_plain = (
            self._is_plain and only_entries and plugins == len(self._plugins) and len(order) == len(self._entries)
        )
        entries = {path: self._entries[path] for path in order} | self._entries
        return Survey(entries, self._groups if is_plain and self._groups else None)

    def _replay(self, survey: Survey, real: str) -> bool:
        """Take the last walk's result, if it met nothing but plain folders and none of them has changed."""
        if not survey.groups or self._origin.commands or len(self._unchanged) < len(survey.entries):
            return False
        try:
            if any(layout(folder, os.listdir(folder)) != known for folder, known in survey.groups.items()):
                return False
        except OSError:
            return False
        origin, prefix = self._origin, self._prefix
        places = [*survey.groups, *survey.entries]
        if real != origin.folder:
            places = [real + path.removeprefix(origin.folder) for path in places]
        if not self._visited.isdisjoint(places):
            return False
        self._visited.update(places)
        self.skills += [
            tuple.__new__(Skill, (prefix + path.rpartition(_SEP)[2], entry[2], origin, *entry[4]))
            for path, entry in survey.entries.items()
        ]
        found = [Diagnostic._make(fields) for entry in survey.entries.values() for fields in entry[5]]
        self.diagnostics += sorted(found, key=attrgetter("path"))
        return True

    def _visit(self, path: str, name: str, real: str, depth: int) -> None:
        """Look at something that is new or has changed, or that is not a skill."""
        try:
            if not self._origin.commands:
                self._visit_folder(path, name, real, depth)
            elif os.path.isdir(path):
                self._search_group(path, real, depth, namespace=f"{name}:" if depth else "")
            elif name.lower().endswith(".md"):
                self._read(path, path, name[:-3], real, None, ())
        except (BadFile, OSError) as error:
            self._skip(path, error)

    def _visit_folder(self, path: str, name: str, real: str, depth: int) -> None:
        # On Linux, asking for a few names is quicker than listing them, and is exact about their case.
        if depth and sys.platform == "linux" and name != "synced":
            for side in SIDE_FOLDERS:
                if os.access(f"{path}/{side}", os.F_OK):
                    break
            else:
                try:
                    self._read(path, f"{path}/SKILL.md", name, real, path, ())
                    return
                except OSError:
                    pass  # The listing tells what this is instead.
        names = os.listdir(path)
        if ".claude-plugin" in names and path != self._origin.plugin_root and os.path.exists(f"{path}/{MANIFEST}"):
            self._plugins += plugin_origins(path, self._origin, self.diagnostics)
        elif (not depth and self._origin.scope != "given" and not self._origin.plugin) or path.endswith(_SYNCED):
            # One stray SKILL.md here must not hide every skill beside it.
            self._search_group(path, real, depth)
        elif file := "SKILL.md" if "SKILL.md" in names else _skill_file_among(names):
            self._read(path, f"{path}{_SEP}{file}", name, real, path, names)
        else:
            self._search_group(path, real, depth)

    def _search_group(self, folder: str, real_folder: str, depth: int, namespace: str = "") -> None:
        if real_folder in self._visited:
            self._is_plain = False
            if is_within(os.path.dirname(folder), real_folder):
                self._warn("link-cycle", folder, "This link leads back to a folder above it. Remove it.")
            return
        if depth > MAX_DEPTH:
            self._warn("too-deep", folder, f"Only {MAX_DEPTH} levels of grouping folders are searched. Move it up.")
            return
        self._visited.add(real_folder)
        with os.scandir(folder) as listing:
            children = list(listing)
        self._groups[folder] = layout(folder, [child.name for child in children])
        children.sort(key=attrgetter("name"))
        # Links go last, so that a skill reached both ways keeps its own name.
        children.sort(key=os.DirEntry.is_symlink)
        for done, child in enumerate(children):
            path, name = child.path, child.name
            if child.is_symlink():
                self._is_plain = False
                real = self._target_of(path, real_folder)
                if not self._may_follow(path, real):
                    continue
            else:
                real = f"{real_folder}{_SEP}{name}"
            if entry := self._unchanged.get(path):
                if self._unparsed:
                    self._parse()
                self._add(path, entry, namespace + name[:-3] if self._origin.commands else name, real)
            elif name in _NEVER_SEARCHED:
                continue
            elif self._origin.commands or (not os.path.isfile(path) if child.is_symlink() else child.is_dir()):
                self._visit(path, namespace + name, real, depth + 1)
                if self._progress:
                    self._progress("Reading skills", done + 1, len(children))
            elif remedy := _remedy_for_loose(name, depth):
                message = f"This file is not read as a skill. If it should be one, {remedy}."
                self.diagnostics.append(Diagnostic("loose-file", "info", path, 1, message))

    def _read(self, key: str, file: str, name: str, real: str, folder: str | None, siblings: Collection[str]) -> None:
        if not name.isprintable() and re.search("[\0-\x1f\x7f-\x9f\ud800-\udfff]", name):
            raise BadFile("invalid-name", file, 1, "The name holds a control or undecodable character. Rename it.")
        self._unparsed.append((key, read_files(file, folder, siblings), name, real))
        if len(self._unparsed) >= _BATCH:
            self._parse()

    def _parse(self) -> None:
        for key, reading, name, real in self._unparsed:
            try:
                self._add(key, make_entry(reading, name, self._before.get(key)), name, real)
            except (BadFile, OSError) as error:
                self._skip(reading[0], error)
        self._unparsed.clear()

    def _skip(self, path: str, error: BadFile | OSError) -> None:
        fault = error if isinstance(error, BadFile) else unreadable(error.filename or path, error)
        self.diagnostics.append(fault.diagnostic)

    def _add(self, key: str, entry: Entry, name: str, real: str) -> None:
        _, _, file, is_link, fields, diagnostics = entry
        if is_link:
            self._is_plain = False
            target = os.path.realpath(file)
            if not target.startswith(real + _SEP) and not self._may_follow(file, target):
                return
            real = os.path.dirname(target) if _skill_file_among([os.path.basename(target)]) else target
        self._entries[key] = entry
        if real in self._visited:
            return
        self._visited.add(real)
        self._found[key] = tuple.__new__(Skill, (self._prefix + name, file, self._origin, *fields))
        if diagnostics:
            self.diagnostics += map(Diagnostic._make, diagnostics)

    def _target_of(self, link: str, real_folder: str) -> str:
        """Installed skills are linked by the thousand into one folder, whose own path need be resolved only once."""
        parent, name = os.path.split(target := os.path.join(real_folder, os.readlink(link)))
        if name in ("", ".", "..") or os.path.islink(target) or os.name != "posix":
            return os.path.realpath(link)
        return os.path.join(self._real_path(parent), name)

    def _may_follow(self, path: str, real: str) -> bool:
        """A stranger's link must not bring one of the user's own files into the model's context."""
        boundary = self._origin.boundary
        inside = boundary and (real + _SEP).startswith(os.path.join(self._real_path(boundary), ""))
        if not boundary or inside or not os.path.exists(real):
            return True
        if not self._origin.commands and any(os.path.isfile(f"{real}/{name}") for name in ("SKILL.md", "skill.md")):
            return True
        try:
            if self._trust.allows(Subject(path, is_link=True)):
                return True
        except BadFile as error:
            self.diagnostics.append(error.diagnostic)
        message = f"This leads outside {boundary}, so it was not followed. If it is yours, run `deftly trust`."
        self._warn("link-leaves-project", path, message)
        return False

    def _warn(self, code: str, path: str, message: str) -> None:
        self.diagnostics.append(Diagnostic(code, "warning", path, 1, message))


def _remedy_for_loose(name: str, depth: int) -> str | None:
    """For a file in a skills folder or a grouping folder that looks meant as a skill."""
    if name.lower() == "skill.md":
        return "move it into a folder with a name of its own"
    if depth:
        return "rename it SKILL.md" if re.match(r"(?i)skills?\b.*\.(?:md|markdown|txt)$", name) else None
    if name.endswith((".skill", ".zip")):
        return "install it with `deftly add`"
    return f"move it to {name[:-3]}/SKILL.md" if name.endswith(".md") and not name[:-3].isupper() else None


def _skill_file_among(names: list[str]) -> str | None:
    return min((name for name in names if name.lower() == "skill.md"), default=None)
