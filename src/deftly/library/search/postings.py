"""Which skills hold which words: the one module that knows tantivy's index.

tantivy's own BM25 counts deleted documents, so its scores would depend on the history of updates. Every score
here is a sum of whole numbers that the caller chose, and every count is of live skills.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import tantivy
from tantivy import Occur, Query

from deftly.library.search.content import Content
from deftly.library.search.words import MAX_WORD_BYTES

_FIELDS = ("name", "summary", "opening", "text")
_OPENING_BYTES = 1500
_MANY_SKILLS = 500
_SMALLEST_HEAP_BYTES = 15_000_000
_LARGE_HEAP_BYTES = 60_000_000

Clause = tuple[str, Collection[str], int]
"""A field, the forms of a word, and the points for holding any of them there."""


@cache
def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_unsigned_field("row", indexed=True, fast=True)
    builder.add_float_field("brevity", fast=True)
    for field in _FIELDS:
        builder.add_text_field(field, tokenizer_name="folded", index_option="basic")
    return builder.build()


class Postings:
    """A snapshot of an index, in a folder or in memory. A skill is known by its row number."""

    def __init__(self, folder: Path | None = None) -> None:
        self._index = tantivy.Index(_schema(), str(folder) if folder else None)
        self._index.config_reader("manual")
        self._searcher = self._index.searcher()

    def write(self, add: Sequence[int], read: Callable[[int], Content], remove: Iterable[int] = ()) -> None:
        """Change rows in one commit."""
        analyzer = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace())
        self._index.register_tokenizer("folded", analyzer.filter(tantivy.Filter.remove_long(MAX_WORD_BYTES)).build())
        # One Python thread reads the files, and cannot keep more than two writers busy.
        large = len(add) > _MANY_SKILLS
        writer = self._index.writer(_LARGE_HEAP_BYTES, 2) if large else self._index.writer(_SMALLEST_HEAP_BYTES, 1)
        try:
            for row in remove:
                # Deleting by term ignores the field's type, and silently misses an unsigned number.
                writer.delete_documents_by_query(Query.term_query(_schema(), "row", row, "basic"))
            for row in add:
                writer.add_document(_document(row, read(row)))
            writer.commit()
        finally:
            writer.wait_merging_threads()
        self._index.reload()
        self._searcher = self._index.searcher()

    def words_starting(self, prefix: str) -> list[str]:
        """May include words that only deleted skills held."""
        return [word for word, _ in self._searcher.terms_with_prefix("text", prefix)]

    def count(self, fields: Collection[str], forms: Collection[str]) -> int:
        """How many skills hold any of `forms` in any of `fields`."""
        query = Query.boolean_query([(Occur.Should, _any_of(field, forms)) for field in fields])
        found = self._searcher.search(query, 1, count=True)
        return int(found.count)  # type: ignore[attr-defined]

    def ranked(self, clauses: Iterable[Clause], batch: int) -> Iterator[list[tuple[float, int]]]:
        """Scores and rows, in ever larger batches from the best down. Equal scores share a batch."""
        query = Query.boolean_query(
            [(Occur.Should, Query.const_score_query(_any_of(field, forms), points)) for field, forms, points in clauses]
        )
        given = 0
        while True:
            hits = self._searcher.search(query, batch, count=False, weight_by_field="brevity").hits
            exhausted = len(hits) < batch
            hits = [hit for hit in hits[given:] if exhausted or hit[0] > hits[-1][0]]
            rows = self._searcher.fast_field_values("row", [address for _, address in hits])
            yield [(score, int(row or 0)) for (score, _), row in zip(hits, rows, strict=True)]
            if exhausted:
                return
            given += len(hits)
            batch *= 8


def _any_of(field: str, forms: Collection[str]) -> Query:
    return Query.boolean_query([(Occur.Should, Query.term_query(_schema(), field, form, "basic")) for form in forms])


def _document(row: int, content: Content) -> tantivy.Document:
    document = tantivy.Document()
    document.add_unsigned("row", row)
    # tantivy multiplies a score by log2(2 + brevity). A long skill holds many words by chance.
    document.add_float("brevity", 2 ** (2 * content.bulk**-0.2) - 2)
    document.add_text("name", content.name.decode())
    document.add_text("summary", (content.description + b" " + content.prompts).decode())
    document.add_text("opening", content.body[:_OPENING_BYTES].decode(errors="ignore"))
    document.add_text("text", b" ".join(content).decode())
    return document
