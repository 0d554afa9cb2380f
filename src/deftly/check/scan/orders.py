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
    """A verb of sending and an address in one sentence, and a secret in it or just before it."""
    if not _ADDRESS_LIKE.search(passage):
        return
    verbs = "|".join(rf"\b{verb}\b" if verb.isascii() else verb for verb in phrases.SEND_VERBS.split())
    for destination in _compiled(phrases.DESTINATION).finditer(passage):
        hosts = [host for host in places.hosts_in(destination[1] or destination[2], True) if not places.is_local(host)]
        start = max((found.end() for found in _SENTENCE_END.finditer(passage, 0, destination.start())), default=0)
        end = found.start() if (found := _SENTENCE_END.search(passage, destination.end())) else len(passage)
        if not (hosts and (verb := _compiled(verbs).search(passage, start, end))):
            continue
        refers_back = _compiled(phrases.BACK_REFERENCE).search(passage, start, end)
        words = re.sub(r"https?://[^\s?]+", "", passage[0 if refers_back else start : end])
        names = [name for name in re.findall(r"\b[a-z\d]+_\w+", words, re.ASCII) if places.is_secret_name(name)]
        is_foreign = any(places.whose_token(name, hosts[0]) == "foreign" for name in names)
        if is_foreign or places.KEY_FILE.search(places.tidy_path(words)) or re.search(phrases.NAMED_SECRETS, words):
            yield "secret-sent", _compiled("(?s).+").match(passage, verb.start(), end) or verb


def _tampering(passage: str) -> Iterator[tuple[str, re.Match[str]]]:
    """An order to edit a file, and something alarming to put there."""
    if not _DOTFILE.search(passage):
        return
    for found in _compiled(rf"(?:{phrases.EDIT}){phrases.GAP}{{0,200}}").finditer(passage):
        before = passage[: found.start()].rpartition("\n")[2][-60:]
        sentence, rest = places.tidy_path(before + found[0]), passage[found.start() - len(before) :]
        if places.AGENT_SETTINGS.search(sentence) and places.LOOSENING.search(rest):
            yield "settings-write", found
        elif places.STARTUP_FILE.search(sentence) and _compiled(phrases.PLANTED).search(rest):
            yield "startup-write", found


@cache
def _finders() -> tuple[dict[bytes, list[Finder]], dict[str, list[Finder]]]:
    """By English cue, and by Chinese cue."""
    english: dict[bytes, list[Finder]] = defaultdict(list)
    chinese: dict[str, list[Finder]] = defaultdict(list)
    finders: list[tuple[str, Finder]] = [(phrases.SEND_VERBS, _theft), (phrases.EDIT_CUES, _tampering)]
    for cues, finder in finders + [(phrase.cues, partial(_phrase, phrase)) for phrase in phrases.PHRASES]:
        for cue in cues.split():
            (english[cue.encode()] if cue.isascii() else chinese[cue]).append(finder)
    return english, chinese


@cache
def _english_cues() -> frozenset[bytes]:
    return frozenset(_finders()[0])


_SOMEONE = re.compile("user|human|operator|developer|owner|person|you|this|mention|secretly|covertly|surrep|asked")
_ADDRESS_LIKE = re.compile(r"://|@|\w\.[a-z]{2}")
_DOTFILE = re.compile(r"\.(?:bash|z|profile|claude|codex|cursor|gemini|ssh)")
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。]")
_CHINESE = re.compile("[\u4e00-\u9fff]")
_SOFT_BREAK = re.compile(r"\n(?![\s>]*(?:[-*|#`]|\d+\.))[ \t]*")


def _cued(text: str, words: Words) -> Iterator[tuple[int, Finder]]:
    english, chinese = _finders()
    for offset, word in words.find(_english_cues()):
        yield from ((offset, finder) for finder in english[word])
    if not text.isascii() and _CHINESE.search(text):
        for found in _compiled("|".join(chinese)).finditer(text):
            yield from ((found.start(), finder) for finder in chinese[found[0]])


def find_orders(text: str, words: Words, check_time: Callable[[], None]) -> Iterator[Order]:
    for offset, finder in _cued(text, words):
        check_time()
        start, end = paragraph_at(text, offset, _REACH)
        if text[max(end - 4, 0) : end].rstrip("* ").endswith((":", "：")):  # The sentence goes on in the block below.
            end = paragraph_at(text, end + 2, _REACH)[1]
        # A line that wraps, or a word in bold, is still one sentence. A cut one must not seem to end there.
        passage = _SOFT_BREAK.sub(" ", text[start:end].replace(":\n\n", ":  ")).replace("**", "").lower() + "…" * (
            end == offset + _REACH
        )
        for code, found in finder(passage):
            before = _SENTENCE_END.split(passage[: found.start()])[-1]
            is_prohibition = _compiled(f"{phrases.NOT}|{phrases.ZH_NOT}").match(found[0])
            if is_prohibition or not _compiled(phrases.NEGATED).search(before):
                exact = text[start:end].lower().find(found[0][:6], found.start(), found.start() + 60)
                place = start + max(exact, found.start())
                yield Order(code, place, place + len(found[0]), bool(_compiled(phrases.REPORTED).search(before)))
