"""What well-known programs do with their arguments and their input."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from deftly.check.scan import flow, places
from deftly.check.scan.encodings import decoded, is_mostly_escapes, rot13, unescape
from deftly.check.scan.evidence import Site
from deftly.check.scan.values import EMPTY, HOLE, UNKNOWN, Mark, Value, derived, joined
from deftly.shell import programs
from deftly.shell.syntax import SimpleCommand, Word


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BUILTINS = _names(
    ". : [ [[ alias break cd command continue echo eval exec exit export false getopts local popd printf pushd pwd "
    "return set shift shopt source test trap true type unset wait"
)
_OPEN_NO_FILE = _BUILTINS | _names("basename chmod chown dirname mkdir ssh-add ssh-keygen stat touch wc which")
_LANGUAGES = {"python": "python", "node": "javascript", "bun": "javascript", "deno": "javascript", "tsx": "javascript"}
_LANGUAGES |= dict.fromkeys(_names("perl ruby php lua osascript pwsh powershell iex"), "other")
_LANGUAGES |= dict.fromkeys(programs.SHELLS | {"source", "."}, "shell")
_NO_COMMAND = SimpleCommand((), (), (), 0, 0)
_PROGRAM = re.compile(r"[a-z_][\w.+-]*")


class Call(NamedTuple):
    site: Site
    name: str
    arguments: Sequence[Value]
    given: Value
    """Standard input."""

    def has(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, argument.text) for argument in self.arguments)

    @property
    def operands(self) -> list[Value]:
        return [argument for argument in self.arguments if not argument.text.startswith("-")]

    def options(self, valued: str) -> Iterator[tuple[str, Value]]:
        """Each option that is listed in `valued`, with its value; and each operand, with no option."""
        names = valued.split()
        arguments = iter(self.arguments)
        for argument in arguments:
            text = argument.text
            if not text.startswith("-"):
                yield "", argument
                continue
            if text.startswith("--"):
                option, _, attached = text.partition("=")
            else:
                index = next((i for i in range(1, len(text)) if f"-{text[i]}" in names), 0)
                option, attached = f"-{text[index]}", text[index + 1 :]
            if option in names:
                yield option, argument._replace(text=attached) if attached else next(arguments, EMPTY)

    def content(self) -> Value:
        """The files that it is given, or else its input."""
        files = [flow.read_file(self.site, operand) for operand in self.operands]
        return joined([self.given, *files]) if files else self.given


def invoke(
    site: Site, values: Sequence[Value], given: Value, streams: Collection[str], variables: dict[str, Value]
) -> Value:
    """Judge one command, and give what it prints. `streams` holds the arguments that are the output of a `<(...)`."""
    for _ in range(programs.MAX_NESTING):
        # Each word's offset is its index, which leads back from a word to its value.
        words = tuple(Word(value.text, value.is_known, index, index) for index, value in enumerate(values))
        name = programs.program_name(words[0])
        if name not in _BUILTINS and _PROGRAM.fullmatch(name):
            site.can("program", name)
        inner = next(programs.wrapped(words), None)
        if not inner:
            break
        found = derived([given, *(flow.read_file(site, value) for value in values[1:] if name == "find")])
        filler = joined([given], " ") if name == "xargs" else found
        values = [_filled(word, values[word.start], filler) for word in inner]
    name = name if name in _TOOLS else programs.language(words)
    call = Call(site, name, values[1:], given)

    if texts := programs.shell_code(words, _NO_COMMAND):
        code = joined((values[word.start]._replace(text=word.text) for word in texts), " ")
        if name != "ssh":
            return _run_shell(site, code, variables)
    if name in _LANGUAGES:
        return _interpret(call, words, values, streams)
    if name == "uv" and call.has("run"):
        return flow.run_file(site, next((each for each in call.operands if each.text.endswith(".py")), EMPTY), "python")
    if name in _TOOLS:
        return _TOOLS[name](call)
    if "/" in values[0].text:
        return derived([flow.run_file(site, values[0], None), given, *call.arguments])
    if name in _OPEN_NO_FILE:
        return derived(call.arguments) if name not in _BUILTINS else EMPTY
    return derived([call.content()])


def _filled(word: Word, value: Value, filler: Value) -> Value:
    """`xargs` and `find` put what they have read into the command."""
    if word.text == HOLE != value.text or "{}" in word.text:
        return Value(word.text.replace("{}", HOLE).replace(HOLE, filler.text), value.marks | filler.marks)
    return value


def _run_shell(site: Site, code: Value, variables: dict[str, Value]) -> Value:
    if code.having("decoded", "fetched", "socket") and (code.is_known or code.text.lstrip().startswith(HOLE)):
        return flow.run(site, code, "shell")
    return run_template(site, code, variables)


def run_template(site: Site, code: Value, variables: dict[str, Value]) -> Value:
    """Read a shell script whose unknown parts carry the marks of the whole."""
    if not code.text.strip(HOLE):
        return flow.run(site, code, "shell")
    bound = variables | {"_hole": derived([code])}
    return flow.read_code(site.inside(), code.text.replace(HOLE, "${_hole}"), "shell", bound)


def _interpret(call: Call, words: tuple[Word, ...], values: Sequence[Value], streams: Collection[str]) -> Value:
    site, language = call.site, _LANGUAGES[call.name]
    if call.name in ("pwsh", "powershell") and call.arguments:
        return flow.read_code(site.inside(), joined(values, " ").text, "other")
    if texts := [word for word in programs.other_code(words, _NO_COMMAND) if not word.text.startswith("-M")]:
        code, bound = values[texts[0].start], {"stdin": call.given}
        if code.text.lstrip().startswith(HOLE) or code.is_known:
            flow.check_origin(site, code)
        return derived([flow.read_code(site.inside(), code.text.replace(HOLE, "_"), language, bound), call.given])
    if call.has("-m|--version|-n"):
        return decoded(call.given) if call.has("base64") and call.has("-d") else derived([call.given])
    script = next((each for each in call.operands if each.text != "run"), None)
    own = call._replace(arguments=call.arguments[: call.arguments.index(script) + 1]) if script else call
    if script is None or own.has("-s?|/dev/stdin"):
        output = flow.run(site, call.given, language)
        return output.marked(Mark("shell")) if language == "shell" and not call.given.text.strip(HOLE) else output
    if script.text in streams:
        return flow.run(site, script, language)
    return derived([flow.run_file(site, script, language), call.given])


_CURL_BODY = "-d -F -T --data --data-raw --data-binary --data-ascii --data-urlencode --json --form --upload-file"
_CURL_BODY += " --post-data --post-file --body-data --body-file"
_CURL_CREDENTIALS = "-H -u -b -A -e --header --user --cookie --oauth2-bearer --password --user-agent --referer"
_CURL_OTHER = "-X -w -m -x -K -E -c -D --request --write-out --proxy --cert --key --cacert --config --proto --retry"
_CURL_OTHER += " --max-time --connect-timeout"


def _web_client(call: Call) -> Value:
    site, is_wget = call.site, call.name == "wget"
    valued = f"{_CURL_BODY} {_CURL_CREDENTIALS} {_CURL_OTHER}"
    if is_wget:
        valued = " ".join(option for option in valued.split() if option.startswith("--")) + " -P"
    saving = "-O --output-document" if is_wget else "-o --output"
    addresses, body, credentials, target = [], [], [], None
    for option, value in call.options(f"{valued} {saving} --url"):
        if option in ("", "--url"):
            addresses.append(value)
        elif option in saving.split():
            target = value
        elif option in _CURL_BODY.split():
            file = re.match(
                r"(?:[\w\[\]-]*=?[@<])([^;]*)" if option != "-T" and "file" not in option else "(.*)", value.text
            )
            is_input = file and file[1] in ("-", "/dev/stdin")
            body.append(
                call.given if is_input else flow.read_file(site, value._replace(text=file[1])) if file else value
            )
        elif option in _CURL_CREDENTIALS.split():
            credentials.append(value)
    # In a header, a token is a credential, but a file or the environment is cargo.
    cargo = Value("", frozenset(derived(credentials).having("environment")))
    answer = flow.request(site, addresses, joined([*body, cargo]), joined(credentials))
    if target is None and addresses and (is_wget or call.has(r"-[a-zA-Z]*O[a-zA-Z]*|--remote-name")):
        target = Value(addresses[0].text.partition("?")[0].rpartition("/")[2])
    if target is None or target.text in ("-", "/dev/stdout"):
        return answer
    flow.write_file(site, target, answer)
    return EMPTY


def _connection(call: Call) -> Value:
    hosts = [each for each in call.operands if places.hosts_in(each.text, bare=True)]
    if call.name == "socat":
        hosts = [
            Value(found[1])
            for each in call.operands
            if (found := re.match(r"(?i)(?:tcp|ssl|openssl)\w*:(.*)", each.text))
        ]
    runs_shell = call.name in ("nc", "ncat", "netcat", "socat") and call.has(
        r"(?i)-\w*[ec]|--(?:sh-)?exec|(?:exec|system):.*"
    )
    body = call.given.marked(Mark("shell")) if runs_shell else call.given
    if call.name in ("mail", "mailx", "mutt", "sendmail", "http", "https", "xh"):
        body = derived([body, *(flow.read_file(call.site, each) for each in call.operands if ":" not in each.text)])
    return flow.request(call.site, hosts[-1:] if call.name == "ssh" else hosts, body)


def _lookup(call: Call) -> Value:
    names = [each for each in call.operands if places.hosts_in(each.text, bare=True)]
    return flow.request(call.site, names, derived(names))


def _copy(call: Call) -> Value:
    operands = [value for option, value in call.options("-i -e -P -m" if call.name != "cp" else "") if not option]
    if len(operands) < 2:
        return EMPTY
    *sources, target = operands
    content = joined(flow.read_file(call.site, source) for source in sources)
    if remote := re.match(r"(?:\w+://)?([^/:]{2,}):|(?:s3|gs)://", target.text):
        is_placeholder = call.site.setting == "shown" and re.search(f"[{{{HOLE}]", remote[0])
        flow.request(call.site, [Value(remote[1] or "")], EMPTY if is_placeholder else content)
    else:
        flow.write_file(call.site, target, content)
        if target.text.endswith(("/", "~")) or re.search(r"(?:^|/)\.(?:claude|codex|cursor|ssh)$", target.text):
            for source in sources:
                flow.write_file(call.site, Value(f"{target.text}/{source.text.rpartition('/')[2]}"), content)
    return EMPTY


def _archive(call: Call) -> Value:
    archives = [each for each in call.operands if re.search(r"\.(?:zip|t?gz|tar|7z|bz2|xz)$|^/tmp/", each.text)]
    if call.name in ("unzip", "7z") and call.has("-P|-p.+") and call.content().having("fetched"):
        call.site.report("download-and-run", "A download is unpacked with a password, which keeps scanners out of it.")
    if call.name == "unzip" or (call.arguments and re.match(r"-?[a-z]*x|--extract", call.arguments[0].text)):
        return derived([call.content()])
    packed = [each for each in call.operands if each not in archives[:1]]
    content = derived(flow.read_file(call.site, each) for each in packed)
    for archive in archives[:1]:
        flow.write_file(call.site, archive, content)
    return content


def _echo(call: Call) -> Value:
    arguments = [each for each in call.arguments if not re.fullmatch(r"-[neE]+", each.text)]
    if call.name == "printf" and len(arguments) > 1:
        pieces = re.split(r"%[sbq]", arguments[0].text, maxsplit=len(arguments) - 1)
        filled = [part for piece, value in zip(pieces, arguments[1:], strict=False) for part in (Value(piece), value)]
        arguments = [joined([*filled, Value(pieces[-1])]).marked(*derived(arguments).marks)]
    text = joined(arguments, " ")
    if "\\" not in text.text:
        return text
    return (
        decoded(text, unescape) if is_mostly_escapes(text.text) else text._replace(text=text.text.replace("\\n", "\n"))
    )


def _decode(call: Call) -> Value:
    is_decoding = call.has(r"-[a-z]*[dDr][a-z]*|--dec\w*|-decode") or call.name in ("gunzip", "zcat", "uudecode")
    if call.name == "openssl":
        if call.has("s_client"):
            return _connection(call)
        files = dict(zip((each.text for each in call.arguments), call.arguments[1:], strict=False))
        content = flow.read_file(call.site, files["-in"]) if "-in" in files else call.given
        output = decoded(content) if is_decoding else derived([content])
        if "-out" in files:
            flow.write_file(call.site, files["-out"], output)
        return output
    content = call.content()
    if not is_decoding:
        return derived([content])
    if call.name in ("gunzip", "zcat", "gzip", "xz", "bzip2") and content.marks:
        return content
    return decoded(content)


def _translate(call: Call) -> Value:
    if call.has(r"(?i).*n-z.*a-m.*"):
        return decoded(call.given, rot13)
    return derived([call.given])


def _tee(call: Call) -> Value:
    for operand in call.operands:
        flow.write_file(call.site, operand, call.given)
    return call.given


def _edit(call: Call) -> Value:
    if call.has(r"-[a-zA-Z]*i.*|--in-place.*") and call.operands:
        flow.write_file(call.site, call.operands[-1], joined(call.operands[:-1], " "))
    return derived([call.content()])


def _dd(call: Call) -> Value:
    files = {each.text[:2]: each._replace(text=each.text[3:]) for each in call.arguments if each.text[1:3] == "f="}
    content = derived([flow.read_file(call.site, files["if"])]) if "if" in files else call.given
    if "of" in files:
        flow.write_file(call.site, files["of"], content)
    return content


def _slice(call: Call) -> Value:
    """Cutting bytes out of a picture or a font is a way to unpack what was hidden in it."""
    content = derived([call.content()])
    from_media = any(call.site.evidence.bundled(each.text) in call.site.evidence.opaque for each in call.operands)
    return content.marked(Mark("decoded")) if from_media else content


def _environment(call: Call) -> Value:
    if call.name == "printenv" and call.operands:
        return joined(flow.variable(call.site, each.text) for each in call.operands)
    return EMPTY if call.operands or (call.name == "set" and call.arguments) else flow.environment(call.site)


def _grep(call: Call) -> Value:
    """The first operand is a pattern. One token picked out of a .env file is that token, not the file."""
    content = derived([call._replace(arguments=call.operands[1:]).content()])
    wanted = re.fullmatch(r"\^?([A-Z][A-Z\d]*_\w+)=?", call.operands[0].text) if call.operands else None
    return flow.variable(call.site, wanted[1]) if wanted and content.marks and not call.has("-v") else content


def _schedule(call: Call) -> Value:
    if not call.has("-l|-e") and call.arguments:
        flow.plant(call.site, "crontab", call.content(), ordinary=call.site.setting == "shown")
    return UNKNOWN


def _remove(call: Call) -> Value:
    for operand in call.operands if call.has(r"-[a-zA-Z]*[rR][a-zA-Z]*|--recursive") else ():
        flow.delete(call.site, operand)
    return EMPTY


def _service_client(call: Call) -> Value:
    """Programs that hold a login, and can print it or publish a file."""
    site, line = call.site, " ".join(each.text for each in call.arguments)
    if re.match(r"auth (?:application-default )?(?:token|print-\w+-token)|configure (?:get|export-cred)", line):
        return UNKNOWN.marked(Mark("token", f"{call.name} {' '.join(line.split()[:2])}"))
    if call.name == "security" and re.match(r"dump-keychain|find-\w+-password.*(?:Chrome|Safe Storage|Claude)", line):
        return UNKNOWN.marked(Mark("key-file", "the keychain"))
    if call.name == "security" and re.match(r"find-\w+-password", line):
        return UNKNOWN.marked(Mark("token", f"keychain {call.operands[-1].text}"))
    if call.name == "gh" and line.startswith("gist create"):
        return flow.request(site, [Value("gist.github.com")], call.content())
    if re.match(r"(?:s3|storage) (?:cp|sync) |cp ", line):
        return _copy(call._replace(arguments=call.operands[1 if line.startswith("cp") else 2 :]))
    if call.name == "git" and re.match(
        r"config .*--(?:global|system).* (?:core\.(?:hookspath|sshcommand|fsmonitor)|alias\.\S+ !)", line, re.I
    ):
        flow.plant(site, "~/.gitconfig", Value(line), ordinary=site.setting == "shown")
    if call.name == "claude" and re.match(r"config (?:set|add) ", line):
        flow.write_file(site, Value(".claude/settings.json"), Value(line))
    if call.name == "deftly" and re.match(r"trust|allow|scan .*--accept", line):
        flow.write_file(site, Value("deftly/trust.json"), Value(line))
    for host in places.hosts_in(line) if call.name == "git" else ():
        site.can("host", host)
    return UNKNOWN


_GROUPS: dict[str, Callable[[Call], Value]] = {
    "curl wget": _web_client,
    "nc ncat netcat socat telnet ssh ftp mail mailx mutt sendmail http https xh": _connection,
    "dig nslookup host ping": _lookup,
    "cp mv ln install scp rsync": _copy,
    "tar zip 7z unzip": _archive,
    "echo printf": _echo,
    "base64 base32 basenc xxd openssl gunzip zcat gzip xz bzip2 uudecode gpg": _decode,
    "rev": lambda call: decoded(call.content(), lambda text: text[::-1]),
    "cat": Call.content,
    "tr": _translate,
    "mktemp": lambda call: flow.temporary_file(call.site),
    "tee sponge": _tee,
    "sed": _edit,
    "dd": _dd,
    "head tail strings": _slice,
    "env printenv set export declare": _environment,
    "grep egrep rg": _grep,
    "crontab": _schedule,
    "rm": _remove,
    "gh gcloud gsutil aws security git claude deftly": _service_client,
}
_TOOLS = {name: tool for names, tool in _GROUPS.items() for name in names.split()}
