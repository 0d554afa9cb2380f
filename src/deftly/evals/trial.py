"""One unit of paid work, which can be stored under its inputs and run on any machine."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from deftly.agent.events import Usage
from deftly.agent.model import Model
from deftly.diagnostics import DeftlyError
from deftly.evals.spending import CapReached, Cost, Purse
from deftly.evals.stage import Stage

Result = TypeVar("Result", covariant=True)


class Malformed(DeftlyError):
    """The model answered, but not in a way that can be scored."""


class ModelName(NamedTuple):
    """A model without its key, which is never stored and never sent to a cluster."""

    spec: str
    base_url: str | None = None

    @classmethod
    def of(cls, model: Model) -> "ModelName":
        return cls(str(model), model.base_url)


class _PinnedModel(Model):
    """A skill's or an agent's `model` field would make two arms differ in more than the skill."""

    def named(self, name: str) -> Model:
        return self


@dataclass
class Site:
    """What a trial is given by the machine that it runs on."""

    purse: Purse
    stage: Stage | None = None
    models: dict[ModelName, Model] = field(default_factory=dict)
    cost: Cost = field(default_factory=Cost)

    def model(self, name: ModelName) -> Model:
        """From this machine's own variables."""
        if name not in self.models:
            model = _PinnedModel(name.spec)
            if bool(model.base_url) != bool(name.base_url):
                variable = f"{model.provider.upper()}_BASE_URL"
                raise DeftlyError(f"{variable} is set on one machine and not on another. Set it on all or on none.")
            self.models[name] = model
        return self.models[name]

    def charge(self, cost: Cost) -> None:
        self.cost += cost
        self.purse.spent += cost

    def spend(self, model: str, usage: Usage) -> None:
        self.charge(Cost.of(model, usage))

    def check_cap(self) -> None:
        """Before each request but a trial's first, which the runner has allowed for."""
        if not self.purse.affords(Cost(1)):
            raise self.purse.refusal()


class Trial(Protocol[Result]):
    """A frozen dataclass, whose result is a dataclass of values that JSON can hold."""

    result_type: ClassVar[type[Any]]

    def inputs(self) -> Any:
        """All that bears on the result, as JSON can hold it."""

    def estimate(self) -> Cost: ...

    async def perform(self, site: Site) -> Result: ...


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    """A result or an error, never both."""

    result: Result | None
    error: str = ""
    cause: str = ""
    """Of the error: "answer" for a malformed one, "cap", or "setup" for all that may well happen again."""
    cost: Cost = field(default_factory=Cost)
    occasion: str = ""
    """The same for all that one command ran."""


async def attempt(trial: Trial[Result], site: Site, timeout: float) -> Outcome[Result]:
    import asyncio

    result, error, cause = None, "", ""
    try:
        async with asyncio.timeout(timeout):
            result = await trial.perform(site)
    except TimeoutError:
        error, cause = f"No result within {timeout:g} seconds. Raise --timeout, or lower --jobs.", "setup"
    except (DeftlyError, OSError) as raised:
        error = str(raised)
        cause = "answer" if isinstance(raised, Malformed) else "cap" if isinstance(raised, CapReached) else "setup"
    return Outcome(result, error, cause, site.cost)
