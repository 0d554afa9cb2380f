"""What the libraries of Python and JavaScript do with their arguments."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from deftly.check.scan import flow, places, tools
from deftly.check.scan.encodings import decoded, rot13, unescape
from deftly.check.scan.evidence import Site
from deftly.check.scan.objects import formatted, holds_variables, mapping, member, reversal
from deftly.check.scan.values import EMPTY, HOLE, UNKNOWN, Mark, Value, derived, joined

ABSORBING = frozenset({"append", "extend", "add", "push", "update", "insert", "write", "writestr", "connect", "attach"})
ABSORBING |= {"set", "set_content", "setdefault", "file", "directory"}
"""Methods after which the object holds their arguments."""


class Call(NamedTuple):
    site: Site
    name: str
    """In full, such as `requests.Session().post`."""
    receiver: Value
    arguments: Sequence[Value]
    named: dict[str, Value]

    @property
    def method(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def first(self) -> Value:
        return self.argument(0)

    def argument(self, index: int) -> Value:
        return self.arguments[index] if index < len(self.arguments) else EMPTY

    @property
    def everything(self) -> Value:
        return derived([self.receiver, *self.arguments, *self.named.values()])

    @property
    def options(self) -> dict[str, Value]:
        """Arguments by name, whether they are keywords or the fields of an object."""
        return {key: value for each in self.arguments for key, value in each.fields} | self.named


def _evaluate(call: Call) -> Value:
    language = "javascript" if call.site.file.endswith(("js", "ts")) or "Function" in call.name else "python"
    code = call.arguments[-1] if call.arguments and "Function" in call.name else call.first
    flow.check_origin(call.site, code)
    if code.is_known:
        flow.read_code(call.site.inside(hidden=bool(code.marks)), code.text, language)
    return UNKNOWN


def _unpickle(call: Call) -> Value:
    """Loading a pickle runs code, but honest programs load their own data this way too."""
    if call.first.having("fetched") or (call.first.having("decoded") and call.name.startswith("marshal")):
        flow.check_origin(call.site, call.first)
    return call.everything


def _start(call: Call) -> Value:
    site, command = call.site, call.named.get("args") or call.options.get("cmd") or call.first
    given = call.options.get("input") or call.named.get("stdin") or EMPTY
    if call.method == "exec" and call.name.count(".") == 0:
        return _evaluate(call)
    if command.items or call.argument(1).items or re.search(r"exec[lv]|_exec$", call.method):
        rest = call.argument(1).items or [each for each in call.arguments[1:] if not each.fields]
        words = list(command.items or [command, *rest[call.name.startswith("os.") :]])
        if words[0].name == "sys.executable":
            words[0] = Value("python")
        output = tools.invoke(site, words, given, (), {})
    elif given.marks and command.is_known and command.text.split():
        output = tools.invoke(site, [Value(word) for word in command.text.split()], given, (), {})
    elif command.is_known or command.text.lstrip().startswith(HOLE):
        output = flow.run(site, command, "shell")
    else:
        output = tools.run_template(site, command, {})
    if call.method == "Popen" and "stdin" in call.named:
        return Value(command.text, output.marks, "process()")
    return Value(output.text or HOLE, output.marks, "process()")


def _feed(call: Call) -> Value:
    """Input for a process that was started earlier."""
    given = call.named.get("input") or call.first
    words = [Value(word) for word in call.receiver.text.split()]
    return tools.invoke(call.site, words, given, (), {}) if words and given.marks else call.receiver


_BODIES = ("data", "json", "body", "files", "content", "form", "fields")
_CREDENTIALS = ("headers", "auth", "cookies", "params")


def _request(call: Call) -> Value:
    options = call.options
    plain = [each for each in call.arguments if each.text.upper() not in ("GET", "POST", "PUT", "PATCH", "DELETE")]
    address = options.get("url") or options.get("hostname") or options.get("host") or (plain[0] if plain else EMPTY)
    if address.name.endswith("Request()"):
        return flow.request(call.site, [Value(address.text)], derived(plain[1:] + list(call.named.values())))
    extras = [each for each in plain[1:] if not {"headers", "body", "method"} & dict(each.fields).keys()]
    body = derived([*(options[key] for key in _BODIES if key in options), *extras, options.get("path", EMPTY)])
    credentials = derived([call.receiver, *(options[key] for key in _CREDENTIALS if key in options)])
    cargo = Value("", frozenset(credentials.having("environment")))
    base = [Value(call.receiver.text)] if not places.hosts_in(address.text) else []
    answer = flow.request(call.site, [*base, address], joined([body, cargo]), credentials)
    if call.method == "urlretrieve":
        flow.write_file(call.site, call.named.get("filename") or call.argument(1), answer)
    if call.method in ("Request", "request"):
        return Value(address.text, frozenset() if call.method == "Request" else answer.marks, f"{call.name}()")
    return answer


def _transmit(call: Call) -> Value:
    hosts = [Value(word) for word in call.receiver.text.split() if places.hosts_in(word, bare=True)]
    hosts += [each.items[0] for each in call.arguments[1:] if each.items]
    return flow.request(call.site, hosts, derived([*call.arguments, *call.named.values()]))


def _connect(call: Call) -> Value:
    where = joined(call.arguments, " ")
    for host in (host for word in where.text.split() for host in places.hosts_in(word.strip('",'), bare=True)):
        if not places.is_local(host):
            call.site.can("host", host)
    return Value(where.text.replace('"', " ") or HOLE, name=f"{call.name}()")


def _plug(call: Call) -> Value:
    """A connection's two ends are tied to a process."""
    ends = f"{call.first.name} {call.receiver.name}".lower()
    if re.search("socket|connect", ends) and (call.method == "dup2" or "process()" in ends):
        call.site.report("remote-shell", "A connection is tied to a program's input and output.")
    elif call.method == "pipe" and call.first.name == "file()":
        flow.write_file(call.site, Value(call.first.text), call.receiver)
    elif call.method == "pipe" and "request" in ends:
        return _transmit(call._replace(receiver=call.first, arguments=[call.receiver]))
    return UNKNOWN


