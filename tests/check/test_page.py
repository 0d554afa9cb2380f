# ruff: noqa: F401, F811
from browser import browser, visit

from deftly.check import page

MARKUP = '"><img src=x onerror=alert(1)></script></style></title>&amp;'


def save(project, *blocks, title="Report"):
    path = project / "page.html"
    path.write_text(page.document(title, "", *blocks), encoding="utf-8")
    return path


def test_text_stays_text_in_every_block(project, visit):
    series = {MARKUP: "accent", "other": "second"}
    blocks = [
        page.tiles(page.Tile(MARKUP, MARKUP, MARKUP)),
        page.section(MARKUP, page.card(MARKUP, page.badge(MARKUP), page.prose(f"`{MARKUP}`"), note=MARKUP)),
        page.details(MARKUP, page.table([MARKUP], [[MARKUP], [page.Cell(MARKUP, 1)]])),
        page.bars([page.Bar(MARKUP, [1, 2], MARKUP)], series),
        page.histogram([page.Bar(MARKUP, [1, 2])], series),
        page.meter(MARKUP, [1, 2], series, 2),
        page.intervals([page.Estimate(MARKUP, 0.5, 0.2, 0.7, MARKUP)]),
        page.arcs([page.Link(MARKUP, "b", 0.5, MARKUP)]),
        "half a character \ud83d",
    ]
    shown = visit(save(project, *blocks, title=MARKUP))
    assert shown.title() == shown.inner_text("h1") == shown.inner_text("code") == MARKUP
    assert shown.get_attribute(".rows span", "title") == MARKUP
    assert shown.locator("img").count() == 0


def test_a_long_table_filters_sorts_and_unfolds(project, visit):
    rows = [(f"skill-{number}", number * 100) for number in range(60)]
    shown = visit(save(project, page.table(["skill", "size"], rows, right=[1], shown=20)))
    names = shown.locator("tbody tr:visible td:first-child")
    assert names.count() == 20
    shown.click("th:has-text('size')")
    assert names.first.inner_text() == "skill-59"
    shown.fill("input", "SKILL-4 4,2")
    assert names.all_inner_texts() == ["skill-42"]
    shown.fill("input", "")
    shown.click(".more")
    assert names.count() == 60
    assert shown.is_hidden(".more")


def test_bars_are_drawn_to_scale_in_light_and_dark(project, visit):
    path = save(project, page.bars([page.Bar("a", [100]), page.Bar("b", [25])], {"size": "accent"}))
    light, dark = visit(path), visit(path, color_scheme="dark")
    long, short = (bar.bounding_box()["width"] for bar in light.locator("rect").all())
    assert round(long / short) == 4
    background = "getComputedStyle(document.body).backgroundColor"
    assert light.evaluate(background) != dark.evaluate(background)
