"""Measuring and taming text that came from a skill, a user or a model."""

import unicodedata


def one_line(text: str) -> str:
    """Turn each line break, control character and invisible format character into a space."""
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c for c in text)


def harmless(text: str) -> str:
    """One line that cannot open or close a tag in the model's context."""
    return one_line(text).replace("<", "&lt;").replace(">", "&gt;")


def columns(text: str) -> int:
    """Width in a terminal, the unit of the listing's budget: CJK and emoji count twice."""
    if text.isascii():
        return len(text)
    widths = list(map(unicodedata.east_asian_width, text))
    return len(text) + widths.count("W") + widths.count("F")


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def estimate_tokens(text: str) -> int:
    """An estimate. Bytes track real tokenisers far better than characters do on Chinese."""
    return -(-len(text.encode(errors="replace")) // 4)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
