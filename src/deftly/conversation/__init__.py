"""What has entered one model context. A conversation only ever appends."""

from deftly.conversation.conversation import Conversation, ConversationOptions
from deftly.conversation.invocation import Invocation, Invoker, RunCommands
from deftly.conversation.messages import Message, ToolResult

__all__ = ["Conversation", "ConversationOptions", "Invocation", "Invoker", "Message", "RunCommands", "ToolResult"]
