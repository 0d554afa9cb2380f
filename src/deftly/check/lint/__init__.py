"""Faults that keep a skill from loading, from firing or from working, here or in another host."""

from deftly.check.lint.fixes import fix_skill
from deftly.check.lint.linter import RULES, Options, lint, lint_skill
from deftly.check.lint.rule import LintRule, Target

__all__ = ["RULES", "LintRule", "Options", "Target", "fix_skill", "lint", "lint_skill"]
