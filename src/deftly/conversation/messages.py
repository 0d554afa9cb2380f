"""What a conversation hands to its caller to append."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypedDict


class Message(NamedTuple):
    """Text to append to the context, in the user's role."""

    kind: Literal["listing", "matches", "skill"]
    text: str
    skills: tuple[str, ...] = ()
    """The names of the skills that it describes or holds."""


class ToolResult(NamedTuple):
    text: str
    is_error: bool = False
    messages: tuple[Message, ...] = ()
    """To append after the results of all the calls in the model's message."""


class Ruling(NamedTuple):
    """Whether a tool call may go ahead. On "ask" it may only if the user agrees."""

    verdict: Literal["allow", "ask", "deny"]
    reason: str
    tool: str
    input: Mapping[str, Any]
    """What to run the tool with: a hook may have rewritten it."""
    call_id: str = ""
    context: str = ""
    """What hooks want the model to know. `after_tool` adds it to the result."""
    insisted: bool = False
    """A rule or a hook asks for the question, so a standing yes does not answer it."""


class Tool(TypedDict):
    """A tool definition, in the shape that Anthropic's API takes."""

    name: str
    description: str
    input_schema: dict[str, Any]
