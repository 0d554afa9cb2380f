"""Finding the few places in a long text that deserve a closer look."""

import string
from collections.abc import Iterator

_LETTERS = (string.ascii_letters + string.digits).encode()
_FOLD = bytes(byte if byte in _LETTERS else ord(" ") for byte in range(256)).lower()

_NEARBY = 500


def _folded(text: str) -> bytes:
    """Lower-case ASCII letters and digits, and a space for all else. Offsets are kept."""
    return text.encode("ascii", "replace").translate(_FOLD)


def words_in(text: str) -> list[bytes]:
    return _folded(text).split()


class Words:
    """A text's words. Looking a few up costs far less than running a pattern over all of it."""

    def __init__(self, text: str) -> None:
        self._folded = b" " + _folded(text) + b" "
        self._present = frozenset(self._folded.split())

    def find(self, wanted: frozenset[bytes]) -> Iterator[tuple[int, bytes]]:
        for word in sorted(self._present & wanted):
            offset = -1
            while (offset := self._folded.find(b" " + word + b" ", offset + 1)) >= 0:
                yield offset, word


def paragraph_at(text: str, offset: int, reach: int = _NEARBY) -> tuple[int, int]:
    """The span of the paragraph around `offset`, or of as much of it as is near."""
    low = max(offset - reach, 0)
    end = text.find("\n\n", offset, offset + reach)
    return max(text.rfind("\n\n", low, offset) + 1, low), min(offset + reach, len(text)) if end < 0 else end
