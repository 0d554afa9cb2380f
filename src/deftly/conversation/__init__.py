"""What has entered one model context. A conversation only ever appends."""

from deftly.conversation.conversation import Conversation, ConversationOptions, Fork
from deftly.conversation.invocation import Invocation, Invoker, RunCommands
from deftly.conversation.messages import Message, Ruling, ToolResult

__all__ = [
    "Conversation",
    "ConversationOptions",
    "Fork",
    "Invocation",
    "Invoker",
    "Message",
    "Ruling",
    "RunCommands",
    "ToolResult",
]
