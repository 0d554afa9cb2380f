"""The instructions: how long they are, and what they take for granted."""

import re
from collections.abc import Iterator

from deftly.check.lint.rule import ADVICE, CLAUDE_CODE_FEATURE, Finding, Group
from deftly.check.lint.source import Source, Span
from deftly.conversation.compaction import TOKENS_EACH, kept_chars
from deftly.library.listing import CHARS_PER_TOKEN

BODY = Group("The body")

MAX_BODY_LINES = 500

# Each choice starts with a plain character, which lets the search skip ahead.
_MUST_FOLLOW = re.compile(
    r"""
      MUST\b | NEVER\b | ALWAYS\b | DO[ ]NOT\b | DON'T\b | Under[ ]no[ ]circumstances
    | You[ ]must\b | you[ ]must\b(?<![Ii]f[ ]you[ ]must) | must(?=\*\*|[ ](?:not|never|always|be|include)\b)
    | (?:CRITICAL|IMPORTANT|MANDATORY|REQUIRED|Important)(?=[*_]*[:：!])
    | (?:Never|Always|Do[ ](?:not|Not|NOT)|Don['’]t)(?=[*_]*[ ][*_]*[a-z])
    | (?:should|that[ ]you|sure[ ]to|-)[ ](?:never|always)(?=[ ])
    | 必须 | 必須 | 务必 | 務必 | 严禁 | 嚴禁 | 禁止 | 绝不 | 絕不 | 不允[许許] | 千[万萬][别別不]
    | 绝对不[能可] | 切勿 | 不得(?![不已]) | 一定要 | 不要(?<!要不要)(?![紧求]) | 重要(?=[*_]*[:：!！])
    """,
    re.VERBOSE,
)
_CONVERSATION = re.compile(
    r"""
      \b(?: (?:this|our|the[ ](?:current|previous|preceding|prior|earlier|above|whole|entire|recent))
            [ ](?:conversation|chat|discussion)\b
          | (?:the|from|on|use|review|read)[ ](?:conversation|chat|discussion)[ ](?:history|context|so[ ]far|above)\b
          | (?:from|in|on|review|summari[sz]e)[ ]the[ ]conversation\b
          | (?:from|review|summari[sz]e|capture|write[ ]up|(?:made|done|said|decided|learned)[ ](?:in|during))
            [ ](?:this|the[ ]current)[ ](?:session|thread)\b
          | (?:everything|work|progress|discussion)[ ]so[ ]far\b | from[ ]earlier\b(?![ ](?:step|phase|stage|run))
          | user[ ](?:pasted|shared)(?=[.,])
          | (?:we|you|i)(?:[ ]have|'ve)?[ ](?:just[ ](?:made|wrote|written|did|changed|edited|created|discussed)
                                          |(?:been[ ])?(?:discuss(?:ed|ing)|talked[ ]about|agreed))\b
          | as[ ](?:we[ ])?discussed\b(?![ ](?:in|below|above)) | discussed[ ](?:earlier|so[ ]far|previously)\b
          | (?:previous|last|earlier|prior)[ ](?:user[ ])?(?:messages?|turns?|reply|response)\b
          | user[ ](?:just|previously|already)[ ](?:said|mentioned|described|shared|pasted|asked)\b
          | user[ ](?:said|mentioned|described|shared|pasted)[ ](?:earlier|above|before)\b )
    | (?:当前|本次|这次|本轮|整个|之前|前面|上面|以上|上述|我们)的?(?:对话|会话|讨论|聊天|對話|討論)
    | (?:对话|聊天|對話)(?:历史|记录|上下文|内容|歷史|內容) | [刚剛]才 | (?:根据|结合|总结|回顾|根據)上下?文
    | (?:用户|我们)(?:之前|前面|此前|先前)(?:提|说|给|发|讨论|确定)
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

    When a long conversation is compacted, only that much of each skill returns, and the model carries on without the
    rest. That is 20,000 characters of English. Of Chinese, deftly keeps about 6,600 and Claude Code 20,000. The first
    such rule is reported, outside code, tables and headings. Forked skills are exempt.
    """
    if not source.is_fork and (span := _first_rule(source, kept_chars(source.body))):
        message = f"This rule lies past the first {TOKENS_EACH:,} tokens, so compaction drops it."
        found = Finding(span, message, "Move the rules that must hold to the top of the body.")
        lost_there_too = _first_rule(source, TOKENS_EACH * CHARS_PER_TOKEN)
        yield found if lost_there_too else found._replace(forgiven_by="claude-code")


def _first_rule(source: Source, offset: int) -> Span | None:
    for found in _MUST_FOLLOW.finditer(source.body, offset):
        if source.body[found.start() - 1] not in '"“「' and _is_running_text(source, found.start()):
            return source.in_body(*found.span())
    return None


@BODY.rule(CLAUDE_CODE_FEATURE)
def fork_needs_conversation(source: Source) -> Iterator[Finding]:
    """A skill with `context: fork` relies on the conversation.

    A fork starts afresh, with the rendered skill as its only prompt.
    """
    if not source.is_fork:
        return
    for found in _CONVERSATION.finditer(source.body):
        clause = re.split(r"[.;。；\n]", source.body[max(found.start() - 60, 0) : found.start()])[-1]
        if _is_running_text(source, found.start()) and not _DISCLAIMED.search(clause):
            message = "A forked skill cannot see the conversation."
            yield Finding(source.in_body(*found.span()), message, "Pass it in `$ARGUMENTS`, or remove `context: fork`.")
            return


def _is_running_text(source: Source, offset: int) -> bool:
    return not source.body_line(offset).lstrip().startswith(("|", "#")) and source.kind_at(offset) == "prose"