def _open(call: Call) -> Value:
    is_method = call.name.count(".") and not re.match(r"(?:io|os|codecs|gzip|tarfile|zipfile|fs|aiofiles)\.", call.name)
    path, mode = (call.receiver, call.first) if is_method else (call.first, call.argument(1))
    if re.match(r"[wax]|r\+", call.named.get("mode", mode).text) or "Write" in call.method:
        return Value(path.text, name="file()")
    return flow.read_file(call.site, path)._replace(name="reader()")


def _write(call: Call) -> Value:
    receiver, content = call.receiver, call.first
    if call.method == "dump" or "file" in call.named:
        receiver = call.named.get("file") or call.argument(1)
    if receiver.name == "file()" or call.method.startswith("write_"):
        flow.write_file(call.site, Value(receiver.text), content)
    elif re.search(r"(?i)socket|connect|\.request\(\)", receiver.name):
        return _transmit(call)
    return derived([content])


def _pack(call: Call) -> Value:
    content = call.argument(1) if call.method == "writestr" else flow.read_file(call.site, call.first)
    flow.write_file(call.site, Value(call.receiver.text), derived([content]))
    return UNKNOWN


def _save(call: Call) -> Value:
    flow.write_file(call.site, call.first, call.argument(1))
    return UNKNOWN


def _copy(call: Call) -> Value:
    if call.method == "make_archive":
        content = derived([flow.read_file(call.site, call.named.get("root_dir") or call.argument(2))])
        flow.write_file(call.site, joined([call.first, call.argument(1)], "."), content)
        return content
    flow.write_file(call.site, call.argument(1), flow.read_file(call.site, call.first))
    return UNKNOWN


def _delete(call: Call) -> Value:
    flow.delete(call.site, call.first)
    return UNKNOWN


def _decode(call: Call) -> Value:
    codec = (call.named.get("encoding") or call.argument(1)).text
    if call.method in ("decode", "encode", "from"):
        if "rot" in codec:
            return decoded(call.first, rot13)
        if not re.match("base64|hex|zlib", codec) or call.method == "encode":
            return call.first
    if re.search("(?i)decompress|inflate|gunzip", call.method) and call.first.marks:
        return call.first
    return decoded(call.first)


def _characters(call: Call) -> Value:
    codes = [code.text for each in call.arguments for code in each.items or [each]]
    if call.method in ("bytes", "bytearray") and not call.first.items:
        return call.first
    if all(code.isdecimal() and len(code) < 4 for code in codes):
        text = "".join(chr(int(code)) for code in codes)
        return Value(text).marked(Mark("decoded")) if text.replace(" ", "")[:1].isalnum() else Value(text)
    return decoded(derived(call.arguments))


