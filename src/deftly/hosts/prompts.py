"""Everything that deftly says to another host's model."""

from deftly.conversation.messages import Tool

INSTRUCTIONS = (
    "This server holds skills: written instructions, references and scripts for particular kinds of task. "
    "Before starting a task, call search_skills with it. If a skill fits, call load_skill and follow it."
)

NO_COMMANDS = "this server runs no commands"
TOO_MANY_TO_LIST = "There are {count:,} skills, too many to list. Give a query that describes the task."
NO_SKILLS = "This server has no skills."
FILES = "This skill's files, for {tool}:\n{files}"
MORE_FILES = "… and {count:,} more. Give a folder as the path to list it."
NO_SUCH_FILE = "{skill} has no file {path}. Its files are:\n{files}"
MORE_TEXT = "\n[{count:,} more characters. Call again with offset {offset}.]"
NOT_TEXT = "{path} is not UTF-8 text ({type}, {size:,} bytes), so it cannot be shown."
NOT_LOADED = "{skill} is not loaded. Load it with the Skill tool first."
NOT_APPROVED = "The user did not approve this call. {reason}"
NOBODY_TO_ASK = "This call needs the user's approval, and there is nobody to ask. {reason}"
RULED = "The {verdict} rule `{rule}` in the settings covers this call."
NOT_REWRITTEN = "A hook rewrote this call, and the tool cannot take the new input, so it was not run."
CALL_FAILED = "The MCP server {server} did not carry out the call: {reason}"
PART_LEFT_OUT = "[The result also has {kind} content, which cannot be shown.]"

_SKILL = {"type": "string", "description": "The skill's name."}


def mcp_tools() -> list[Tool]:
    """They stay in a client's context all the time, so they are short and name no skill."""
    return [
        {
            "name": "search_skills",
            "description": "Find the skills for a task, in any language. Gives names and descriptions, best first.",
            "input_schema": {
                "type": "object",
                "properties": {
                    "query": {"type": "string", "description": "The task. Leave it empty to list the skills."},
                    "limit": {"type": "integer", "minimum": 1, "maximum": 50, "default": 8},
                },
                "required": ["query"],
            },
        },
        {
            "name": "load_skill",
            "description": "Get a skill's full instructions and the names of its files. Follow the instructions.",
            "input_schema": {
                "type": "object",
                "properties": {
                    "skill": _SKILL,
                    "args": {"type": "string", "description": "Arguments for the skill, if it takes any."},
                },
                "required": ["skill"],
            },
        },
        file_tool("read_skill_file"),
    ]


def file_tool(name: str) -> Tool:
    return {
        "name": name,
        "description": "Read one of a skill's files, such as a reference or a script. Nothing is run.",
        "input_schema": {
            "type": "object",
            "properties": {
                "skill": _SKILL,
                "path": {"type": "string", "description": "Within the skill, such as references/api.md."},
                "offset": {"type": "integer", "minimum": 0, "description": "The character to start from."},
            },
            "required": ["skill", "path"],
        },
    }
