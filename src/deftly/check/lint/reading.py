"""The faults that the engine reports as it finds and reads skills. Here they get a level, a place and a fix."""

import json
import re
from collections.abc import Iterator

from deftly.check.lint.rule import BREAKS_EVERYWHERE, MENTION, Edit, Finding, Fix, Group, Levels, LintRule
from deftly.check.lint.source import Source
from deftly.diagnostics import Diagnostic
from deftly.library.entries import folder_skill_diagnostics
from deftly.skill.fields import TEXT_KEYS, Field

_LOSES_A_FIELD = Levels("warning", "error", "error")
_LOSES_TEXT = Levels("warning", "info", "error")
_LIBRARY = Levels("warning", "warning", "warning")
_UNINDENTED = re.compile(r"\n(?=\S)")
_REPAIRABLE = re.compile(r"""[A-Za-z_-]+: +[^"'\s].*[^:\n]""")
_REMEDY = re.compile(r"(?<=\.) (?=[^.]*(?:\.\S[^.]*)*\.$)")

READING = Group(
    "Reading the file",
    LintRule(
        "not-utf8",
        BREAKS_EVERYWHERE,
        "The file is not UTF-8 text.\n\nHosts skip it or garble it. deftly never guesses at an encoding.",
    ),
    LintRule("unreadable", BREAKS_EVERYWHERE, "A file or folder cannot be read, or a link leads nowhere."),
    LintRule("not-a-file", BREAKS_EVERYWHERE, "SKILL.md is a folder, a pipe or a device."),
    LintRule("file-too-large", BREAKS_EVERYWHERE, "The file is over 1,000,000 bytes, which Claude Code skips too."),
    LintRule("header-too-large", BREAKS_EVERYWHERE, "The header is over 64,000 characters."),
    LintRule("header-too-complex", BREAKS_EVERYWHERE, "The header nests too deeply or has too many YAML aliases."),
    LintRule("invalid-name", BREAKS_EVERYWHERE, "The folder's name holds a control or undecodable character."),
    LintRule(
        "file-name",
        Levels("warning", "info", "error"),
        "The file is not named SKILL.md, in capitals.\n\nClaude Code does not find `skill.md`.",
    ),
    LintRule(
        "late-header",
        _LOSES_A_FIELD,
        "White space comes before the opening `---`.\n\nOther hosts then see no header at all.",
        fixes=True,
    ),
    LintRule("unclosed-header", BREAKS_EVERYWHERE, "The header has no closing `---`."),
    LintRule(
        "invalid-yaml",
        BREAKS_EVERYWHERE,
        "The header is not valid YAML.\n\nThe usual cause is an unquoted colon, as in `description: Use when: asked`."
        " Most hosts skip the skill. Claude Code repairs some one-line values, which under its target get only a"
        " note. Failing that it drops every field,"
        " `disable-model-invocation` included. The fix quotes the value.",
        fixes=True,
    ),
    LintRule(
        "hash-in-text",
        _LOSES_TEXT,
        "An unquoted text holds ` #`.\n\nYAML starts a comment there, so other hosts cut `Fixes issue #12` short.",
        fixes=True,
    ),
    LintRule(
        "not-text",
        _LOSES_A_FIELD,
        "A text field is a list or a mapping to YAML.\n\nClaude Code counts `description: [draft]` as missing.",
        fixes=True,
    ),
    LintRule(
        "key-spelling",
        _LOSES_A_FIELD,
        "A known key is in the wrong case, or mixes up `-` and `_`.\n\ndeftly reads `when-to-use` and"
        " `disable_model_invocation`. Claude Code ignores them without a word.",
        fixes=True,
    ),
    LintRule(
        "unclear-restriction",
        _LOSES_TEXT,
        "A restriction has a value that is neither true nor false, or names no tool.\n\ndeftly takes the strict"
        " reading. Claude Code takes any unknown value for false.",
    ),
    LintRule(
        "misplaced-restriction",
        Levels("error", "info", "error"),
        "A restriction is indented, misspelt, repeated or outside the header.\n\nIt holds in deftly and nowhere else.",
    ),
    LintRule(
        "no-description",
        Levels("warning", "error", "warning"),
        "There is no description.\n\nThe model chooses a skill by its description. The body's first line stands in.",
    ),
)

