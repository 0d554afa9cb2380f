"""Finished trials, each under a key of its inputs, so that nothing is paid for twice."""

import hashlib
import json
from pathlib import Path
from typing import Any

from deftly.diagnostics import BadFile
from deftly.files import read_json, state_folder, write_atomically

FORMAT_VERSION = 1


def key_of(*inputs: Any) -> str:
    return hashlib.sha256(json.dumps([FORMAT_VERSION, *inputs], sort_keys=True).encode()).hexdigest()


class Store:
    """A file for each trial, so that runs need no lock and a kill loses only the trials in flight."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or state_folder() / "trials"

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str) -> dict[str, Any] | None:
        """None for a trial that has not finished. One whose file is damaged is simply run again."""
        try:
            record = read_json(self._path(key), limit=1 << 30)
        except BadFile:
            return None
        return record if isinstance(record, dict) and record.get("version") == FORMAT_VERSION else None

    def put(self, key: str, record: dict[str, Any]) -> None:
        write_atomically(self._path(key), json.dumps({"version": FORMAT_VERSION, **record}).encode(), mode=0o600)

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.json"
