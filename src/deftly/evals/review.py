"""The page on which an author reviews a skill's results. All that a model or a skill wrote goes in as text."""

import mimetypes
import os
from base64 import b64encode
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from deftly.check import page
from deftly.check.page import Bar, Content, Estimate, Html, Tile, Tone, tag
from deftly.diagnostics import DeftlyError
from deftly.evals import wording
from deftly.evals.folders import as_text
from deftly.evals.results import BENCHMARK, OPTIMIZATION, TRIGGERS, Results, read_feedback, run_folder, run_id
from deftly.evals.wording import ARMS, MEASURES, Figure
from deftly.files import is_within, read_json
from deftly.skill.bundle import bundled_files
from deftly.text import counted, shorten

_SHOWN_CHARS = 20_000
_SHOWN_FILES = 30
_SHOWN_BYTES = 2_000_000
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
_RATES: list[tuple[str, str, Tone]] = [("recall", "recall", "accent"), ("false_triggers", "false triggers", "warning")]
_TONES: dict[str, Tone] = {"better": "good", "worse": "error", "right": "good", "no verdict": "warning"}


def review_page(results: Results, iteration: int | None, reviser: str) -> str:
    """`iteration` is the latest by default. `reviser` is the model that would propose a revision, if there is one."""
    triggers, optimization, iterations = results.read(TRIGGERS), results.read(OPTIMIZATION), results.iterations
    number = iteration if iteration is not None else max(iterations, default=None)
    benchmark = results.read(iterations[number] / BENCHMARK) if number in iterations else None
    if iteration is not None and not benchmark:
        raise DeftlyError(f"{results.folder} has no iteration {iteration}. Leave it out to get the latest.")
    if not (about := benchmark["metadata"] if benchmark else triggers or optimization):
        raise DeftlyError(
            f"{results.folder} holds no results. Run `deftly eval triggers` or `deftly eval tasks` first."
        )
    links = [
        [" · ", tag("a", f"iteration {n}", href=f"?iteration={n}") if n != number else f"iteration {n}"]
        for n in iterations
    ]
    return page.document(
        about["skill_name"],
        [about["skill_path"], links],
        _tasks(benchmark, iterations[number], reviser) if benchmark and number is not None else None,
        _triggers(triggers) if triggers else None,
        _optimization(optimization) if optimization else None,
        script=files(__package__).joinpath("review.js").read_text("utf-8"),
        served=True,
    )


def _tasks(benchmark: Figure, folder: Path, reviser: str) -> Iterator[Html]:
    about = benchmark["metadata"]
    note = f"{about['executor_model']}, {counted(about['runs_per_configuration'], 'run')} an arm, {about['timestamp']}"
    flags = [(page.badge(flag["kind"].replace("-", " "), "warning"), flag["message"]) for flag in benchmark["flags"]]
    yield page.section(
        "Does it help?",
        _scores(benchmark) if benchmark["run_summary"] else page.card("No score", "Errors left a task with no result."),
        page.card("Blind comparison", wording.preference(benchmark)) if benchmark["comparisons"] else None,
        page.card("Worth a look", page.table(["kind", "what"], flags)) if flags else None,
        note=note,
    )
    feedback = read_feedback(folder)
    tasks = (_task(benchmark, task, folder, feedback) for task in benchmark["evals"])
    yield page.section("Runs", tasks, note="Feedback is saved as you type.")
    button = tag("button", f"Propose a revision with {reviser}", id="revise", data_iteration=folder.name)
    yield page.section(
        "Revision",
        button if reviser else tag("p", page.prose("Start `deftly view` with `--model` to have one proposed here.")),
        tag("p", id="revision-status", role="status"),
        tag("pre", id="diff", class_="diff", hidden=True),
        note="From your feedback and the failed checks. The skill itself is not changed.",
    )


