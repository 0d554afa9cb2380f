import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from deftly import DeftlyError
from deftly.cli import output
from deftly.cli import trials as shared
from deftly.cli.options import (
    complete_skill,
    find_skill,
    json_option,
    model_option,
    number,
    open_library,
    skills_option,
)

if TYPE_CHECKING:
    from deftly.evals.drafting import Revision
    from deftly.evals.results import Results


@click.command(
    "view",
    epilog=output.examples(
        "deftly view", "deftly view pdf --model anthropic:sonnet", "deftly view pdf --model anthropic:sonnet --apply"
    ),
)
@click.argument("target", metavar="[SKILL|DIR]", required=False, shell_complete=complete_skill)
@click.option("--iteration", type=number(0), metavar="N", help="This run of the tasks, not the latest.")
@click.option("--port", type=number(0, 65535), default=0, metavar="N", help="Any free one by default.")
@click.option("--no-open", is_flag=True, help="Only print the address.")
@model_option
@click.option("--revise", is_flag=True, help="Serve nothing: print the revision that the feedback leads to, as a diff.")
@click.option("--apply", is_flag=True, help="As --revise, and write it to the skill.")
@skills_option
@json_option
def command(
    target: str | None,
    iteration: int | None,
    port: int,
    no_open: bool,
    model: str | None,
    revise: bool,
    apply: bool,
    folders: Sequence[str],
    as_json: bool,
) -> None:
    """Review a skill's results in the browser, and revise it from your feedback.

    With no argument, the latest results of any skill.
    """
    import shlex

    from deftly.evals.viewer import Viewer

    def propose(folder: Path) -> dict[str, str]:
        words = ["deftly", "view", str(folder), f"--model={model}"]
        return {"diff": _revision(model, folder).diff, "advice": f"To write it: {shlex.join(words)} --apply"}

    if target and Path(target).name.removeprefix("iteration-").isdecimal() and Path(target, "benchmark.json").exists():
        target, iteration = str(Path(target).absolute().parent), int(Path(target).name.removeprefix("iteration-"))
    results = _results(target, folders)
    if revise or apply:
        iterations = results.iterations
        if not (folder := iterations.get(max(iterations, default=0) if iteration is None else iteration)):
            raise DeftlyError(f"{results.folder} has no such run of tasks to revise from. Run `deftly eval tasks`.")
        revision = _revision(model, folder)
        if apply:
            revision.apply()
        if as_json:
            return output.as_json({"path": revision.file, "diff": revision.diff, "applied": apply})
        output.verbatim(revision.diff)
        return output.note("Written." if apply else "Nothing was changed. --apply writes this revision.", dim=True)

    with Viewer(results, port, iteration, model or "", propose if model else None) as viewer:
        if as_json:
            output.as_json({"url": viewer.url, "folder": str(results.folder)})
        else:
            output.say(viewer.url)
        sys.stdout.flush()
        output.note("Serving the results. Ctrl-C stops.", dim=True)
        # With no display, `webbrowser` would start a text browser in this terminal.
        has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        if sys.stdout.isatty() and has_display and not no_open:
            import threading
            import webbrowser

            threading.Thread(target=webbrowser.open, args=[viewer.url], daemon=True).start()
        try:
            return viewer.serve_forever()
        except KeyboardInterrupt:
            return None


def _results(target: str | None, folders: Sequence[str]) -> "Results":
    from deftly.evals.results import Results

    if not target:
        return Results.latest()
    if (given := Results(Path(target).absolute())).exist:
        return given
    return Results.of(find_skill(open_library(folders), target))


def _revision(model: str | None, iteration: Path) -> "Revision":
    from deftly.evals.drafting import revise

    trials = shared.Trials()
    writer, runner = trials.model(model), trials.runner()
    return shared.run(runner, lambda: revise(runner, writer, iteration))
