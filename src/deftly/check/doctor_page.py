"""The doctor's report as one page."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from datetime import date, timedelta
from heapq import nlargest

from deftly.check import page
from deftly.check.cost import Budget, Cost, SkillCost
from deftly.check.doctor import Case, Finding, Report
from deftly.check.page import Bar, Content, Html, Tile
from deftly.check.page.charts import Series
from deftly.check.usage import Usage, Use
from deftly.text import counted

MAX_CASES = 1_000
"""Of one finding. The JSON report has them all."""

_TOP = 10
_MAX_COLUMNS = 60
_BODY_SIZES = {"under 500": 0, "to 1k": 500, "to 2k": 1_000, "to 5k": 2_000, "to 10k": 5_000, "over 10k": 10_000}
_COLUMNS = "Description, body and loaded (over all its calls) are in estimated tokens. Click a heading to sort."
_INVOKERS: Series = {"by the model": "accent", "by you": "second"}


def render(report: Report, place: str, short_path: Callable[[str], str] = str) -> str:
    """`place` names the library."""
    cost = report.cost
    findings = [_finding(found, short_path) for found in report.findings]
    return page.document(
        "deftly doctor",
        f"{place} · {counted(len(cost.skills), 'skill')} · {cost.context_window:,}-token window · {date.today()}",
        _tiles(report),
        page.section("Findings", findings or page.card("", "Nothing needs attention."), id="findings"),
        page.section("Budget and overlap", page.grid(_budgets(cost), _overlap(report))),
        page.section("Cost", page.grid(*_costs(cost)), id="cost"),
        page.section("Use", _use(report.usage), id="use"),
        page.section("Every skill", page.card("", _skills(report)), note=_COLUMNS, id="skills"),
    )


def _tiles(report: Report) -> Html:
    cost, usage = report.cost, report.usage
    erased, used = cost.claude_code.undescribed, sum(bool(use.calls) for use in usage.skills.values())
    calls = sum(use.calls for use in usage.skills.values())
    pairs = len(report.overlaps)
    ratio = f"bodies are {cost.body_ratio:,}× that" if cost.body_ratio else ""
    return page.tiles(
        Tile("Skills", f"{len(cost.skills):,}", f"{cost.total('user_only'):,} user-only"),
        Tile("Descriptions erased", f"{erased:,}", "by Claude Code", "error" if erased else "good"),
        Tile("Competing pairs", f"{pairs:,}", "by shared words", "warning" if pairs else "good"),
        Tile("Description tokens", f"~{cost.total('estimated_resident_tokens'):,}", ratio),
        Tile("Skills used", f"{used:,}", f"in {counted(calls, 'call')}")
        if usage.has_history
        else Tile("Skills used", "–", "no history yet"),
    )


def _finding(found: Finding, short_path: Callable[[str], str]) -> Html:
    def subject(case: Case) -> Content:
        place = short_path(case.path) + (f":{case.line}" if case.line else "")
        return [case.subject, page.tag("small", place)] if case.subject and place else case.subject or place

    cases = found.cases[:MAX_CASES]
    every: dict[str, list[Content]] = {
        "Where": list(map(subject, cases)),
        "Why": [page.prose(case.detail) if case.detail else "" for case in cases],
    }
    filled = {heading: cells for heading, cells in every.items() if any(cells)}
    rest = len(found.cases) - len(cases)
    return page.details(
        [page.badge(found.severity, found.severity), found.title],
        page.tag("p", page.prose(found.remedy)),
        page.table(list(filled), zip(*filled.values(), strict=True), shown=10),
        page.tag("p", page.prose(f"`deftly doctor --json` has the other {rest:,}.")) if rest else None,
    )


def _budgets(cost: Cost) -> Html:
    def meter(host: str, budget: Budget, left_out: str, tone: page.Tone) -> Html:
        series: Series = {"bundled skills": "muted", "names": "third", "descriptions": "accent", left_out: tone}
        values = [budget.bundled, budget.names, budget.descriptions, max(budget.needed - budget.used, 0)]
        label = f"{host}: {budget.described:,} of {budget.described + budget.undescribed:,} described"
        return page.meter(label, values, series, budget.limit)

    return page.card(
        "The listing's budget",
        meter("Claude Code", cost.claude_code, "erased", "error"),
        meter("deftly", cost.budget, "sent when a request fits", "second"),
        note="Characters needed against characters allowed. The line marks the limit.",
        id="budget",
    )


def _overlap(report: Report) -> Html:
    links: list[page.Link] = []
    names: set[str] = set()
    for pair in report.overlaps[:MAX_CASES]:
        if len(names | {pair.first, pair.second}) <= _TOP:
            names |= {pair.first, pair.second}
            text = f"{pair.similarity:.0%} · {', '.join(pair.words[:3])}"
            links.append(page.Link(pair.first, pair.second, pair.similarity, text))
    note = "The closest pairs: how alike they are, and on which words." if links else "No two descriptions compete."
    return page.card("Competing descriptions", page.arcs(links) if links else None, note=note, id="overlap")


def _costs(cost: Cost) -> list[Html]:
    def largest(field: str, tone: page.Tone) -> Html:
        top = nlargest(_TOP, cost.skills, key=lambda skill: getattr(skill, field))
        return page.bars([Bar(skill.name, [getattr(skill, field)]) for skill in top], {"tokens": tone})

    starts = list(_BODY_SIZES.values())
    sizes = Counter(bisect_right(starts, skill.estimated_body_tokens) - 1 for skill in cost.skills)
    spread = page.histogram([Bar(name, [sizes[index]]) for index, name in enumerate(_BODY_SIZES)], {"skills": "third"})
    tiers = [
        Bar("descriptions", [cost.total("resident_chars")], f"{cost.total('resident_chars'):,} characters"),
        Bar("bodies", [cost.total("body_chars")], f"{cost.total('body_chars'):,} characters"),
        Bar("supporting files", [cost.total("support_bytes")], f"{cost.total('support_bytes'):,} bytes"),
    ]
    return [
        page.card(
            "Longest descriptions", largest("estimated_resident_tokens", "accent"), note=_per("request that lists them")
        ),
        page.card("Longest bodies", largest("estimated_body_tokens", "third"), note=_per("load")),
        page.card("The three tiers", page.bars(tiers, {"size": "second"}), note="Only the first is always paid for."),
        page.card("Skills by size of body", spread, note="Compaction keeps the first 5,000 tokens of each."),
    ]


def _per(occasion: str) -> str:
    return f"Estimated tokens, paid on every {occasion}."


def _use(usage: Usage) -> Html:
    sources = f"{counted(usage.transcripts, 'Claude Code transcript')} and deftly's own records"
    top = nlargest(_TOP, (item for item in usage.skills.items() if item[1].calls), key=lambda item: item[1].calls)
    if not top:
        return page.card("", "No call of these skills is on record, in deftly or in Claude Code.")
    series: Series = {**_INVOKERS, "transcript gone": "muted"} if any(use.earlier for _, use in top) else _INVOKERS
    most = page.bars([Bar(name, [use.by_model, use.by_user, use.earlier][: len(series)]) for name, use in top], series)
    return page.grid(page.card("Most used", most, note=f"From {sources}."), _timeline(usage) if usage.daily else None)


def _timeline(usage: Usage) -> Html:
    last = max(day for day, _ in usage.daily)
    days = max((last - min(day for day, _ in usage.daily)).days + 1, 14)
    step = -(-days // _MAX_COLUMNS)
    calls: Counter[tuple[int, bool]] = Counter()
    for (day, by), count in usage.daily.items():
        calls[(last - day).days // step, by == "model"] += count
    columns = [
        Bar(str(last - timedelta(back * step)), [calls[back, True], calls[back, False]])
        for back in reversed(range(-(-days // step)))
    ]
    note = f"One bar for each {'day' if step == 1 else f'{step} days'}."
    return page.card("Calls over time", page.histogram(columns, _INVOKERS), note=note)


def _skills(report: Report) -> Html:
    headings = ["Skill", "Description", "Body", "Files, bytes", "By model", "By you", "Loaded", "Last use"]
    rows = (_row(skill, report.usage.of(skill.name)) for skill in report.cost.skills)
    return page.table(headings, rows, right=range(1, len(headings)))


def _row(skill: SkillCost, use: Use) -> "list[Content | page.Cell]":
    name: Content = (skill.name, " ", page.badge("user-only")) if skill.user_only else skill.name
    sizes = skill.estimated_resident_tokens, skill.estimated_body_tokens, skill.support_bytes
    return [name, *sizes, use.by_model, use.by_user, use.loaded_tokens, page.Cell(use.last_day or "–", use.last)]
