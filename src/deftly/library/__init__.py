"""Many skills: discovery, precedence, trust, the listing and search."""

from deftly.library.catalog import Catalog
from deftly.library.listing import DEFAULT_WINDOW, Listing

__all__ = ["DEFAULT_WINDOW", "Catalog", "Listing"]
