"""Whether a tool may be used: allow, ask or deny, with the reason. How far a command reaches is the sandbox's job."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from deftly.library.settings import Settings
from deftly.shell import patterns, programs, prompts, readonly
from deftly.shell.git import why_git_may_run_programs
from deftly.shell.patterns import READING_TOOLS, WRITING_TOOLS
from deftly.shell.reach import Reach, real
from deftly.shell.readonly import DEVICES
from deftly.shell.syntax import Redirect, Script, SimpleCommand, Word, parse
from deftly.skill import Rule
from deftly.text import one_line, shorten

Verdict = Literal["allow", "ask", "deny"]
MAX_SCRIPT = 1_000_000
UNSPELLABLE = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")

_UNASKED = ("Skill", "SkillSearch")
# They change only when or for how long a command runs, so a rule for the command covers them.
_TRANSPARENT = ("time", "timeout", "nice", "nohup")
_HARMLESS_VARIABLES = re.compile(r"LANG|LC_ALL|TZ|NO_COLOR|FORCE_COLOR|CI|COLUMNS|PYTHONUNBUFFERED")
# Bash itself acts on these, exported or not.
_SHELL_VARIABLES = re.compile(
    r"PATH|IFS|ENV|HOME|CDPATH|PS\d|PWD|OLDPWD|TMPDIR|(?:BASH|GLOB|EXEC|SHELL|POSIX|LC_|LANG|LOCPATH|TEXTDOMAIN|OPT|HIST"
    r"|GIT_|LD_|DYLD_|XDG_|VIRTUAL_ENV|UV_|PLAYWRIGHT_).*|S?RANDOM|SECONDS|LINENO|MAILCHECK"
)


class Decision(NamedTuple):
    verdict: Verdict
    reason: str


class Permissions:
    """The rules in force at one moment. Deny beats ask, and ask beats allow."""

    def __init__(
        self, settings: Settings, reach: Reach, grants: Sequence[Rule] = (), forbidden: Sequence[Rule] = ()
    ) -> None:
        self._reach = reach
        self._intact = settings.intact
        self._denying = [(rule, f"the deny rule `{rule}`") for rule in settings.deny]
        self._denying += [(rule, f"`disallowed-tools: {rule}`") for rule in forbidden]
        self._asking = [(rule, f"the ask rule `{rule}`") for rule in settings.ask]
        self._allowing = [(rule, f"the allow rule `{rule}`") for rule in settings.allow if settings.intact]
        self._allowing += [(rule, f"the grant `{rule}`") for rule in grants if settings.intact]
        self._repositories: dict[Path, str] = {}

    def decide(self, tool: str, tool_input: Mapping[str, object]) -> Decision:
        """`tool_input` is the tool's input, under Claude Code's names."""
        if tool == "Bash":
            return self._script(str(tool_input.get("command", "")))
        if tool in READING_TOOLS + WRITING_TOOLS:
            given = tool_input.get("file_path") or tool_input.get("notebook_path") or tool_input.get("path") or "."
            return self._file(tool, str(given))
        subject = str(tool_input.get("skill", "")).strip().removeprefix("/") if tool == "Skill" else ""

        def matches(pattern: str, restricting: bool) -> bool:
            if not subject:
                return restricting
            name, pattern = (subject.casefold(), pattern.casefold()) if restricting else (subject, pattern)
            texts = (name, f"{name} {tool_input.get('args') or ''}".strip())
            return any(
                patterns.matches_text(each, text)
                for text in texts
                for each in (pattern, re.sub(r":\*$", ":**", pattern))
            )

        label = f"{tool}({subject})" if subject else tool
        default = Decision("allow", "It needs no approval.") if tool in _UNASKED else self._ungranted(label)
        return self._by_rules(tool, f"`{label}`", matches) or default

    def readable(self, path: str | Path) -> bool:
        """For filtering what a search finds."""
        return self._file("Read", os.fspath(path)).verdict == "allow"

    def _by_rules(self, tool: str, label: str, matches: Callable[[str, bool], bool]) -> Decision | None:
        tiers: list[tuple[Verdict, list[tuple[Rule, str]], str]] = [
            ("deny", self._denying, "is forbidden by"),
            ("ask", self._asking, "needs approval under"),
            ("allow", self._allowing, "is covered by"),
        ]
        for verdict, rules, phrase in tiers:
            restricting = verdict != "allow"
            for rule, source in rules:
                if patterns.names_tool(rule, tool, restricting=restricting) and (
                    patterns.covers_everything(rule) or matches(rule.pattern or "", restricting)
                ):
                    return Decision(verdict, f"{label} {phrase} {source}.")
        return None

    def _ungranted(self, label: str, why: str = "") -> Decision:
        broken = "" if self._intact else " A settings file cannot be read, so no rule or grant applies until it can."
        return Decision("ask", f"No rule or grant covers `{label}`{f', and {why}' if why else ''}.{broken}")

    def _file(self, tool: str, given: str) -> Decision:
        if UNSPELLABLE.search(given):
            return Decision("deny", prompts.UNSPELLABLE)
        given, writing = os.path.expanduser(given), tool in WRITING_TOOLS
        if why := self._reach.why_unwritable(given) if writing else self._reach.why_unreadable(given):
            return Decision("deny", f"{_brief(given)} {why}.")
        default = self._ungranted(f"{tool}({_brief(given)})") if writing else Decision("allow", "It only reads.")
        return self._path_rules(tool, self._reach.project / given) or default

    def _path_rules(self, tool: str, path: Path) -> Decision | None:
        def matches(pattern: str, restricting: bool) -> bool:
            spellings = {real(path), Path(os.path.normpath(path))} if restricting else {real(path)}
            return any(patterns.matches_path(pattern, each, self._reach, restricting=restricting) for each in spellings)

        return self._by_rules(
            tool, f"{'Changing' if tool in WRITING_TOOLS else 'Reading'} {_brief(str(path))}", matches
        )

    def _script(self, source: str) -> Decision:
        if len(source) > MAX_SCRIPT:
            return Decision("deny", f"The command has over {MAX_SCRIPT:,} characters. Put its data in a file.")
        if UNSPELLABLE.search(source):
            return Decision("deny", prompts.UNSPELLABLE)
        script = parse(source)
        found = list(self._restrictions(script))
        if found:
            return next((each for each in found if each.verdict == "deny"), found[0])
        exact = self._by_rules("Bash", "The command", lambda pattern, no: not no and pattern == source.strip())
        if exact:
            return exact
        if script.unread:
            return self._ungranted(_brief(source), f"it {script.unread}, so it is not read")
        if script.doubts:
            return self._ungranted(_brief(source), f"what `{_doubted(script)}` runs cannot be told in advance")
        folders = self._folders(script)
        parts = [part for command in script.commands for part in self._command(script, command, folders)]
        reasons = " ".join(dict.fromkeys(part.reason for part in parts))
        return next(
            (part for part in parts if part.verdict != "allow"), Decision("allow", reasons or "It does nothing.")
        )

    def _restrictions(self, script: Script) -> Iterator[Decision]:
        """What the deny and ask rules say of anything that the script can be seen to run, or might."""
        if not self._denying and not self._asking:
            return
        rules = [
            each for each in self._denying + self._asking if patterns.names_tool(each[0], "Bash", restricting=True)
        ]
        invocations = list(programs.invocations(script))
        unclear = bool(script.doubts) or any(each.opaque for each in invocations)
        candidates = [each.words for each in invocations] + (list(_guessed_commands(script.source)) if unclear else [])
        found = [
            self._by_rules("Bash", "The command", lambda p, no: no and patterns.matches_text(p, script.source.strip()))
        ]
        found += [self._restriction(words) for words in candidates]
        for folder in self._folders(script) or [self._reach.project]:
            found += [self._path_rules(tool, path) for tool, path in _named_files(script, folder)]
        yield from (each for each in found if each and each.verdict != "allow")
        for rule, source in rules:
            if unclear or any(patterns.might_restrict_command(rule.pattern or "", each.words) for each in invocations):
                yield Decision("ask", f"What the command runs cannot be told in advance, so it may break {source}.")

    def _restriction(self, words: Sequence[Word]) -> Decision | None:
        return self._by_rules("Bash", f"`{_shown(words)}`", lambda p, no: no and patterns.restricts_command(p, words))

    def _folders(self, script: Script) -> list[Path] | None:
        """Every folder that a part of the script might start in, or None if that cannot be told."""
        folders = [self._reach.project]
        for each in programs.invocations(script):
            if each.program in ("cd", "pushd", "popd"):
                if len(each.words) != 2 or not each.words[1].literal or re.match(r"[-+]|.*\.\.", each.words[1].text):
                    return None
                folders += [folder / each.words[1].text for folder in folders]
                if len(folders) > 16:
                    return None
        return folders

    def _command(self, script: Script, command: SimpleCommand, folders: list[Path] | None) -> Iterator[Decision]:
        yield from (self._redirect(redirect, folders) for redirect in command.redirects if redirect.opens_file)
        is_inert = _HARMLESS_VARIABLES.fullmatch if command.words else _is_private_variable
        settings = tuple(word for word in command.assignments if not is_inert(re.split(r"\+?=", word.text)[0]))
        words = command.words
        while words and not self._grant(settings + words) and words[0].text in _TRANSPARENT and not settings:
            inner = next(programs.wrapped(words))
            if not inner or not all(re.fullmatch(r"-[pnks]|-?[\d.]+[smhd]?", w.text) for w in words[1 : -len(inner)]):
                break
            words = inner
        if not settings + words:
            return
        hidden_code = (
            any(not re.fullmatch(r"[\w=+-]*", word.text) for word in programs.evaluated(words)) if words else False
        )
        if granted := not hidden_code and self._grant(settings + words):
            yield granted
        elif settings or hidden_code or words[0].text in script.functions:
            yield self._ungranted(_shown(settings + words))
        else:
            yield self._read_only(words, folders)

    def _grant(self, words: Sequence[Word]) -> Decision | None:
        return self._by_rules("Bash", f"`{_shown(words)}`", lambda p, no: not no and patterns.allows_command(p, words))

    def _read_only(self, words: Sequence[Word], folders: list[Path] | None) -> Decision:
        for folder in folders or [self._reach.project]:
            looks = readonly.looks(words, folder)
            if looks is None or (looks.paths and not folders):
                return self._ungranted(_shown(words))
            if why := next(filter(None, (self._why_unseen(path, looks.recursive) for path in looks.paths)), ""):
                return self._ungranted(_shown(words), why)
            if looks.repository and looks.repository.is_dir():
                if looks.repository not in self._repositories:
                    self._repositories[looks.repository] = why_git_may_run_programs(self._reach, looks.repository)
                if why := self._repositories[looks.repository]:
                    return self._ungranted(_shown(words), why)
        return Decision("allow", f"`{_shown(words)}` only reads.")

    def _why_unseen(self, path: Path, recursive: bool = False) -> str:
        if path.as_posix() in DEVICES:
            return ""
        if why := self._reach.why_unreadable(path):
            return f"{_brief(str(path))} {why}"
        limited = self._reach.hidden or any(inner.is_relative_to(real(path)) for inner in self._reach.private)
        limited = limited or any(rule.tool.casefold() == "read" for rule, _ in self._denying + self._asking)
        if recursive and limited and not readonly.walk(path, lambda file: file.is_symlink() or self.readable(file)):
            return f"{_brief(str(path))} holds files that may not be read"
        return ""

    def _redirect(self, redirect: Redirect, folders: list[Path] | None) -> Decision:
        target, label = redirect.target, f"{redirect.operator} {_brief(redirect.target.text)}"
        if target.literal and target.text in DEVICES:
            return Decision("allow", "")
        if not target.literal or not folders:
            return self._ungranted(label)
        found = [self._file("Write" if redirect.writes else "Read", str(folder / target.text)) for folder in folders]
        refused = next((each for each in found if each.verdict != "allow"), None)
        if refused is None:
            return found[0]
        return self._ungranted(label, refused.reason.rstrip(".") if refused.verdict == "deny" else "")


def _is_private_variable(name: str) -> bool:
    """Whether setting it changes nothing for the commands that follow."""
    return name.isidentifier() and name not in os.environ and not _SHELL_VARIABLES.fullmatch(name)


def _named_files(script: Script, folder: Path) -> Iterator[tuple[str, Path]]:
    """The files that a script can be seen to read or write, each with the tool that would do the same."""
    for command in script.commands:
        for redirect in command.redirects:
            if redirect.opens_file and redirect.target.text not in DEVICES:
                yield "Write" if redirect.writes else "Read", folder / os.path.expanduser(redirect.target.text)
    for each in programs.invocations(script):
        if looks := readonly.looks(each.words, folder):
            yield from (("Read", path) for path in looks.paths if each.program != "git" or path != looks.repository)


def _guessed_commands(source: str) -> Iterator[tuple[Word, ...]]:
    """Where the syntax is not understood, anything after an operator or a quote might be a command."""
    for piece in re.split(r"""[;&|(){}`\n"']+""", source.replace("\\\n", "").replace("\\", "")):
        if words := tuple(Word(text, True, 0, 0) for text in piece.split()):
            yield words


def _doubted(script: Script) -> str:
    return _brief(script.source[script.doubts[0].start : script.doubts[0].end] or script.source)


def _shown(words: Sequence[Word]) -> str:
    return _brief(" ".join(word.text for word in words))


def _brief(text: str) -> str:
    return one_line(shorten(text.strip(), 120))
