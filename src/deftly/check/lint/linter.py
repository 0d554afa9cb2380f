"""Running the rules over skills."""

import codecs
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple

from deftly.check.lint import arguments, body, commands, description, files, header, reading, tools
from deftly.check.lint.edits import safe_fix
from deftly.check.lint.ignores import Ignore, read_ignores
from deftly.check.lint.rule import ADVICE, Finding, Fix, Group, LintRule, Target
from deftly.check.lint.source import Source
from deftly.check.selection import Selection, select_paths
from deftly.diagnostics import BadFile, Diagnostic, Severity
from deftly.files import StrPath, decode, read_bytes
from deftly.library.discovery import Progress
from deftly.skill import Skill
from deftly.skill.document import parse_document

GROUPS = (
    reading.READING,
    header.HEADER,
    description.DESCRIPTION,
    body.BODY,
    arguments.ARGUMENTS,
    commands.COMMANDS,
    tools.TOOLS,
    files.FILES,
    reading.DISCOVERY,
    Group("Ignoring", LintRule("invalid-ignore", ADVICE, "An ignore comment names no rule that exists.")),
)
RULES = {rule.code: rule for group in GROUPS for rule in group.rules}

MAX_FINDINGS = 200
"""Of one rule in one skill."""

_CHECKS = [(rule.code, rule.check) for rule in RULES.values() if rule.check]
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Options(NamedTuple):
    target: Target | None = None
    """The host to judge by. None asks for a skill that works in all of them."""
    select: Collection[str] = ()
    """Only these rules, if any are named."""
    ignore: Collection[str] = ()
    per_skill_ignores: Mapping[str, Collection[str]] = {}
    """By the name of a skill, which may hold `*`."""

    def severities(self, skill_name: str = "") -> dict[str, Severity]:
        """The rules that are on. One that is selected by name is on even where the target would skip it."""
        ignored = set(self.ignore).union(
            *(codes for name, codes in self.per_skill_ignores.items() if skill_name and fnmatchcase(skill_name, name))
        )
        return {
            code: level
            for code in self.select or RULES
            if code not in ignored
            and (level := RULES[code].levels.under(self.target) or ("warning" if self.select else None))
        }


def lint(selection: Selection, options: Options = Options(), progress: Progress | None = None) -> list[Diagnostic]:  # noqa: B008
    """Everything about the skills and their folders, by file and then by line."""
    usual = options.severities()
    from_discovery: dict[str, list[Diagnostic]] = {}
    for found in selection.diagnostics:
        from_discovery.setdefault(found.path, []).append(found)
    diagnostics: list[Diagnostic] = []
    for done, skill in enumerate(selection.skills, 1):
        severities = options.severities(skill.name) if options.per_skill_ignores else usual
        # Reading the file gives again whatever discovery said of its content.
        placed = [found for found in from_discovery.pop(skill.file, ()) if found.code in ("shadowed", "invalid-name")]
        try:
            source = read_source(skill, read_bytes(skill.file))
        except BadFile as error:
            diagnostics += _judged([*placed, error.diagnostic], severities, options)
        else:
            diagnostics += (found for found, _ in examine(source, severities, options.target, placed))
        if progress:
            progress("Linting skills", done, len(selection.skills))
    diagnostics += _judged([found for group in from_discovery.values() for found in group], usual, options)
    return sorted(diagnostics, key=lambda found: (found.path, found.line, found.column))


def lint_skill(skill: Skill | StrPath, options: Options = Options()) -> list[Diagnostic]:  # noqa: B008
    """The faults of one skill, given as itself, its folder or its SKILL.md."""
    return lint(Selection([skill], []) if isinstance(skill, Skill) else select_paths([skill]), options)


def read_source(skill: Skill, data: bytes) -> Source:
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    return Source(skill, parse_document(decode(data, skill.file), skill.file), mark)


def examine(
    source: Source,
    severities: Mapping[str, Severity],
    target: Target | None = None,
    from_discovery: Collection[Diagnostic] = (),
) -> Iterator[tuple[Diagnostic, Fix | None]]:
    """Each finding that is not ignored, with its fix if there is a safe one."""
    path = source.skill.file
    ignores = list(read_ignores(source))
    findings = [
        *((found.code, reading.without_place(found)) for found in from_discovery),
        *reading.engine_findings(source),
        *(("invalid-ignore", finding) for ignore in ignores for finding in _faults_of(ignore)),
        *[
            (code, finding)
            for code, check in _CHECKS
            if code in severities
            for finding in islice(check(source), MAX_FINDINGS)
        ],
    ]
    counts: dict[str, int] = {}
    for code, finding in findings:
        counts[code] = counts.get(code, 0) + 1
        severity = severities.get(code) if code in RULES else "warning"
        if not severity or counts[code] > MAX_FINDINGS:
            continue
        if target and finding.forgiven_by == target:
            severity = "info"
        if counts[code] == MAX_FINDINGS:
            finding = finding._replace(message=f"{finding.message} Any more of these in this skill are not listed.")
        found = Diagnostic(code, severity, finding.path or path, finding.line, finding.message, help=finding.help)
        if finding.span:
            found = found.spanning(source.text, *finding.span)
        if not any(ignore.covers(code, found.line if found.path == path else None) for ignore in ignores):
            fix = safe_fix(source.document, code, finding) if finding.fixes else None
            yield found._replace(fixable=True) if fix else found, fix


def _faults_of(ignore: Ignore) -> Iterator[Finding]:
    if not ignore.codes:
        yield Finding(ignore.span, "This comment names no rule.", "Name one, as in `ignore[no-when]`.")
    for code in ignore.codes:
        if code not in RULES:
            yield Finding(ignore.span, f"There is no rule `{code}`.", nearest_rule(code))


def nearest_rule(code: str) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(code, RULES, n=1)
    return f"Did you mean `{nearest[0]}`?" if nearest else "`deftly lint --rules` lists them."


def _judged(
    diagnostics: list[Diagnostic], severities: Mapping[str, Severity], options: Options
) -> Iterator[Diagnostic]:
    """What the engine said of files that no rule reads. Settings are not lint's subject, and get only a note."""
    for found in diagnostics:
        finding = reading.without_place(found)
        if severity := severities.get(found.code) if found.code in RULES or options.select else "info":
            yield found._replace(severity=severity, message=finding.message, help=finding.help)
