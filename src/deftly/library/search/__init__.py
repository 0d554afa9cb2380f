"""Find the skills that fit a request."""

from deftly.library.search.index import Index, Match
from deftly.library.search.words import terms

__all__ = ["Index", "Match", "terms"]
