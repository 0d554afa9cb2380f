"""What trials cost, and the cap on it."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

from deftly.agent.events import Usage
from deftly.diagnostics import DeftlyError
from deftly.evals import limits


class CapReached(DeftlyError):
    """Going on could pass the cap."""


@dataclass(frozen=True)
class Cost:
    tokens: int = 0
    dollars: float = 0
    """At list prices. Nothing for a model whose price is not known."""

    @classmethod
    def of(cls, model: str, usage: Usage) -> "Cost":
        return cls(usage.total_tokens, _dollars(model, usage) if has_price(model) else 0)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.tokens + other.tokens, self.dollars + other.dollars)

    def __mul__(self, factor: float) -> "Cost":
        return Cost(round(self.tokens * factor), self.dollars * factor)

    def __str__(self) -> str:
        price = f" (${max(self.dollars, 0.01):,.2f} at list prices)" if self.dollars else ""
        return f"{self.tokens:,} tokens{price}"


@dataclass
class Purse:
    """What one command may spend and has spent. Stored trials cost nothing."""

    max_tokens: int = limits.MAX_TOKENS
    max_dollars: float | None = None
    spent: Cost = Cost()

    def affords(self, more: Cost) -> bool:
        total = self.spent + more
        return total.tokens <= self.max_tokens and (self.max_dollars is None or total.dollars <= self.max_dollars)

    def refusal(self) -> CapReached:
        return CapReached(
            f"Stopped after {self.spent}, so as not to pass the cap of {self}."
            " Finished trials are kept: run it again to go on, or raise --max-tokens or --max-cost."
        )

    def __str__(self) -> str:
        return f"{self.max_tokens:,} tokens" + (f" or ${self.max_dollars:g}" if self.max_dollars else "")


@cache
def has_price(model: str) -> bool:
    try:
        return bool(find_spec("genai_prices")) and _dollars(model, Usage(1, 1)) > 0
    except LookupError:
        return False


def _dollars(model: str, usage: Usage) -> float:
    """From the table that ships with the model library. It asks no server."""
    import genai_prices

    provider, _, name = model.partition(":")
    cached = usage.cache_read_tokens + usage.cache_write_tokens
    counts = genai_prices.Usage(**vars(usage) | {"input_tokens": max(usage.input_tokens, cached)})
    return float(genai_prices.calc_price(counts, name, provider_id=provider).total_price)