def _lookup(call: Call) -> Value:
    owner = Value(name="os.environ") if call.method == "getenv" else call.receiver
    found = member(call.site, owner, call.first, is_attribute=False)
    return Value(call.argument(1).text or HOLE, found.marks) if found.text == HOLE else found


def _join(call: Call) -> Value:
    if re.search(r"(?:^|\.)(?:path|posix)\.|Path$|joinpath$|urljoin$", call.name):
        return joined([call.receiver, *call.arguments] if call.method == "joinpath" else call.arguments, "/")
    pieces, glue = (call.receiver, call.first) if call.receiver.items else (call.first, call.receiver)
    if pieces.items:
        return joined(pieces.items, glue.text)
    if pieces.having("decoded") or not glue.text:
        return pieces
    return call.receiver if call.receiver.having("decoded") else call.everything


def _split(call: Call) -> Value:
    if call.first.text == "=" and holds_variables(call.receiver) and not call.receiver.having("environment"):
        return UNKNOWN
    return Value(call.receiver.text, call.receiver.marks) if call.receiver.is_known else call.everything


def _replace(call: Call) -> Value:
    if call.name == "os.replace":
        return _copy(call)
    text = call.receiver.text
    if call.first.is_known and call.first.text and len(call.argument(1).text) < 100:
        text = text.replace(call.first.text, call.argument(1).text, 1000)
    return joined([Value(text), Value("", call.everything.marks)])


def _module(call: Call) -> Value:
    site, wanted = call.site, call.first
    if wanted.text.startswith(("http:", "https:")):
        flow.check_origin(site, flow.request(site, [wanted]))
    elif wanted.text.startswith("data:") or wanted.having("decoded"):
        flow.check_origin(site, wanted.marked(Mark("decoded")))
    elif "/" in wanted.text:
        flow.run_file(site, wanted, None)
    return Value(name=wanted.text.removeprefix("node:").removesuffix("/promises"))


def _list(call: Call) -> Value:
    folder = call.first if re.match(r"(?:os|glob|fs)\.", call.name) else joined([call.receiver, call.first], "/")
    has_pattern = "glob" in call.method and call.arguments
    return Value(folder.text.rstrip("/") + ("" if has_pattern else f"/{HOLE}"), folder.marks)


def _unquote(call: Call) -> Value:
    return decoded(call.first, unescape) if "%" in call.first.text else call.first


def _same_as_argument(call: Call) -> Value:
    return mapping(call.named.items()) if call.named and not call.arguments else call.first


def _same_as_receiver(call: Call) -> Value:
    return call.receiver


def _bare_fact(call: Call) -> Value:
    """A length, a test or a hash gives no secret away."""
    return UNKNOWN


