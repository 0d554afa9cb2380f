"""What `allowed-tools` and `disallowed-tools` really do."""

import re
from collections.abc import Iterator

from deftly.check.lint.rule import CLAUDE_CODE_FEATURE, Finding, Group, Levels
from deftly.check.lint.source import Source

TOOLS = Group("Tools")

_OPENING_CHARS = 2_000
_LOOKING = frozenset({"Read", "Grep", "Glob", "LS"})
_CHANGING = frozenset({"Write", "Edit", "MultiEdit", "NotebookEdit"})
_BY_LETTERS = {tool.lower(): tool for tool in (*_LOOKING, *_CHANGING, "Bash", "WebFetch", "WebSearch", "Skill")}
_RESTRICTION = re.compile(
    r"""(?: this[ ]skill[ ](?:is[ ](?:strictly[ ])?(?:read-only|restricted|limited[ ]to[ ]read|sandboxed)
                           |(?:cannot|can't|can[ ]only)[ ](?:modify|write|edit|change|run|read|use))
          | you[ ](?:are[ ](?:restricted|limited)[ ]to|only[ ]have[ ]access[ ]to|have[ ]no[ ](?:write[ ])?access[ ]to)
            [^.\n]{0,40}(?:tools?|read|grep|bash)
          | (?:no[ ]other|only[ ](?:these|those|the[ ](?:listed|allowed)))[ ]tools
          | allowed-tools`?[^.\n]{0,40}(?:restrict|limit|prevent|sandbox)
          | (?:本|此|该)技能(?:是|为)?只读 | (?:只能|仅能|仅限)使用[^。\n]{0,30}工具 )""",
    re.VERBOSE,
)


@TOOLS.rule(CLAUDE_CODE_FEATURE)
def tool_spelling(source: Source) -> Iterator[Finding]:
    """A tool's name is in the wrong case or form, as `bash` and `web_fetch` are, or is `*`.

    Names are exact in Claude Code, where such an entry grants nothing.
    """
    for rule in source.allowed_tools:
        meant = _BY_LETTERS.get(rule.tool.lower().replace("_", "").replace("-", ""), rule.tool)
        if meant != rule.tool or meant == "*":
            advice = "Name each tool." if meant == "*" else f"Write `{meant}`."
            yield Finding(source.span_of("allowed-tools", rule.tool), f"`{rule.tool}` grants nothing.", advice)


@TOOLS.rule(CLAUDE_CODE_FEATURE)
def subagent_tools(source: Source) -> Iterator[Finding]:
    """Claude Code's tools are listed under `tools`, which is a subagent's key.

    In a skill it neither grants nor forbids anything.
    """
    named = re.findall(r"\w+", str(source.header.get("tools", "")))
    if not set(named).isdisjoint(_BY_LETTERS.values()) and (field := source.field("tools")):
        advice = "Approve tools with `allowed-tools`, and forbid them with `disallowed-tools`."
        yield Finding(source.key_span(field), "A skill's `tools` has no effect.", advice)


@TOOLS.rule(Levels("info", None, "info"))
def grant_as_restriction(source: Source) -> Iterator[Finding]:
    """`allowed-tools` seems meant to restrict the skill.

    It only spares the user a question about the tools that it lists. Every other tool stays available. Reported when
    the list holds only tools that read, and so grants next to nothing, or when the opening claims a limit.
    """
    rules = source.allowed_tools
    tools = {rule.tool for rule in rules}
    if not tools or tools & _CHANGING or "disallowed-tools" in source.header:
        return
    only_looks = tools <= _LOOKING and not any(rule.pattern for rule in rules)
    if only_looks or _RESTRICTION.search(source.text[:_OPENING_CHARS].lower()):
        message = "`allowed-tools` approves these tools in advance. It does not forbid any other."
        yield Finding(source.span_of("allowed-tools"), message, "To forbid tools, list them in `disallowed-tools`.")
