"""Rank a library's skills for a request."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import tantivy

from deftly.diagnostics import DeftlyError
from deftly.library.search.words import analyzer, spaced, terms

if TYPE_CHECKING:
    from deftly.skill import Skill

FIELDS = ("name", "description", "body")


@dataclass(frozen=True)
class Match:
    skill: Skill
    score: float


class Index:
    def __init__(
        self,
        skills: Sequence[Skill],
        store: Path | None = None,
        *,
        held_out: Collection[str] = (),
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self._skills = skills
        builder = tantivy.SchemaBuilder().add_unsigned_field("row", fast=True)
        for field in FIELDS:
            builder.add_text_field(field, tokenizer_name="terms", index_option="freq")
        self._schema = builder.build()
        index = tantivy.Index(self._schema)
        index.register_tokenizer("terms", analyzer())
        with index.writer(num_threads=1) as writer:
            for row, skill in enumerate(skills):
                document = tantivy.Document()
                document.add_unsigned("row", row)
                document.add_text("name", spaced(skill.name))
                document.add_text("description", spaced(f"{skill.description} {skill.when_to_use}"))
                with suppress(DeftlyError):
                    document.add_text("body", spaced(skill.read().body))
                writer.add_document(document)
                if progress:
                    progress(row + 1, len(skills))
        index.reload()
        self._searcher = index.searcher()

    def search(self, query: str, k: int, among: Callable[[Skill], bool]) -> list[Match]:
        clauses = [
            (tantivy.Occur.Should, tantivy.Query.term_query(self._schema, field, term, "freq"))
            for term in dict.fromkeys(terms(query[:4000]))
            for field in FIELDS
        ]
        hits = self._searcher.search(tantivy.Query.boolean_query(clauses), k + 200, count=False).hits
        rows = self._searcher.fast_field_values("row", [address for _, address in hits])
        matches = [Match(self._skills[int(row or 0)], score) for row, (score, _) in zip(rows, hits, strict=True)]
        return [match for match in matches if among(match.skill)][:k]

    def fitting(self, query: str, k: int, among: Callable[[Skill], bool]) -> list[Match]:
        return [match for match in self.search(query, k, among) if len(self.matched_words(query, match.skill)) > 1]

    def clear_winner(self, query: str, among: Callable[[Skill], bool]) -> Match | None:
        best = self.fitting(query, 2, among)
        return best[0] if best and (len(best) == 1 or best[0].score > 1.5 * best[1].score) else None

    def matched_words(self, query: str, skill: Skill) -> list[str]:
        known = set(terms(f"{skill.name} {skill.description} {skill.when_to_use}"))
        return [term for term in dict.fromkeys(terms(query[:4000])) if term in known]
