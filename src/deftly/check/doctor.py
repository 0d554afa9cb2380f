"""A whole library's health: what keeps its skills from being used, worst first, and what to do about it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from deftly.check.cost import Cost, measure
from deftly.check.lint.cues import OPENING_CHARS, when_said
from deftly.check.overlap import Overlap, find_overlaps
from deftly.check.programs import Programs, hook_commands, load_commands
from deftly.check.usage import Usage, Use, gather_usage
from deftly.diagnostics import BadFile, Diagnostic, Severity
from deftly.files import StrPath
from deftly.library import DEFAULT_WINDOW, Catalog
from deftly.library.claude_code import ClaudeCode
from deftly.library.discovery import Progress
from deftly.library.hook_entry import installed_in
from deftly.library.listing import CHARS_PER_TOKEN
from deftly.skill import Document, Skill
from deftly.text import columns, counted

_SHORT_COLUMNS = 40
_SENSIBLE_FRACTION = 0.25
# Findings of their own say more about these.
_TOLD_ELSEWHERE = ("shadowed", "no-description", "file-name")


@dataclass(frozen=True)
class Case:
    subject: str
    """A skill's name, or two names. Empty where only the file is known."""
    detail: str = ""
    path: str = ""
    line: int = 0


@dataclass(frozen=True)
class Finding:
    """One kind of trouble, with every case of it, the worst first."""

    code: str
    severity: Severity
    title: str
    remedy: str
    cases: Sequence[Case]


@dataclass(frozen=True)
class Report:
    findings: Sequence[Finding]
    cost: Cost
    usage: Usage
    overlaps: Sequence[Overlap]

    def as_json(self) -> dict[str, Any]:
        uses = {skill.name: self.usage.of(skill.name) for skill in self.cost.skills}
        return {
            "findings": [vars(found) | {"cases": list(map(vars, found.cases))} for found in self.findings],
            "cost": self.cost.summary(),
            "overlaps": list(map(vars, self.overlaps)),
            "usage": {
                "transcripts": self.usage.transcripts,
                "traces": self.usage.traces,
                "torn_records": self.usage.torn_records,
                "skills": [{"name": name, **vars(use), "last": use.last_day} for name, use in uses.items()],
            },
        }


def examine(
    library: Catalog,
    context_window: int = DEFAULT_WINDOW,
    *,
    transcripts: Sequence[StrPath] = (),
    progress: Progress | None = None,
) -> Report:
    usage = gather_usage(library, transcripts, progress)
    contents = _Contents(library)
    cost = measure(library, context_window, progress=progress, on_read=contents.check)
    overlaps = find_overlaps([skill for skill in library.skills if _is_chosen_by_text(library, skill)], progress)
    host = ClaudeCode(library, as_installed=True)
    erased = _erased(library, host, cost)
    findings = [
        _broken(library),
        erased,
        _unseen(library, host),
        _shadowed(library),
        _faulty([*library.diagnostics, *usage.diagnostics]),
        contents.missing_programs(),
        _competing(overlaps),
        _worth_rewriting(library, contents.undescribed, overlaps, usage),
        _failed(usage),
        contents.untrusted(),
        _never_used(library, cost, usage, erased.cases),
    ]
    worst_first = sorted(findings, key=lambda found: ("error", "warning", "info").index(found.severity))
    return Report([found for found in worst_first if found.cases], cost, usage, overlaps)


class _Contents:
    """What shows only in a skill's whole text."""

    def __init__(self, library: Catalog) -> None:
        self.undescribed: set[str] = set()
        self._library, self._programs = library, Programs()
        self._missing: list[Case] = []
        self._perhaps_missing: list[Case] = []
        self._untrusted: list[Case] = []

    def check(self, skill: Skill, document: Document) -> None:
        if self._library.lines.visibility(skill) == "off":
            return
        if not document.get("description"):
            self.undescribed.add(skill.name)
        if needs := self._programs.missing(skill, document):
            case = Case(skill.name, ", ".join(f"`{need.program}` ({need.reason})" for need in needs), skill.file)
            (self._missing if any(need.certain for need in needs) else self._perhaps_missing).append(case)
        if (load_commands(document) or hook_commands(document)) and not is_trusted(self._library, skill):
            self._untrusted.append(Case(skill.name, path=skill.file))

    def missing_programs(self) -> Finding:
        cases = self._missing + self._perhaps_missing
        title = f"{counted(len(cases), 'skill')} with programs that are not on PATH"
        remedy = "Install them, or switch the skill off: `deftly switch NAME off`."
        return Finding("missing-program", "warning" if self._missing else "info", title, remedy, cases)

    def untrusted(self) -> Finding:
        title = f"{counted(len(self._untrusted), 'skill')} whose commands deftly will not run yet"
        return Finding(
            "untrusted", "info", title, "Read them with `deftly scan`, then `deftly trust`.", self._untrusted
        )


