"""Figures as the terminal and the page both word them. They take results as they are saved."""

from collections.abc import Mapping
from typing import Any

Figure = Mapping[str, Any]

ARMS = {"with_skill": "with the skill", "without_skill": "without it", "old_skill": "with the old version"}
MEASURES = {"pass_rate": "pass rate", "tokens": "tokens", "time_seconds": "time"}
_FORMATS = {"pass_rate": "{:{sign}z.0%}", "tokens": "{:{sign}z,.0f}", "time_seconds": "{:{sign}z.1f} s"}


def rate(figure: Figure) -> str:
    return f"{figure['value']:.0%} ({figure['count']} of {figure['total']})"


def interval(figure: Figure) -> str:
    return f"95% interval {figure['low']:.0%} to {figure['high']:.0%}"


def spread(measure: str, figure: Figure) -> str:
    return " ± ".join(_FORMATS[measure].format(figure[key], sign="") for key in ("mean", "stddev"))


def difference(measure: str, figure: Figure) -> str:
    value, low, high = (_FORMATS[measure].format(figure[key], sign="+") for key in ("value", "low", "high"))
    return f"{value} ({low} to {high})"


def arms_difference(measure: str, benchmark: Figure) -> str:
    if measure == "time_seconds" and not benchmark["timed_together"]:
        return "needs --fresh: the arms ran at different times"
    return difference(measure, figure) if (figure := benchmark["difference"][measure]) else "needs two tasks"


def verdict(word: str, baseline: str) -> str:
    rival = "the old version" if baseline == "old_skill" else "no skill"
    return f"The skill does {word} than {rival}." if word in ("better", "worse") else f"There is {word}."


def preference(benchmark: Figure) -> str:
    judged = [each for each in benchmark["comparisons"] if not each["error"]]
    if not (figure := benchmark["preference"]):
        return f"Errors left no verdict: {len(judged)} of {len(benchmark['comparisons'])} pairs were judged."
    won, lost, tied = (sum(each["score"] == score for each in judged) for score in (1, -1, 0))
    turned = sum(not each["consistent"] for each in judged)
    aside = f" ({turned} because the judge changed its mind with the order)" if turned else ""
    return (
        f"The skill won {won}, lost {lost} and tied {tied}{aside}: {difference('pass_rate', figure)}."
        f" {verdict(figure['verdict'], benchmark['baseline'])}"
    )


def query_verdict(query: Figure) -> str:
    if query["pass"] is None:
        return "no verdict"
    return "right" if query["pass"] else "missed" if query["should_trigger"] else "false trigger"


def others(counts: Figure) -> str:
    return ", ".join(f"{name} ×{count}" for name, count in counts.items())


def attempt(figure: Figure, total: int) -> str:
    if figure["error"]:
        return f"error: {figure['error']}"
    losses = f"; turned down, since neighbours would lose {len(figure['neighbours_lose'])}"
    return f"{figure['right']} of {total} right{losses if figure['neighbours_lose'] else ''}"
