"""One model context: which descriptions and bodies it holds, and what to append next."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from deftly.conversation import events, prompts
from deftly.conversation.compaction import reattach
from deftly.conversation.events import Event, OnEvent
from deftly.conversation.forks import Role, check_nesting, role_for
from deftly.conversation.hooks import Hooks
from deftly.conversation.host import Host, decide
from deftly.conversation.invocation import Invocation, Invoker, RunCommands, check_access, denying_rule, render
from deftly.conversation.matches import CANDIDATES, matches_message
from deftly.conversation.messages import Message, Ruling, ToolResult
from deftly.diagnostics import DeftlyError, Diagnostic, Refusal
from deftly.files import StrPath
from deftly.library import DEFAULT_WINDOW, Catalog
from deftly.library.names import UnknownSkill
from deftly.library.usage import record_use, use_scores
from deftly.skill import Document, Rule, Skill
from deftly.skill.commands import find_commands

_SLASH_COMMAND = re.compile(r"\s*/([^\s/]\S*)(.*)", re.DOTALL)
_SEARCH_RESULTS = 8
_FILE_TOOLS = ("Read", "Write", "Edit")


class ConversationOptions(TypedDict, total=False):
    context_window: int
    run_commands: RunCommands | None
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

    `shell` runs skills' commands and hooks and judges tool calls; `run_commands` does only the first. With neither,
    each command in a body becomes a "not run" marker. `forks` promises that the caller checks `take_fork` after each
    turn and tool call; otherwise a skill with `context: fork` loads like any other. `allow` and `deny` are the
    caller's own rules, and never lapse.
    """

    def __init__(
        self,
        library: Catalog,
        *,
        context_window: int = DEFAULT_WINDOW,
        run_commands: RunCommands | None = None,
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
        self.hooks = Hooks(shell, library.project, self.stop, self.emit, self._diagnose)
        self._shell, self._allow, self._deny = shell, tuple(allow), tuple(deny)
        self._runs_forks = forks
        self._fork: Fork | None = None
        self._parent: Conversation | None = None
        self._lineage: tuple[str, ...] = ()
        self._in_context: dict[str, str] = {}
        self._restored_listing = ""
        self._run_commands, self._on_event, self._records_use = run_commands, on_event, record_use
        self._offered: Sequence[Skill] | None = None
        self._described: set[str] = set()
        self._touched: set[str] = set()
        # Read once, so that the choice of descriptions holds for the conversation.
        self._use: Callable[[], Mapping[str, float]] = cache(use_scores)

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

    def user_turn(self, text: str) -> list[Message]:
        """What to append with a user's message. If its `/name` cannot be loaded, this raises and appends nothing."""
        # A library that was built for this conversation a moment ago needs no second look.
        self.library.refresh(older_than=1 if self._offered is None else 0)
        self.active, self._fork = [], None
        self.hooks.begin_turn(self.id)
        note = []
        if command := _SLASH_COMMAND.fullmatch(text):
            try:
                body = self.invoke(command[1], command[2], by="user")
                return self._announce() if self._fork else [*self._announce(), body]
            except UnknownSkill as error:
                if "/" not in command[1]:  # Otherwise the message only starts with a path.
                    self._diagnose(Diagnostic("unknown-skill", "warning", f"/{command[1]}", 1, str(error)))
                    note = [Message("matches", prompts.NOTHING_LOADED.format(reason=error))]
        return [*self._announce(), *self._match(text), *note]

    def call_tool(self, name: str, arguments: Mapping[str, Any] | str) -> ToolResult:
        """Answer a call of one of `tools`, with `arguments` parsed or as JSON. Any failure is an error result."""
        try:
            arguments = _parsed(arguments) if isinstance(arguments, str) else arguments
            if name == "Skill":
                message = self.invoke(_text(arguments, "skill"), _text(arguments, "args", ""), by="model")
                launching = prompts.LAUNCHING.format(name=message.skills[0])
                return ToolResult(launching, messages=() if self._fork else (message,))
            if name == "SkillSearch":
                return ToolResult(self._search(_text(arguments, "query")))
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
            return self._enter(invocation)
        self._fork = self._forked(invocation, role)
        return self._fork.messages[-1]

    def take_fork(self) -> Fork | None:
        """The fork that the last `user_turn` or `call_tool` started, if it did."""
        fork, self._fork = self._fork, None
        return fork

    def before_tool(self, name: str, arguments: Mapping[str, Any], call_id: str = "") -> Ruling:
        """Judge a call of any tool, by the `PreToolUse` hooks, the settings and the active skills."""
        heard = self.hooks.before_tool(name, arguments, call_id)
        if heard.input is not None:
            arguments = heard.input
        grants = (*self.grants, Rule(name)) if heard.verdict == "allow" else self.grants
        verdict, reason = decide(self._shell, name, arguments, grants, self.forbidden, self.skills)
        if verdict != "deny" and heard.verdict in ("ask", "deny"):
            verdict, reason = heard.verdict, heard.reason
        return Ruling(verdict, reason, name, arguments, call_id, heard.context)

    def after_tool(self, ruling: Ruling, result: ToolResult) -> ToolResult:
        """The result of a call that ran, with what hooks say of it and any skills that its file brings in."""
        notes, messages = [ruling.context], result.messages
        if not result.is_error:
            notes.append(self.hooks.after_tool(ruling, result.text))
            if ruling.tool in _FILE_TOOLS and isinstance(file := ruling.input.get("file_path"), str):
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
        return [*self._announce(), *kept.messages]

    def forget(self) -> None:
        """Count on nothing being in the context, as when messages that were handed out never got there."""
        self._offered, self._described, self._in_context, self._restored_listing = None, set(), {}, ""

    def restore(self, past: Iterable[Event]) -> None:
        """Pick up from an earlier conversation's events. Nothing runs, and trust is judged afresh."""
        for event in past:
            match event:
                case events.Listed():
                    self._restored_listing = self._restored_listing or event.text
                case events.Matched():
                    self._described.update(event.shown)
                case events.Touched():
                    self._touched.add(event.path)
                    self.library.visit(self.library.project / event.path)
                case events.Reattached():
                    self._described.clear()
                    self._restored_listing = ""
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
            self._described.update(message.skills)
            if message.kind == "listing" and message.text.startswith(heading):
                # Use since then must not change the choice of descriptions.
                self._use = partial(dict.fromkeys, message.skills, 1.0)
                self._restored_listing = message.text.removeprefix(heading)
            for name in message.skills if message.kind == "skill" else ():
                if invocation := self._render_again(name):
                    if message.text != prompts.ALREADY_LOADED.format(name=name):
                        self._in_context[name] = message.text
                    self._keep(replace(invocation, text=self._in_context.get(name, invocation.text)))
                    self.active += [self.loaded[invocation.skill.name]] if position >= len(earlier) else []

    def guess(self, request: str) -> Message | None:
        """The body of the one skill that plainly fits, for a model with no tools. Never one that has commands."""
        match = self.library.index.clear_winner(request, self._may_suggest)
        if match is None or self.active or any(site.live for site in find_commands(match.skill.read().body)):
            return None
        return self._enter(self._render(match.skill.name, "", "model"))

    def touched(self, file: StrPath) -> list[Message]:
        """What to append after a file is read or changed: it may bring in skills that `paths` held back."""
        path = Path(os.path.realpath(self.library.project / file))
        if not path.is_relative_to(self.library.project):
            return []
        if (relative := path.relative_to(self.library.project).as_posix()) not in self._touched:
            self._touched.add(relative)
            self.emit(events.Touched(relative))
        self.library.visit(path)
        return self._announce()

    def emit(self, event: Event) -> None:
        if self._on_event:
            self._on_event(event)

    def _render(self, name: str, arguments: str, by: Invoker) -> Invocation:
        try:
            skill = self.library.get(name, for_model=by == "model")
        except UnknownSkill:
            self.library.refresh(older_than=1 if self._offered is None else 0)  # It may just have been written.
            skill = self.library.get(name, for_model=by == "model")
        document = skill.read()
        check_access(self.library, skill, document, by, self._touched)
        if rule := denying_rule(skill, self.forbidden):
            raise Refusal(f"An active skill disallows {rule} until the user's next message.")
        if self._wants_fork(document):
            check_nesting(skill, self._lineage)
        run_commands = self._shell.run_inline if self._shell else self._run_commands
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
        )

    def _wants_fork(self, document: Document) -> bool:
        return self._runs_forks and document.get("context").lower() == "fork"

    def _forked(self, invocation: Invocation, role: Role) -> Fork:
        """The fork is bound by all that binds its parent, and nothing that it gains comes back."""
        name = invocation.skill.name
        child = Conversation(
            self.library,
            context_window=self.context_window,
            run_commands=self._run_commands,
            on_event=lambda event: self.emit(events.InFork(name, event)),
            record_use=self._records_use,
            shell=self._shell,
            forks=True,
            allow=self.grants,
            deny=(*self.forbidden, *role.forbidden),
        )
        child.id, child.stop, child.diagnostics = self.id, self.stop, self.diagnostics
        child._parent, child._lineage, child._touched = self, (*self._lineage, name), set(self._touched)
        child.hooks.inherit(self.hooks)
        for found in role.diagnostics:
            child._diagnose(found)
        listing = child._announce() if role.offers("Skill") else []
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
        self._described.add(invocation.skill.name)
        self.hooks.add(invocation)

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

    def _announce(self) -> list[Message]:
        """The listing the first time; after that, the skills that are new or have changed."""
        before, self._offered = self._offered, self.library.offered(self._touched)
        if before == self._offered:
            return []
        known = set(before or ())
        news = [skill for skill in self._offered if skill not in known] if known else self._offered
        if not news:
            return []
        lines = self.library.lines
        listing = lines.listing(news, lines.budget(self.context_window), self._use)
        if known:
            self._described -= {skill.name for skill in news}
        self._described |= listing.described
        if not known and listing.text == self._restored_listing:
            return []
        described = tuple(skill.name for skill in listing.named if skill.name in listing.described)
        size = len(listing.text)
        self.emit(events.Listed(len(news), len(listing.named), described, size, listing.budget, listing.text))
        for found in listing.diagnostics:
            self._diagnose(found)
        template = prompts.ANNOUNCEMENT if known else prompts.LISTING
        return [Message("listing", template.format(lines=listing.text), described)]

    def _match(self, request: str) -> list[Message]:
        if all(skill.name in self._described for skill in self._offered or ()):
            return []
        lines = self.library.lines
        fitting = self.library.index.fitting(request, CANDIDATES, self._may_suggest)
        unseen = (match.skill for match in fitting if match.skill.name not in self._described)
        message = matches_message(unseen, lines, lines.budget(self.context_window))
        shown = message.skills if message else ()
        self._described.update(shown)
        self.emit(events.Matched(request, "user", {match.skill.name: match.score for match in fitting}, shown))
        return [message] if message else []

    def _search(self, query: str) -> str:
        found = self.library.search(query, _SEARCH_RESULTS, among=self._may_load)
        scores = {match.skill.name: match.score for match in found}
        self._described.update(scores)
        self.emit(events.Matched(query, "model", scores, tuple(scores)))
        return "\n".join(self.library.lines.described(match.skill) for match in found) or prompts.NOTHING_FOUND

    def _may_load(self, skill: Skill) -> bool:
        return self.library.is_offered(skill, self._touched) and not denying_rule(skill, self.library.settings.deny)

    def _may_suggest(self, skill: Skill) -> bool:
        return self._may_load(skill) and self.library.lines.visibility(skill) == "on"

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
