"""A trial that asks a model one thing, and takes only an answer of the right form."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from deftly.agent.events import Sent, Usage
from deftly.agent.model import History
from deftly.evals import prompts
from deftly.evals.spending import Cost
from deftly.evals.trial import Malformed, ModelName, Site
from deftly.text import estimate_tokens, one_line, shorten

TRIES = 3
_USUAL_ANSWER_TOKENS = 500


@dataclass(frozen=True)
class Answer:
    value: Any


@dataclass(frozen=True)
class Question:
    model: ModelName
    prompt: str
    read: Callable[[str], Any]
    """Gives the value in an answer. Its `ValueError` is told to the model, which then answers again."""
    run: int = 0
    """Tells apart questions that are otherwise the same."""
    max_tokens: int = 8_000

    result_type: ClassVar[type[Any]] = Answer

    def inputs(self) -> Any:
        return self.model, self.prompt, self.run

    def estimate(self) -> Cost:
        return Cost.of(self.model.spec, Usage(estimate_tokens(self.prompt), _USUAL_ANSWER_TOKENS))

    async def perform(self, site: Site) -> Answer:
        history = History([Sent("request", self.prompt)])
        for tried in range(TRIES):
            if tried:
                site.check_cap()
            reply = await site.model(self.model).reply(history, max_tokens=self.max_tokens, cache=False)
            site.spend(self.model.spec, reply.usage)
            if reply.finish == "length":
                raise Malformed(f"The answer of {self.model.spec} was cut at its length limit. Try another model.")
            try:
                return Answer(self.read(reply.text))
            except ValueError as error:
                problem = str(error)
            history.append(reply)
            history.append(Sent("request", prompts.TRY_AGAIN.format(problem=problem)))
        said = shorten(one_line(reply.text), 120)
        raise Malformed(f'{self.model.spec} gave {TRIES} malformed answers. {problem} The last was: "{said}"')


def material(**parts: Any) -> str:
    return json.dumps({name: part for name, part in parts.items() if part}, ensure_ascii=False, indent=1)


def json_in(text: str, *keys: str) -> dict[str, Any]:
    """The last object in `text` with all of `keys`. Models wrap theirs in prose and fences, and correct themselves."""
    decoder, found, end = json.JSONDecoder(strict=False), None, 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() >= end:
            try:
                value, end = decoder.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            found = value if all(key in value for key in keys) else found
    if found is None:
        raise ValueError(f"There is no JSON object with {' and '.join(map(json.dumps, keys))}.")
    return dict(found)


def text_at(fields: Any, key: str) -> str:
    value = fields.get(key) if isinstance(fields, dict) else None
    if not isinstance(value, str) or not value.strip(" .…\n"):
        raise ValueError(f'"{key}" must be text of your own.')
    return value.strip().encode(errors="replace").decode()
