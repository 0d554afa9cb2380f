"""How much each skill is used, from deftly's own records and from Claude Code's."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path

from deftly.agent.events import Finished, Replied
from deftly.agent.trace import Trace, read_trace, trace_files
from deftly.check.transcripts import Call, Transcripts
from deftly.conversation.events import Invoked, Refused
from deftly.diagnostics import BadFile, DeftlyError, Diagnostic
from deftly.files import StrPath, claude_folder, unreadable
from deftly.library import Catalog
from deftly.library.claude_code import ClaudeCode
from deftly.library.discovery import Progress
from deftly.library.listing import CHARS_PER_TOKEN
from deftly.library.usage import claude_code_uses, logged_uses
from deftly.skill import Skill

_LOG_BYTES = 64_000_000


@dataclass
class Use:
    by_model: int = 0
    by_user: int = 0
    earlier: int = 0
    """Calls that Claude Code has counted but whose transcripts are gone."""
    failed: int = 0
    last: float = 0
    loaded_tokens: int = 0
    """An estimate for the text that its calls added to contexts."""
    turn_tokens: int = 0
    """What providers counted, in and out, for the turns in which it was active."""

    @property
    def calls(self) -> int:
        return self.by_model + self.by_user + self.earlier

    @property
    def last_day(self) -> str | None:
        return day_of(self.last).isoformat() if self.last else None


@dataclass
class Usage:
    skills: defaultdict[str, Use] = field(default_factory=lambda: defaultdict(Use))
    daily: Counter[tuple[date, str]] = field(default_factory=Counter)
    """Calls by day and invoker."""
    transcripts: int = 0
    traces: int = 0
    torn_records: int = 0
    diagnostics: list[Diagnostic] = field(default_factory=list)

    @property
    def has_history(self) -> bool:
        """Without any, no skill can be called unused."""
        return bool(self.transcripts or self.traces or self.skills)

    def of(self, name: str) -> Use:
        return self.skills.get(name) or Use()

    def add(self, name: str, call: Call) -> None:
        use = self.skills[name]
        if call.failed:
            use.failed += 1
            return
        use.by_model += call.by == "model"
        use.by_user += call.by != "model"
        use.last = max(use.last, call.time)
        use.loaded_tokens += call.loaded_tokens
        use.turn_tokens += call.turn_tokens
        if call.time:
            self.daily[day_of(call.time), call.by] += 1


def gather_usage(library: Catalog, transcripts: Sequence[StrPath] = (), progress: Progress | None = None) -> Usage:
    """`transcripts` are files or folders to read instead of Claude Code's own."""
    usage = Usage()
    own = {skill.name: skill for skill in library.skills}
    host = ClaudeCode(library)
    theirs = {skill.alias: skill for skill in library.skills if skill.alias} | own
    theirs |= {name: skill for skill in library.skills if (name := host.name(skill))}

    # Claude Code keeps one count for each name, over all projects, and keeps it when it deletes old transcripts.
    transcribed: Counter[str] = Counter()
    for call in _transcribed(transcripts, usage, progress):
        if skill := theirs.get(call.skill):
            transcribed[skill.name] += not call.failed
            if not _is_namesake(skill, call):
                usage.add(skill.name, call)
    for name, count, last in claude_code_uses():
        if (skill := theirs.get(name)) and transcribed[skill.name] < count < 1e9 and _is_a_time(last):
            use = usage.skills[skill.name]
            use.earlier, use.last = int(count) - transcribed[skill.name], max(use.last, last)
    for call in _own_calls(usage):
        if call.skill in own:
            usage.add(call.skill, call)
    return usage


def day_of(time: float) -> date:
    return datetime.fromtimestamp(time, UTC).astimezone().date()


def _transcribed(given: Sequence[StrPath], usage: Usage, progress: Progress | None) -> list[Call]:
    for path in given:
        if not os.path.exists(path):
            raise DeftlyError(f"{path} does not exist. Give a transcript (.jsonl), or a folder that holds some.")
    tops = [Path(path) for path in given] or [claude_folder() / "projects"]
    files = [file for top in tops for file in (sorted(top.rglob("*.jsonl")) if top.is_dir() else [top])]
    files = [file for file in files if os.path.isfile(file)]
    reader = Transcripts()
    for done, file in enumerate(files, 1):
        try:
            reader.read(file)
            usage.transcripts += 1
        except OSError as error:
            usage.diagnostics.append(unreadable(file, error).diagnostic._replace(severity="warning"))
        if progress:
            progress("Reading transcripts", done, len(files))
    usage.torn_records += reader.torn
    return reader.calls


def _own_calls(usage: Usage) -> Iterator[Call]:
    """A trace also holds a call's cost. The log also holds the calls that left no trace, such as those over MCP."""
    traced: Counter[tuple[str, str, int]] = Counter()
    for path in trace_files():
        try:
            trace = read_trace(path, only=(Invoked, Refused, Replied, Finished))
        except BadFile as error:
            usage.diagnostics.append(error.diagnostic._replace(severity="warning"))
            continue
        usage.traces += 1
        usage.torn_records += len(trace.diagnostics)
        for call in _traced(trace):
            traced[call.skill, call.by, int(call.time)] += not call.failed
            yield call
    for name, by, time in logged_uses(_LOG_BYTES):
        if not _is_a_time(time):
            continue
        # The log is written a moment before the trace.
        if twin := next((key for lag in (0, 1) if traced[key := (name, by, int(time) + lag)]), None):
            traced[twin] -= 1
        else:
            yield Call(name, by, time)


def _traced(trace: Trace) -> list[Call]:
    calls: list[Call] = []
    active = None
    for time, forks, event in trace.records:
        time = time if _is_a_time(time) else 0
        if isinstance(event, Invoked):
            calls.append(active := Call(event.skill, event.by, time, loaded_tokens=-(-event.chars // CHARS_PER_TOKEN)))
        elif isinstance(event, Refused):
            calls.append(Call(event.skill, event.by, time, failed=True))
        elif isinstance(event, Replied) and active:
            active.turn_tokens += event.usage.total_tokens
        elif isinstance(event, Finished) and (not forks or (active and active.skill == forks[-1])):
            active = None
    return calls


def _is_namesake(skill: Skill, call: Call) -> bool:
    """Whether the call was of another project's skill that has the same name and is still there."""
    if skill.origin.scope != "project" or skill.origin.plugin or not os.path.isdir(call.folder):
        return False
    # A worktree holds a copy of the project, and its calls are the project's.
    return "/worktrees/" not in call.folder and os.path.realpath(call.folder) != os.path.realpath(skill.folder)


def _is_a_time(seconds: float) -> bool:
    return 0 <= seconds < 2**33
