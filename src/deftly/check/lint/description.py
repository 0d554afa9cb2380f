"""The description is all that the model knows of a skill when it decides whether to load it."""

from collections.abc import Iterator
from functools import lru_cache

from deftly.check.lint.cues import OPENING_CHARS, when_said
from deftly.check.lint.rule import ADVICE, BREAKS_THE_SPEC, CLAUDE_CODE_FEATURE, MENTION, Finding, Group
from deftly.check.lint.source import Source
from deftly.library.listing import Lines
from deftly.library.settings import Settings

DESCRIPTION = Group("The description")

MAX_DESCRIPTION_CHARS = 1_024

_SETTINGS = Settings()
_LINES = Lines(_SETTINGS, ())
_TRIGGER_KEYS = ("triggers", "trigger", "Triggers", "trigger-phrases", "trigger_phrases")
_when_said = lru_cache(maxsize=1)(when_said)


@lru_cache(maxsize=1)
def _listed(source: Source) -> str:
    """The text in the listing. Empty where the model does not choose by it, or another rule reports its lack."""
    skill = source.skill
    return "" if skill.user_only or not source.document.get("description") else _LINES.full_text(skill)


@DESCRIPTION.rule(BREAKS_THE_SPEC)
def description_too_long(source: Source) -> Iterator[Finding]:
    """The description is over the specification's 1,024 characters.

    Strict hosts skip the skill. Characters are code points, so a Chinese character counts once.
    """
    if (length := len(source.header.get("description", ""))) > MAX_DESCRIPTION_CHARS:
        message = f"The description has {length:,} characters and the limit is {MAX_DESCRIPTION_CHARS:,}."
        yield Finding(source.span_of("description"), message, "Say what it does and when; move the rest to the body.")


@DESCRIPTION.rule(CLAUDE_CODE_FEATURE)
def description_cut(source: Source) -> Iterator[Finding]:
    """The description and `when_to_use` together are over 1,536 characters, so the listing cuts them."""
    if (lost := len(_listed(source)) - _SETTINGS.description_cap) > 0:
        span = source.span_of("when_to_use" if source.skill.when_to_use else "description")
        message = f"The listing keeps {_SETTINGS.description_cap:,} characters; the model never sees the last {lost:,}."
        yield Finding(span, message, "Shorten it, and put what matters first.")


@DESCRIPTION.rule(ADVICE)
def no_when(source: Source) -> Iterator[Finding]:
    """The description says nothing about when to use the skill.

    A "When to use" section in the body comes too late: the model reads the body only once it has chosen the skill.
    The rule looks for wording such as "Use when", "Triggers on", "适用于" or "触发：", in English, Chinese and several
    other languages. `when_to_use` counts. User-only skills and command files are exempt.
    """
    text = _listed(source)
    if text and not source.skill.is_command and _when_said(text, source.skill.when_to_use) is None:
        message = "The description does not say when to use the skill."
        advice = 'Add the requests that should fire it, in the words that users type: "Use when …".'
        yield Finding(source.span_of("description"), message, advice)


@DESCRIPTION.rule(ADVICE)
def buried_when(source: Source) -> Iterator[Finding]:
    """The description says when to use the skill only after its first 250 characters.

    Where room is short, a description is cut from the end, to as little as 300 characters.
    """
    text, later = _listed(source), source.skill.when_to_use
    if text and (offset := _when_said(text, later) or 0) >= OPENING_CHARS:
        field = "when_to_use" if offset >= len(text) - len(later) else "description"
        message = f"When to use the skill is first said {offset:,} characters in."
        yield Finding(source.span_of(field, text[offset : offset + 8]), message, "Move it to the first two sentences.")


@DESCRIPTION.rule(MENTION)
def unread_triggers(source: Source) -> Iterator[Finding]:
    """Trigger phrases are kept under a key such as `triggers`, which Claude Code never shows the model.

    Reported when most of the phrases are absent from the description.
    """
    for key in _TRIGGER_KEYS:
        if (value := source.header.get(key)) and (text := _listed(source).lower()):
            phrases = [str(item).lower() for item in (value if isinstance(value, list) else str(value).split(","))]
            if 2 * sum(phrase.strip() in text for phrase in phrases) < len(phrases) and (field := source.field(key)):
                message = f"The listing leaves out `{key}`, so the model does not see these phrases."
                yield Finding(source.key_span(field), message, "Put them in the description or in `when_to_use`.")
