"""The two folders that belong to one shell. Neither is made before it is needed."""

import os
import shutil
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path

from deftly.files import cache_folder

KEEP_OUTPUT_SECONDS = 7 * 86_400


class Storage:
    def __init__(self) -> None:
        self.outputs = cache_folder() / "output" / os.urandom(8).hex()
        """Holds long output. It outlives the shell, because what was printed names files in it."""
        self._lock = threading.Lock()
        self._scratch: Path | None = None

    def new_file(self, suffix: str = ".txt") -> Path:
        with self._lock:
            if not self.outputs.exists():
                _remove_old(self.outputs.parent)
                self.outputs.mkdir(0o700, parents=True)
        return self.outputs / f"{os.urandom(4).hex()}{suffix}"

    def scratch(self) -> Path:
        """The /tmp that the shell's commands share. It goes when the shell does."""
        import tempfile

        with self._lock:
            if self._scratch is None:
                self._scratch = Path(tempfile.mkdtemp(prefix="deftly-"))
                weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)
            return self._scratch


def _remove_old(folder: Path) -> None:
    for old in folder.glob("*"):
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > KEEP_OUTPUT_SECONDS:
                shutil.rmtree(old)
