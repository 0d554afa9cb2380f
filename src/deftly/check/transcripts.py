"""Calls of skills, as Claude Code's transcripts record them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

from deftly.text import estimate_tokens

MAX_RECORD_BYTES = 8_000_000
"""A longer line holds an image or a tool's output, never a call, and is passed over without being kept."""

_MAY_BE_TYPED = re.compile(rb'content": ?"(?:/|<command-)')
_TYPED = re.compile(r"\s*(?:<command-message>[^<]*</command-message>\s*)?<command-name>/?([^<\s]+)|/([^\s/]+)(?:\s|$)")
_BASE_DIRECTORY = re.compile(r"Base directory for this skill: (.*)")
_USAGE_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


@dataclass
class Call:
    """One invocation. Later records add to it."""

    skill: str
    by: str
    time: float
    failed: bool = False
    folder: str = ""
    """The skill's folder, where the record gives it."""
    loaded_tokens: int = 0
    """An estimate for the text that it added to the context."""
    turn_tokens: int = 0
    """What the provider counted, in and out, for the rest of the turn."""


class Transcripts:
    """Reads any number of files. A resumed session copies its earlier records, and each counts once."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        """A `/name` may also be one of Claude Code's own commands, or nothing at all."""
        self.torn = 0
        self._seen: set[str] = set()
        self._reply_tokens: dict[tuple[str, str], int] = {}

    def read(self, path: Path) -> None:
        self._by_id: dict[str, Call] = {}
        self._latest: dict[str, Call] = {}
        self._unanswered: set[str] = set()
        self._following = False
        with path.open("rb", buffering=1 << 20) as file:
            for line in _lines(file):
                # Most records have no bearing. Those parsed may start a call, follow one, or be torn.
                may_start = b'Skill"' in line or _MAY_BE_TYPED.search(line)
                if may_start or self._following or not line.endswith(b"}\n"):
                    self._take(line)

    def _take(self, line: bytes) -> None:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            self.torn += not line.isspace()
            return
        # The format is not ours and has no version, so a record of another shape is passed over.
        with suppress(AttributeError, KeyError, TypeError, ValueError, IndexError):
            # Other types, such as `call-started` and `api-request-blob`, repeat what these two hold.
            if record["type"] not in ("user", "assistant") or record.get("uuid") in self._seen:
                return
            if uuid := record.get("uuid"):
                self._seen.add(uuid)
            (self._reply if record["type"] == "assistant" else self._message)(record)

    def _reply(self, record: dict[str, Any]) -> None:
        message = record["message"]
        self._following = bool(self._unanswered)  # An answered call's text comes before the next reply.
        if call := self._latest.get(record.get("attributionSkill", "")):
            # A reply has one record for each of its blocks, and each repeats the usage so far.
            key = message.get("id"), record.get("requestId") or record.get("requestRef") or ""
            tokens = sum(int(message.get("usage", {}).get(field) or 0) for field in _USAGE_FIELDS)
            call.turn_tokens += tokens - self._reply_tokens.get(key, 0)
            self._reply_tokens[key] = tokens
        for block in message["content"]:
            if block["type"] == "tool_use" and block["name"] == "Skill":
                self._start(block["input"]["skill"], "model", record, block["id"])
                self._unanswered.add(block["id"])

    def _message(self, record: dict[str, Any]) -> None:
        content = record["message"]["content"]
        if record.get("isMeta"):
            call = self._by_id[record.get("sourceToolUseID") or record["parentUuid"]]
            text = content if isinstance(content, str) else "".join(block.get("text", "") for block in content)
            call.loaded_tokens += estimate_tokens(text)
            if base := _BASE_DIRECTORY.match(text):
                call.folder = base[1]
        elif isinstance(content, str):
            if not record.get("isSidechain") and (typed := _TYPED.match(content)):
                self._start(typed[1] or typed[2], "user", record, record.get("uuid", ""))
        else:
            for block in content:
                if call := self._by_id.get(block.get("tool_use_id")):  # type: ignore[assignment]
                    self._unanswered.discard(block["tool_use_id"])
                    call.failed = bool(block.get("is_error"))
                    call.skill = str(record["toolUseResult"]["commandName"])  # The model may have used an alias.
                    self._latest[call.skill] = call

    def _start(self, name: str, by: str, record: dict[str, Any], key: str) -> None:
        call = Call(name.strip().removeprefix("/"), by, parse_time(record.get("timestamp")))
        if earlier := self._latest.get(call.skill):
            call.folder = earlier.folder
        self._by_id[key] = self._latest[call.skill] = call
        self.calls.append(call)
        self._following = True


def parse_time(stamp: object) -> float:
    """Seconds since 1970, or 0 for a time that is missing or unreadable."""
    with suppress(ValueError, OverflowError, OSError):
        return max(datetime.fromisoformat(str(stamp)).timestamp(), 0)
    return 0


def _lines(file: BinaryIO) -> Iterator[bytes]:
    overlong = False
    while line := file.readline(MAX_RECORD_BYTES):
        is_cut = len(line) == MAX_RECORD_BYTES and not line.endswith(b"\n")
        if not (overlong or is_cut):
            yield line
        overlong = is_cut
