"""One model context: which descriptions and bodies it holds, and what to append next."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from deftly.conversation import events, prompts
from deftly.conversation.compaction import reattach
from deftly.conversation.events import Event, OnEvent
from deftly.conversation.forks import Role, check_nesting, role_for
from deftly.conversation.hooks import Hooks
from deftly.conversation.host import Host, decide
from deftly.conversation.invocation import Invocation, Invoker, check_access, denying_rule, render
from deftly.conversation.messages import Message, Ruling, ToolResult
from deftly.conversation.offers import Offers
from deftly.conversation.slash import slash_command
from deftly.diagnostics import DeftlyError, Diagnostic, Refusal
from deftly.files import StrPath, is_within
from deftly.library import DEFAULT_WINDOW, Catalog
from deftly.library.names import UnknownSkill
from deftly.library.usage import record_use
from deftly.skill import Document, Rule, Skill
from deftly.skill.commands import find_commands

_FILE_TOOLS = ("Read", "Write", "Edit")


class ConversationOptions(TypedDict, total=False):
    context_window: int
    on_event: OnEvent | None
    record_use: bool
    shell: Host | None
    forks: bool
    allow: Sequence[Rule]
    deny: Sequence[Rule]


class Fork(NamedTuple):
    """A skill that is to run apart: run your loop on `conversation`, starting with `messages`."""

    skill: Skill
    conversation: "Conversation"
    messages: list[Message]
    role: Role

    def result(self, text: str, *, failed: bool = False) -> ToolResult:
        """The answer to the `Skill` call, given the fork's last words. After `/name`, those are the reply itself."""
        template = prompts.FORK_FAILED if failed else prompts.FORK_RESULT
        return ToolResult(template.format(name=self.skill.name, result=text), is_error=failed)


