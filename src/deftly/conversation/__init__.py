"""What has entered one model context. A conversation only ever appends."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deftly.conversation.messages import Message, Ruling, ToolResult

if TYPE_CHECKING:
    from deftly.conversation.conversation import Conversation, ConversationOptions, Fork
    from deftly.conversation.invocation import Invocation, Invoker
else:

    def __getattr__(name: str) -> Any:
        """Imported late, because Claude Code's hook starts for every prompt and needs only `matches`."""
        if name not in __all__:
            raise AttributeError(name)
        return getattr(import_module("deftly.conversation.conversation"), name)


__all__ = [
    "Conversation",
    "ConversationOptions",
    "Fork",
    "Invocation",
    "Invoker",
    "Message",
    "Ruling",
    "ToolResult",
]
