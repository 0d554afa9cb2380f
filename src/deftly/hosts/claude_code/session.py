"""Which skills one Claude Code conversation has been told of since it was last compacted.

The transcript is the record, but it is written late, may be switched off, and grows without end. So what the hook
has said, and how far it has read, are kept in the cache folder too.
"""

import json
import os
import re
import time
import zlib
from contextlib import suppress
from typing import Any

from deftly.conversation.prompts import MATCHES
from deftly.diagnostics import BadFile
from deftly.files import cache_folder, read_json, write_atomically
from deftly.library.cache import MAX_IDLE_SECONDS

FORMAT_VERSION = 1

_OF_INTEREST = (b'"compact_boundary"', b'"skill_listing"', b'"hook_additional_context"', b'"commandName"')
_DESCRIBED = re.compile(r"^- (.+?)(?: \(\S+\))?: ", re.MULTILINE)
_HEADING = MATCHES.format(lines="")


class Session:
    def __init__(self, session_id: str, transcript: str) -> None:
        self.described: set[str] = set()
        self.named: set[str] = set()
        """Those that Claude Code added to its listing along the way, as it does once `paths` is met."""
        self._offset = 0
        stem = re.sub(r"[^\w-]", "", session_id, flags=re.ASCII)[:64]
        digest = zlib.crc32(session_id.encode(errors="replace"))
        self._file = cache_folder() / "sessions" / f"{stem}.{digest:08x}.json" if session_id else None
        with suppress(BadFile, KeyError, TypeError, ValueError):
            if self._file and (kept := read_json(self._file))["version"] == FORMAT_VERSION:
                self.described, self.named, self._offset = set(kept["described"]), set(kept["named"]), int(kept["read"])
        if os.path.isfile(transcript):
            with suppress(OSError):
                self._catch_up(transcript)

    def save(self) -> None:
        """An unwritable cache costs only time, since the transcript holds the same."""
        if self._file is None:
            return
        kept = {"described": sorted(self.described), "named": sorted(self.named), "read": self._offset}
        with suppress(OSError):
            is_new = not self._file.exists()
            cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._file, json.dumps({"version": FORMAT_VERSION, **kept}).encode(), mode=0o600)
            for other in self._file.parent.iterdir() if is_new else ():
                if time.time() - other.stat().st_mtime > MAX_IDLE_SECONDS:
                    other.unlink()

    def _catch_up(self, transcript: str) -> None:
        with open(transcript, "rb") as file:
            if not 0 <= self._offset <= os.fstat(file.fileno()).st_size:  # It was replaced by a shorter one.
                self._offset = 0
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):  # Still being written.
                    break
                self._offset += len(line)
                if any(mark in line for mark in _OF_INTEREST):
                    # The format is Claude Code's own: a record of another shape has nothing to tell.
                    with suppress(ValueError, KeyError, TypeError, AttributeError):
                        self._take(json.loads(line))

    def _take(self, record: dict[str, Any]) -> None:
        attachment = record.get("attachment") or {}
        if record.get("isSidechain"):
            return
        if record.get("subtype") == "compact_boundary":
            self.described = set()
        elif attachment.get("type") == "skill_listing":
            self.described.update(_DESCRIBED.findall(attachment["content"]))
            self.named.update(() if attachment.get("isInitial") else map(str, attachment["names"]))
        elif attachment.get("type") == "hook_additional_context":
            ours = (text for text in attachment["content"] if text.startswith(_HEADING))
            self.described.update(name for text in ours for name in _DESCRIBED.findall(text))
        else:
            self.described.add(str(record["toolUseResult"]["commandName"]))