def _scores(benchmark: Figure) -> Content:
    summary, baseline, differences = benchmark["run_summary"], benchmark["baseline"], benchmark["difference"]
    tiles = [
        Tile(
            label.capitalize(),
            wording.spread(measure, summary["with_skill"][measure]),
            f"{ARMS[baseline]} {wording.spread(measure, summary[baseline][measure])};"
            f" difference {wording.arms_difference(measure, benchmark)}",
        )
        for measure, label in MEASURES.items()
        if measure in summary["with_skill"]
    ]
    if not (found := differences["pass_rate"]):
        return page.tiles(*tiles)
    word, text = benchmark["verdict"], wording.difference("pass_rate", found)
    estimate = Estimate("pass rate", found["value"], found["low"], found["high"], text, _TONES.get(word, "accent"))
    bars = []
    for task in benchmark["evals"]:
        unpaired = {run["run_number"] for run in benchmark["unscored_runs"] if run["eval_id"] == task["eval_id"]}
        for arm in ("with_skill", baseline):
            paired = (run for run in _runs(benchmark["runs"], task, arm) if run["run_number"] not in unpaired)
            if rates := [run["result"]["pass_rate"] for run in paired]:
                mean = sum(rates) / len(rates)
                own = arm == "with_skill"
                bars.append(Bar(task["eval_name"] if own else "", [mean * own, mean * (not own)], f"{mean:.0%}"))
    verdict = page.card(
        wording.verdict(word, baseline),
        page.intervals([estimate], -1, 1),
        note="The skill minus the baseline, paired by task, with its 95% interval.",
        id="verdict",
    )
    by_task = page.bars(bars, {ARMS["with_skill"]: "accent", ARMS[baseline]: "muted"}, most=1)
    return [page.tiles(*tiles), page.grid(verdict, page.card("Pass rate by task", by_task))]


def _runs(runs: list[Figure], task: Figure, arm: str) -> list[Figure]:
    found = (run for run in runs if (run["eval_id"], run["configuration"]) == (task["eval_id"], arm))
    return sorted(found, key=lambda run: run["run_number"])


def _task(benchmark: Figure, task: Figure, folder: Path, feedback: dict[str, str]) -> Html:
    everything = benchmark["runs"] + benchmark["unscored_runs"]
    judged = {each["run_number"]: each for each in benchmark["comparisons"] if each["eval_id"] == task["eval_id"]}
    blocks = [
        page.details(
            f"Run {pair[0]['run_number']}",
            _comparison(judged.get(pair[0]["run_number"]), benchmark["baseline"]),
            page.grid(*(_run(dict(run), folder, feedback) for run in pair)),
            open=pair[0]["run_number"] == 1,
        )
        for pair in zip(*(_runs(everything, task, arm) for arm in ("with_skill", benchmark["baseline"])), strict=True)
    ]
    return page.details(task["eval_name"], _text(task["prompt"]), blocks, open=task is benchmark["evals"][0])


def _comparison(judged: Figure | None, baseline: str) -> Content:
    if not judged:
        return None
    if judged["error"]:
        return tag("p", page.badge("not compared", "warning"), " ", judged["error"])
    winner = {1: f"won blind: {ARMS['with_skill']}", -1: f"won blind: {ARMS[baseline]}", 0: "tied"}[judged["score"]]
    return tag("p", page.badge(winner, "accent"), " ", " ".join(judged["reasons"]))


def _run(run: dict[str, Any], iteration: Path, feedback: dict[str, str]) -> Html:
    result, folder = run.get("result"), iteration / run_folder(run)
    grades = (
        tag(
            "li",
            page.badge("pass", "good") if grade["passed"] else page.badge("fail", "error"),
            f" {grade['text']}",
            tag("small", grade["evidence"]),
        )
        for grade in run.get("expectations", ())
    )
    content: list[Content] = [
        tag("p", page.badge("error", "error"), " ", run["error"]) if run.get("error") else None,
        [tag("p", page.badge("note", "warning"), " ", note) for note in run["notes"]],
        tag("ul", grades),
    ]
    if run["work"]:
        transcript = read_json(folder / "transcript.json")
        entries = ([tag("h4", entry["kind"]), _text(entry["text"])] for entry in transcript["entries"])
        box = tag(
            "textarea",
            "\n" + feedback.get(run_id(run), ""),  # A parser drops the first line break.
            rows=3,
            placeholder="What should be different?",
            aria_label=f"Feedback on {run['eval_name']}, {ARMS[run['configuration']]}, run {run['run_number']}",
            data_run=run_id(run),
            data_iteration=iteration.name,
        )
        outputs = _outputs(folder / "outputs", transcript["answer_file"], iteration.parent)
        content += [outputs, page.details("Transcript", entries), box, tag("output")]
    note = (
        result
        and f"{result['passed']} of {result['total']} · {result['tokens']:,} tokens · {result['time_seconds']:.1f} s"
    )
    return page.card(ARMS[run["configuration"]].capitalize(), tag("div", content, class_="run"), note=note)


