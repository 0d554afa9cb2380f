"""Which skills get used. It decides who keeps a description when the listing is over budget."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from deftly.diagnostics import BadFile
from deftly.files import read_json, state_folder

FORMAT_VERSION = 1
_RECENT_BYTES = 256_000  # About 4,000 uses: older ones would barely move a rank.
_HALF_LIFE_SECONDS = 7 * 86_400


def record_use(name: str, by: str) -> None:
    """One append of one line, so processes need no lock. A read-only home only costs the record."""
    import json

    line = json.dumps({"version": FORMAT_VERSION, "skill": name, "by": by, "time": int(time.time())})
    with suppress(OSError):
        _log().parent.mkdir(parents=True, exist_ok=True)
        with open(_log(), "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
            log.write(f"{line}\n".encode())


def use_scores(*, own: bool = True) -> dict[str, float]:
    """By name: uses, halved for each week since the last, down to a tenth. Claude Code ranks the same way.

    Without `own`, only the uses that Claude Code knows of count.
    """
    totals: dict[str, tuple[float, float]] = {}
    logged = [(name, 1, when) for name, _, when in logged_uses(_RECENT_BYTES)] if own else []
    for name, count, when in (*logged, *claude_code_uses()):
        uses, last = totals.get(name, (0, 0))
        totals[name] = uses + count, max(last, when)
    now = time.time()
    return {
        name: uses * max(0.5 ** (max(now - last, 0) / _HALF_LIFE_SECONDS), 0.1) for name, (uses, last) in totals.items()
    }


def _log() -> Path:
    return state_folder() / "use.jsonl"


def logged_uses(last_bytes: int) -> Iterator[tuple[str, str, float]]:
    """The skill, the invoker and the time of each use at the end of the log."""
    try:
        with _log().open("rb") as log:
            log.seek(max(os.fstat(log.fileno()).st_size - last_bytes, 0))
            lines = log.readlines()
    except OSError:
        return
    import json

    for line in lines:
        with suppress(ValueError, KeyError, TypeError):  # The first line may be cut, and any may be torn.
            use = json.loads(line)
            yield str(use["skill"]), str(use.get("by")), float(use["time"])


def claude_code_uses() -> Iterator[tuple[str, float, float]]:
    """Each skill's count and last use, as Claude Code keeps them."""
    path = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    # The file is Claude Code's own state: if it is in no shape to read, there is simply no use to add.
    with suppress(BadFile, AttributeError, KeyError, TypeError, ValueError):
        for name, use in read_json(path).get("skillUsage", {}).items() if os.path.exists(path) else ():
            yield name, float(use["usageCount"]), float(use["lastUsedAt"]) / 1000
