"""Plugins: folders whose skills and commands are named `plugin:name`."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from deftly.diagnostics import BadFile, Diagnostic
from deftly.files import claude_folder, is_within, read_json
from deftly.skill import Origin, Scope

MANIFEST = os.path.join(".claude-plugin", "plugin.json")


def plugin_origins(
    folder: str, within: Origin, diagnostics: list[Diagnostic], declared: Mapping[str, Any] | None = None
) -> Iterator[Origin]:
    """The parts of the plugin at `folder`. `declared` is what its marketplace says of it."""
    manifest = dict(declared or {})
    path = os.path.join(folder, MANIFEST)
    has_manifest = os.path.exists(path) and is_within(path, folder)
    if has_manifest:
        manifest |= _read_object(path, diagnostics)
    name = manifest["name"] if isinstance(manifest.get("name"), str) and manifest["name"] else os.path.basename(folder)
    for kind in ("skills", "commands"):
        given = manifest.get(kind)
        listed = [part for part in (given if isinstance(given, list) else [given]) if isinstance(part, str)]
        # A marketplace that lists skills for a plugin with no manifest picks them out of a shared folder.
        parts = [kind, *listed] if has_manifest or not listed else listed
        if kind == "skills" and os.path.exists(os.path.join(folder, "SKILL.md")):
            parts.append(".")
        for part in dict.fromkeys(os.path.normpath(os.path.join(folder, part)) for part in parts):
            if Path(part).is_relative_to(folder):
                yield Origin(part, within.scope, within.boundary, kind == "commands", name, folder)
            else:
                message = f"`{kind}` names {part}, outside the plugin, so it is skipped. Move it inside."
                diagnostics.append(Diagnostic("invalid-plugin", "warning", path, 1, message))


def installed_plugins(
    enabled: Mapping[str, bool | None], projects: tuple[Path, ...], diagnostics: list[Diagnostic]
) -> Iterator[Origin]:
    """The parts of the plugins that Claude Code has installed and enabled."""
    path = str(claude_folder() / "plugins/installed_plugins.json")
    if not enabled or not os.path.exists(path):
        return
    installed = _read_object(path, diagnostics).get("plugins")
    for key, installs in installed.items() if isinstance(installed, dict) else ():
        for install in installs if isinstance(installs, list) else [installs]:
            if not isinstance(install, dict) or not isinstance(folder := install.get("installPath"), str):
                continue
            here = install.get("projectPath") in [str(project) for project in projects]
            # Installing a plugin for this very project is consent to list it, whatever the project's trust.
            wanted = enabled.get(key, False) is not False if here else enabled.get(key) and "projectPath" not in install
            if not wanted:
                continue
            if not os.path.isdir(folder):
                message = f"The plugin {key} is enabled but {folder} is gone. Install it again in Claude Code."
                diagnostics.append(Diagnostic("invalid-plugin", "warning", path, 1, message))
                continue
            scope: Scope = "project" if here else "personal"
            entry = install.get("entryDeclarations")
            declared = {"name": key.partition("@")[0], **(entry if isinstance(entry, dict) else {})}
            yield from plugin_origins(os.path.normpath(folder), Origin(folder, scope), diagnostics, declared)
            break


def _read_object(path: str, diagnostics: list[Diagnostic]) -> dict[str, Any]:
    try:
        data = read_json(path)
    except BadFile as error:
        diagnostics.append(error.diagnostic)
        return {}
    if not isinstance(data, dict):
        diagnostics.append(Diagnostic("invalid-plugin", "error", path, 1, "This must be a JSON object. Correct it."))
        return {}
    return data
