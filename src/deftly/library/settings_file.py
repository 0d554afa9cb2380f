"""Changing one thing in a Claude Code settings file, and nothing else."""

import codecs
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from deftly.diagnostics import BadFile
from deftly.files import claude_folder, decode, is_within, read_bytes, read_json, state_folder, write_atomically
from deftly.library import trust

Place = Literal["personal", "project", "local"]


def settings_path(root: Path, place: Place) -> Path:
    """`project` is the file that a team shares, and `local` is the user's own for that project."""
    if place == "personal":
        return claude_folder() / "settings.json"
    path = root / ".claude" / ("settings.local.json" if place == "local" else "settings.json")
    if not is_within(path, root) and path.parent != claude_folder():
        message = "This links out of the project, so it was not changed. Edit the file that it leads to."
        raise BadFile("link-leaves-project", str(path), 1, message)
    return path


def edit_settings(path: Path, change: Callable[[dict[str, Any]], None]) -> bool:
    """Let `change` alter the parsed file, and say whether it did. A file that cannot be parsed is left alone."""
    import json

    from filelock import FileLock

    state_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(state_folder() / "settings.lock"):
        data = read_bytes(path) if os.path.exists(path) else b""
        text = decode(data, path)
        settings = read_json(path) if text.strip() else {}
        if not isinstance(settings, dict):
            raise BadFile("invalid-setting", str(path), 1, "Settings must be a JSON object. Wrap them in { }.")
        before = json.dumps(settings)
        change(settings)
        if json.dumps(settings) == before:
            return False
        indent = re.search(r'^[ \t]+(?=")', text, re.MULTILINE)
        text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
        text = text.replace("\n", "\r\n") if b"\r" in data else text
        mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        subject = trust.Subject.at(path)
        was_trusted = trust.Trust().allows(subject)
        write_atomically(path, mark + text.encode(errors="backslashreplace"))
        if was_trusted:  # The user asked for this change, so it must not make their trust lapse.
            trust.grant({subject: subject.digest()})
        return True
