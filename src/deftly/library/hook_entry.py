"""The entry for `deftly hook` in Claude Code's settings files."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Any, get_args

from deftly.diagnostics import BadFile
from deftly.files import read_json
from deftly.library.settings_file import Place, edit_settings, settings_path

EVENT = "UserPromptSubmit"


def installed_in(root: Path) -> list[Place]:
    """The settings files that run the hook, by itself or within a command of the user's own."""
    places = []
    for place in get_args(Place):
        with suppress(BadFile):
            path = settings_path(root, place)
            groups = _groups(settings, path) if isinstance(settings := read_json(path), dict) else []
            if any(_runs_deftly(_words(hook)) for group in groups for hook in _hooks(group)):
                places.append(place)
    return places


def install(path: Path, command: str) -> bool:
    """Says whether the file changed. An entry that is there already is brought up to date in place."""

    def change(settings: dict[str, Any]) -> None:
        groups = _groups(settings, path)
        present = [hook for group in groups for hook in _hooks(group) if _is_ours(hook)]
        if present:
            present[0]["command"] = command
        else:
            settings["hooks"] = (settings.get("hooks") or {}) | {
                EVENT: [*groups, {"hooks": [{"type": "command", "command": command}]}]
            }

    return edit_settings(path, change)


def uninstall(path: Path) -> bool:
    """Says whether the file changed. Only what the removal leaves empty goes with it."""

    def change(settings: dict[str, Any]) -> None:
        groups = _groups(settings, path)
        holders = [group for group in groups if any(map(_is_ours, _hooks(group)))]
        for group in holders:
            group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
            if not group["hooks"]:
                groups.remove(group)
        if holders and not groups:
            del settings["hooks"][EVENT]
            if not settings["hooks"]:
                del settings["hooks"]

    return edit_settings(path, change)


def _groups(settings: dict[str, Any], path: Path) -> list[Any]:
    hooks = settings.get("hooks") or {}
    if not isinstance(hooks, dict) or not isinstance(groups := hooks.get(EVENT) or [], list):
        message = f"`hooks` must be an object, and `{EVENT}` in it a list. Correct that, then try again."
        raise BadFile("invalid-setting", str(path), 1, message)
    return groups


def _hooks(group: Any) -> list[Any]:
    return group["hooks"] if isinstance(group, dict) and isinstance(group.get("hooks"), list) else []


def _is_ours(hook: Any) -> bool:
    """A line that also does other things is the user's own, and is never changed."""
    words = _words(hook)
    return _runs_deftly(words) and not any(word in (";", "&", "&&", "|", "||") for word in words)


def _runs_deftly(words: list[str]) -> bool:
    """Whatever path or launcher comes first."""
    return any(PureWindowsPath(program).stem == "deftly" and word == "hook" for program, word in pairwise(words))


def _words(hook: Any) -> list[str]:
    import shlex

    lexer = shlex.shlex(str(hook.get("command")) if isinstance(hook, dict) else "", posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.escape = True, ""  # A backslash is part of a Windows path.
    try:
        return list(lexer)
    except ValueError:
        return []
