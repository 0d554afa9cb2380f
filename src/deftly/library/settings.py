"""Claude Code's settings for skills and permissions, merged so that an untrusted project can only tighten them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from deftly.diagnostics import BadFile, Diagnostic
from deftly.files import claude_folder, is_within, read_json, read_text
from deftly.library.trust import Subject, Trust
from deftly.skill.rules import Rule, parse_rules

Visibility = Literal["on", "name-only", "user-invocable-only", "off"]
VISIBILITIES: tuple[Visibility, ...] = get_args(Visibility)
"""From the loosest to the tightest."""

BUDGET_VARIABLE = "SLASH_COMMAND_TOOL_CHAR_BUDGET"
_UNTIL_MENDED = "Until then, nothing in this file applies, and no grant does."


class Settings(NamedTuple):
    budget_fraction: float = 0.01
    budget_override: int = 0
    description_cap: int = 1536
    overrides: Mapping[str, Visibility] = {}
    shell_disabled: bool = False
    hooks_disabled: bool = False
    bundled_disabled: bool = False
    """Claude Code's own skills are off. It bears only on what Claude Code would list."""
    allow: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()
    plugins: Mapping[str, bool | None] = {}
    """None for a plugin that only an untrusted project asks for."""
    intact: bool = True
    """False when some settings could not be read, so that there may be restrictions we know nothing of."""
    diagnostics: tuple[Diagnostic, ...] = ()


def read_settings(project: Path, root: Path, trust: Trust) -> Settings:
    personal = claude_folder() / "settings.json"
    folders = dict.fromkeys((root, project))
    shared = [folder / ".claude" / name for folder in folders for name in ("settings.json", "settings.local.json")]
    settings = Settings()
    for path in filter(os.path.lexists, dict.fromkeys([personal, *shared])):
        try:
            trusted = path.parent == personal.parent or trust.allows(Subject.at(path))
            if not (trusted or is_within(path, root)):
                raise BadFile("link-leaves-project", str(path), 1, "This links out of the project. Run `deftly trust`.")
            settings = _File(path, trusted, settings).merged()
        except BadFile as error:
            found = error.diagnostic._replace(message=f"{error.diagnostic.message} {_UNTIL_MENDED}")
            settings = settings._replace(intact=False, diagnostics=(*settings.diagnostics, found))
    value = os.environ.get(BUDGET_VARIABLE, "").strip()
    if value and not _is_count(value):
        found = Diagnostic("invalid-setting", "warning", f"${BUDGET_VARIABLE}", 1, "Ignored. Set it to a whole number.")
        return settings._replace(diagnostics=(*settings.diagnostics, found))
    return settings._replace(budget_override=int(value or 0) or settings.budget_override)


def _is_count(text: str) -> bool:
    return text.isdecimal() and len(text) < 20


class _File:
    """One settings file, laid over those before it."""

    def __init__(self, path: Path, trusted: bool, before: Settings) -> None:
        self._path, self._trusted, self._before = path, trusted, before
        self._data = read_json(path) if read_text(path).strip() else {}
        if not isinstance(self._data, dict):
            raise BadFile("invalid-setting", str(path), 1, "Settings must be a JSON object. Wrap them in { }.")
        self._diagnostics: list[Diagnostic] = []
        self._intact = True

    def merged(self) -> Settings:
        before = self._before
        permissions = self._object("permissions")
        allow = parse_rules(permissions.get("allow"))
        merged = Settings(
            budget_fraction=self._limit(self._data, "skillListingBudgetFraction", before.budget_fraction, 1),
            budget_override=int(self._limit(self._budget_in_env(), BUDGET_VARIABLE, before.budget_override, 1e9)),
            description_cap=max(
                int(self._limit(self._data, "skillListingMaxDescChars", before.description_cap, 1e9)), 1
            ),
            overrides=self._overrides(),
            shell_disabled=self._shell_disabled(),
            hooks_disabled=self._hooks_disabled(),
            bundled_disabled=self._data.get("disableBundledSkills", before.bundled_disabled) is True,
            allow=before.allow + (allow if allow and self._may_loosen("allow") else ()),
            ask=before.ask + parse_rules(permissions.get("ask"), restricting=True),
            deny=before.deny + parse_rules(permissions.get("deny"), restricting=True),
            plugins=self._plugins(),
        )
        diagnostics = (*before.diagnostics, *self._diagnostics)
        return merged._replace(intact=before.intact and self._intact, diagnostics=diagnostics)

    def _budget_in_env(self) -> dict[str, Any]:
        value = str(self._object("env").get(BUDGET_VARIABLE, 0))
        return {} if value == "0" else {BUDGET_VARIABLE: int(value) if _is_count(value) else value}

    def _limit(self, data: dict[str, Any], key: str, before: float, most: float) -> float:
        value = data.get(key)
        if value is None:
            return before
        if type(value) not in (int, float) or not 0 < value <= most:
            self._warn("invalid-setting", key, f"is ignored. Make it a number above 0 and at most {most:,.0f}.")
            return before
        return value if value <= before or self._may_loosen(key) else before

    def _overrides(self) -> dict[str, Visibility]:
        overrides = dict(self._before.overrides)
        for name, given in self._object("skillOverrides").items():
            value: Any = {"true": "on", "false": "off"}.get(word := str(given).lower().replace("_", "-"), word)
            if value not in VISIBILITIES:
                self._warn("invalid-setting", name, f"is hidden from the model. Use one of: {', '.join(VISIBILITIES)}.")
                value = "user-invocable-only"
            if VISIBILITIES.index(value) >= VISIBILITIES.index(overrides.get(name, "on")) or self._may_loosen(name):
                overrides[name] = value
        return overrides

    def _shell_disabled(self) -> bool:
        key = "disableSkillShellExecution"
        if self._data.get(key) is None:
            return self._before.shell_disabled
        return self._data[key] not in (False, "false") or (self._before.shell_disabled and not self._may_loosen(key))

    def _hooks_disabled(self) -> bool:
        """Either change loosens something: hooks run commands, and they also guard."""
        key, before = "disableAllHooks", self._before.hooks_disabled
        wanted = self._data.get(key, before) not in (False, "false", None)
        return wanted if wanted == before or self._may_loosen(key) else before

    def _plugins(self) -> dict[str, bool | None]:
        plugins = dict(self._before.plugins)
        for name, enabled in self._object("enabledPlugins").items():
            plugins[name] = bool(enabled) if self._trusted or not enabled else plugins.get(name)
        return plugins

    def _object(self, key: str) -> dict[str, Any]:
        value = self._data.get(key) or {}
        if isinstance(value, dict):
            return value
        self._intact &= key != "permissions"
        self._warn("invalid-setting", key, "is ignored. Make it a JSON object.")
        return {}

    def _may_loosen(self, key: str) -> bool:
        if not self._trusted:
            self._warn("untrusted-setting", key, "could loosen a setting, so it is ignored. Run `deftly trust`.")
        return self._trusted

    def _warn(self, code: str, key: str, message: str) -> None:
        line = read_text(self._path).partition(f'"{key}"')[0].count("\n") + 1
        self._diagnostics.append(Diagnostic(code, "warning", str(self._path), line, f"`{key}` {message}"))
