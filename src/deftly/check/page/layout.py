"""The page and its blocks."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from hashlib import sha256
from importlib.resources import files
from typing import NamedTuple

from deftly.check.page.markup import Content, Html, Tone, tag

_SEARCHABLE_ROWS = 12


class Tile(NamedTuple):
    label: str
    value: str
    note: str = ""
    tone: Tone | None = None


class Cell(NamedTuple):
    """A table cell that sorts by `key` instead of by its text."""

    content: Content
    key: float


def document(title: str, subtitle: Content, *blocks: Content, script: str = "", served: bool = False) -> str:
    """The whole page. It can load nothing and send nothing, and only its own style and scripts apply.

    `script` is code of the caller's own, never a user's text. A `served` page may talk to its own server.
    """
    style, behaviour = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    code = behaviour + script
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(code)}; img-src data:;"
        " base-uri 'none'; form-action 'none'"
    ) + ("; connect-src 'self'" if served else "")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(style)),
    )
    header = tag("header", tag("h1", title), tag("p", subtitle))
    body = tag("body", tag("main", header, blocks), tag("script", Html(code)))
    return "<!doctype html>\n" + tag("html", head, body, lang="en").source


def section(title: str, *content: Content, note: Content = None, id: str | None = None) -> Html:
    return tag("section", tag("h2", title), _note(note), content, id=id)


def card(title: Content, *content: Content, note: Content = None, id: str | None = None) -> Html:
    return tag("div", tag("h3", title) if title else None, _note(note), content, class_="card", id=id)


def grid(*cards: Content) -> Html:
    """Two across, or one on a narrow screen."""
    return tag("div", cards, class_="grid")


def tiles(*figures: Tile) -> Html:
    shown = (
        tag("div", tag("dt", tile.label), tag("dd", tag("b", tile.value, class_=tile.tone), tag("span", tile.note)))
        for tile in figures
    )
    return tag("dl", shown, class_="tiles")


def badge(text: str, tone: Tone = "muted") -> Html:
    return tag("span", text, class_=f"badge {tone}")


def details(summary: Content, *content: Content, open: bool = False) -> Html:
    return tag("details", tag("summary", summary), tag("div", content), open=open)


def prose(text: str) -> Content:
    """A message, with what stands between backticks set as code."""
    parts = text.split("`")
    return [tag("code", part) if index % 2 else part for index, part in enumerate(parts)] if len(parts) % 2 else text


def table(
    headings: Sequence[str], rows: "Iterable[Sequence[Content | Cell]]", *, right: Sequence[int] = (), shown: int = 25
) -> Html:
    """Sortable, and searchable once it is long. Rows past `shown` wait behind a button, so any length opens quickly."""
    classes = ["number" if column in right else None for column in range(len(headings))]
    body = [tag("tr", map(_cell, row, classes), hidden=number >= shown) for number, row in enumerate(rows)]
    head = (tag("th", tag("button", heading), class_=kind) for heading, kind in zip(headings, classes, strict=True))
    search = tag("input", type="search", placeholder=f"Filter {len(body):,} rows", aria_label="Filter rows")
    return tag(
        "div",
        search if len(body) > _SEARCHABLE_ROWS else None,
        tag("div", tag("table", tag("thead", tag("tr", head)), tag("tbody", body)), class_="scroll"),
        tag("button", f"Show more ({len(body) - shown:,} left)", class_="more") if len(body) > shown else None,
        class_="table",
        data_shown=shown,
    )


def _cell(cell: "Content | Cell", kind: str | None) -> Html:
    if isinstance(cell, Cell):
        return tag("td", cell.content, class_=kind, data_key=cell.key)
    return tag("td", f"{cell:,}" if isinstance(cell, int) else cell, class_=kind)


def _note(note: Content) -> Html | None:
    return tag("p", note, class_="note") if note else None


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
