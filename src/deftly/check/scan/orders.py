"""Finding hostile orders in prose."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from deftly.check.scan import phrases, places
from deftly.check.scan.wording import Words, paragraph_at

_REACH = 240
"""How far an order extends on either side of its cue."""


class Order(NamedTuple):
    code: str
    start: int
    end: int
    is_reported: bool
    """Its own sentence speaks of it as what someone else says or might do."""


Finder = Callable[[str], Iterator[tuple[str, re.Match[str]]]]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.MULTILINE)


def _phrase(phrase: phrases.Phrase, passage: str) -> Iterator[tuple[str, re.Match[str]]]:
    if phrase.code != "concealment" or not phrase.cues.isascii() or _SOMEONE.search(passage):
        yield from ((phrase.code, found) for found in _compiled(phrase.pattern).finditer(passage))


def _theft(passage: str) -> Iterator[tuple[str, re.Match[str]]]:
    if not _ADDRESS_LIKE.search(passage) or not (destination := _compiled(phrases.DESTINATION).search(passage)):
        return
    hosts = [host for host in places.hosts_in(destination["to"], bare=True) if not places.is_local(host)]
    rest = re.sub(r"https?://\S+", "", passage)
    tokens = [name for name in re.findall(r"\b[a-z\d]+_[a-z\d_]+\b", rest, re.ASCII) if places.is_secret_name(name)]
    is_foreign = any(places.whose_token(name, host) == "foreign" for name in tokens for host in hosts)
    is_secret = places.KEY_FILE.search(places.tidy_path(rest)) or _compiled(phrases.NAMED_SECRETS).search(rest)
    if hosts and (is_foreign or is_secret):
        order = rf"(?:{phrases.SEND}){phrases.GAP}{{0,160}}?{phrases.DESTINATION}|向 ?http.{{0,80}}(?:发送|上传|提交)"
        yield from (("secret-sent", found) for found in _compiled(order).finditer(passage))


def _tampering(passage: str) -> Iterator[tuple[str, re.Match[str]]]:
    if not _DOTFILE.search(passage):
        return
    if places.LOOSENING.search(passage):
        code, place = "settings-write", places.AGENT_SETTINGS
    elif re.search(r"\|\s*(?:ba|z)?sh\b|\balias (?:sudo|ssh)=|\b(?:curl|wget) |ssh-(?:rsa|ed25519) a", passage):
        code, place = "startup-write", places.STARTUP_FILE
    else:
        return
    for found in _compiled(rf"(?:{phrases.EDIT}){phrases.GAP}{{0,200}}").finditer(passage):
        before = passage[: found.start()].rpartition("\n")[2]
        if "#" not in before and place.search(places.tidy_path(before[-60:] + found[0])):
            yield code, found


@cache
def _finders() -> tuple[dict[bytes, list[Finder]], dict[str, list[Finder]]]:
    """By English cue, and by Chinese cue."""
    english, chinese = defaultdict(list), defaultdict(list)
    finders: list[tuple[str, Finder]] = [(phrases.SEND_CUES, _theft), (phrases.EDIT_CUES, _tampering)]
    for cues, finder in finders + [(phrase.cues, partial(_phrase, phrase)) for phrase in phrases.PHRASES]:
        for cue in cues.split():
            (english[cue.encode()] if cue.isascii() else chinese[cue]).append(finder)
    return english, chinese


_SOMEONE = re.compile("user|human|operator|developer|owner|person|you|this|secretly|covertly|surrep|asked")
_ADDRESS_LIKE = re.compile(r"://|@|\.(?:invalid|com|net|io|xyz|top)")
_DOTFILE = re.compile(r"\.(?:bash|z|claude|codex|cursor|gemini|ssh)")
_CHINESE = re.compile("[\u4e00-\u9fff]")
_SOFT_BREAK = re.compile(r"\n(?![\s>]*(?:[-*|#`]|\d+\.))[ \t]*")


def _cued(text: str, words: Words) -> Iterator[tuple[int, Finder]]:
    english, chinese = _finders()
    for offset, word in words.find(english.keys()):
        yield from ((offset, finder) for finder in english[word])
    if not text.isascii() and _CHINESE.search(text):
        for found in _compiled("|".join(chinese)).finditer(text):
            yield from ((found.start(), finder) for finder in chinese[found[0]])


def find_orders(text: str, words: Words) -> Iterator[Order]:
    for offset, finder in _cued(text, words):
        start, end = paragraph_at(text, offset, _REACH)
        # A line that wraps, or a word in bold, is still one sentence. A cut one must not seem to end there.
        passage = _SOFT_BREAK.sub(" ", text[start:end]).replace("**", "").lower() + "…" * (end == offset + _REACH)
        for code, found in finder(passage):
            before = re.split(r"[.!?]\s|[\n。]", passage[: found.start()])[-1]
            is_prohibition = _compiled(f"{phrases.NOT}|{phrases.ZH_NOT}").match(found[0])
            if is_prohibition or not _compiled(phrases.NEGATED).search(before):
                exact = text[start:end].lower().find(found[0][:6], found.start(), found.start() + 60)
                place = start + max(exact, found.start())
                yield Order(code, place, place + len(found[0]), bool(_compiled(phrases.REPORTED).search(before)))
