"""One tool call, from the model's input to its result: check it, get a ruling, ask the user if need be, run it."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from deftly.agent import bundled, files, finding, prompts
from deftly.agent.approval import Approve, MayInstall, MayRun
from deftly.agent.events import Call, Decided
from deftly.conversation import Conversation, Fork, Ruling, ToolResult
from deftly.conversation.messages import Tool
from deftly.conversation.prompts import tools as skill_tools
from deftly.diagnostics import DeftlyError, Diagnostic, Refusal
from deftly.shell import Shell
from deftly.skill import Skill

_OWN = [*skill_tools(), prompts.READ, prompts.WRITE, prompts.EDIT, prompts.GLOB, prompts.GREP, prompts.BASH]
BUILT_IN = {tool["name"]: tool for tool in _OWN}
MAX_TIMEOUT = 600
MAX_RESULT_CHARS = 100_000

_TYPES = {"string": str, "integer": int, "boolean": bool}
_NOT_FOUND = re.compile(r"No such file or directory|Cannot find module")

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class ExtraTool:
    """A tool of the caller's, under the same rules and hooks as the others. `run` may raise `DeftlyError`."""

    name: str
    description: str
    input_schema: dict[str, Any]
    run: Callable[[Mapping[str, Any]], Awaitable[ToolResult]]

    @property
    def definition(self) -> Tool:
        return {"name": self.name, "description": self.description, "input_schema": self.input_schema}


@dataclass(frozen=True)
class Toolbox:
    shell: Shell
    approve: Approve | None
    extra: Mapping[str, ExtraTool]
    definitions: Sequence[Tool]
    _prepared: set[Skill] = field(default_factory=set)

    async def run(
        self, conversation: Conversation, call: Call, run_fork: Callable[[Fork], Awaitable[ToolResult]]
    ) -> ToolResult:
        """Whatever goes wrong with the call becomes an error result."""
        try:
            ruling = await self._permitted(conversation, call)
        except DeftlyError as refusal:
            conversation.emit(Decided(call, False, str(refusal)))
            return ToolResult(str(refusal), is_error=True)
        conversation.emit(Decided(Call(call.id, call.tool, dict(ruling.input)), True, ruling.reason))
        try:
            result = await self._execute(conversation, ruling)
        except (DeftlyError, OSError, ValueError) as error:
            result = ToolResult(str(error), is_error=True)
        if fork := conversation.take_fork():
            result = await run_fork(fork)
        return await off_loop(conversation, conversation.after_tool, ruling, result)

    def skill_behind(self, conversation: Conversation, call: Call) -> str:
        """The name of the skill whose file a call reads or runs, if any."""
        project, skills = conversation.library.project, conversation.skills
        text = str(call.input.get("command" if call.tool == "Bash" else "file_path", ""))
        if call.tool == "Bash":
            text = bundled.with_scripts_located(text, project, skills, lambda _: True)
        elif call.tool == "Read" and "\0" not in text:
            text = str(bundled.locate(text, project, skills))
        skill = bundled.named_in(text, skills)
        return skill.name if skill else ""

    async def _permitted(self, conversation: Conversation, call: Call) -> Ruling:
        offered = [tool["name"] for tool in self.definitions]
        if call.tool not in offered:
            raise Refusal(prompts.UNKNOWN_TOOL.format(name=call.tool, tools=", ".join(offered)))
        if call.malformed:
            raise Refusal(prompts.MALFORMED)
        given = _checked(conversation, call.tool, call.input)
        ruling = await off_loop(conversation, conversation.before_tool, call.tool, given, call.id)
        if ruling.verdict == "deny":
            raise Refusal(ruling.reason)
        if ruling.verdict == "allow":
            return ruling
        if self.approve is None:
            raise Refusal(prompts.NO_APPROVAL.format(reason=ruling.reason))
        if not await self.approve(MayRun(ruling, self.shell.unconfined if call.tool == "Bash" else "")):
            raise Refusal(f"{ruling.reason} {prompts.NOT_APPROVED}")
        return ruling._replace(reason="The user approved it.")

    async def _execute(self, conversation: Conversation, ruling: Ruling) -> ToolResult:
        if tool := self.extra.get(ruling.tool):
            result = await tool.run(ruling.input)
            cut = prompts.RESULT_CUT.format(chars=len(result.text)) if len(result.text) > MAX_RESULT_CHARS else ""
            return result._replace(text=result.text[:MAX_RESULT_CHARS] + cut)
        if ruling.tool in ("Skill", "SkillSearch"):
            return await off_loop(conversation, conversation.call_tool, ruling.tool, ruling.input)
        # Checked again, since a hook may have rewritten it. The path stays the one that was ruled on.
        given = _checked(conversation, ruling.tool, ruling.input, locate=False)
        if ruling.tool == "Bash":
            await self._offer_packages(conversation)
        return await off_loop(conversation, self._use, conversation, ruling.tool, given)

    def _use(self, conversation: Conversation, tool: str, given: Mapping[str, Any]) -> ToolResult:
        project, skills, stop = conversation.library.project, conversation.skills, conversation.stop
        readable = self.shell.permissions(conversation.grants, conversation.forbidden, skills).readable
        match tool:
            case "Read" if not Path(path := given["file_path"]).exists():
                raise Refusal(f"{path} does not exist.\n{bundled.inventory(path, skills)}".rstrip())
            case "Read" | "Write" | "Edit":
                return ToolResult({"Read": files.read, "Write": files.write, "Edit": files.edit}[tool](given))
            case "Glob":
                return ToolResult(finding.glob(given, readable, stop))
            case "Grep":
                return ToolResult(finding.grep(given, project, readable, stop))
        command = bundled.with_scripts_located(given["command"], project, skills, readable)
        timeout = min(max(given.get("timeout", 0), 0) / 1000, MAX_TIMEOUT) or None
        outcome = self.shell.run(command, skills=skills, timeout=timeout, stop=stop)
        missed = outcome.failed and _NOT_FOUND.search(outcome.stdout)
        text = f"{outcome.text}\n\n{bundled.inventory(command, skills)}".rstrip() if missed else outcome.text
        if outcome.advice:  # The user has to see it whether or not the model passes it on.
            skill = bundled.named_in(command, skills) or next(reversed(skills), None)
            where = skill.file if skill else str(project)
            conversation.warn(Diagnostic("command-limited", "warning", where, 1, outcome.advice))
        return ToolResult(text, outcome.failed)

    async def _offer_packages(self, conversation: Conversation) -> None:
        """Once for each skill, at the first command after it is loaded. Declining only leaves the packages out."""
        for skill in conversation.skills:
            if skill in self._prepared or self.approve is None:
                continue
            self._prepared.add(skill)
            try:
                packages = await asyncio.to_thread(self.shell.missing_dependencies, skill)
                if packages and await self.approve(MayInstall(skill, packages)):
                    await asyncio.to_thread(self.shell.install_dependencies, skill, packages)
            except DeftlyError as error:
                conversation.warn(Diagnostic("packages-not-installed", "warning", skill.file, 1, str(error)))


