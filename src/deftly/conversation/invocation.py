"""The second tier: who may load a skill, and the text that loading it gives."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from deftly.conversation import prompts
from deftly.diagnostics import Diagnostic, Refusal
from deftly.files import claude_folder
from deftly.library import Catalog
from deftly.library.paths import is_active
from deftly.library.trust import Trust
from deftly.skill import Document, Rule, Skill
from deftly.skill.commands import Command
from deftly.skill.render import prepare

Invoker = Literal["user", "model"]

RunCommands = Callable[[Skill, Sequence[Command], Sequence[Rule], Sequence[Rule]], Sequence[str]]
"""Takes a trusted skill, its commands, the grants and the forbidden tools. Gives each output, or raises `Refusal`."""


@dataclass(frozen=True)
class Invocation:
    skill: Skill
    document: Document
    arguments: str
    by: Invoker
    text: str
    trusted: bool
    """False leaves the skill's grants and hooks inert. A skill with nothing to trust counts as trusted."""
    grants: tuple[Rule, ...]
    variables: Mapping[str, str]
    diagnostics: tuple[Diagnostic, ...]
    instructions: str = ""
    """`text` without the arguments, for when the request that they belong to is over."""


def check_access(library: Catalog, skill: Skill, document: Document, by: Invoker, touched: Collection[str]) -> None:
    """The header is judged as it is now, since the file may have changed after it was listed."""
    name, visibility = skill.name, library.lines.visibility(skill)
    if visibility == "off":
        raise Refusal(f'{name} is switched off by skillOverrides in settings.json. Set it to "on" there to use it.')
    if by == "user":
        if not document.user_invocable:
            raise Refusal(f"{name} is for the model alone (user-invocable: false). Describe the task instead.")
    elif visibility == "user-invocable-only" or document.user_only:
        raise Refusal(f"Only the user can start {name}, with a message that begins /{name}.")
    elif not is_active(skill.paths, touched):
        raise Refusal(f"{name} applies only once a file matching {', '.join(skill.paths)} has been read.")
    elif rule := denying_rule(skill, library.settings.deny):
        raise Refusal(f"The rule {rule} in the settings denies {name} to the model. The user can start it: /{name}.")


def denying_rule(skill: Skill, rules: Sequence[Rule]) -> Rule | None:
    """The first rule such as `Skill` or `Skill(name *)` that covers a skill, under either of its names."""
    for rule in rules:
        if rule.tool.lower() in ("skill", "*"):
            pattern = re.sub(r" \*$", "", rule.pattern or "*").removeprefix("/").casefold()
            patterns = (pattern, pattern.removesuffix(":*"))
            if any(
                fnmatchcase(name.casefold(), each) for name in (skill.name, skill.alias) if name for each in patterns
            ):
                return rule
    return None


def variables_for(library: Catalog, skill: Skill, document: Document, session_id: str) -> dict[str, str]:
    variables = {
        "CLAUDE_PROJECT_DIR": str(library.project),
        "CLAUDE_SESSION_ID": session_id,
        "CLAUDE_EFFORT": document.get("effort") or "high",
    }
    if not skill.is_command:
        variables["CLAUDE_SKILL_DIR"] = str(skill.folder)
    if skill.origin.plugin:
        variables["CLAUDE_PLUGIN_ROOT"] = skill.origin.plugin_root
        data = claude_folder() / "plugins/data" / re.sub(r"[^\w-]", "-", skill.origin.plugin)
        variables["CLAUDE_PLUGIN_DATA"] = str(data)
    return variables


def render(
    library: Catalog,
    skill: Skill,
    document: Document,
    arguments: str,
    by: Invoker,
    *,
    session_id: str = "",
    run_commands: RunCommands | None = None,
    grants: Sequence[Rule] = (),
    forbidden: Sequence[Rule] = (),
    is_changed: Callable[[Skill], bool] = lambda _: False,
) -> Invocation:
    """Fill the body in and run its commands. `grants` and `forbidden` are those of the skills already active.

    Trust that was only assumed does not reach a skill that `is_changed`, or a model could grant itself rights.
    """
    variables = variables_for(library, skill, document, session_id)
    template = prepare(document, arguments, variables, is_command=skill.is_command)
    commands, diagnostics = template.commands, list(template.diagnostics)
    has_rights = bool(document.allowed_tools or document.header.get("hooks"))
    needs_trust = bool(commands or has_rights)
    lapsed = needs_trust and library.trust.assumed and is_changed(skill)
    trusted = not needs_trust or (Trust() if lapsed else library.trust).covers(skill)
    own_grants = tuple(_expanded(rule, variables) for rule in document.allowed_tools) if trusted else ()

    outputs: Sequence[str] = ()

    def withhold(code: str, marker: str, message: str) -> str:
        nonlocal outputs
        diagnostics.extend(Diagnostic(code, "warning", skill.file, command.line, message) for command in commands)
        outputs = [marker] * len(commands)
        return template.fill(outputs, ran=False)

    place = f" with `--skills {skill.origin.folder}`" if skill.origin.scope == "given" else ""
    remedy = f"{'It was changed during this run. ' * lapsed}Read the skill, then run `deftly trust`{place}."
    if not commands:
        body = template.fill(())
    elif library.settings.shell_disabled:
        message = "This command was not run, because disableSkillShellExecution is set in the settings."
        body = withhold("commands-disabled", prompts.SHELL_DISABLED, message)
    elif not trusted:
        marker = prompts.NOT_RUN.format(reason="the skill is not trusted")
        body = withhold("untrusted", marker, f"This command was not run, because the skill is not trusted. {remedy}")
    elif run_commands is None:
        marker = prompts.NOT_RUN.format(reason="this host runs no commands")
        body = withhold("no-shell", marker, "This command was not run. To run it, give the conversation a shell.")
    else:
        outputs = run_commands(skill, commands, (*grants, *own_grants), (*forbidden, *document.disallowed_tools))
        body = template.fill(outputs)
    if has_rights and not trusted and not commands:
        line = document.line_of("allowed-tools" if document.allowed_tools else "hooks")
        message = f"The skill is not trusted, so its grants and hooks do nothing. {remedy}"
        diagnostics.append(Diagnostic("untrusted", "warning", skill.file, line, message))
    heading = "" if skill.is_command else prompts.BASE_DIRECTORY.format(folder=skill.folder, body="")
    text = instructions = heading + body
    if arguments.strip():
        blank = prepare(document, prompts.OLD_ARGUMENTS, variables, is_command=skill.is_command)
        instructions = heading + blank._replace(arguments="").fill(outputs)
    found = tuple(diagnostics)
    return Invocation(skill, document, arguments, by, text, trusted, own_grants, variables, found, instructions)


def _expanded(rule: Rule, variables: Mapping[str, str]) -> Rule:
    if rule.pattern is None:
        return rule
    return rule._replace(pattern=re.sub(r"\$\{(\w+)\}", lambda found: variables.get(found[1], found[0]), rule.pattern))
