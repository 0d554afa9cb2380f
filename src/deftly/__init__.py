"""deftly: an engine and workbench for Agent Skills."""

from typing import TYPE_CHECKING, Unpack

from deftly.diagnostics import DeftlyError, Diagnostic, Refusal
from deftly.library import Catalog
from deftly.skill import Skill

if TYPE_CHECKING:
    from deftly.conversation import Conversation, ConversationOptions

__all__ = ["DeftlyError", "Diagnostic", "Library", "Refusal", "Skill"]


class Library(Catalog):
    """The skills in some folders, and the conversations that draw on them."""

    def conversation(self, **options: "Unpack[ConversationOptions]") -> "Conversation":
        """Start keeping track of what one model context has been told."""
        from deftly.conversation import Conversation

        return Conversation(self, **options)
