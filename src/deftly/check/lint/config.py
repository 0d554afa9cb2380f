"""A project's own options for lint: `[lint]` in deftly.toml, or `[tool.deftly.lint]` in pyproject.toml."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

from deftly.check.lint.linter import RULES, Options, nearest_rule
from deftly.check.lint.rule import Target
from deftly.diagnostics import DeftlyError
from deftly.files import read_text

_TABLES = {"deftly.toml": ("lint",), "pyproject.toml": ("tool", "deftly", "lint")}
_KEYS = ("target", "select", "ignore", "per-skill-ignores")


def read_options(folder: Path) -> Options:
    """From the nearest file that has the table, in `folder` or above it, as far as the top of its repository."""
    for place in (folder, *folder.parents):
        for name, keys in _TABLES.items():
            if os.path.exists(place / name) and (table := _table(place / name, keys)) is not None:
                return _options(table, str(place / name))
        if os.path.exists(place / ".git"):
            break
    return Options()


def rule_codes(given: Iterable[str], where: str) -> tuple[str, ...]:
    """Each text may hold several codes, with commas between them."""
    codes = tuple(code for text in given for code in text.replace(",", " ").split())
    for code in codes:
        if code not in RULES:
            raise DeftlyError(f"{where}: there is no rule `{code}`. {nearest_rule(code)}")
    return codes


def _table(path: Path, keys: tuple[str, ...]) -> Any:
    text = read_text(path)
    if path.name == "pyproject.toml" and "deftly" not in text:
        return None
    import tomllib

    try:
        table: Any = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DeftlyError(f"{path} is not valid TOML: {error}. Correct it there.") from None
    if path.name == "deftly.toml" and (loose := [key for key in _KEYS if key in table]):
        raise DeftlyError(f"{path}: `{loose[0]}` is in no table. Put it under `[lint]`.")
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _options(table: Any, path: str) -> Options:
    def codes(value: Any, key: str) -> tuple[str, ...]:
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise DeftlyError(f'{path}: `{key}` must be a list of rules, such as ["no-when"].')
        return rule_codes(items, path)

    if not isinstance(table, dict) or not isinstance(per_skill := table.get("per-skill-ignores", {}), dict):
        raise DeftlyError(f"{path}: `lint` and its `per-skill-ignores` must be tables.")
    if unknown := [key for key in table if key not in _KEYS]:
        raise DeftlyError(f"{path}: lint has no option `{unknown[0]}`. It has: {', '.join(_KEYS)}.")
    if table.get("target") not in (None, *get_args(Target)):
        raise DeftlyError(f'{path}: `target` must be "spec" or "claude-code".')
    return Options(
        table.get("target"),
        codes(table.get("select", []), "select"),
        codes(table.get("ignore", []), "ignore"),
        {name: codes(value, name) for name, value in per_skill.items()},
    )