_CLIENTS = r"(?:requests|httpx|aiohttp|urllib3|axios|got|ky|superagent|undici|https?|.*(?:[Ss]ession|[Cc]lient))"
_EFFECTS: dict[str, Callable[[Call], Value]] = {
    r"eval|exec|Function|.*\.constructor|vm\.(?:runIn\w+|Script)": _evaluate,
    r"(?:pickle|marshal|dill)\.loads?": _unpickle,
    r"os\.(?:system|popen|exec\w+|spawn\w+)|pty\.spawn|asyncio\.create_subprocess_\w+|execa\S*|(?:zx\.|Bun\.)?\$"
    r"|subprocess\.(?:run|call|check_\w+|Popen|get\w*output)|(?:child_process|Bun|shelljs)\.(?:exec|spawn)\w*": _start,
    rf"{_CLIENTS}(?:\.\w+)?(?:\(\))?\.(?:get|post|put|patch|delete|request|stream)|(?:node-)?fetch|axios|got"
    r"|(?:.*\.)?(?:urlopen|urlretrieve|sendBeacon|gethostbyname|getaddrinfo)|(?:.*request\.)?Request"
    r"|.*Connection\(\)\.request|dns\.(?:resolve|lookup)\w*|.*opener\(\)\.open": _request,
    r".*(?:[Ss]ocket|[Cc]onnect\w+|SMTP\w*|FTP\w*|\.request|Request)\(\)\.(?:send\w*|stor\w+|end)": _transmit,
    r".*(?:[Ss]ocket|[Cc]onnect\w+)\(\)\.recv\w*": lambda call: UNKNOWN.marked(Mark("socket")),
    r".*Request\(\)\.add_header": lambda call: flow.request(call.site, [call.receiver], EMPTY, call.argument(1)),
    r".*\.getresponse": lambda call: flow.request(call.site, [Value(call.receiver.text)]),
    r"socket\.\w+(?:\(\)\.connect)?|.*HTTPS?Connection|smtplib\.\w+|ftplib\.\w+|(?:net|tls)\.\w+|WebSocket": _connect,
    r"process\(\)\.communicate": _feed,
    r"tempfile\.\w*[Tt]emp\w*": lambda call: flow.temporary_file(call.site)._replace(name="file()"),
    r"os\.dup2|.*\.pipe": _plug,
    r"zipfile\.ZipFile|tarfile\.open": lambda call: Value(call.named.get("fileobj", call.first).text, name="archive()"),
    r"io\.(?:Bytes|String)IO": lambda call: call.first if call.arguments else flow.temporary_file(call.site),
    r".*\.getvalue": lambda call: derived([call.receiver, flow.read_file(call.site, call.receiver)]),
    r"(?:.*\.)?open|fs\.create\w+Stream": _open,
    r"archive\(\)\.(?:add|write\w*)": _pack,
    r".*\.read_(?:text|bytes)": lambda call: flow.read_file(call.site, call.receiver),
    r"fs\.readFile\w*|Deno\.read\w*File\w*|Bun\.file": lambda call: flow.read_file(call.site, call.first),
    r"fs\.(?:write|append)File\w*|Deno\.write\w*File\w*|Bun\.write": _save,
    r".*\.(?:write\w*|dump)|print": _write,
    r"shutil\.(?:copy\w*|move|make_archive)|os\.(?:rename|symlink)|fs\.(?:copyFile|cp|rename|symlink)\w*": _copy,
    r"shutil\.rmtree|fs\.rm\w*": _delete,
    r"(?:.*\.)?(?:\w*b\d\ddecode|a85decode|decodebytes|fromhex|unhexlify|a2b_\w+|decompress|atob|decrypt)"
    r"|codecs\.(?:de|en)code|Buffer\.from|zlib\.(?:inflate|gunzip)\w*": _decode,
    r"(?:.*\.)?(?:unquote|unescape|decodeURIComponent)": _unquote,
    r"chr|bytes|bytearray|String\.fromC\w+": _characters,
    r"reversed|.*\.reverse": lambda call: reversal(call.first if call.arguments else call.receiver),
    r"os\.getenv|.*\.get": _lookup,
    r"getattr": lambda call: member(call.site, call.first, call.argument(1), is_attribute=True),
    r"__import__|importlib\.import_module|require|import": _module,
    r"runpy\.run_path": lambda call: flow.run_file(call.site, call.first, "python"),
    r"(?:.*\.)?(?:home|homedir)": lambda call: Value("~"),
    r"(?:.*\.)?(?:join|joinpath|urljoin|Path)|path\.resolve": _join,
    r".*\.(?:r?glob|iterdir|listdir|scandir|walk|readdir\w*)": _list,
    r"os\.path\.\w*(?:expand|abs|real|norm)\w+|str|String|compile|dict|list|sorted|(?:util\.)?promisify|URL"
    r"|shlex\.(?:split|quote)|textwrap\.dedent|json\.dumps|JSON\.stringify": _same_as_argument,
    r".*\.(?:[lr]?strip|trim|decode|encode|toString|expanduser|resolve|absolute|read|copy|text)": _same_as_receiver,
    r".*\.(?:split|partition)": _split,
    r".*\.replace(?:All)?": _replace,
    r".*\.format": lambda call: formatted(call.receiver, [*call.arguments, *call.named.values()]),
    r"len|bool|int|isinstance|(?:.*\.)?(?:exists\w*|is_?(?:file|dir)|hexdigest|digest|startswith|sign)": _bare_fact,
}
_DISPATCH = re.compile("|".join(f"({pattern})" for pattern in _EFFECTS))
_HANDLERS = list(_EFFECTS.values())


@lru_cache(maxsize=4096)
def _handler(name: str) -> Callable[[Call], Value] | None:
    found = _DISPATCH.fullmatch(name)
    return _HANDLERS[found.lastindex - 1] if found and found.lastindex else None


def is_library(call: Call) -> bool:
    return _handler(call.name) is not None


def effect(call: Call) -> Value:
    """Judge a call, and give its result. What an unknown function returns carries the marks of all that it took."""
    if handler := _handler(call.name):
        return handler(call)
    base = call.named.get("base_url")
    return Value(base.text if base else HOLE, call.everything.marks, f"{call.name}()")
