"""Elements whose children and attribute values are escaped unless they are already `Html`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Literal, TypeAlias

Tone = Literal["accent", "second", "third", "muted", "good", "warning", "error", "info"]

_VOID = frozenset({"br", "hr", "img", "input", "meta"})
# Control codes, marks that reorder text, and halves of a character, which UTF-8 cannot hold.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Html:
    """Not a `str`, so that no formatting or joining can pass text off as markup."""

    source: str


Content: TypeAlias = "Html | str | int | float | Iterable[Content] | None"


def tag(name: str, /, *children: Content, **attributes: str | float | bool | None) -> Html:
    """`class_="x"` is `class="x"`, `aria_label` is `aria-label`; None and False leave an attribute out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{"" if value is True else _text(value)}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    return Html(f"<{name}{written}>" if name in _VOID else f"<{name}{written}>{_source(children)}</{name}>")


def _source(content: Content) -> str:
    if isinstance(content, Html):
        return content.source
    if isinstance(content, str | int | float):
        return _text(content)
    return "" if content is None else "".join(map(_source, content))


def _text(value: str | float) -> str:
    return _UNSHOWABLE.sub("\ufffd", escape(str(value)))
