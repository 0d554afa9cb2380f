"""The instructions: how long they are, and what they take for granted."""

import re
from collections.abc import Iterator

from deftly.check.lint.rule import ADVICE, CLAUDE_CODE_FEATURE, Finding, Group
from deftly.check.lint.source import Source

BODY = Group("The body")

MAX_BODY_LINES = 500
KEPT_BY_COMPACTION = 20_000
"""In characters: 5,000 tokens at four each, which is how Claude Code counts in any language."""

# Each choice starts with a plain character, which lets the search skip ahead.
_MUST_FOLLOW = re.compile(
    r"""
      MUST\b | NEVER\b | ALWAYS\b | DO[ ]NOT\b | DON'T\b
    | You[ ]must\b | you[ ]must\b(?<!if[ ]you[ ]must)(?<!If[ ]you[ ]must)
    | CRITICAL(?=[*_]*[:：!]) | IMPORTANT(?=[*_]*[:：!]) | MANDATORY(?=[*_]*[:：!]) | Under[ ]no[ ]circumstances
    | Never(?=[*_]*[ ][*_]*[a-z]) | Always(?=[*_]*[ ][*_]*[a-z]) | Do[ ][Nn]ot(?=[*_]*[ ][*_]*[a-z])
    | 必须 | 必須 | 务必 | 務必 | 严禁 | 嚴禁 | 禁止 | 绝不 | 絕不
    | 绝对不[要能可] | 切勿 | 不得(?![不已]) | 一定要 | 永远不要
    """,
    re.VERBOSE,
)
_CONVERSATION = re.compile(
    r"""
      \b(?: (?:this|our|the[ ](?:current|previous|preceding|prior|earlier|above|whole|entire|recent))
            [ ](?:conversation|chat|discussion)\b
          | (?:the|from|on|use|review|read)[ ](?:conversation|chat|discussion)[ ](?:history|context|so[ ]far|above)\b
          | (?:from|in|review|summari[sz]e)[ ]the[ ]conversation\b
          | (?:we|you|i)(?:[ ]have|'ve)?[ ](?:just[ ](?:made|wrote|written|did|changed|edited|created|discussed)
                                          |(?:been[ ])?(?:discuss(?:ed|ing)|talked[ ]about|agreed))\b
          | as[ ](?:we[ ])?discussed\b(?![ ](?:in|below|above)) | discussed[ ](?:earlier|so[ ]far|previously)\b
          | (?:previous|last|earlier|prior)[ ](?:user[ ])?(?:messages?|turns?|reply|response)\b
          | user[ ](?:just|previously|already)[ ](?:said|mentioned|described|shared|pasted|asked)\b
          | user[ ](?:said|mentioned|described|shared|pasted)[ ](?:earlier|above|before)\b )
    | (?:当前|本次|这次|之前|前面|上面|以上|上述|刚才|我们)的?(?:对话|会话|讨论|聊天|對話|討論)
    | (?:对话|聊天|對話)(?:历史|记录|上下文|歷史) | [刚剛]才
    """,
    re.VERBOSE | re.IGNORECASE,
)
_DISCLAIMED = re.compile(r"(?i)\b(?:no|not|never|without|cannot|lacks?)\b|n't|没有|无法|看不到|不[能会要依]")


@BODY.rule(ADVICE)
def body_too_long(source: Source) -> Iterator[Finding]:
    """The body is over 500 lines.

    All of it enters the context at once and stays there. A bundled file costs nothing until it is read.
    """
    if (lines := source.body.rstrip().count("\n") + 1) > MAX_BODY_LINES:
        first_over = source.line_at(source.document.body_start) + MAX_BODY_LINES
        message = f"The body has {lines:,} lines; this is the first past {MAX_BODY_LINES}."
        advice = "Move reference material into files beside SKILL.md, and say when to read each."
        yield Finding(source.line_span(first_over), message, advice)


@BODY.rule(CLAUDE_CODE_FEATURE)
def late_rule(source: Source) -> Iterator[Finding]:
    """A must-follow rule comes after the first 5,000 tokens.

    When a long conversation is compacted, only that much of each skill returns: 20,000 characters. The model carries
    on without the rest. The first such rule is reported, outside code, tables and headings. Forked skills are exempt.
    """
    if len(source.body) <= KEPT_BY_COMPACTION or source.document.get("context") == "fork":
        return
    for found in _MUST_FOLLOW.finditer(source.body, KEPT_BY_COMPACTION):
        start, end = found.span()
        if source.body[start - 1] not in '"“「' and _is_running_text(source, start):
            message = "This rule lies past the first 5,000 tokens, so it is dropped when the conversation is compacted."
            yield Finding(source.in_body(start, end), message, "Move the rules that must hold to the top of the body.")
            return


@BODY.rule(CLAUDE_CODE_FEATURE)
def fork_needs_conversation(source: Source) -> Iterator[Finding]:
    """A skill with `context: fork` relies on the conversation.

    A fork starts afresh, with the rendered skill as its only prompt.
    """
    if source.document.get("context").lower() != "fork":
        return
    for found in _CONVERSATION.finditer(source.body):
        clause = re.split(r"[.;。；\n]", source.body[max(found.start() - 60, 0) : found.start()])[-1]
        if _is_running_text(source, found.start()) and not _DISCLAIMED.search(clause):
            message = "A forked skill cannot see the conversation."
            yield Finding(source.in_body(*found.span()), message, "Pass it in `$ARGUMENTS`, or remove `context: fork`.")
            return


def _is_running_text(source: Source, offset: int) -> bool:
    return not source.body_line(offset).lstrip().startswith(("|", "#")) and source.kind_at(offset) == "prose"
