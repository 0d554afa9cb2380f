"""The rules' documentation, as Markdown, from the rules themselves."""

import re
import textwrap

from deftly.check.lint.linter import GROUPS
from deftly.check.lint.rule import LintRule

_INTRODUCTION = """\
# Lint rules

<!-- Generated: deftly lint --rules > docs/rules.md -->

Each rule has a level by default, under `--target spec` and under `--target claude-code`. A warning or an error makes
`deftly lint` end with status 1. [Writing skills](writing-skills.md) shows how to choose, ignore and fix rules.
"""


def reference() -> str:
    parts = [_INTRODUCTION]
    for group in GROUPS:
        rows = [f"| {_name(rule)} | {rule.summary} | {' | '.join(_levels(rule))} |" for rule in group.rules]
        table = ["| Rule | Finds | Default | `spec` | `claude-code` |", "|---|---|---|---|---|", *rows]
        parts += [f"## {group.title}\n", "\n".join(table) + "\n"]
        parts += [f"### {rule.code}\n\n{_reasons(rule)}\n" for rule in group.rules if _reasons(rule)]
    return "\n".join(parts).rstrip()


def explain(rule: LintRule) -> str:
    default, spec, claude_code = _levels(rule)
    levels = f"Default: {default}. With --target spec: {spec}. With --target claude-code: {claude_code}."
    fix = "--fix corrects it where that changes nothing that deftly reads." if rule.fixes else ""
    return "\n\n".join(filter(None, [f"{rule.code}: {rule.summary}", _reasons(rule), levels, fix]))


def _name(rule: LintRule) -> str:
    return f"`{rule.code}`{' (fix)' if rule.fixes else ''}"


def _levels(rule: LintRule) -> list[str]:
    return [level or "off" for level in rule.levels]


def _reasons(rule: LintRule) -> str:
    text = re.sub(r"\s+", " ", rule.explanation.removeprefix(rule.summary)).strip()
    return textwrap.fill(text, 116, break_long_words=False, break_on_hyphens=False)
