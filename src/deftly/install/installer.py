"""Adding, updating, restoring and removing skills. Each is planned first, so that it can be shown, then applied."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from deftly.check.scan import Baseline, Scan
from deftly.check.scan.workers import Job, scan_all
from deftly.diagnostics import BadFile, Diagnostic, Refusal
from deftly.files import is_within
from deftly.install import journal
from deftly.install.journal import Report, Step
from deftly.install.lock import Pin, is_safe_name, lock_text, read_lock
from deftly.install.merge import merge
from deftly.install.site import Site
from deftly.install.sources import Fetched, Source, fetch
from deftly.install.tree import File, Tree, check_paths, content_hash, read_tree, write_tree
from deftly.library import trust
from deftly.library.discovery import Progress
from deftly.skill import read_document
from deftly.text import counted

_FORCE = "Pass --force to go ahead; your copy is then kept in deftly's state folder."


@dataclass(frozen=True)
class Change:
    name: str
    pin: Pin | None
    """None removes the skill."""
    files: Tree | None = None
    """None leaves what is installed as it is."""
    installed: Tree | None = None
    scan: Scan | None = None
    installed_scan: Scan | None = None
    digest: str | None = None
    """Of the files as they were scanned, which is what a yes trusts."""


class Installer:
    def __init__(self, site: Site, report: Report, progress: Progress | None) -> None:
        self.site = site
        self.lock = read_lock(site.lock)
        self._report = report
        self._progress: Progress = progress or (lambda *_: None)

    @classmethod
    @contextmanager
    def open(cls, site: Site, report: Report, progress: Progress | None = None) -> Iterator["Installer"]:
        with journal.exclusive(site, report):
            yield cls(site, report, progress)

    def plan_add(
        self, source: Source, names: Sequence[str] = (), *, without: Sequence[str] = (), force: bool = False
    ) -> list[Change]:
        """The skills in a source that are named, or else all of them, but for those in `without`."""
        with fetch(source) as fetched:
            folders = self._choose(fetched, names, without)
            trees = fetched.trees(folders.values())
        changes = []
        for name, folder in folders.items():
            if source.kind == "folder" and is_within(Path(source.location, folder), self.site.skills):
                raise Refusal(f"{name} is already in {self.site.skills}. It needs no installing.")
            self._note_gaps(fetched, folder, trees[folder])
            pin = Pin.of(source, folder, fetched.commit, content_hash(trees[folder]), self.site.base)
            installed, old = self._installed(name), self.lock.get(name)
            if old and old.source != pin.source and not force:
                raise Refusal(f"{name} is already installed from {old.source}. Remove it first, or pass --force.")
            if installed is not None and not force and (not old or content_hash(installed) not in (old.hash, pin.hash)):
                state = "has local edits, which `deftly update` would keep" if old else "was not installed by deftly"
                raise Refusal(f"{self.site.skills / name} {state}. {_FORCE}")
            changes.append(Change(name, pin, trees[folder], installed))
        return self._staged(changes)

    def plan_update(self, names: Sequence[str] = (), *, force: bool = False) -> list[Change]:
        """What the sources hold now, with local edits merged in."""
        changes = []
        for name, files, commit in self._fetch(self._locked(names), pinned=False):
            old = self.lock[name]
            if not files:
                remedy = "Remove it, add it from its new place, or name the skills to update"
                raise Refusal(f"{old.source} no longer has {name} at {old.path!r}. {remedy}.")
            pin = old._replace(commit=commit, hash=content_hash(files))
            if pin.hash != old.hash:
                changes.append(Change(name, pin, files, self._installed(name)))
        edited = {
            change.name: change
            for change in changes
            if change.pin and change.installed is not None and not force
            if content_hash(change.installed) not in (self.lock[change.name].hash, change.pin.hash)
        }
        bases = {name: files for name, files, _ in self._fetch(list(edited), pinned=True)}
        return self._staged([self._merged(c, bases[c.name]) if c.name in edited else c for c in changes])

    def plan_sync(self, *, force: bool = False) -> list[Change]:
        """Exactly what the lock pins. A folder is replaced only if it is as deftly once left it."""
        installed = {name: self._installed(name) for name in self.lock}
        hashes = {name: content_hash(files) for name, files in installed.items() if files is not None}
        wanted = [name for name, pin in self.lock.items() if hashes.get(name) != pin.hash]
        placed = journal.placed(self.site)
        if not force and (edited := [name for name in wanted if hashes.get(name) not in (None, placed.get(name))]):
            raise Refusal(f"These differ from the lock, and may hold your edits: {', '.join(edited)}. {_FORCE}")
        fetched = {name: files for name, files, _ in self._fetch(wanted, pinned=True)}
        for name, files in fetched.items():
            if content_hash(files) != self.lock[name].hash:
                raise Refusal(
                    f"{name} from {self.lock[name].source} does not match the lock's hash, so nothing was installed."
                    f" If the source is meant to have changed, run `deftly update {name}`."
                )
        return self._staged([Change(name, pin, fetched.get(name), installed[name]) for name, pin in self.lock.items()])

    def plan_remove(self, names: Sequence[str], *, force: bool = False) -> list[Change]:
        changes = [Change(name, None, installed=self._installed(name)) for name in self._locked(names)]
        for change in changes:
            if (
                not force
                and change.installed is not None
                and content_hash(change.installed) != self.lock[change.name].hash
            ):
                raise Refusal(f"{change.name} has edits or files that the lock does not own. {_FORCE}")
        return changes

    def apply(self, changes: Sequence[Change], *, consented: bool, allow_incomplete: bool = False) -> None:
        """All or nothing. With `consented`, the user has seen the scans, and the new content is trusted."""
        require_harmless(changes, allow_incomplete=allow_incomplete)
        if read_lock(self.site.lock) != self.lock:  # Git and editors do not wait their turn.
            raise Refusal(f"{self.site.lock} changed in the meantime, so nothing was done. Run this again.")
        lock = {name: pin for name, pin in (self.lock | {c.name: c.pin for c in changes}).items() if pin}
        steps = [self._step(change, consented) for change in changes]
        journal.commit(self.site, lock_text(lock) if lock != self.lock else None, steps, self._report)
        self.lock = lock

    def _step(self, change: Change, consented: bool) -> Step:
        name, pin = change.name, change.pin
        if pin is None:
            return Step(name, "remove", None, None)
        digest = change.digest if consented else None
        if digest is None and self.site.personal and not trust.recorded([trust.Subject.at(self.site.skills / name)]):
            digest = ""  # Matches nothing, so that the skill waits for `deftly trust` as a project's does.
        return Step(name, "link" if change.files is None else "place", pin.hash, digest)

    def _choose(self, fetched: Fetched, names: Sequence[str], without: Sequence[str]) -> dict[str, str]:
        folders: dict[str, str] = {}
        found = fetched.skill_folders()
        if aliases := fetched.aliases(found):
            message = f"Skipped {counted(len(aliases), 'folder')} whose SKILL.md only links elsewhere in the source."
            self._report(Diagnostic("alias", "info", min(aliases), 1, message))
        for folder in (folder for folder in found if folder not in aliases):
            name = fetched.name_of(folder)
            if folders.setdefault(name, folder) != folder and (not names or name in names):
                message = f"Skipped, as {folders[name]} has the same name. To take this one instead, use --path."
                self._report(Diagnostic("shadowed", "warning", folder, 1, message))
        if not folders:
            place = f" under {fetched.source.path}" if fetched.source.path else ""
            raise Refusal(f"{fetched.source} has no skill{place}. A skill is a folder that holds a SKILL.md.")
        known = partial(_known, available=list(folders), where=f"in {fetched.source}")
        left_out = known(without) if without else []
        chosen = {name: folders[name] for name in known(names) if name not in left_out}
        if not chosen:
            raise Refusal("Every skill was left out, so there is nothing to install.")
        for name in chosen:
            if not is_safe_name(name):
                raise Refusal(f"{name!r} cannot name a folder on every platform. Leave it out with --without.")
        return chosen

    def _note_gaps(self, fetched: Fetched, folder: str, files: Tree) -> None:
        gaps = [path for path in fetched.submodules if Path(path).is_relative_to(folder)]
        gaps += (f"{folder}/{path}" for path, file in files.items() if file.data.startswith(b"version https://git-lfs"))
        for path in gaps:
            message = "Submodules and Git LFS content are not fetched. If it is needed, clone and add the folder."
            self._report(Diagnostic("not-fetched", "warning", path, 1, message))
        if ".claude-plugin/plugin.json" not in files and b"CLAUDE_PLUGIN_ROOT" in files.get("SKILL.md", File(b"")).data:
            message = "This skill uses files of its plugin, which do not come with it. Install the plugin instead."
            self._report(Diagnostic("needs-plugin", "warning", f"{folder}/SKILL.md".lstrip("/"), 1, message))
        for path in (path for path in fetched.left_out if Path(path).is_relative_to(folder)):
            self._report(Diagnostic("left-out", "info", path, 1, "Left out, as it belongs to this machine alone."))

    def _locked(self, names: Sequence[str]) -> list[str]:
        return _known(names, list(self.lock), f"in {self.site.lock}, so deftly did not install it here")

    def _installed(self, name: str) -> Tree | None:
        folder = self.site.skills / name
        if not os.path.lexists(folder):
            return None
        # deftly puts only real folders here, so anything else is the user's: it matches no hash.
        return read_tree(folder) if folder.is_dir() and not folder.is_symlink() else {}

    def _fetch(self, names: Sequence[str], *, pinned: bool) -> Iterator[tuple[str, Tree, str | None]]:
        """Each skill's files and commit, fetching every source once."""
        groups: dict[Source, list[str]] = {}
        for name in names:
            pin = self.lock[name]
            groups.setdefault(pin.source_at(pin.commit if pinned else pin.ref, self.site.base), []).append(name)
        for done, (source, group) in enumerate(groups.items()):
            self._progress("Fetching sources", done, len(groups))
            with fetch(source) as fetched:
                trees = fetched.trees({self.lock[name].path for name in group})
            yield from ((name, trees[self.lock[name].path], fetched.commit) for name in group)

    def _merged(self, change: Change, base: Tree) -> Change:
        name = change.name
        if content_hash(base) != self.lock[name].hash:
            raise Refusal(f"{name} has local edits, and its source keeps no old version to merge them from. {_FORCE}")
        files, conflicts = merge(base, change.installed or {}, change.files or {})
        if conflicts:
            raise Refusal(f"Your edits to {name} clash with the update in {', '.join(conflicts)}. {_FORCE}")
        check_paths(files, name)
        self._report(Diagnostic("edits-merged", "info", str(self.site.skills / name), 1, "Your edits carry over."))
        return replace(change, files=files)

    def _staged(self, changes: Sequence[Change]) -> list[Change]:
        """Write the new files beside the site and scan them there, so that what is scanned is what moves in."""

        def folder_of(change: Change) -> Path:
            return (self.site.skills if change.files is None else self.site.staging / "new") / change.name

        def jobs() -> Iterator[Job]:
            yield from (Job(self.site.skills / change.name) for change in replaced)
            for change in by_size:
                if change.files is not None:
                    write_tree(change.files, folder_of(change))
                yield Job(folder_of(change))
            digests.update((c.name, trust.Subject.at(folder_of(c)).digest()) for c in changes if c.files is not None)

        replaced = [change for change in changes if change.installed and change.files is not None]
        # The largest go first, so that no core is left with one at the end.
        by_size = sorted(changes, key=lambda change: -sum(len(file.data) for file in (change.files or {}).values()))
        count, scans, digests = len(replaced) + len(changes), {}, dict[str, str]()
        for scan in scan_all(jobs(), count, Baseline.load()):
            scans[scan.path] = scan
            self._progress("Scanning skills", len(scans), count)
        staged = []
        for change in changes:
            scan = scans[folder_of(change)]
            if scan.verdict != "hostile":
                _require_loadable(change.name, scan.path)
            before = scans.get(self.site.skills / change.name) if change.files is not None else None
            staged.append(replace(change, scan=scan, installed_scan=before, digest=digests.get(change.name)))
        return staged


