"""Reports as one self-contained HTML page. Every `str` that goes in is text; only `tag` makes markup."""

from deftly.check.page.charts import Bar, Estimate, Link, arcs, bars, histogram, intervals, meter
from deftly.check.page.layout import Cell, Tile, badge, card, details, document, grid, prose, section, table, tiles
from deftly.check.page.markup import Content, Html, Tone, tag

__all__ = [
    "Bar",
    "Cell",
    "Content",
    "Estimate",
    "Html",
    "Link",
    "Tile",
    "Tone",
    "arcs",
    "badge",
    "bars",
    "card",
    "details",
    "document",
    "grid",
    "histogram",
    "intervals",
    "meter",
    "prose",
    "section",
    "table",
    "tag",
    "tiles",
]
