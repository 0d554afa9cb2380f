"""Charts. Labels are HTML and shapes are SVG in percentages, so that they fit any width and the text stays sharp."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deftly.check.page.markup import Content, Html, Tone, tag

Series = Mapping[str, Tone]
"""The name and colour of each part of a stacked bar, in order."""

_ROW = 26  # The height of a chart's row in page.css.


class Bar(NamedTuple):
    label: str
    values: Sequence[float]
    """One for each of the series."""
    text: str = ""
    """Stands beside the bar; the sum by default."""


class Estimate(NamedTuple):
    label: str
    value: float
    low: float
    high: float
    text: str
    tone: Tone = "accent"


class Link(NamedTuple):
    first: str
    second: str
    strength: float
    """From 0 to 1."""
    text: str


def bars(rows: Sequence[Bar], series: Series, *, most: float | None = None) -> Html:
    """Horizontal stacked bars on one scale, which ends at `most` or at the longest."""
    scale = most or max((sum(row.values) for row in rows), default=0)
    drawn = (_row(row.label, _stack(row.values, series, scale), row.text or f"{sum(row.values):,}") for row in rows)
    return tag("figure", tag("div", drawn, class_="rows"), _legend(series))


def meter(label: str, values: Sequence[int], series: Series, limit: int) -> Html:
    """One stacked bar against a limit, which is marked if the bar passes it."""
    scale = max(sum(values), limit)
    at = _percent(limit, scale)
    mark = tag("line", x1=at, x2=at, y1="-25%", y2="125%", class_="limit") if scale > limit else None
    track = tag("rect", width="100%", height="100%", class_="track")
    caption = tag("figcaption", tag("span", label), tag("span", f"{sum(values):,} of {limit:,}"))
    parts = {f"{name} {value:,}": tone for (name, tone), value in zip(series.items(), values, strict=True) if value}
    drawing = _svg(label, track, _stack(values, series, scale), mark)
    return tag("figure", caption, drawing, _legend(parts, always=True), class_="meter")


def histogram(columns: Sequence[Bar], series: Series) -> Html:
    """Upright stacked bars. Past eight of them, only the first, middle and last are labelled."""
    scale = max((sum(column.values) for column in columns), default=0)
    shapes = []
    for index, column in enumerate(columns):
        top = scale
        for (name, tone), value in zip(series.items(), column.values, strict=True):
            top -= value
            if value:
                box = {"x": _percent(index + 0.1, len(columns)), "width": _percent(0.8, len(columns))}
                tip = tag("title", f"{column.label}, {name}: {value:,}")
                shapes.append(
                    tag("rect", tip, y=_percent(top, scale), height=_percent(value, scale), class_=tone, **box)
                )
    few = len(columns) <= 8
    labelled = columns if few else [columns[0], columns[len(columns) // 2], columns[-1]]
    labels = (
        tag("span", column.label, tag("b", column.text or f"{sum(column.values):,}") if few else None)
        for column in labelled
    )
    return tag(
        "figure",
        None if few else tag("div", f"{scale:,}", class_="peak"),
        _svg(", ".join(series), shapes),
        tag("div", labels, class_="axis even" if few else "axis"),
        _legend(series),
        class_="histogram",
    )


def intervals(rows: Sequence[Estimate], low: float = 0, high: float = 1) -> Html:
    """Estimates with their confidence intervals. Zero is marked if it lies inside the scale."""

    def at(value: float) -> str:
        return _percent(min(max(value, low), high) - low, high - low)

    def shapes(row: Estimate) -> Content:
        return [
            tag("line", x1=0, x2="100%", y1="50%", y2="50%", class_="rule"),
            tag("line", x1=at(0), x2=at(0), y1="-40%", y2="140%", class_="limit") if low < 0 < high else None,
            tag("line", x1=at(row.low), x2=at(row.high), y1="50%", y2="50%", class_=f"span {row.tone}"),
            tag("circle", cx=at(row.value), cy="50%", r=5, class_=row.tone),
        ]

    return tag("figure", tag("div", (_row(row.label, shapes(row), row.text) for row in rows), class_="rows"))


def arcs(links: Sequence[Link]) -> Html:
    """Names down the side and an arc for each link. The first link to end at a name is labelled there."""
    groups: list[list[str]] = []
    for link in links:
        joined = [group for group in groups if link.first in group or link.second in group]
        if not joined:
            groups.append([link.first, link.second])
            continue
        joined[0][:] = dict.fromkeys([*(name for group in joined for name in group), link.first, link.second])
        groups = [group for group in groups if group not in joined[1:]]
    height = {name: (index + 0.5) * _ROW for index, name in enumerate(name for group in groups for name in group)}
    shapes: list[Content] = []
    for link in links:
        start, end = sorted((height[link.first], height[link.second]))
        reach = min(20 + (end - start) * 0.4, 76)
        path = f"M6 {start} C{reach:.0f} {start} {reach:.0f} {end} 6 {end}"
        shapes.append(
            tag(
                "path",
                tag("title", f"{link.first} / {link.second}: {link.text}"),
                d=path,
                stroke_width=f"{1 + 5 * link.strength:.1f}",
            )
        )
    shapes += (tag("circle", cx=6, cy=middle, r=4) for middle in height.values())
    names = tag("div", (tag("div", name, title=name) for name in height))
    drawing = tag("svg", shapes, width=62, height=len(height) * _ROW, role="img", aria_label="Linked pairs")
    texts = {max(link.first, link.second, key=height.__getitem__): link.text for link in reversed(links)}
    notes = tag("div", (tag("div", texts.get(name, "")) for name in height))
    return tag("figure", names, drawing, notes, class_="arcs")


def _row(label: str, shapes: Content, text: str) -> Content:
    return [tag("span", label, title=label), _svg(f"{label}: {text}", shapes), tag("span", text)]


def _stack(values: Sequence[float], series: Series, scale: float) -> list[Html]:
    shapes, start = [], 0.0
    for (name, tone), value in zip(series.items(), values, strict=True):
        if value:
            box = {"x": _percent(start, scale), "width": _percent(value, scale), "height": "100%"}
            shapes.append(tag("rect", tag("title", f"{name}: {value:,}"), class_=tone, **box))
        start += value
    return shapes


def _svg(label: str, *shapes: Content) -> Html:
    return tag("svg", shapes, role="img", aria_label=label)


def _legend(series: Series, always: bool = False) -> Html | None:
    keys = (tag("li", tag("i", class_=tone), name) for name, tone in series.items())
    return tag("ul", keys, class_="legend") if always or len(series) > 1 else None


def _percent(value: float, scale: float) -> str:
    return f"{100 * value / (scale or 1):.2f}%"