def is_trusted(library: Catalog, skill: Skill) -> bool:
    try:
        return library.trust.covers(skill)
    except BadFile:
        return False


def description_faults(library: Catalog, skill: Skill) -> Iterator[tuple[int, str]]:
    """Each with a weight, for how much it hurts."""
    text, cap = library.lines.full_text(skill), library.settings.description_cap
    cue = when_said(text, skill.when_to_use)
    if cue is None:
        yield 3, "never says when to use the skill"
    elif cue >= OPENING_CHARS:
        yield 1, f"says when to use the skill only at character {cue:,}"
    if columns(text) < _SHORT_COLUMNS:
        yield 2, f"has only {counted(len(text), 'character')}"
    if len(text) > cap:
        yield 2, f"loses {counted(len(text) - cap + 1, 'character')} to the cap"


def _is_chosen_by_text(library: Catalog, skill: Skill) -> bool:
    return library.lines.visibility(skill) == "on"


def _cases(diagnostics: Iterable[Diagnostic]) -> list[Case]:
    return [Case("", found.full_message, found.path, found.line) for found in diagnostics]


def _broken(library: Catalog) -> Finding:
    cases = _cases(found for found in library.diagnostics if found.severity == "error")
    remedy = "Do as each line says. Until then, nothing in the file has any effect."
    return Finding("broken", "error", f"{counted(len(cases), 'file')} that cannot be loaded", remedy, cases)


def _faulty(diagnostics: Sequence[Diagnostic]) -> Finding:
    kept = (found for found in diagnostics if found.severity != "error" and found.code not in _TOLD_ELSEWHERE)
    worst_first = sorted(kept, key=lambda found: found.severity == "info")
    severity = worst_first[0].severity if worst_first else "info"
    title = f"{counted(len(worst_first), 'fault')} that deftly works around, and other hosts may not"
    return Finding("faulty", severity, title, "`deftly lint --fix` mends the safe ones.", _cases(worst_first))


def _erased(library: Catalog, host: ClaudeCode, cost: Cost) -> Finding:
    described, budget, settings = cost.kept_by_claude_code, cost.claude_code, library.settings
    lost = (skill for skill in host.offered if skill.name not in described and host.lines.visibility(skill) == "on")
    cases = [Case(skill.name, path=skill.file) for skill in lost]
    title = f"{counted(len(cases), 'description')} that Claude Code would erase"
    if cases and installed_in(library.root):
        remedy = "Nothing to do: deftly's hook is installed, and sends them as requests need them."
        return Finding("erased", "info", title, remedy, cases)
    fraction = math.ceil(1000 * settings.budget_fraction * budget.needed / max(budget.limit, 1)) / 1000
    remedy = f"The listing needs {budget.needed:,} characters and has {budget.limit:,}, so the model sees only their"
    remedy += " names. Run `deftly hook --install`, which sends descriptions as requests need them. Or make room with"
    remedy += " `deftly switch NAME... off`"
    if fraction <= _SENSIBLE_FRACTION and not settings.budget_override:
        remedy += f', or keep them all with `"skillListingBudgetFraction": {fraction}` in ~/.claude/settings.json,'
        remedy += f" at about {budget.needed // CHARS_PER_TOKEN:,} tokens in every request"
    return Finding("erased", "error" if len(cases) > len(described) else "warning", title, f"{remedy}.", cases)


def _unseen(library: Catalog, host: ClaudeCode) -> Finding:
    cases = [Case(skill.name, reason, skill.file) for skill in library.skills if (reason := host.why_not(skill))]
    title = f"{counted(len(cases), 'skill')} that Claude Code does not find"
    return Finding("not-discovered", "warning", title, "Do as each line says, if you use them there.", cases)


