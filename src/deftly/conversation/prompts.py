"""Everything that a conversation says to the model."""

from deftly.conversation.messages import Tool

LISTING = "The following skills are available for use with the Skill tool:\n\n{lines}"
ANNOUNCEMENT = "These skills are new or have changed, and are available for use with the Skill tool:\n\n{lines}"
MATCHES = "Skills that may fit this request (load one with the Skill tool if it does):\n\n{lines}"
NOTHING_FOUND = "No skill matches that. Try other words, or do the task without a skill."
NOTHING_LOADED = "The user's message starts like a skill command, but nothing was loaded. {reason}"

BASE_DIRECTORY = "Base directory for this skill: {folder}\n\n{body}"
LAUNCHING = "Launching skill: {name}"
ALREADY_LOADED = "The skill {name} is already loaded above, unchanged: follow those instructions."
NOT_RUN = "[command not run: {reason}]"
SHELL_DISABLED = "[shell command execution disabled by policy]"

HOOK_FEEDBACK = "A {on} hook of the skill {skill} says: {text}"

FORK_RESULT = 'Skill "{name}" completed (forked execution).\n\nResult:\n{result}'
FORK_FAILED = 'Skill "{name}" did not complete (forked execution): {result}'
IN_FORK = "You are doing one task for another agent, which sees only your last message. Put the whole result there."
EXPLORE = "Find what the task asks about by searching and reading. Change nothing. Name the files that you rely on."
PLAN = "Study the project, then write a plan for the task, step by step, with the files it touches. Change nothing."

REATTACHED = (
    "These skills were loaded before the summary, newest first. Keep to their instructions where they apply. "
    "This is no request to run them again, and the output of their commands dates from when they were loaded."
)
REATTACHED_SKILL = "### Skill: {name}\n\n{text}"
CUT = "\n\n[The rest of this skill was cut. Load it again if you need the whole.]"
DROPPED = "There is no room for these skills, which were loaded too: {names}."
OLD_ARGUMENTS = "[earlier-arguments]"


def tools() -> list[Tool]:
    """They name no skill, so a change to the library never disturbs the prompt cache."""
    return [
        {
            "name": "Skill",
            "description": (
                "Load a skill: instructions for one kind of task. When a listed skill fits the request, "
                "load it before doing anything else, then follow it."
            ),
            "input_schema": {
                "type": "object",
                "properties": {
                    "skill": {"type": "string", "description": "The skill's name, exactly as listed."},
                    "args": {"type": "string", "description": "Arguments for the skill, if it takes any."},
                },
                "required": ["skill"],
                "additionalProperties": False,
            },
        },
        {
            "name": "SkillSearch",
            "description": "Search all skills, listed or not. Use it when no skill that you have seen fits the task.",
            "input_schema": {
                "type": "object",
                "properties": {"query": {"type": "string", "description": "The task, in a few words."}},
                "required": ["query"],
                "additionalProperties": False,
            },
        },
    ]
