"""Turn text into the terms that are indexed and searched for."""

import re
from functools import cache
from operator import add

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")


@cache
def analyzer() -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple())
    for step in (Filter.remove_long(40), Filter.lowercase(), Filter.stopword("english")):
        builder = builder.filter(step)
    return builder.build()


def spaced(text: str) -> str:
    """Cut scripts that are written without spaces into overlapping pairs of characters."""
    text = text.encode(errors="replace").decode()
    return _UNSPACED.sub(lambda run: f" {' '.join(map(add, run[0], run[0][1:])) or run[0]} ", text)


def terms(text: str) -> list[str]:
    """The searchable terms of `text`, in order."""
    return analyzer().analyze(spaced(text))