def hostile(changes: Sequence[Change]) -> list[str]:
    return [change.name for change in changes if change.scan and change.scan.verdict == "hostile"]


def unread(changes: Sequence[Change]) -> list[str]:
    """The arriving skills that could not be scanned in full. One that stays has often just been run, and has caches."""
    return [c.name for c in changes if c.files is not None and c.scan and c.scan.verdict == "incomplete"]


def require_harmless(changes: Sequence[Change], *, allow_incomplete: bool) -> None:
    accept = "get a copy, read it, and record that with `deftly scan COPY --accept`"
    if names := hostile(changes):
        raise Refusal(f"Nothing was changed, as this looks hostile: {', '.join(names)}. If you disagree, {accept}.")
    if not allow_incomplete and (names := unread(changes)):
        raise Refusal(
            f"Nothing was changed, as this could not be scanned in full: {', '.join(names)}."
            f" Answer on a terminal, without --yes; or {accept}."
        )


def _require_loadable(name: str, folder: Path) -> None:
    try:
        read_document(min(folder.glob("[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"), default=folder / "SKILL.md"))
    except BadFile as error:
        raise Refusal(f"The SKILL.md of {name} would not load. {error.diagnostic.message}") from error


def _known(names: Sequence[str], available: list[str], where: str) -> list[str]:
    """`names`, or all that are available if there are none."""
    for name in names:
        if name not in available:
            nearest = get_close_matches(name, available, n=1)
            hint = f"Did you mean {nearest[0]}?" if nearest else f"It has: {', '.join(available[:20]) or 'nothing'}."
            raise Refusal(f"There is no {name} {where}. {hint}")
    return list(dict.fromkeys(names)) or available
