"""Headers that are valid to deftly and still cost a field, or the whole skill, somewhere else."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from deftly.check.lint.rule import (
    ADVICE,
    BREAKS_EVERYWHERE,
    BREAKS_THE_SPEC,
    CLAUDE_CODE_FEATURE,
    Edit,
    Finding,
    Group,
    Levels,
)
from deftly.check.lint.source import Source
from deftly.skill.fields import KNOWN_KEYS

HEADER = Group("The header")

SPEC_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
MAX_NAME_CHARS = 64
MAX_COMPATIBILITY_CHARS = 500

_SPEC_ONLY = Levels(None, "error", None)
_CHOICES = {"context": ("fork", "inline"), "shell": ("bash", "powershell")}
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_OTHER_NAMES = {
    "desc": "description",
    "allow-tools": "allowed-tools",
    "arg-hint": "argument-hint",
    "args-hint": "argument-hint",
    "licence": "license",
    "use-when": "when_to_use",
    "when": "when_to_use",
    "user-invocation": "user-invocable",
    "描述": "description",
    "名称": "name",
}
# Near a known key in spelling, but words in their own right.
_OWN_WORDS = frozenset({"agents", "models", "mode", "modes", "path", "content", "contexts", "names", "books", "shells"})
_FLOW_OR_MARK = re.compile(r"""(?m)^[ \t]*(?:-[ ]+)*(?:[\w"'.$@/-][^\n:]*:[ ]+)?(?P<value>[\[{&*!].*)""")
_UNINDENTED = re.compile(r"\n[^\s#-]")
_HEADER_IN_BODY = re.compile(r"(?m)^(?:---[ \t]*\n(?:[\w-]+:.*\n)*?)?description[ \t]*:")


@HEADER.rule(Levels("info", "error", None))
def byte_order_mark(source: Source) -> Iterator[Finding]:
    """The file starts with a UTF-8 byte order mark.

    deftly and Claude Code read it. The reference validator and several agent frameworks see no header.
    """
    if source.mark == codecs.BOM_UTF8:
        yield Finding(None, "Some hosts find no header after a byte order mark.", "Save it as UTF-8 without one.")


@HEADER.rule(Levels("warning", "error", "error"))
def utf16(source: Source) -> Iterator[Finding]:
    """The file is saved as UTF-16, as Windows PowerShell does by default.

    deftly reads it. Hosts that expect UTF-8 do not.
    """
    if source.mark not in (b"", codecs.BOM_UTF8):
        yield Finding(None, "The file is UTF-16, which other hosts cannot read.", "Save it as UTF-8.")


@HEADER.rule(BREAKS_EVERYWHERE)
def misplaced_header(source: Source) -> Iterator[Finding]:
    """The header comes after a title or a comment, or lacks its opening `---`.

    Every host reads it as part of the body, so none of its fields count.
    """
    if not source.document.header_start and (found := _HEADER_IN_BODY.search(source.body, 0, 2_000)):
        wraps_the_file = source.body.lstrip().startswith("```")
        if wraps_the_file or source.kind_at(found.start()) != "fence":
            message = "These fields are read as part of the body."
            yield Finding(source.in_body(*found.span()), message, "Put them at the top, between two lines of `---`.")


@HEADER.rule(Levels("warning", "error", "error"))
def dashes_in_header(source: Source) -> Iterator[Finding]:
    """The header holds `---` inside a value or a comment.

    Claude Code and the reference validator end the header there, even in mid-line, and lose what follows.
    """
    start = source.text.find("---", source.document.header_start, source.document.header_end)
    if start >= 0:
        message = "Other hosts end the header at these dashes, and lose the rest of it."
        yield Finding((start, start + 3), message, "Write `—` or `--`, or move the text to the body.")


@HEADER.rule(Levels("warning", "error", "warning"), fixes=True)
def duplicate_key(source: Source) -> Iterator[Finding]:
    """A key appears twice.

    The last one wins in deftly and Claude Code; strict parsers refuse the file. An exact repeat is fixed by removal.
    """
    header = source.text[source.document.header_start - 1 : source.document.header_end]
    if len(_UNINDENTED.findall(header)) <= len(source.header):
        return
    last = {field.key: field for field in source.fields}
    for field in source.fields:
        if (winner := last[field.key]) is not field:
            start = source.line_span(field.line)[0]
            removal = Edit(start, source.line_span(source.line_at(source.value_span(field)[1]) + 1)[0], "")
            is_repeat = source.text[start : removal.end].strip() == "\n".join(winner.lines).strip()
            message = f"`{field.key}` is set again on line {winner.line}, so this value is lost."
            yield Finding(source.key_span(field), message, "Keep one of them.", ((removal,),) if is_repeat else ())


@HEADER.rule(ADVICE)
def misspelt_key(source: Source) -> Iterator[Finding]:
    """An unknown key is a slip away from a known one, as `user-invokable` is.

    No host reads it. It is not fixed for you, because the right key changes what the skill does.
    """
    for key in source.header:
        if key not in KNOWN_KEYS and (meant := _meant_key(key)) and meant not in source.header:
            field = source.field(key)
            span = source.key_span(field) if field else None
            yield Finding(span, f"No host reads `{key}`.", f"Did you mean `{meant}`?")


@lru_cache(maxsize=1024)
def _meant_key(key: str) -> str | None:
    word = key.lower().replace("_", "-").replace(" ", "-")
    if word in _OTHER_NAMES or word in _OWN_WORDS:
        return _OTHER_NAMES.get(word)
    near = [known for known in sorted(KNOWN_KEYS) if abs(len(known) - len(word)) <= 4 and known[0] == word[:1]]
    if not near:
        return None
    from difflib import get_close_matches

    swapped = [known for known in near if sorted(known) == sorted(word) and len(word) < 8]
    return next(iter(swapped or get_close_matches(word, near, n=1, cutoff=0.85)), None)


@HEADER.rule(_SPEC_ONLY)
def unknown_key(source: Source) -> Iterator[Finding]:
    """A key is not one of the specification's six.

    Claude Code's own keys, such as `argument-hint`, are among those that the reference validator refuses.
    """
    for field in source.fields:
        if field.name not in SPEC_KEYS:
            message = f"`{field.key}` is not in the specification."
            yield Finding(source.key_span(field), message, "Move it under `metadata`, or remove it.")


@HEADER.rule(_SPEC_ONLY)
def strict_yaml(source: Source) -> Iterator[Finding]:
    """The header uses `[a, b]`, `{a: b}`, an anchor or a tag.

    This is valid YAML, but the reference validator reads only a subset that has none of them.
    """
    document = source.document
    if any(found.code == "invalid-yaml" for found in document.diagnostics):
        return
    for field in source.fields:
        start = source.line_span(field.line)[0]
        value = source.header.get(field.name)
        for found in _FLOW_OR_MARK.finditer(source.text, start, source.value_span(field)[1]):
            # On a later line, the same characters may be part of a text that runs over several lines.
            if found.start() == start or not any(
                found["value"].rstrip("\"'\\ ")[:12] in text for text in _texts(value)
            ):
                message = "The reference validator refuses flow style, anchors and tags."
                yield Finding(found.span("value"), message, "Write one item a line, after `- `, or quote it as text.")
                break


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


@HEADER.rule(BREAKS_THE_SPEC)
def name_missing(source: Source) -> Iterator[Finding]:
    """There is no `name`.

    deftly and Claude Code use the folder's name. The specification requires the field, and most frameworks skip a
    skill that lacks it.
    """
    if not source.skill.is_command and not source.document.get("name"):
        yield Finding(source.span_of("name"), "There is no `name`.", f"Add `name: {_folder_name(source)}`.")


@HEADER.rule(BREAKS_THE_SPEC)
def name_format(source: Source) -> Iterator[Finding]:
    """`name` is over 64 characters, or is not lower-case letters and digits joined by single hyphens.

    Letters of any script count, as they do for the reference validator.
    """
    name = unicodedata.normalize("NFKC", source.document.get("name"))
    if source.skill.is_command or not name:
        return
    valid = nearest_name(name)
    if len(name) > MAX_NAME_CHARS:
        message = f"The name has {len(name)} characters and the limit is {MAX_NAME_CHARS}."
        yield Finding(source.span_of("name"), message, "Shorten it, and the folder's name with it.")
    elif name != valid:
        message = "A name may hold only lower-case letters and digits, joined by single hyphens."
        yield Finding(source.span_of("name"), message, f"Name the skill and its folder `{valid or 'my-skill'}`.")


@HEADER.rule(Levels("warning", "error", "info"))
def name_mismatch(source: Source) -> Iterator[Finding]:
    """`name` differs from the folder's name.

    deftly and Claude Code list the folder's name and take `name` for an alias. Strict hosts skip the skill.
    """
    name, folder = source.document.get("name"), _folder_name(source)
    differs = unicodedata.normalize("NFKC", name) != unicodedata.normalize("NFKC", folder)
    if name and differs and not source.skill.is_command:
        yield Finding(source.span_of("name"), f"The folder is named `{folder}`.", "Give both the same name.")


def nearest_name(name: str) -> str:
    """In the form that `name_format` asks for, whatever its length."""
    return "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).lower()))


def _folder_name(source: Source) -> str:
    return source.skill.file.replace("\\", "/").rsplit("/", 2)[-2]


@HEADER.rule(BREAKS_THE_SPEC)
def compatibility_too_long(source: Source) -> Iterator[Finding]:
    """`compatibility` is over the specification's 500 characters."""
    if (length := len(source.header.get("compatibility", ""))) > MAX_COMPATIBILITY_CHARS:
        message = f"`compatibility` has {length:,} characters and the limit is {MAX_COMPATIBILITY_CHARS}."
        yield Finding(source.span_of("compatibility"), message, "Move the details to the body.")


@HEADER.rule(CLAUDE_CODE_FEATURE)
def invalid_value(source: Source) -> Iterator[Finding]:
    """`context`, `effort` or `shell` has a value that no host knows."""
    for key, choices in (*_CHOICES.items(), ("effort", _EFFORTS)):
        value = source.document.get(key)
        if value and value.lower() not in choices and not (key == "effort" and value.isdigit()):
            advice = f"Use one of: {', '.join(choices)}."
            yield Finding(source.span_of(key), f"This value of `{key}` has no effect.", advice)


@HEADER.rule(CLAUDE_CODE_FEATURE)
def model_switch(source: Source) -> Iterator[Finding]:
    """`model` is set on a skill that runs in the main conversation.

    A prompt cache belongs to one model, so the other model reads the whole conversation afresh, at full price.
    Claude Code also ignores the field when it is the model that loads the skill. A forked skill has no such cost.
    """
    if source.document.get("model").lower() not in ("", "inherit") and not source.is_fork:
        message = "Changing the model in mid-conversation loses the prompt cache."
        yield Finding(source.span_of("model"), message, "Remove `model`, or add `context: fork`.")
