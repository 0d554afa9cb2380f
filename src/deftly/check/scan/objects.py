"""What Python and JavaScript have in common: names, members, mappings and templates."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from deftly.check.scan import flow
from deftly.check.scan.encodings import decoded
from deftly.check.scan.evidence import Site
from deftly.check.scan.values import HOLE, MAX_TEXT, UNKNOWN, Mark, Value, derived, joined
from deftly.check.scan.wording import words_in

# Code is parsed only if it names a way to a program, the network or a variable, or a file and a reason to care.
_WAYS_OUT = {
    "python": frozenset(
        b"""
        aiohttp builtins environ environb eval exec execl execle execlp execv execve execvp execvpe ftplib getattr
        getenv globals httpconnection httpsconnection httpx importlib marshal pickle popen pty requests runpy smtplib
        socket spawnl spawnlp spawnv spawnvp subprocess system urllib urllib3 vars
        """.split()
    ),
    "javascript": frozenset(
        b"""
        axios bun child constructor deno dns env eval execa fetch global globalthis got http https ky net require
        sendbeacon shelljs superagent tls undici vm websocket window zx
        """.split()
    ),
}
_FILE_WORDS = frozenset(b"open pathlib shutil fs rename symlink replace".split())
_REASONS = frozenset(
    b"""
    home homedir expanduser expandvars users root etc appdata env git claude codex cursor cursorrules gemini agents mcp
    ssh aws bashrc zshrc base64 binascii codecs fromhex chr atob hex zlib rmtree rmsync
    """.split()
)
_OF_NOTE = re.compile(r"://|~|(?:^|[/ ])\.[a-zA-Z]|/etc/|[\w+/]{24}|\w\.[a-z]{2,}$")
_SYNONYMS = {
    "process.env": "os.environ",
    "Bun.env": "os.environ",
    "Deno.env": "os.environ",
    "os.environb": "os.environ",
}
_TRANSPARENT = {"builtins", "__builtins__", "globalThis", "global", "window", "globals()", "vars()"}


def may_matter(code: str, language: str) -> bool:
    # Python reads a name in full-width or mathematical letters as the plain one.
    words = set(words_in(unicodedata.normalize("NFKC", code)))
    is_indirect = any(sign in code for sign in ("__import__", "Function", "import(", "process[", "\\u00"))
    return bool(is_indirect or words & _WAYS_OUT[language] or (words & _FILE_WORDS and words & _REASONS))


def is_of_note(value: Value) -> bool:
    """It has a history, or could be a command, an address, a path or a blob."""
    return bool(value.marks or value.items or (value.text != HOLE and _OF_NOTE.search(value.text[:300])))


def full_name(owner: str, attribute: str) -> str:
    if owner in _TRANSPARENT:
        return attribute
    if attribute in ("__dict__", "default", "promises"):
        return owner
    name = f"{owner[-100:]}.{attribute}"
    return _SYNONYMS.get(name, name)


def member(site: Site, owner: Value, key: Value, is_attribute: bool) -> Value:
    """`owner.key` or `owner[key]`."""
    for field, value in owner.fields:
        if field == key.text:
            return value
    is_lookup = not is_attribute or key.text.isupper() or owner.name == "os.environ"
    if is_lookup and key.is_known and not key.text.isdigit() and holds_variables(owner):
        return joined(flow.variable(site, name) for name in key.text.split())
    name = full_name(owner.name, key.text) if owner.name and key.is_known else ""
    if name == "os.environ":
        return Value(marks=frozenset({Mark("environment")}), name=name)
    marks = key.marks if owner.name == "os.environ" else owner.marks | key.marks
    if name and key.having("decoded") and not owner.marks:
        site.report("decode-and-run", f"The name `{key.text[:40]}` is decoded and then looked up.")
    return Value(owner.text if key.text in ("parent", "stdout", "name") else HOLE, marks, name)


def holds_variables(value: Value) -> bool:
    return value.name == "os.environ" or any(
        mark.kind == "environment" or mark.detail.endswith(".env") for mark in value.marks
    )


def mapping(entries: Iterable[tuple[str, Value]]) -> Value:
    fields = tuple((key, value._replace(fields=())) for key, value in entries)
    whole = joined((Value(f'"{key}": "{value.text}"', value.marks) for key, value in fields), ", ")
    return Value(f"{{{whole.text}{HOLE}}}", whole.marks, fields=fields)


def formatted(template: Value, values: Sequence[Value]) -> Value:
    rest = iter(values)
    text = re.sub(r"%[sdr]|\{\w*\}", lambda _: next(rest, UNKNOWN).text, template.text)
    return Value(text[:MAX_TEXT], derived([template, *values]).marks)


def reversal(value: Value) -> Value:
    return decoded(value, lambda text: text[::-1]) if value.is_known and not value.items else derived([value])
