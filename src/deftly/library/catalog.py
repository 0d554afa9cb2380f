"""The skills in some folders, as they were when last looked at."""

import os
import time
from _thread import RLock
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypedDict, Unpack

from deftly.diagnostics import Diagnostic
from deftly.files import StrPath
from deftly.library import cache
from deftly.library.discovery import Discovery, Progress
from deftly.library.entries import Survey
from deftly.library.listing import DEFAULT_WINDOW, Lines, Listing
from deftly.library.names import Names, UnknownSkill
from deftly.library.origins import find_root, given_origins, project_origins, usual_origins
from deftly.library.paths import is_active
from deftly.library.plugins import installed_plugins
from deftly.library.settings import Settings, read_settings
from deftly.library.trust import Trust
from deftly.library.usage import use_scores
from deftly.skill import Skill

if TYPE_CHECKING:
    from deftly.library.search import Index, Match


class CatalogOptions(TypedDict, total=False):
    project: StrPath | None
    trust: bool
    settings: Settings | None
    progress: Progress | None


class Catalog:
    """Skills from the given folders, or from the usual ones if `folders` is None.

    `project` is where commands start and where project skills and settings are looked for; the current folder
    by default. `trust` trusts the project and the folders without `deftly trust`. `settings` replaces the
    settings files. `progress` hears about long work.
    """

    skills: Sequence[Skill]
    """Every skill that won its name, hidden ones too, in the listing's order."""
    diagnostics: list[Diagnostic]
    settings: Settings
    lines: Lines

    def __init__(
        self,
        folders: Iterable[StrPath] | StrPath | None,
        *,
        project: StrPath | None = None,
        trust: bool = False,
        settings: Settings | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.project = Path(os.path.realpath(project or "."))
        self.root = find_root(self.project)
        self.trust = Trust(assumed=trust)
        if isinstance(folders, str | os.PathLike):
            folders = [folders]
        self._usual = folders is None
        self.origins = (
            usual_origins(self.project, self.root)
            if folders is None
            else given_origins(folders, self.project, self.root)
        )
        self._fixed_settings, self._progress = settings, progress
        self._subprojects: list[Path] = []
        self._is_snapshot = False
        self._held_out: frozenset[str] = frozenset()
        self._surveys: dict[str, Survey] = {}
        self._index: Index | None = None
        self._lock = RLock()
        self.skills = []
        self.refresh()

    @classmethod
    def discover(cls, **options: Unpack[CatalogOptions]) -> Self:
        """The personal and project skills, and those of Claude Code's plugins."""
        return cls(None, **options)

    def refresh(self, older_than: float = 0) -> None:
        """Look at the disk again, unless the last look is less than `older_than` seconds old."""
        with self._lock:
            if self._is_snapshot or (older_than and time.monotonic() - self._looked_at < older_than):
                return
            settings = self._fixed_settings or read_settings(self.project, self.root, self.trust)
            discovery = Discovery(self.trust, self._surveys, self._progress)
            discovery.search(self.origins)
            if self._usual:
                discovery.search(installed_plugins(settings.plugins, (self.project, self.root), discovery.diagnostics))
            for folder in self._subprojects:
                self._add_subproject(discovery, folder)
            self._names = Names(discovery.skills)
            skills = list(self._names.winners.values())
            if skills != self.skills:
                self.skills, self._index = skills, None
            self.settings, self.lines = settings, Lines(settings, self._names.winners)
            self.diagnostics = [*settings.diagnostics, *discovery.diagnostics, *self._names.diagnostics()]
            self._surveys = discovery.surveys
            self._looked_at: float = time.monotonic()

    @property
    def shadowed(self) -> Sequence[Skill]:
        """The skills that lost their name to another."""
        return self._names.shadowed

    def get(self, name: str, *, for_model: bool = False) -> Skill:
        """Raises `UnknownSkill`, suggesting the nearest name: with `for_model`, only one that the model may load."""
        try:
            return self._names.resolve(name, self.is_offered if for_model else lambda _: True)
        except UnknownSkill:
            wanted = name.strip().removeprefix("/")
            for found in self.diagnostics:
                is_left_out = found.severity == "error" or found.code in ("link-leaves-project", "too-deep")
                path = Path(found.path)
                if is_left_out and wanted == (path.parent.name if path.name.lower() == "skill.md" else path.stem):
                    raise UnknownSkill(f"{wanted} did not load. {found.path}:{found.line}: {found.message}") from None
            raise

    def is_offered(self, skill: Skill, touched: Collection[str] = ()) -> bool:
        """Whether the model may learn of a skill and load it, once the files in `touched` have been read."""
        return self.lines.visibility(skill) in ("on", "name-only") and is_active(skill.paths, touched)

    def offered(self, touched: Collection[str] = ()) -> list[Skill]:
        overridden = self.settings.overrides
        return [
            skill
            for skill in self.skills
            if not (skill.user_only or skill.paths or overridden) or self.is_offered(skill, touched)
        ]

    def listing(
        self,
        context_window: int = DEFAULT_WINDOW,
        *,
        touched: Collection[str] = (),
        use: Callable[[], Mapping[str, float]] = use_scores,
    ) -> Listing:
        return self.lines.listing(self.offered(touched), self.lines.budget(context_window), use)

    def search(self, query: str, k: int = 5, *, among: Callable[[Skill], bool] | None = None) -> "list[Match]":
        """The best `k` skills for a request, of those that the model is offered unless `among` chooses others."""
        return self.index.search(query, k, among or self.is_offered)

    @property
    def index(self) -> "Index":
        with self._lock:
            if self._index is None:
                from deftly.library.search import Index

                store = None
                if len(self.skills) >= cache.SMALL_LIBRARY:
                    tops = [top for top, survey in self._surveys.items() if survey.entries]
                    store = cache.store_for(repr(["index", *tops]))
                    cache.mark_used(store)
                tell = self._progress
                progress = (lambda done, total: tell("Indexing skills", done, total)) if tell else None
                self._index = Index(self.skills, store, held_out=self._held_out, progress=progress)
            return self._index

    def under_test(self, *skills: Skill, beside: Sequence[Skill] = ()) -> Self:
        """A copy in which `skills` replace others of their names, and their own test requests do not help to find them.

        The skills `beside` them are added as they are. It never rescans, so all trials meet one library.
        """
        from copy import copy

        trial = copy(self)
        trial._names = Names(list((self._names.winners | {skill.name: skill for skill in (*beside, *skills)}).values()))
        trial.skills, trial.lines = list(trial._names.winners.values()), Lines(self.settings, trial._names.winners)
        trial._held_out = self._held_out | {skill.name for skill in skills}
        trial._subprojects, trial._index, trial._lock = list(self._subprojects), None, RLock()
        trial._is_snapshot = True
        return trial

    def visit(self, file: Path) -> None:
        """Take in the skills of the subfolders above `file`, as Claude Code does once it has read a file there."""
        between = [folder for folder in file.parents if self.project in folder.parents] if self._usual else []
        new = [
            folder
            for folder in between
            if folder not in self._subprojects
            and any(os.path.isdir(origin.folder) for origin in project_origins(folder, self.root))
        ]
        if new:
            self._subprojects += new
            self.refresh()

    def _add_subproject(self, discovery: Discovery, folder: Path) -> None:
        start = len(discovery.skills)
        taken = {skill.name for skill in discovery.skills}
        discovery.search(project_origins(folder, self.root))
        place = folder.relative_to(self.project).as_posix()
        # `paths` holds them back in conversations that have not been to that folder.
        discovery.skills[start:] = [
            skill._replace(
                name=f"{place}:{skill.name}" if skill.name in taken else skill.name,
                paths=skill.paths or (f"/{place}/**",),
            )
            for skill in discovery.skills[start:]
        ]
