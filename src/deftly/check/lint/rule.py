"""What a rule is, and what it finds."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from deftly.check.lint.source import Source, Span
from deftly.diagnostics import Severity

Target = Literal["spec", "claude-code"]


class Levels(NamedTuple):
    """A rule's severity for each target. None switches it off."""

    default: Severity | None
    spec: Severity | None
    claude_code: Severity | None

    def under(self, target: Target | None) -> Severity | None:
        return self.default if target is None else self.spec if target == "spec" else self.claude_code


BREAKS_EVERYWHERE = Levels("error", "error", "error")
BREAKS_THE_SPEC = Levels("warning", "error", None)
CLAUDE_CODE_FEATURE = Levels("warning", None, "warning")
ADVICE = Levels("warning", "info", "warning")
MENTION = Levels("info", "info", "info")


class Edit(NamedTuple):
    """Offsets are into the document's text. `text` holds no line break, so the file's own line ends stay."""

    start: int
    end: int
    text: str


Fix = tuple[Edit, ...]


class Finding(NamedTuple):
    span: Span | None
    message: str
    help: str
    fixes: tuple[Fix, ...] = ()
    """Ways to fix it, least intrusive first. The first that proves safe is offered."""
    path: str = ""
    """Another file of the skill, if the fault is not in its SKILL.md."""
    line: int = 1
    """Where there is no span."""
    forgiven_by: Target | None = None
    """A host that copes with this case of the fault, so that under its target it gets only a note."""


Check = Callable[[Source], Iterable[Finding]]


class LintRule(NamedTuple):
    code: str
    levels: Levels
    explanation: str
    """A line that says what it finds, then why that matters."""
    check: Check | None = None
    """None for a fault that the engine itself reports."""
    fixes: bool = False

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n")[0]


class Group:
    """Rules on one subject, in the order in which they are documented."""

    def __init__(self, title: str, *rules: LintRule) -> None:
        self.title = title
        self.rules = list(rules)

    def rule(self, levels: Levels, *, fixes: bool = False) -> Callable[[Check], Check]:
        """The function's name is the rule's code, and its docstring is the rule's documentation."""

        def add(check: Check) -> Check:
            explanation = "\n".join(line.strip() for line in (check.__doc__ or "").strip().split("\n"))
            self.rules.append(LintRule(check.__name__.replace("_", "-"), levels, explanation, check, fixes))
            return check

        return add