DISCOVERY = Group(
    "Finding skills",
    LintRule(
        "shadowed",
        _LIBRARY,
        "Another skill has the same name and wins.\n\nReported for the usual folders and for `--skills`. Skills under"
        " a `PATH` need not be meant for one library.",
    ),
    LintRule("loose-file", MENTION, "A Markdown file lies directly in a skills folder, where no host reads it."),
    LintRule("too-deep", _LIBRARY, "A folder lies below the deepest level that is searched."),
    LintRule("link-cycle", _LIBRARY, "A link leads back to a folder above it."),
    LintRule("link-leaves-project", _LIBRARY, "A link leaves an untrusted project, so it was not followed."),
    LintRule("invalid-plugin", _LIBRARY, "A plugin's manifest is malformed, or names a folder that cannot be used."),
)


def engine_findings(source: Source) -> Iterator[tuple[str, Finding]]:
    document = source.document
    is_repaired = bool(document.diagnostics) and _claude_code_repairs(source)
    for found in [*document.diagnostics, *(() if source.skill.is_command else folder_skill_diagnostics(document))]:
        field = source.fields_by_line.get(found.line)
        span = source.line_span(found.line)
        fixes: tuple[Fix, ...] = ()
        if found.code == "late-header":
            fixes = ((Edit(0, source.text.index("---"), ""),),)
        elif field and found.code == "key-spelling":
            span = source.key_span(field)
            is_taken = any(other.key == field.name for other in source.fields)
            fixes = () if is_taken else ((Edit(*span, field.name),),)
        elif field and found.code in ("invalid-yaml", "hash-in-text", "not-text"):
            fixes = tuple(_ways_to_quote(source, field))
        is_forgiven = (found.code == "invalid-yaml" and is_repaired) or (
            found.code == "not-text" and field and field.name in ("license", "compatibility")
        )
        finding = without_place(found)._replace(forgiven_by="claude-code" if is_forgiven else None)
        yield found.code, finding._replace(span=None if found.code == "file-name" else span, fixes=fixes)


def _claude_code_repairs(source: Source) -> bool:
    """It quotes one-line values, unless a `>` block stands beside them. A comment then becomes part of its value."""
    lines = {found.line for found in source.document.diagnostics if found.code == "invalid-yaml"}
    invalid = map(source.fields_by_line.get, lines)
    return all(field and _REPAIRABLE.fullmatch("\n".join(field.lines).rstrip()) for field in invalid) and not any(
        field.value_lines[0].startswith(">") or (field.line not in lines and " #" in field.lines[0])
        for field in source.fields
    )


def without_place(found: Diagnostic) -> Finding:
    """The engine's messages end with the remedy, which becomes the help."""
    message, *remedy = _REMEDY.split(found.message, 1)
    return Finding(None, message, "".join(remedy), path=found.path, line=found.line)


def _ways_to_quote(source: Source, field: Field) -> Iterator[Fix]:
    value = source.header.get(field.name)
    start, end = source.value_span(field)
    line_start = source.line_span(field.line)[0]
    after_key = line_start + field.value_column
    if start < after_key:
        return
    typed = source.text[start:end]
    # The colon may be a full-width one, or lack its space, and the key may be indented by mistake.
    indent = len(field.lines[0]) - len(field.lines[0].lstrip())
    key = (Edit(line_start, line_start + indent, ""), Edit(after_key - 1, after_key, ":" + " " * (start == after_key)))
    yield key
    yield (
        *key,
        *(
            Edit(*tab.span(), "  ")
            for tab in re.compile(r"(?m)(?<=^)\t|(?<=\t)\t").finditer(source.text, after_key, end)
        ),
    )
    # A broken list or mapping is read as text too, as is a body that strayed into the header. Neither is meant so.
    runs_on = "\n" in source.text[after_key:end]
    is_nested = not field.value_lines[0] and re.match(r"- |[\w-]+:\s", typed)
    if not isinstance(value, str) or (
        runs_on and (field.name not in TEXT_KEYS or is_nested or re.search(r"\n\n\S", typed))
    ):
        return
    comment = re.search(r"[ \t]+#(?:[ \t].*)?$", typed)
    for stop in (start + comment.start(), end) if comment else (end,):
        special = re.compile(r'["\\]').finditer(source.text, start, stop)
        escapes = (Edit(found.start(), found.start(), "\\") for found in special)
        indents = (Edit(found.end(), found.end(), "  ") for found in _UNINDENTED.finditer(source.text, start, stop))
        yield (*key, Edit(start, start, '"'), *sorted((*indents, *escapes)), Edit(stop, stop, '"'))
    if not re.search(r"(?m)^\s*#", typed):
        yield (*key, Edit(start, end, json.dumps(value, ensure_ascii=False)))
