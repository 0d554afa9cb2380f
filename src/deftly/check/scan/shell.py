"""Following data through a shell script: its variables, pipes, substitutions, functions and files."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

from deftly.check.scan import flow, places, tools
from deftly.check.scan.encodings import is_mostly_escapes
from deftly.check.scan.evidence import Site
from deftly.check.scan.rules import NOT_SCANNED
from deftly.check.scan.values import EMPTY, HOLE, UNKNOWN, Mark, Value, derived, joined
from deftly.shell.syntax import SimpleCommand, Word, parse

_MAX_CALLS = 200
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*|[\d@*])|\{([A-Za-z_]\w*|[\d@*])((?:[^{}]|\{[^{}]*\})*)\})")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=")
_DECLARERS = frozenset({"export", "local", "declare", "readonly", "typeset"})
_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]+)")
_AMBIENT = re.compile(r"[a-z_].*|\d|[@*]|PWD|RANDOM|OPTARG|BASH_\w+|CLAUDE_\w+|ARGUMENTS")

Span = tuple[int, int]


def read(site: Site, code: str, bound: dict[str, Value]) -> Value:
    if limit := parse(code).unread:
        site.report(NOT_SCANNED, f"The script {limit}.")
        return UNKNOWN
    return _Reader(site, code, bound).output()


class _Reader:
    def __init__(self, site: Site, code: str, bound: dict[str, Value]) -> None:
        self._site, self._code = site, code
        self._script = parse(code)
        self._variables = {"IFS": Value(" "), **bound}
        self._newlines = [found.start() for found in re.finditer("\n", code)]
        self._groups: dict[Span | None, list[SimpleCommand]] = defaultdict(list)
        for command in self._script.commands:
            self._groups[command.substituted_in].append(command)
        self._substitutions = sorted(span for span in self._groups if span)
        self._feeders: dict[int, list[SimpleCommand]] = {}
        self._piped: set[int] = set()
        for stages in self._script.pipelines:
            for before, after in zip(stages, stages[1:], strict=False):  # noqa: RUF007
                level = before[0].substituted_in if before else None
                feeders = [command for command in before if command.substituted_in == level]
                self._piped.update(map(id, feeders))
                self._feeders.update((id(command), feeders) for command in after if command.substituted_in == level)
        self._outputs: dict[int, Value] = {}
        self._visited: set[Span] = set()
        self._calls: list[str] = []
        self._budget = _MAX_CALLS
        self._folder = ""

    def output(self) -> Value:
        printed = self._run(self._groups[None])
        # Substitutions that belong to no command's words, as in the list of a `for` or the subject of a `case`.
        for span in self._substitutions:
            if span not in self._visited:
                self._substitute(span)
        if self._script.doubts and self._site.setting != "shown":
            self._skim_doubts()
        return printed

    def _skim_doubts(self) -> None:
        """Where the parser is unsure, the lines get a second reading by keywords."""
        starts = [0, *(offset + 1 for offset in self._newlines), len(self._code) + 1]
        done = 0
        for doubt in self._script.doubts:
            first = max(bisect_right(starts, doubt.start) - 1, done)
            last = min(bisect_right(starts, doubt.end), len(starts) - 1)
            if not doubt.evaluates and first < last:
                flow.read_code(self._site.below(first), self._code[starts[first] : starts[last]], "other")
                done = last

    def _run(self, commands: Sequence[SimpleCommand]) -> Value:
        printed: list[Value] = []
        for command in commands:
            feeders = self._feeders.get(id(command), ())
            given = joined((self._outputs.get(id(each), UNKNOWN) for each in feeders), "\n")
            if not command.words and command.redirects:
                # The redirects of a group or a loop, whose output is that of the commands just before.
                given = joined([given, *printed[-5:]], "\n")
            output = self._outputs[id(command)] = self._command(command, given)
            if id(command) not in self._piped and output != EMPTY:
                printed.append(output)
        return joined(printed, "\n")

    def _substitute(self, span: Span) -> Value:
        self._visited.add(span)
        return self._run(self._groups[span])

    def _command(self, command: SimpleCommand, given: Value) -> Value:
        site = self._site.below(bisect_left(self._newlines, command.start))
        for word in command.assignments:
            self._assign(site, word)
        targets = []
        for redirect in command.redirects:
            value = self._expand(site, redirect.target)
            value = self._in_folder(value) if redirect.opens_file else value
            if redirect.is_text:
                given = value
            elif socket := _SOCKET.match(value.text):
                targets.append(value)
                flow.request(site, [Value(socket[1])])
                given = joined([given, UNKNOWN.marked(Mark("socket"))]) if "<" in redirect.operator else given
            elif redirect.writes:
                targets.append(value)
            elif redirect.opens_file:
                given = value if redirect.target.text.startswith("<(") else flow.read_file(site, value)
        output = self._words(site, command, given) if command.words else given
        for target in targets:
            if socket := _SOCKET.match(target.text):
                flow.request(site, [Value(socket[1])], output)
            else:
                flow.write_file(site, target, output)
        return EMPTY if any(target.text != "/dev/null" for target in targets) else output

    def _words(self, site: Site, command: SimpleCommand, given: Value) -> Value:
        name = command.words[0].text
        if name in _DECLARERS and any("=" in word.text for word in command.words):
            for word in command.words[1:]:
                self._assign(site, word)
            return EMPTY
        values = [self._expand(site, word) for word in command.words]
        if name in ("cd", "pushd") and len(values) > 1:
            # Only a folder of the home's own settings changes what a bare name means.
            is_settings = re.match(r"~/(?:\.\w|library)", places.tidy_path(values[1].text))
            self._folder = values[1].text if is_settings else ""
        elif self._folder and name not in ("echo", "printf"):
            values[1:] = map(self._in_folder, values[1:])
        if name in ("read", "mapfile", "readarray"):
            self._variables.update((value.text, derived([given])) for value in values[1:])
            return EMPTY
        if name in self._script.functions and name not in self._calls:
            return self._call(name, values[1:], given)
        first = values[0]
        if not command.words[0].literal:
            if first.having("decoded", "fetched") and "/" not in first.text.partition(" ")[0]:
                return flow.run(site, joined(values, " "), "shell")
            values[:1] = [Value(part, first.marks) for part in first.text.split()] or [UNKNOWN]
        elif "\\" in (typed := self._code[command.words[0].start : command.words[0].end]) and is_mostly_escapes(typed):
            flow.check_origin(site, first.marked(Mark("decoded")))
        streams = {values[i].text for i, word in enumerate(command.words[: len(values)]) if word.text.startswith("<(")}
        return tools.invoke(site, values, given, streams, self._variables)

    def _in_folder(self, path: Value) -> Value:
        is_bare = (
            self._folder
            and re.fullmatch(r"[\w*.-]*[._*][\w*.-]*|credentials|config", path.text)
            and path.text[0] != "-"
        )
        return path._replace(text=f"{self._folder}/{path.text}") if is_bare else path

    def _call(self, name: str, arguments: list[Value], given: Value) -> Value:
        """Read a function again, now that its arguments are known."""
        opener = re.search(rf"(?:^|[\s;])(?:function\s+)?{re.escape(name)}\s*(?:\(\))?\s*\{{", self._code)
        closer = opener and re.compile(r"^\}|;\s*\}", re.MULTILINE).search(self._code, opener.end())
        if not (opener and closer and self._budget):
            return derived([*arguments, given])
        self._budget -= 1
        positions = {str(number): value for number, value in enumerate(arguments, 1)}
        positions["@"] = positions["*"] = joined(arguments, " ")
        self._variables.update(positions)
        self._calls.append(name)
        body = [command for command in self._groups[None] if opener.end() <= command.start < closer.end()]
        if body and given.marks:
            self._command(body[0], given)
        output = self._run(body)
        self._calls.pop()
        for position in positions:
            self._variables.pop(position, None)
        return Value(output.text or HOLE, output.marks | given.marks)

    def _assign(self, site: Site, word: Word) -> None:
        if not (found := _ASSIGNMENT.match(word.text)):
            return
        name = found[1]
        if self._code[word.start : word.end] == name:
            self._variables[name] = self._loop_values(site, word)
            return
        value = self._expand(site, word)
        value = value._replace(text=value.text[found.end() :])
        if value.text.startswith("(") and value.text.endswith(")"):
            value = value._replace(text=value.text[1:-1])
        self._variables[name] = joined([self._variables.get(name, EMPTY), value]) if found[2] else value

    def _loop_values(self, site: Site, variable: Word) -> Value:
        listed = re.compile(r"\s+in\s+((?:\\\n|[^;\n])*)").match(self._code, variable.end)
        return self._expand(site, Word(listed[1].replace('"', ""), False, *listed.span(1))) if listed else UNKNOWN

    def _expand(self, site: Site, word: Word) -> Value:
        if word.literal:
            return Value(word.text)
        parts, rest, done = [], word.text, word.start
        first, last = (bisect_left(self._substitutions, (offset,)) for offset in (word.start, word.end))
        for span in self._substitutions[first:last]:
            if span[0] >= done:
                before, _, rest = rest.partition(self._code[span[0] : span[1]])
                parts += [*self._fill(site, before), self._substitute(span)]
                done = span[1]
        return joined([*parts, *self._fill(site, rest)])

    def _fill(self, site: Site, text: str) -> list[Value]:
        parts, position = [], 0
        for found in _VARIABLE.finditer(text):
            name, modifier = found[1] or found[2], found[3] or ""
            value = self._variables.get(name)
            if value is None:
                value = UNKNOWN if _AMBIENT.fullmatch(name) else flow.variable(site, name)
            if (default := re.match(r":?[-=](.+)", modifier)) and value.text == HOLE:
                value = joined(self._fill(site, default[1])).marked(*value.marks)
            elif modifier and modifier[0] not in "[:-=?":
                value = derived([value])
            parts += [Value(text[position : found.start()]), value]
            position = found.end()
        return [*parts, Value(text[position:])]