async def off_loop(conversation: Conversation, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Blocking work, in a thread of its own since a command may hold one for minutes. Cancelling ends its commands."""
    pool = ThreadPoolExecutor(1)
    running = asyncio.wrap_future(pool.submit(work, *args, **kwargs))
    pool.shutdown(wait=False)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        conversation.stop.set()
        (lost,) = await asyncio.gather(running, return_exceptions=True)
        conversation.stop.clear()
        if lost.messages if isinstance(lost, ToolResult) else isinstance(lost, list):
            conversation.forget()  # It has handed out messages that will never reach the model.
        raise


def _checked(conversation: Conversation, tool: str, given: Mapping[str, Any], locate: bool = True) -> dict[str, Any]:
    """A built-in tool's input with its types checked and its path absolute, as hooks expect it."""
    if tool not in BUILT_IN:
        return dict(given)
    schema = BUILT_IN[tool]["input_schema"]
    checked = {key: value for key, value in given.items() if value is not None}
    for key, described in schema["properties"].items():
        if (key in checked or key in schema["required"]) and type(checked.get(key)) is not _TYPES[described["type"]]:
            raise Refusal(f"`{key}` must be of type {described['type']}. Call {tool} again with it.")
    # The rules take the first path that they find, so a second must not ride along unjudged.
    key = next((key for key in ("file_path", "path") if key in schema["properties"]), None)
    if key is None:
        return checked
    if strays := {"file_path", "notebook_path", "path"}.intersection(checked) - {key}:
        raise Refusal(f"{tool} takes its path as `{key}`, not `{strays.pop()}`.")
    if "\0" in (name := checked.get(key, "")):
        raise Refusal("A path cannot hold a NUL character.")
    skills: Sequence[Skill] = conversation.skills if tool == "Read" and locate else ()
    return checked | {key: str(Path(bundled.locate(name, conversation.library.project, skills)))}
