"""Everything that deftly says to another host's model."""

from deftly.conversation.messages import Tool

INSTRUCTIONS = (
    "This server holds skills: written instructions, references and scripts for particular kinds of task. "
    "Before starting a task, call search_skills with it. If a skill fits, call load_skill and follow it."
)

NO_COMMANDS = "this server runs no commands"
TOO_MANY_TO_LIST = "There are {count:,} skills, too many to list. Give a query that describes the task."
NO_SKILLS = "This server has no skills."
FILES = "This skill's files, for read_skill_file:\n{files}"
MORE_FILES = "… and {count:,} more. Give read_skill_file a folder to list it."
NO_SUCH_FILE = "{skill} has no file {path}. Its files are:\n{files}"
MORE_TEXT = "\n[{count:,} more characters. Call again with offset {offset}.]"
BINARY_FILE = "{path} is not text ({type}, {size:,} bytes). A program can fetch it as the resource {uri}."


def tools() -> list[Tool]:
    """They stay in a client's context all the time, so they are short and name no skill."""
    name = {"type": "string", "description": "The skill's name, as search_skills gave it."}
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
                    "skill": name,
                    "args": {"type": "string", "description": "Arguments for the skill, if it takes any."},
                },
                "required": ["skill"],
            },
        },
        {
            "name": "read_skill_file",
            "description": "Read one of a skill's files, such as a reference or a script. Nothing is run.",
            "input_schema": {
                "type": "object",
                "properties": {
                    "skill": name,
                    "path": {"type": "string", "description": "Within the skill, such as references/api.md."},
                    "offset": {"type": "integer", "minimum": 0, "description": "The character to start from."},
                },
                "required": ["skill", "path"],
            },
        },
    ]