class Conversation:
    """Hands out messages to append, and never asks for an earlier one to change, so the prompt cache holds.

    `shell` runs skills' commands and hooks and judges tool calls; without it, each command in a body becomes a
    "not run" marker. `forks` promises that the caller checks `take_fork` after each turn and tool call; otherwise a
    skill with `context: fork` loads like any other. `allow` and `deny` are the caller's own rules, and never lapse.
    """

    def __init__(
        self,
        library: Catalog,
        *,
        context_window: int = DEFAULT_WINDOW,
        on_event: OnEvent | None = None,
        record_use: bool = True,
        shell: Host | None = None,
        forks: bool = False,
        allow: Sequence[Rule] = (),
        deny: Sequence[Rule] = (),
    ) -> None:
        self.library = library
        self.context_window = context_window
        self.id = os.urandom(16).hex()
        self.tools = prompts.tools()
        self.loaded: dict[str, Invocation] = {}
        """Each skill's latest invocation, oldest first."""
        self.active: list[Invocation] = []
        """Those since the user's last message: their grants and restrictions are in force."""
        self.diagnostics: list[Diagnostic] = []
        self.stop = threading.Event()
        """Set it, from any thread, to end the commands and hooks that the conversation is running."""
        self.hooks = Hooks(shell, library.project, self.stop, self.emit, self.warn)
        self.hooks.facts["context_window"] = {"context_window_size": context_window}
        self.hooks.begin_turn(self.id)
        self._shell, self._allow, self._deny = shell, tuple(allow), tuple(deny)
        self._runs_forks = forks
        self._fork: Fork | None = None
        self._parent: Conversation | None = None
        self._lineage: tuple[str, ...] = ()
        self._roles: tuple[Role, ...] = ()
        self._in_context: dict[str, str] = {}
        self._written: set[Path] = set()
        self._on_event, self._records_use = on_event, record_use
        self._offers = Offers(library, context_window, self.emit, self._diagnose)
        self._warned: set[Diagnostic] = set()

    @property
    def openai_tools(self) -> list[dict[str, Any]]:
        """`tools`, in the shape that OpenAI's Chat Completions takes."""
        functions = (
            {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}
            for tool in self.tools
        )
        return [{"type": "function", "function": function} for function in functions]

    @property
    def grants(self) -> tuple[Rule, ...]:
        return (*self._allow, *(rule for invocation in self.active for rule in invocation.grants))

    @property
    def forbidden(self) -> tuple[Rule, ...]:
        return (*self._deny, *(rule for invocation in self.active for rule in invocation.document.disallowed_tools))

    @property
    def skills(self) -> list[Skill]:
        """The loaded skills, oldest first, whose folders the model may read."""
        inherited = self._parent.skills if self._parent else []
        return [*inherited, *(invocation.skill for invocation in self.loaded.values())]

    def asking_for(self, key: str) -> Invocation | None:
        """The active skill whose `model` or `effort` holds now: the last that gives one."""
        return next((each for each in reversed(self.active) if each.document.get(key) not in ("", "inherit")), None)

    def offers_tool(self, name: str) -> bool:
        """False in a fork whose `agent` goes without that tool."""
        return all(role.offers(name) for role in self._roles)

    def user_turn(self, text: str) -> list[Message]:
        """What to append with a user's message. If its `/name` cannot be loaded, this raises and appends nothing."""
        self._offers.refresh()
        self.active, self._fork = [], None
        self.hooks.begin_turn(self.id)
        note = []
        name, arguments = slash_command(self.library, text)
        if name:
            try:
                body = self.invoke(name, arguments, by="user")
                return self._offers.announce() if self._fork else [*self._offers.announce(), body]
            except UnknownSkill as error:
                if "/" not in name:  # Otherwise the message only starts with a path.
                    self._diagnose(Diagnostic("unknown-skill", "warning", f"/{name}", 1, str(error)))
                    note = [Message("matches", prompts.NOTHING_LOADED.format(reason=error))]
        return [*self._offers.announce(), *self._offers.match(text), *note]

    def call_tool(self, name: str, arguments: Mapping[str, Any] | str) -> ToolResult:
        """Answer a call of one of `tools`, with `arguments` parsed or as JSON. Any failure is an error result."""
        try:
            arguments = _parsed(arguments) if isinstance(arguments, str) else arguments
            if name == "Skill":
                message = self.invoke(_text(arguments, "skill"), _text(arguments, "args", ""), by="model")
                launching = prompts.LAUNCHING.format(name=message.skills[0])
                return ToolResult(launching, messages=() if self._fork else (message,))
            if name == "SkillSearch":
                return ToolResult(self._offers.search(_text(arguments, "query")))
            raise Refusal(f"Unknown tool: {name}.")
        except DeftlyError as error:
            return ToolResult(str(error), is_error=True)

    def invoke(self, name: str, arguments: str = "", *, by: Invoker) -> Message:
        """Load a skill. Raises `Refusal` if it is unknown or not `by`'s to load, or if a command in it fails."""
        self._fork = None
        try:
            invocation = self._render(name, arguments.strip() if by == "user" else arguments, by)
            role = role_for(self.library, invocation) if self._wants_fork(invocation.document) else None
        except DeftlyError as error:
            self.emit(events.Refused(name, by, str(error)))
            raise
        if self._records_use:
            record_use(invocation.skill.name, by)
        if role is None:
            if invocation.document.get("context").lower() == "fork":
                message = "This host runs no forks, so the skill is loaded in place. `deftly run` runs it apart."
                line = invocation.document.line_of("context")
                self.warn(Diagnostic("fork-inlined", "info", invocation.skill.file, line, message))
            return self._enter(invocation)
        self._fork = self._forked(invocation, role)
        return self._fork.messages[-1]

    def take_fork(self) -> Fork | None:
        """The fork that the last `user_turn` or `call_tool` started, if it did."""
        fork, self._fork = self._fork, None
        return fork

    def before_tool(self, name: str, arguments: Mapping[str, Any], call_id: str = "") -> Ruling:
        """Judge a call of any tool, by the `PreToolUse` hooks, the settings and the active skills."""
        if not self.offers_tool(name):
            return Ruling("deny", f"The agent of this fork has no {name} tool.", name, arguments, call_id)
        heard = self.hooks.before_tool(name, arguments, call_id)
        if heard.input is not None:
            arguments = heard.input
        judge = partial(decide, self._shell, name, arguments, forbidden=self.forbidden, skills=self.skills)
        verdict, reason = judge((*self.grants, Rule(name)) if heard.verdict == "allow" else self.grants)
        if verdict != "deny" and heard.verdict in ("ask", "deny"):
            verdict, reason = heard.verdict, heard.reason
        insisted = verdict == "ask" and (heard.verdict == "ask" or judge([Rule(name)])[0] == "ask")
        return Ruling(verdict, reason, name, arguments, call_id, heard.context, insisted)

    def after_tool(self, ruling: Ruling, result: ToolResult) -> ToolResult:
        """The result of a call that ran, with what hooks say of it and any skills that its file brings in."""
        notes, messages = [ruling.context], result.messages
        if not result.is_error:
            notes.append(self.hooks.after_tool(ruling, result.text))
            if ruling.tool in _FILE_TOOLS and isinstance(file := ruling.input.get("file_path"), str):
                self._written |= set() if ruling.tool == "Read" else {self.library.project / file}
                messages += tuple(self.touched(file))
        return ToolResult("\n\n".join(filter(None, [result.text, *notes])), result.is_error, messages)

    def before_stop(self, answer: str) -> str:
        """Why `Stop` hooks want the model to go on, to append in the user's role. Empty if it may stop."""
        return self.hooks.before_stop(answer)

    def compacted(self) -> list[Message]:
        """What to append after a summary that replaces the context: the listing, then the loaded skills."""
        self.forget()
        kept = reattach(list(self.loaded.values()), self.active, self.context_window)
        self._in_context = kept.whole
        self.emit(events.Reattached(tuple(kept.whole), kept.cut, kept.dropped))
        return [*self._offers.announce(), *kept.messages]

    def forget(self) -> None:
        """Count on nothing being in the context, as when messages that were handed out never got there."""
        self._offers.forget()
        self._in_context = {}

    def restore(self, past: Iterable[Event]) -> None:
        """Pick up from an earlier conversation's events. Nothing runs, and trust is judged afresh."""
        for event in past:
            match event:
                case events.Listed(is_update=False):
                    self._offers.recall(event.text, event.described)
                case events.Matched():
                    self._offers.described.update(event.shown)
                case events.Touched():
                    self._offers.touched.add(event.path)
                    self.library.visit(self.library.project / event.path)
                case events.Reattached():
                    self._offers.forget()
                case events.Invoked():
                    self._reload(event)
                case events.HookRan():
                    self.hooks.spend(event)

    def resume(self, earlier: Sequence[Message], this_turn: Sequence[Message] = ()) -> None:
        """Pick up from the messages that an earlier conversation handed out, and that the context still holds.

        Skills in `this_turn`, which came after the user's last message, are active again. Nothing runs.
        """
        heading = prompts.LISTING.format(lines="")
        for position, message in enumerate((*earlier, *this_turn)):
            self._offers.described.update(message.skills)
            if message.kind == "listing" and message.text.startswith(heading):
                self._offers.recall(message.text.removeprefix(heading), message.skills)
            for name in message.skills if message.kind == "skill" else ():
                if invocation := self._render_again(name):
                    if message.text != prompts.ALREADY_LOADED.format(name=name):
                        self._in_context[name] = message.text
                    self._keep(replace(invocation, text=self._in_context.get(name, invocation.text)))
                    self.active += [self.loaded[invocation.skill.name]] if position >= len(earlier) else []

    def guess(self, request: str) -> Message | None:
        """The body of the one skill that plainly fits, for a model with no tools. Never one that has commands."""
        match = self.library.index.clear_winner(request, self._offers.may_suggest)
        if match is None or self.active or any(site.live for site in find_commands(match.skill.read().body)):
            return None
        return self._enter(self._render(match.skill.name, "", "model"))

    def touched(self, file: StrPath) -> list[Message]:
        """What to append after a file is read or changed: it may bring in skills that `paths` held back."""
        return self._offers.touch(file)

    def emit(self, event: Event) -> None:
        if self._on_event:
            self._on_event(event)

    def warn(self, diagnostic: Diagnostic) -> None:
        """Report something once, however often it recurs."""
        if diagnostic not in self._warned:
            self._warned.add(diagnostic)
            self._diagnose(diagnostic)

    def _render(self, name: str, arguments: str, by: Invoker) -> Invocation:
        try:
            skill = self.library.get(name, for_model=by == "model")
        except UnknownSkill:
            self._offers.refresh()  # It may just have been written.
            skill = self.library.get(name, for_model=by == "model")
        document = skill.read()
        check_access(self.library, skill, document, by, self._offers.touched)
        if rule := denying_rule(skill, self.forbidden):
            raise Refusal(f"An active skill disallows {rule} until the user's next message.")
        if self._wants_fork(document):
            check_nesting(skill, self._lineage)
        run_commands = partial(self._shell.run_inline, stop=self.stop) if self._shell else None
        return render(
            self.library,
            skill,
            document,
            arguments,
            by,
            session_id=self.id,
            run_commands=run_commands,
            grants=self.grants,
            forbidden=self.forbidden,
            is_changed=self._is_changed,
        )

    def _is_changed(self, skill: Skill) -> bool:
        """By the model's tools or by a command, as opposed to by the user."""
        written = any(is_within(file, skill.file if skill.is_command else skill.folder) for file in self._written)
        return written or bool(self._shell and self._shell.may_have_changed(skill))

    def _wants_fork(self, document: Document) -> bool:
        return self._runs_forks and document.get("context").lower() == "fork"

    def _forked(self, invocation: Invocation, role: Role) -> Fork:
        """The fork is bound by all that binds its parent, and nothing that it gains comes back."""
        name = invocation.skill.name
        child = Conversation(
            self.library,
            context_window=self.context_window,
            on_event=lambda event: self.emit(events.InFork(name, event)),
            record_use=self._records_use,
            shell=self._shell,
            forks=True,
            allow=self.grants,
            deny=(*self.forbidden, *role.forbidden),
        )
        child.id, child.stop, child.diagnostics, child._written = self.id, self.stop, self.diagnostics, self._written
        child._parent, child._lineage, child._roles = self, (*self._lineage, name), (*self._roles, role)
        child._offers.touched |= self._offers.touched
        child.hooks.inherit(self.hooks)
        for found in role.diagnostics:
            child._diagnose(found)
        listing = child._offers.announce() if child.offers_tool("Skill") else []
        return Fork(invocation.skill, child, [*listing, child._enter(invocation)], role)

    def _reload(self, event: events.Invoked) -> None:
        if invocation := self._render_again(event.skill):
            self._keep(replace(invocation, text=event.instructions, instructions=event.instructions))

    def _render_again(self, name: str) -> Invocation | None:
        try:
            skill = self.library.get(name)
            return render(self.library, skill, skill.read(), "", "user", session_id=self.id)
        except DeftlyError as error:
            self._diagnose(Diagnostic("skill-not-restored", "warning", name, 1, str(error)))
            return None

    def _keep(self, invocation: Invocation) -> None:
        self.loaded.pop(invocation.skill.name, None)
        self.loaded[invocation.skill.name] = invocation
        self._offers.described.add(invocation.skill.name)
        if not self.library.settings.hooks_disabled:
            self.hooks.add(invocation)
        elif invocation.document.header.get("hooks"):
            message = "These hooks do not run, because disableAllHooks is set in the settings."
            line = invocation.document.line_of("hooks")
            self.warn(Diagnostic("hooks-disabled", "warning", invocation.skill.file, line, message))

    def _enter(self, invocation: Invocation) -> Message:
        name = invocation.skill.name
        repeated = invocation.by == "model" and self._in_context.get(name) == invocation.text
        self._in_context[name] = invocation.text
        self._keep(invocation)
        self.active.append(invocation)
        for found in invocation.diagnostics:
            self._diagnose(found)
        text = prompts.ALREADY_LOADED.format(name=name) if repeated else invocation.text
        self.emit(
            events.Invoked(name, invocation.by, invocation.arguments, len(text), repeated, invocation.instructions)
        )
        return Message("skill", text, (name,))

    def _diagnose(self, diagnostic: Diagnostic) -> None:
        self.diagnostics.append(diagnostic)
        self.emit(events.Diagnosed(diagnostic))


def _parsed(arguments: str) -> Mapping[str, Any]:
    import json

    try:
        return json.loads(arguments)  # type: ignore[no-any-return]
    except (ValueError, RecursionError):
        raise Refusal("The arguments are not valid JSON. Call the tool again with a JSON object.") from None


def _text(arguments: Mapping[str, Any], key: str, default: str | None = None) -> str:
    value = arguments.get(key) if isinstance(arguments, Mapping) else None
    if not isinstance(value := default if value is None else value, str):
        raise Refusal(f"`{key}` must be a string. Call the tool again with one.")
    return value