def _outputs(folder: Path, answer: str, top: Path) -> Iterator[Content]:
    paths = [path for path in bundled_files(folder) if path.is_file() and is_within(path, top)]
    paths.sort(key=lambda path: path != folder / answer)
    for path in paths[:_SHOWN_FILES]:
        size, name = path.stat().st_size, path.relative_to(folder).as_posix()
        link = tag("a", name, href=f"files/{quote(os.fsencode(path.relative_to(top).as_posix()))}")
        yield tag("h4", "Answer" if name == answer else [link, f" · {size:,} bytes"])
        data, kind = path.read_bytes() if size <= _SHOWN_BYTES else b"\0", mimetypes.guess_type(name)[0]
        if kind in _IMAGES and size <= _SHOWN_BYTES:  # As an image, even SVG runs and fetches nothing.
            yield tag("img", src=f"data:{kind};base64,{b64encode(data).decode()}", alt=name)
        elif (text := as_text(data)) is not None:
            yield _text(text)
    if rest := paths[_SHOWN_FILES:]:
        yield tag("p", f"And {counted(len(rest), 'more file')} in {folder}.")


def _text(text: str) -> Html:
    return tag("pre", "\n", shorten(text.replace("\r\n", "\n"), _SHOWN_CHARS))


def _rates(reports: dict[str, Figure]) -> Html:
    rows = [
        Estimate(f"{label}{when}", found["value"], found["low"], found["high"], wording.rate(found), tone)
        for key, label, tone in _RATES
        for when, report in reports.items()
        if (found := report[key])
    ]
    return page.intervals(rows) if rows else tag("p", "No score: errors left queries without a verdict.")


def _triggers(report: Figure) -> Html:
    rows = [
        (
            query["query"],
            "fire" if query["should_trigger"] else "stay out",
            f"{query['triggers']} of {query['runs']}",
            page.badge(word := wording.query_verdict(query), _TONES.get(word, "error")),
            " ".join([wording.others(query["fired_instead"]), *dict.fromkeys(query["errors"])]),
        )
        for query in sorted(report["queries"], key=lambda query: bool(query["pass"]))
    ]
    return page.section(
        "Does it fire?",
        page.card("Queries, with 95% intervals", _rates({"": report})),
        page.card(None, page.table(["query", "should", "fired", "verdict", "instead"], rows)),
        note=f"{report['note'] or report['model']}, {report['timestamp']}",
    )


def _optimization(result: Figure) -> Html:
    held_out, total = result["held_out"], len(result["choosing"])
    rows = [
        (
            f"round {number}" if number else "original",
            attempt["description"],
            [wording.attempt(attempt, total), " ", page.badge("chosen", "good") if attempt["chosen"] else None],
        )
        for number, attempt in enumerate(result["history"])
    ]
    reports = {", before": held_out["before"]} | ({", after": held_out["after"]} if result["changed"] else {})
    note = held_out["verdict"] and f"{wording.difference('pass_rate', held_out['difference'])}: {held_out['verdict']}"
    return page.section(
        "Description",
        page.card("On the held-out queries, which played no part in the choice", _rates(reports), note=note),
        page.card(None, page.table(["attempt", "description", "on the choosing split"], rows)),
        note=f"{result['model']}, {result['timestamp']}",
    )
