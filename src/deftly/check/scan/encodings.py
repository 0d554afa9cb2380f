"""Undoing the encodings that hide text from a reader."""

import binascii
import re
import string
import zlib
from collections.abc import Callable, Iterator

from deftly.check.scan.values import MAX_TEXT, Mark, Value

_SHORTEST_BLOB = 24
_BLOB_LETTERS = (string.ascii_letters + string.digits + "+/_-%\\").encode()
_BLOB_MASK = bytes(ord("x") if byte in _BLOB_LETTERS else ord(" ") for byte in range(256))
_BLOB = re.compile(r"(?:[\w+/%\\-]{60,}\n[ \t]*)*[\w+/%\\-]+", re.ASCII)
_ESCAPE = re.compile(r"(?:\\x|%)([\da-fA-F]{2})|\\u([\da-fA-F]{4})|\\0?([0-3][0-7]{2})")
_PROGRAM_HEADS = (b"\x7fEL", b"MZ\x90", b"\xcf\xfa\xed", b"\xca\xfe\xba")


def unescape(text: str) -> str:
    """Resolve `\\x41`, `\\u0041`, `\\101` and `%41`."""
    return _ESCAPE.sub(lambda found: chr(int(found[found.lastindex or 0], 8 if found[3] else 16)), text)


def is_mostly_escapes(text: str) -> bool:
    """Nobody escapes a run of plain letters, except to hide it."""
    return sum(unescape(found[0]).isalpha() and unescape(found[0]).isascii() for found in _ESCAPE.finditer(text)) > 3


def _base64(blob: str) -> bytes:
    return binascii.a2b_base64(blob.replace("-", "+").replace("_", "/") + "==")


def _base32(blob: str) -> bytes:
    import base64

    if not blob.isupper():
        raise ValueError
    return base64.b32decode(blob + "=" * (-len(blob) % 8))


_DECODERS: tuple[Callable[[str], bytes], ...] = (bytes.fromhex, _base64, _base32)


def decode_blob(blob: str) -> str | None:
    """The text that a blob of base64, base32, hex or escapes stands for, compressed or not."""
    if "%" in blob or "\\" in blob:
        return unescape(blob) if is_mostly_escapes(blob) else None
    blob = "".join(blob.split()).rstrip("=")
    if blob.islower() and not blob.isalnum():  # A path or a long name.
        return None
    for decoder in _DECODERS:
        try:
            data = decoder(blob)
            if data.startswith((b"\x1f\x8b", b"x\x9c", b"x\xda", b"x\x01")):
                data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, MAX_TEXT)
            # PowerShell's encoded commands are UTF-16 with no mark.
            text = data.decode("utf-16-le" if data[1:6:2] == b"\0\0\0" else "utf-8")
        except (ValueError, zlib.error):
            continue
        if text and "".join(text.split()).isprintable():
            return text
    return None


def holds_program(blob: str) -> bool:
    return len(blob) > 60 and blob[:4].isalnum() and _base64(blob[:4] + "AAAA").startswith(_PROGRAM_HEADS)


def blobs_in(text: str) -> Iterator[tuple[int, str]]:
    """Each long run of the letters that encodings use, with its offset."""
    mask = text.encode("ascii", "replace").translate(_BLOB_MASK)
    start = 0
    while (start := mask.find(b"x" * _SHORTEST_BLOB, start)) >= 0 and (found := _BLOB.match(text, start)):
        yield start, found[0]
        start = found.end()


def decoded(value: Value, change: Callable[[str], str | None] = decode_blob) -> Value:
    """`value` after a step that decodes or unscrambles it."""
    text = change(value.text) if value.is_known else None
    return (Value(marks=value.marks) if text is None else Value(text, value.marks)).marked(Mark("decoded"))


def rot13(text: str) -> str:
    import codecs

    return codecs.decode(text, "rot13")
