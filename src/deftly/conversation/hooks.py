"""Commands that a skill runs around tool calls and answers, with Claude Code's input, exit codes and JSON output."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from deftly.conversation import prompts
from deftly.conversation.events import HookRan, OnEvent
from deftly.conversation.host import Host, Outcome, decide
from deftly.conversation.invocation import Invocation
from deftly.conversation.messages import Ruling
from deftly.diagnostics import DeftlyError, Diagnostic
from deftly.skill import Rule, Skill
from deftly.skill.restrictions import boolean
from deftly.text import shorten

EVENTS = ("PreToolUse", "PostToolUse", "Stop")
DEFAULT_TIMEOUT = 600
MAX_STOP_BLOCKS = 8
"""In one turn. A hook that is never satisfied would otherwise spend the whole step limit."""

_MAX_FEEDBACK_CHARS = 10_000
_Verdict = Literal["", "allow", "ask", "deny"]
_STRICTEST_FIRST: tuple[_Verdict, ...] = ("deny", "ask", "allow")


class Hook(NamedTuple):
    skill: Skill
    line: int
    on: str
    matcher: str
    command: str
    timeout: float
    once: bool
    variables: Mapping[str, str]

    def matches(self, tool: str) -> bool:
        if self.on == "Stop" or self.matcher in ("", "*"):
            return True
        if re.fullmatch(r"[\w|, -]+", self.matcher):  # A list of names; anything else is a regular expression.
            return tool in re.split(r"[|, ]+", self.matcher)
        return bool(re.search(self.matcher, tool))


class Heard(NamedTuple):
    """What one hook said, or all those of one event."""

    verdict: _Verdict = ""
    reason: str = ""
    context: str = ""
    input: Mapping[str, Any] | None = None


class Hooks:
    """The hooks of a conversation's skills. They hold from loading to the end of the conversation."""

    def __init__(
        self,
        host: Host | None,
        project: Path,
        stop: threading.Event,
        emit: OnEvent,
        diagnose: Callable[[Diagnostic], None],
    ) -> None:
        self.halted = ""
        """Why hooks have ended the turn. Send the model nothing more until the user speaks."""
        self.facts: dict[str, Any] = {"transcript_path": "", "cwd": str(project), "permission_mode": "default"}
        """Part of every hook's input. A loop adds what only it knows, such as `model`."""
        self._host, self._stop, self._emit, self._diagnose = host, stop, emit, diagnose
        self._by_skill: dict[str, list[Hook]] = {}
        self._spent: set[tuple[str, str, str]] = set()
        self._blocks = 0
        self._parent: Hooks | None = None

    def begin_turn(self, session_id: str) -> None:
        self.halted, self._blocks = "", 0
        self.facts |= {"session_id": session_id, "prompt_id": os.urandom(16).hex()}

    def add(self, invocation: Invocation) -> None:
        hooks = list(self._read(invocation)) if invocation.trusted else []
        self._by_skill[invocation.skill.name] = hooks

    def inherit(self, parent: "Hooks") -> None:
        """A fork's calls pass its parent's guards. The parent's `Stop` hooks wait for the parent's own answer."""
        self.facts, self._spent, self._stop = dict(parent.facts), parent._spent, parent._stop
        self._parent = parent
        for name, hooks in parent._by_skill.items():
            self._by_skill[name] = [hook for hook in hooks if hook.on != "Stop"]

    def spend(self, ran: HookRan) -> None:
        # A `once` hook is spent only when it passes, or a second try would get round it.
        if ran.outcome == "passed":
            self._spent.add((ran.skill, ran.on, ran.command))

    def before_tool(self, tool: str, tool_input: Mapping[str, Any], call_id: str) -> Heard:
        return self._fire("PreToolUse", tool_name=tool, tool_input=dict(tool_input), tool_use_id=call_id)

    def after_tool(self, call: Ruling, result: str) -> str:
        given, path = call.input.get, call.input.get("file_path")
        response = {
            "Bash": {"stdout": result, "stderr": "", "interrupted": False},
            "Read": {"type": "text", "file": {"filePath": path, "content": result}},
            "Write": {"filePath": path, "content": given("content")},
            "Edit": {"filePath": path, "oldString": given("old_string"), "newString": given("new_string")},
        }.get(call.tool, {"content": result})
        facts = {"tool_name": call.tool, "tool_input": dict(call.input), "tool_use_id": call.call_id}
        heard = self._fire("PostToolUse", **facts, tool_response=response)
        return "\n\n".join(filter(None, [heard.reason, heard.context]))

    def before_stop(self, answer: str) -> str:
        heard = self._fire("Stop", stop_hook_active=self._blocks > 0, last_assistant_message=answer)
        if heard.verdict != "deny" or self.halted:
            return ""
        self._blocks += 1
        if self._blocks > MAX_STOP_BLOCKS:
            self._halt(f"The answer was sent back {MAX_STOP_BLOCKS} times and still fails. {heard.reason}")
            return ""
        return heard.reason

    def _halt(self, reason: str) -> None:
        self.halted = reason
        if self._parent:
            self._parent._halt(reason)

    def _fire(self, on: str, **facts: Any) -> Heard:
        """Hooks run in turn, each on the input that the last one left. The strictest verdict wins."""
        said, rewritten = [], None
        for hook in [hook for hooks in self._by_skill.values() for hook in hooks if hook.on == on]:
            spent = hook.once and (hook.skill.name, on, hook.command) in self._spent
            if not spent and hook.matches(facts.get("tool_name", "")):
                said.append(self._run(hook, {**self.facts, "hook_event_name": on, **facts}))
                if said[-1].input is not None:
                    facts["tool_input"] = rewritten = said[-1].input
        verdict: _Verdict = next((each for each in _STRICTEST_FIRST if any(h.verdict == each for h in said)), "")
        reason = "\n\n".join(heard.reason for heard in said if heard.verdict == verdict and heard.reason)
        return Heard(verdict, reason, "\n\n".join(heard.context for heard in said if heard.context), rewritten)

    def _run(self, hook: Hook, facts: Mapping[str, Any]) -> Heard:
        import json

        heard, failure = Heard(), ""
        try:
            if self._host is None:
                raise DeftlyError("To run hooks, give the conversation a shell.")
            if self._host.unconfined:
                # Being trusted, the hook is its own grant. With no sandbox, only a deny rule can keep it in bounds.
                verdict, reason = decide(self._host, "Bash", {"command": hook.command}, [Rule("Bash")], (), ())
                if verdict == "deny":
                    raise DeftlyError(f"It was not run. {reason}")
            outcome = self._host.run(
                hook.command,
                skills=[hook.skill],
                timeout=hook.timeout,
                stdin=json.dumps(facts),
                variables=hook.variables,
                readable=[path] if (path := facts["transcript_path"]) else [],
                merge=False,
                stop=self._stop,
            )
            if outcome.timed_out:
                failure = f"It passed its limit of {hook.timeout:g} s. Raise its `timeout`."
            elif outcome.status in (0, 2):
                heard = self._interpret(hook, outcome)
            else:
                failure = f"It ended with status {outcome.status}; only 2 blocks. {shorten(outcome.stderr, 500)}"
                failure = f"{failure.rstrip()} {outcome.advice}"
        except DeftlyError as error:
            failure = str(error)
        if failure and not self._stop.is_set():
            message = f"This {hook.on} hook failed, so it had no say. {failure}".strip()
            self._diagnose(Diagnostic("hook-failed", "warning", hook.skill.file, hook.line, message))
        result = "failed" if failure else "blocked" if heard.verdict in ("ask", "deny") else "passed"
        ran = HookRan(hook.skill.name, hook.on, hook.command, result, failure or heard.reason or heard.context)
        self.spend(ran)
        self._emit(ran)
        return heard

    def _interpret(self, hook: Hook, outcome: Outcome) -> Heard:
        def feedback(text: object) -> str:
            text = shorten(str(text or "").strip() or "not this way (it gave no reason).", _MAX_FEEDBACK_CHARS)
            return prompts.HOOK_FEEDBACK.format(on=hook.on, skill=hook.skill.name, text=text)

        if outcome.status == 2:
            return Heard("deny", feedback(outcome.stderr))
        output = _json_object(outcome.stdout)
        specific = _mapping(output.get("hookSpecificOutput"))
        if message := output.get("systemMessage"):
            self._diagnose(Diagnostic("hook-message", "warning", hook.skill.file, hook.line, str(message)))
        if output.get("continue") is False:
            self._halt(feedback(output.get("stopReason")))
            return Heard("deny", self.halted)
        context = feedback(specific["additionalContext"]) if specific.get("additionalContext") else ""
        rewritten = _mapping(specific.get("updatedInput")) or None
        reason = feedback(specific.get("permissionDecisionReason") or output.get("reason"))
        match specific.get("permissionDecision") or output.get("decision"):
            case "deny" | "block":
                return Heard("deny", reason, context)
            case "ask":
                return Heard("ask", reason, context, rewritten)
            case "allow" | "approve":
                return Heard("allow", "", context, rewritten)
        return Heard("", "", context, rewritten)

    def _read(self, invocation: Invocation) -> Iterator[Hook]:
        skill, declared = invocation.skill, invocation.document.header.get("hooks")
        if not declared:
            return
        line = invocation.document.line_of("hooks")
        variables = {"CLAUDE_PLUGIN_ROOT": str(skill.folder), **invocation.variables}

        def skip(problem: str) -> None:
            self._diagnose(Diagnostic("hook-skipped", "warning", skill.file, line, f"A hook is skipped: {problem}."))

        if not isinstance(declared, dict):
            skip("`hooks` is not a valid mapping. Put an event under it, and a list of matchers under that")
        for on, groups in _mapping(declared).items():
            if on not in EVENTS:
                skip(f"deftly has no {on} event. Use {', '.join(EVENTS)}")
                continue
            for group in map(_mapping, _listed(groups)):
                matcher = "|".join(map(str, _listed(group.get("matcher") or "")))
                for entry in map(_mapping, _listed(group.get("hooks", group))):
                    command, timeout = entry.get("command"), entry.get("timeout") or DEFAULT_TIMEOUT
                    if entry.get("type", "command") != "command" or not isinstance(command, str):
                        skip("only commands are run. Give it `type: command` and a `command`")
                    elif not re.fullmatch(r"\d{1,6}(\.\d+)?", str(timeout)):
                        skip("its `timeout` cannot be read. Give a number of seconds")
                    elif not _is_pattern(matcher):
                        skip(f"its matcher {matcher} is not a regular expression. Write names, as in `Edit|Write`")
                    else:
                        once = bool(boolean(entry.get("once")))
                        yield Hook(skill, line, on, matcher, command, float(timeout), once, variables)


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _json_object(text: str) -> dict[str, Any]:
    import json

    try:
        return _mapping(json.loads(text))
    except (ValueError, RecursionError):  # Plain output is the usual case, and means nothing.
        return {}


def _is_pattern(matcher: str) -> bool:
    try:
        return matcher == "*" or bool(re.compile(matcher))
    except (re.error, RecursionError, OverflowError):
        return False
