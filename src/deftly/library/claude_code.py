"""A library as Claude Code sees it: it looks in fewer places than deftly, and its own skills share the budget."""

import os
from contextlib import suppress
from functools import cached_property

from deftly.diagnostics import BadFile
from deftly.library.catalog import Catalog
from deftly.library.listing import DEFAULT_WINDOW, Lines, Listing
from deftly.library.origins import usual_origins
from deftly.library.usage import use_scores
from deftly.skill import Skill
from deftly.skill.restrictions import boolean

BUNDLED_COLUMNS = 6_315
"""What the skills that come with Claude Code 2.1.358 keep of the budget, however short it runs."""

_UNREMOVABLE_COLUMNS = 276
_NO_BUNDLED_VARIABLE = "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS"


class ClaudeCode:
    """With `as_installed`, a folder given with `--skills` is judged as if it were `.claude/skills`."""

    def __init__(self, library: Catalog, *, as_installed: bool = False) -> None:
        self._library = library
        origins = usual_origins(library.project, library.root)
        self._folders = {origin.folder for origin in origins if os.path.dirname(origin.folder)[-7:] != ".agents"}
        if as_installed:
            self._folders |= {skill.origin.folder for skill in library.skills if skill.origin.scope == "given"}
            self._folders |= {origin.folder for origin in library.origins if origin.scope == "given"}

    def name(self, skill: Skill) -> str | None:
        """The skill's name in Claude Code, or None if it is not found there."""
        if not self._obstacle(skill):
            return skill.name
        return self._links.get(os.path.realpath(skill.file)) if self._links else None

    def why_not(self, skill: Skill) -> str:
        """Why Claude Code does not find a skill, and what to do. Empty if it does."""
        return "" if self.name(skill) else self._obstacle(skill)

    def budget(self, context_window: int = DEFAULT_WINDOW) -> int:
        """With the bundled skills' share. Models that have a larger window get 3 characters a token, not 4."""
        return self._library.lines.budget(
            context_window * 3 // 4 if context_window > DEFAULT_WINDOW else context_window
        )

    @property
    def bundled_columns(self) -> int:
        switched_off = self._library.settings.bundled_disabled or boolean(os.environ.get(_NO_BUNDLED_VARIABLE))
        return _UNREMOVABLE_COLUMNS if switched_off else BUNDLED_COLUMNS

    @cached_property
    def lines(self) -> Lines:
        """As deftly's, but `skillOverrides` does not reach a plugin's skills."""
        settings, skills = self._library.settings, self._library.skills
        if not settings.overrides:
            return self._library.lines
        of_plugins = {skill.name for skill in skills if skill.origin.plugin}
        overrides = {name: value for name, value in settings.overrides.items() if name not in of_plugins}
        return Lines(settings._replace(overrides=overrides), {skill.name for skill in skills})

    @cached_property
    def winners(self) -> dict[str, Skill]:
        """Under their names there. A skill that deftly finds shadowed wins if Claude Code cannot see its rival."""
        winners: dict[str, Skill] = {}
        for skill in (*self._library.skills, *self._library.shadowed):
            if name := self.name(skill):
                winners.setdefault(name, skill._replace(name=name, user_only=_header_says_user_only(skill)))
        return winners

    @cached_property
    def offered(self) -> list[Skill]:
        visible = (skill for skill in self.winners.values() if self.lines.visibility(skill) in ("on", "name-only"))
        return sorted((skill for skill in visible if not skill.paths), key=_place_in_listing)

    def listing(self, context_window: int = DEFAULT_WINDOW) -> Listing:
        """What it sends of the user's skills: every name, and the descriptions that fit, most used first."""
        room = max(self.budget(context_window) - self.bundled_columns, 0)
        return self.lines.listing(self.offered, room, lambda: use_scores(own=False), shrink=False)

    def _obstacle(self, skill: Skill) -> str:
        origin = skill.origin
        folder, file = os.path.split(skill.file)
        home = os.path.dirname(origin.plugin_root) if origin.plugin else origin.folder
        is_installed_plugin = origin.plugin and not origin.boundary and not self._is_searched(origin.plugin_root)
        if home not in self._folders and not is_installed_plugin and origin.plugin_root not in self._folders:
            return "Claude Code does not look in this folder. Link the skill into .claude/skills."
        if skill.is_command:
            return ""
        if file != "SKILL.md":
            return "Claude Code looks only for SKILL.md, in capitals. Rename the file."
        if origin.folder not in (folder, os.path.dirname(folder)):
            return "Claude Code does not look inside grouping folders. Move or link the skill up a level."
        if skill.name == "synced":
            return "Claude Code keeps the folder name `synced` for itself. Rename the folder."
        return ""

    def _is_searched(self, path: str) -> bool:
        return any(path.startswith(origin.folder + os.sep) for origin in self._library.origins)

    @cached_property
    def _links(self) -> dict[str, str]:
        """Names by real file. deftly loads a linked skill once, and perhaps not by the way that Claude Code takes."""
        names: dict[str, str] = {}
        for folder in sorted(self._folders):
            with suppress(OSError), os.scandir(folder) as entries:
                linked = os.path.realpath(folder) != folder
                files = ((entry.name, f"{entry.path}/SKILL.md") for entry in entries if linked or entry.is_symlink())
                names |= {os.path.realpath(file): name for name, file in files}
        return names


def _header_says_user_only(skill: Skill) -> bool:
    """Claude Code does not read Codex's side file, which can say so too."""
    with suppress(BadFile):
        return skill.user_only and skill.read().user_only
    return True


def _place_in_listing(skill: Skill) -> tuple[bool, bool]:
    return bool(skill.origin.plugin), skill.is_command