def _shadowed(library: Catalog) -> Finding:
    cases = [
        Case(
            skill.name, f"The {skill.origin.scope} one loses to {describe_origin(library.get(skill.name))}.", skill.file
        )
        for skill in library.shadowed
    ]
    title = f"{counted(len(cases), 'skill')} hidden by another of the same name"
    return Finding("shadowed", "warning", title, "Rename or remove one. `deftly show NAME` gives both paths.", cases)


def describe_origin(skill: Skill) -> str:
    kind = "command file" if skill.is_command else "skill"
    if skill.origin.plugin:
        return f"a {kind} of the plugin {skill.origin.plugin}"
    return f"a {kind} in a --skills folder" if skill.origin.scope == "given" else f"a {skill.origin.scope} {kind}"


def _competing(overlaps: Sequence[Overlap]) -> Finding:
    cases = [
        Case(f"{pair.first} / {pair.second}", f"{pair.similarity:.0%} alike: {', '.join(pair.words)}")
        for pair in overlaps
    ]
    title = f"{counted(len(cases), 'pair')} of skills competing for the same requests"
    remedy = "Say in each description what sets it apart, or merge the two, or switch one off."
    return Finding("overlap", "warning", title, remedy, cases)


def _worth_rewriting(library: Catalog, undescribed: set[str], overlaps: Sequence[Overlap], usage: Usage) -> Finding:
    rivals = defaultdict(list)
    for pair in overlaps:
        rivals[pair.first].append(pair.second)
        rivals[pair.second].append(pair.first)
    weighed = []
    for skill in library.skills:
        if not _is_chosen_by_text(library, skill):
            continue
        faults = [(6, "is missing")] if skill.name in undescribed else list(description_faults(library, skill))
        if _is_only_started_by_hand(use := usage.of(skill.name)):
            faults.append((4, f"has never made the model load it, though you did {use.by_user:,} times"))
        if faults and skill.name in rivals:
            faults.append((1, f"competes with {rivals[skill.name][0]}"))
        if faults:
            detail = f"The description {'; '.join(text for _, text in faults)}."
            weighed.append((sum(weight for weight, _ in faults), Case(skill.name, detail, skill.file)))
    cases = [case for _, case in sorted(weighed, key=lambda item: -item[0])]
    title = f"{counted(len(cases), 'description')} worth rewriting"
    remedy = "Open with what it does and when to use it, in a user's words. `deftly optimize NAME` tests rewrites."
    return Finding("weak-description", "warning", title, remedy, cases)


def _is_only_started_by_hand(use: Use) -> bool:
    return use.by_user >= 3 and not use.by_model


def _failed(usage: Usage) -> Finding:
    failing = sorted(
        ((name, use) for name, use in usage.skills.items() if use.failed), key=lambda item: -item[1].failed
    )
    cases = [Case(name, f"{use.failed:,} of {counted(use.failed + use.calls, 'call')}") for name, use in failing]
    title = f"{counted(len(cases), 'skill')} with calls that failed or were refused"
    remedy = "`deftly show NAME` says who may load it; `deftly load NAME --by model` tries."
    return Finding("failed-calls", "info", title, remedy, cases)


def _never_used(library: Catalog, cost: Cost, usage: Usage, erased: Sequence[Case]) -> Finding:
    off = {skill.name for skill in library.skills if library.lines.visibility(skill) == "off"}
    idle = [
        skill for skill in cost.skills if usage.has_history and not (skill.name in off or usage.of(skill.name).calls)
    ]
    cases = [Case(skill.name) for skill in sorted(idle, key=lambda skill: -skill.resident_chars)]
    title = f"{counted(len(cases), 'skill')} never used"
    chars = sum(skill.resident_chars for skill in idle)
    remedy = f"Their descriptions have {chars:,} characters. `deftly switch NAME... user-only` frees their room."
    if unseen := len({case.subject for case in cases} & {case.subject for case in erased}):
        remedy += f" But Claude Code erases {unseen:,} of those descriptions, which may be the reason."
    return Finding("never-used", "info", title, remedy, cases)
