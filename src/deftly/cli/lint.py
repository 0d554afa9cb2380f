from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from deftly.cli import findings, output
from deftly.text import counted

if TYPE_CHECKING:
    from deftly.check.lint import Options, Target
    from deftly.check.selection import Selection
    from deftly.diagnostics import Diagnostic


def _document(context: click.Context, option: click.Parameter, value: Any) -> None:
    if not value:
        return
    from deftly.check.lint import RULES, config, reference

    if option.name == "rules":
        output.say(reference.reference())
    else:
        output.say("\n\n".join(reference.explain(RULES[code]) for code in config.rule_codes([value], "--explain")))
    context.exit()


@click.command(
    "lint",
    epilog=output.examples(
        "deftly lint",
        "deftly lint skills/pdf --fix",
        "deftly lint . --target spec --output-format github",
        "deftly lint --ignore no-when,body-too-long",
    ),
)
@click.option("--target", type=click.Choice(["spec", "claude-code"]), help="Judge by this host alone.")
@click.option("--fix", is_flag=True, help="Apply the fixes that change nothing that deftly reads.")
@click.option("--select", multiple=True, metavar="RULES", help="Check only these rules. May repeat.")
@click.option("--ignore", multiple=True, metavar="RULES", help="Skip these rules. May repeat.")
@click.option("--statistics", is_flag=True, help="Print a count for each rule instead of the findings.")
@click.option("--explain", metavar="RULE", callback=_document, expose_value=False, help="Describe a rule and stop.")
@click.option("--rules", is_flag=True, callback=_document, expose_value=False, help="Describe every rule and stop.")
@findings.format_options
@findings.path_arguments
def command(
    selection: "Selection",
    target: "Target | None",
    fix: bool,
    select: Sequence[str],
    ignore: Sequence[str],
    statistics: bool,
    output_format: str,
) -> None:
    """Find the faults that keep a skill from loading, firing or working.

    A PATH is a skill, a folder of skills or a repository. With none, the usual folders are checked.
    The status is 1 if there is a warning or an error.
    """
    from deftly.check.lint import RULES, config, lint

    options = config.read_options(Path.cwd())
    selected = config.rule_codes(select, "--select")
    options = options._replace(
        target=target or options.target,
        select=selected or options.select,
        ignore={*options.ignore} - {*selected} | {*config.rule_codes(ignore, "--ignore")},
    )
    diagnostics = lint(selection, options, output.progress)
    fixed = _fix(selection, diagnostics, options) if fix else 0
    if fixed:
        diagnostics = lint(selection, options, output.progress)

    if statistics and output_format in ("full", "concise"):
        _statistics(diagnostics)
    else:
        summaries = {code: rule.summary for code, rule in RULES.items()}
        findings.show(diagnostics, output_format, summaries, skills=len(selection.skills), fixed=fixed)
    summary = f"Checked {counted(len(selection.skills), 'skill')}: {findings.tally(diagnostics)}."
    if fixed:
        summary += f" Fixed {fixed:,}."
    if not fix and (fixable := sum(found.fixable for found in diagnostics)):
        summary += f" [*] {fixable:,} can be fixed with --fix."
    if output_format not in ("json", "sarif"):
        output.note(summary)
    if any(found.severity != "info" for found in diagnostics):
        raise SystemExit(1)


def _fix(selection: "Selection", diagnostics: "list[Diagnostic]", options: "Options") -> int:
    from deftly.check.lint import fix_skill

    files = {found.path for found in diagnostics if found.fixable}
    fixed = 0
    for skill in selection.skills:
        try:
            fixed += fix_skill(skill, options) if skill.file in files else 0
        except OSError as error:
            output.error(f"{output.short_path(skill.file)} was not fixed: {error.strerror}. Check its permissions.")
    return fixed


def _statistics(diagnostics: "list[Diagnostic]") -> None:
    from collections import Counter

    counts = Counter((found.code, found.severity) for found in diagnostics)
    if counts:
        output.table(["count", "rule", "level"], [(f"{n:,}", *rule) for rule, n in counts.most_common()], right=[0])
