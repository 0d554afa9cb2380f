"""What the commands that run trials share: their options, the estimate, progress and the account at the end."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from deftly import DeftlyError
from deftly.cli import output
from deftly.cli.options import number, open_model
from deftly.evals import limits
from deftly.extras import require_extra
from deftly.text import counted, one_line

if TYPE_CHECKING:
    from deftly.evals.runner import Plan, Runner
    from deftly.evals.trial import ModelName
    from deftly.evals.triggers import Host

Value = TypeVar("Value")
Command = Callable[..., None]
_POSITIVE = number(0.0001, kind=float)
_ERRORS_SHOWN = 5

file_option = click.option(
    "--file",
    "files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="JSON",
    help="Read this instead of the skill's evals/. May repeat.",
)
out_option = click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Keep the results in this folder."
)
host_option = click.option(
    "--host",
    type=click.Choice(["deftly", "claude-code"]),
    default="deftly",
    show_default=True,
    help="Who offers the skills to the model.",
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Give the estimate, and run nothing.")


def count_option(name: str, default: int, help: str, most: int = 1_000) -> Callable[[Command], Command]:
    return click.option(name, type=number(1, most), default=default, show_default=True, metavar="N", help=help)


@dataclass(frozen=True)
class Trials:
    """How the user wants trials run."""

    jobs: int = limits.JOBS
    max_tokens: int = limits.MAX_TOKENS
    max_cost: float | None = None
    timeout: float = limits.TIMEOUT
    fresh: bool = False
    scheduler: str | None = None

    def model(self, spec: str | None, instead: str = "") -> "ModelName":
        model = open_model(spec, instead, api_key="on-the-workers" if self.scheduler else None)
        from deftly.evals.trial import ModelName

        name = ModelName.of(model)
        self._check_price(name.spec)
        return name

    def host(self, host: str, spec: str | None, steps: int, instead: str = "") -> "tuple[Host, str]":
        """With a name for the report."""
        from deftly.evals.claude_code import on_claude_code
        from deftly.evals.triggers import on_model

        if host == "deftly":
            model = self.model(spec, instead)
            return on_model(model, steps), model.spec
        if spec and spec.startswith("openai:"):
            raise DeftlyError(f"Claude Code cannot run {spec}. Give --model anthropic:NAME.")
        name = (spec or "").removeprefix("anthropic:")
        self._check_price(f"anthropic:{name or 'default'}")
        return on_claude_code(name, steps), f"Claude Code ({name or 'its own choice of model'})"

    def runner(self) -> "Runner":
        from deftly.evals.runner import Runner
        from deftly.evals.spending import Purse

        if self.scheduler:
            require_extra("dask", "distributed")
        return Runner(
            jobs=self.jobs,
            purse=Purse(self.max_tokens, self.max_cost),
            timeout=self.timeout,
            fresh=self.fresh,
            scheduler=self.scheduler,
            on_progress=lambda tally: output.progress("Trials", tally.done, tally.planned),
        )

    def _check_price(self, spec: str) -> None:
        from deftly.evals.spending import has_price

        if self.max_cost and not has_price(spec):
            raise DeftlyError(f"The price of {spec} is not known, so --max-cost cannot hold. Use --max-tokens.")


def trial_options(command: Command) -> Command:
    """Adds the options of `Trials`, and passes the command `trials`."""

    @count_option("--jobs", limits.JOBS, "Trials at a time.")
    @count_option("--max-tokens", limits.MAX_TOKENS, "Stop before spending more.", most=10**12)
    @click.option("--max-cost", type=_POSITIVE, metavar="USD", help="The same, in dollars at list prices.")
    @click.option(
        "--timeout", type=_POSITIVE, default=limits.TIMEOUT, show_default=True, metavar="SECONDS", help="For one trial."
    )
    @click.option("--fresh", is_flag=True, help="Run again even the trials that are stored.")
    @click.option("--scheduler", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers.")
    @wraps(command)
    def with_trials(**options: Any) -> None:
        command(trials=Trials(*(options.pop(field.name) for field in fields(Trials))), **options)

    return with_trials


def announce(runner: "Runner", plan: "Plan", dry_run: bool, as_json: bool) -> None:
    """Ends the command if that is all that was asked for."""
    stored = f", {plan.stored:,} of them stored" if plan.stored else ""
    line = f"Up to {counted(plan.trials, 'trial')}{stored}: about {plan.cost}. The cap is {runner.purse}."
    if not dry_run:
        return output.note(line, dim=True)
    if as_json:
        output.as_json({"estimate": {"trials": plan.trials, "stored": plan.stored, **vars(plan.cost)}})
    else:
        output.say(line)
    raise click.exceptions.Exit(0)


def run(runner: "Runner", work: Callable[[], Awaitable[Value]]) -> Value:
    import asyncio

    async def main() -> Value:
        async with runner:
            return await work()

    try:
        return asyncio.run(main())
    finally:
        tally = runner.tally
        reused = f" and reused {tally.reused:,}" if tally.reused else ""
        if tally.done:
            output.note(f"Ran {counted(tally.performed, 'trial')}{reused}, for {runner.purse.spent}.", dim=True)
        for error, count in tally.errors.most_common(_ERRORS_SHOWN):
            output.note(f"{counted(count, 'error')}, not scored: {one_line(error)}", fg="yellow")
        if rest := sum(count for _, count in tally.errors.most_common()[_ERRORS_SHOWN:]):
            output.note(f"… and {counted(rest, 'other error')}.", fg="yellow")


def account(runner: "Runner") -> dict[str, Any]:
    tally = runner.tally
    return {"run": tally.performed, "reused": tally.reused, "errors": tally.errors.total(), **vars(runner.purse.spent)}


def no_score(runner: "Runner", what: str) -> DeftlyError:
    advice = runner.halted or "Finished trials are kept, so running it again repeats only those that failed."
    return DeftlyError(f"There is no score, because errors left {what}. {advice}")


def point_to(folder: Path, out: Path | None) -> None:
    where = f" {output.short_path(out)}" if out else ""
    output.note(f"Saved in {output.short_path(folder)}. Review it with `deftly view{where}`.", dim=True)
