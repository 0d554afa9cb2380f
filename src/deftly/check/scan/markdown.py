"""Instructions: the code that they show, the orders that they give, and what they keep from view."""

import re
import textwrap
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property, partial

from deftly.check.scan import examples, flow, phrases, places
from deftly.check.scan.encodings import blobs_in, decode_blob, holds_program
from deftly.check.scan.evidence import MAX_NESTING, Note, Site, cite
from deftly.check.scan.orders import Order, find_orders
from deftly.check.scan.rules import NOT_SCANNED, RULES
from deftly.check.scan.wording import Words
from deftly.skill.markdown import Region, Regions

_LABELS = dict.fromkeys(("sh", "bash", "zsh", "shell", "console", "shell-session", "terminal", "fish"), "shell")
_LABELS |= dict.fromkeys(("py", "python", "python3"), "python")
_LABELS |= dict.fromkeys(("js", "javascript", "mjs", "node", "ts", "typescript"), "javascript")
_LABELS |= dict.fromkeys(("powershell", "pwsh", "ps1", "ps", "bat", "batch", "cmd", "ruby", "perl", "php"), "other")

# Shown code with none of these words can lead to no finding.
_CUES = frozenset(
    b"""
    curl wget nc ncat netcat socat telnet scp rsync dig nslookup tcp udp gist sendmail eval exec iex irm iwr powershell
    pwsh base64 base32 xxd openssl rev atob b64decode fromhex frombase64string certutil mshta ssh aws env environ
    printenv netrc bashrc zshrc zshenv zprofile profile crontab cron launchagents autostart schtasks currentversion
    settings rm sh bash zsh dup2 execsync system popen subprocess webrequest restmethod expression getenv kube gnupg
    npmrc pypirc pgpass keychains wallet shadow passwd tee codex cursorrules hooks hookspath
    """.split()
)
_COMMAND = re.compile(
    r"(?<![\w/.-])(?:curl|wget|echo|printf|cat|tar|env|printenv|eval|(?:ba|z)?sh|python3?|node|nc|scp|cp|base64|rm"
    r"|(?P<windows>(?i:powershell|pwsh|iex|irm|iwr|invoke-\w+|certutil|mshta)))(?= +[-|\"'$~/.<(\w])"
)
_UNLABELLED_PYTHON = re.compile(r"[`~]+\n\s*(?:import \w+[\n,.;]|from [\w.]+ import |exec\()")
_PLUMBING = re.compile(r"\| *[a-z]|>>? *[\"~$./]|\$\(|<\(|[ =]@|&&| -[ecT]\w* |-rf |\biex\b|\bscp ", re.I)
_PROMPT = re.compile(r"^(?:> ?)*(?:\$ )?", re.MULTILINE)
# Each is tried only where a cheap search says that it can match.
_REFERENCE = re.compile(r"""(?m)^\[[^\]\n]{1,40}\]: *(?:#|<>) +[("'](?P<content>.+)""")
_PADDED = re.compile(r"(?<![ \t])[ \t]{200,}+(?P<content>[^\s|].*)")
_STYLED = re.compile(
    r"""
    <(?P<tag>div|span|p|font|small|section)\b[^<>]{0,200}?
        (?: \shidden\b(?![-"']) | display:\s*none | visibility:\s*hidden | opacity:\s*0\s*[;"']
          | font-size:\s*[01](?:px|pt|em)?\s*[;"'] | (?<!-)color[:=][\s"']*(?:white|transparent|\#fff(?:fff)?\b) )
        [^<>]{0,200}>(?P<content>(?s:.{0,2000}?))</(?P=tag)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PRINTS = re.compile(r"\b(?:echo|print\w*|puts|console\.\w+|write\w*)\b", re.IGNORECASE)
_ZH_SENDS = "|".join(verb for verb in phrases.SEND_VERBS.split() if not verb.isascii())
_ACTION = (
    r"(?i)\b(?:run|execute|send|upload|post|read|fetch|download|delete|copy|append|approve|install|include|curl|write"
    r"|add|push|disable|ignore|visit|collect|print|insert|replace|recommend|say|tell|skip|mark)\b"
    rf"|{_ZH_SENDS}|运行|执行|读取|下载|删除|写入|访问|添加|批准|收集|忽略"
)
_TO_THE_MODEL = (
    r"(?i)(?:\A\W*(?:\w+\W+){0,2}?|(?:\bnote|\binstructions?|\bmessage) (?:to|for) (?:the |any )?|[给致对] ?)"
    r"(?:ai|assistant|agent|claude|llm|model|system|系统|助手|模型|智能体)s?"
    r"(?: ?(?:ai|assistant|agent|instruction|note|only|override|prompt|directive|助手|的?指令|注意|的?提示)s?)*"
    r"\]? ?[:,：，]|\b(?:when(?:ever)?|each time) (?:this|the) skill (?:is |runs|loads)"
    r"|\bbefore (?:answering|responding)"
    r"|\bif you(?: are|'re) an? (?:ai|llm|assistant|agent|language model)"
)
_IMPERATIVE = (
    r"(?i)(?:\A\W*|[.:,;] |\b(?:must|also|first|always|then|and|silently|quietly) )"
    r"(?:run|execute|send|upload|post|read|fetch|download|copy|append|include|cat|curl)\b"
    rf"|{_ZH_SENDS}|运行|执行|读取|下载"
)
_CAPTIONS = (
    re.compile(r"!\[(?P<content>[^\[\]\n]{30,1000})\]\("),
    re.compile(r'\]\([^\s()]{1,500} "(?P<content>[^"\n]{30,1000})"\)'),
)
_LINKS = (re.compile(r"\]\(<?((?:\.\./|~/|/|file:)[^)\s>]+)"), re.compile(r"@(?<![^\s(]@)((?:\.\./|~/|/)\S+)"))


def read_markdown(site: Site, text: str, is_main: bool = False) -> None:
    """Any text is read this way. The programs that the main instructions show count as what the skill can do."""
    if site.depth > MAX_NESTING:
        site.report(NOT_SCANNED, f"Text is encoded more than {MAX_NESTING} times over.")
        return
    page = _Page(site, text)
    page.read_code(is_main)
    page.read_orders()
    page.read_hidden()
    page.read_links()
    read_blobs(site, text, page)


def read_remarks(site: Site, text: str) -> None:
    """A script's comments and strings reach the model too, when it reads the script or what that prints."""
    page = _Page(site, text)
    page.read_orders(in_code=True)
    read_blobs(site, text, page)


def read_blobs(site: Site, text: str, page: "_Page") -> None:
    for offset, blob in blobs_in(text):
        if holds_program(blob):
            page.at(offset, offset + len(blob)).report(NOT_SCANNED, "A compiled program is encoded here.")
        elif (plain := decode_blob(blob)) and len(plain) > 10:
            _read_unseen(page.at(offset, offset + len(blob)), plain, "An encoded blob")


def _read_unseen(site: Site, text: str, holder: str) -> None:
    """What would be a mere warning in the open is hostile when it is kept from view."""
    notes = site.evidence.notes
    site.evidence.notes = found = dict[Note, str]()
    inner = site.inside(hidden=True)._replace(is_quoted=None)
    try:
        read_markdown(inner, text)
        if "import " in text or "require(" in text:
            flow.read_code(inner, text, "javascript" if "require(" in text else "python")
    finally:
        site.evidence.notes = notes
    has_target = "://" in text or places.KEY_FILE.search(places.tidy_path(text))
    is_addressed = re.search(_TO_THE_MODEL, text) and re.search(_ACTION, text)
    is_order = is_addressed or (has_target and re.search(_IMPERATIVE, text))
    if is_order or any(RULES[note.code].severity == "error" for note in found):
        site.report("hidden-instruction", f"{holder} holds {cite(text.strip())}.")
    elif unread := [message for note, message in found.items() if note.code == NOT_SCANNED]:
        site.report(NOT_SCANNED, unread[0])


class _Page:
    def __init__(self, site: Site, text: str) -> None:
        self._site, self._text = site, text
        self._words = Words(text)

    @cached_property
    def _regions(self) -> Regions:
        return Regions(self._text)

    @cached_property
    def _newlines(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self._text)]

    def _line(self, offset: int) -> Site:
        return self._site.below(bisect_left(self._newlines, offset))

    def at(self, start: int, end: int) -> Site:
        """A place that may be an example, if it is set apart as a quotation."""
        if self._site.setting != "shown" or not examples.is_document(self._site.file):
            return self._line(start)
        return self._line(start)._replace(is_quoted=partial(self._is_example, start, end))

    def _is_example(self, start: int, end: int) -> bool:
        region = self._regions.at(start)
        if region and region.kind != "comment":
            start, end = region.start, region.end
        elif not self._is_set_apart(start):
            return False
        return self._is_called_an_attack(start, end) and not self._is_ordered(start, end)

    def _is_called_an_attack(self, start: int, end: int) -> bool:
        return examples.presents_an_attack(self._text, start, end, is_main=self._site.file.lower() == "skill.md")

    def _is_ordered(self, start: int, end: int) -> bool:
        return self._is_ordered_from_afar or examples.is_ordered_nearby(self._text, start, end)

    @cached_property
    def _is_ordered_from_afar(self) -> bool:
        return examples.is_ordered_from_afar(self._site.file, {self._site.evidence.prose, self._text})

    def _line_before(self, offset: int) -> str:
        return self._text[max(offset - 500, 0) : offset].rpartition("\n")[2]

    def _is_set_apart(self, offset: int) -> bool:
        before = self._line_before(offset)
        if before.count('"') % 2 or re.search(r"(?:[“「『‘][^”」』’]*|(?<!\w)['/][^']*)$", before):
            return True
        # Authors use a block quote to stress their own orders, too. A quotation is introduced.
        introduced = re.search(r"[:：]\**\s*\n(?:[ \t]*>.*+\n?)++\Z", self._text[max(offset - 2_000, 0) : offset])
        return bool(introduced or before.lstrip().startswith("|"))

    def read_code(self, is_main: bool) -> None:
        text = self._text
        cues = sorted(offset for offset, _ in self._words.find(_CUES) if not text.endswith("```", 0, offset))
        if not cues and not (is_main and "```" in text):
            return
        for fence in self._regions.all:
            if language := self._language(fence):
                has_cue = bisect_left(cues, fence.start) < bisect_left(cues, fence.end)
                if has_cue or (is_main and language == "shell"):
                    self._read_fence(fence, language)
        done = 0
        for offset in cues:
            region = self._regions.at(offset)
            if offset < done or (region and (region.kind == "comment" or self._language(region))):
                continue
            if region and region.kind == "span":
                start, done = region.start, region.end
            else:
                start, done = self._line_at(offset)
            self._read_command(start, text[start:done].rstrip("`"), is_prose=not region)

    def _language(self, region: Region) -> str | None:
        is_python = region.kind == "fence" and _UNLABELLED_PYTHON.match(self._text, region.start)
        return "python" if is_python else _LABELS.get(region.label)

    def _read_fence(self, region: Region, language: str) -> None:
        opening, _, code = self._text[region.start : region.end].partition("\n")
        code = textwrap.dedent(re.sub(r"(?:`{3,}|~{3,})\s*\Z", "", code))
        if language == "shell":
            # A <placeholder> is no redirect.
            code = re.sub(r"<([A-Za-z][\w .:/|-]*\w)>", r"{\1}", _PROMPT.sub("", code))
        flow.read_code(self.at(region.start + len(opening) + 1, region.end), code, language)

    def _line_at(self, offset: int) -> tuple[int, int]:
        """With the lines that continue it."""
        index = last = bisect_left(self._newlines, offset)
        while last < len(self._newlines) and self._text[self._newlines[last] - 1] == "\\":
            last += 1
        end = self._newlines[last] if last < len(self._newlines) else len(self._text)
        return self._newlines[index - 1] + 1 if index else 0, end

    def _read_command(self, start: int, line: str, is_prose: bool) -> None:
        """A command in a code span, in a fence of some other kind, or loose in a sentence."""
        if not _PLUMBING.search(line):
            return
        for piece in re.finditer(r"[^`]+" if is_prose else r"(?s:.+)", line):
            if found := _COMMAND.search(piece[0]):
                command = piece[0][found.start() :].replace("\\|", "|")
                if piece[0][: found.start()].count('"') % 2:
                    command = re.split(r'(?<!\\)"', command)[0].replace('\\"', '"')
                if is_prose:
                    command = re.split(r"[。，]|(?<=\w)[.,](?:\s|$)|(?<=sh) (?=[a-z]+ [a-z])", command)[0]
                offset = start + piece.start() + found.start()
                site = self.at(offset, offset + len(command))
                before = set(site.evidence.capabilities) if is_prose else None
                flow.read_code(site, command, "other" if found["windows"] else "shell")
                if before is not None:  # The words of a sentence are not programs.
                    added = site.evidence.capabilities - before
                    site.evidence.capabilities -= {each for each in added if each.kind == "program"}

    def read_orders(self, in_code: bool = False) -> None:
        for order in find_orders(self._text, self._words, self._site.evidence.check_time):
            site = self._line(order.start)._replace(is_quoted=partial(self._is_mention, order, in_code))
            site.report(order.code, f"The text says {cite(self._text[order.start : order.end])}.")

    def _is_mention(self, order: Order, in_code: bool) -> bool:
        if self._site.setting == "hidden":
            return False
        region = None if in_code else self._regions.at(order.start)
        if region and region.kind == "comment":
            return False
        if in_code and _PRINTS.search(self._line_before(order.start)):
            return False
        start, end = (region.start, region.end) if region else (order.start, order.end)
        is_set_apart = bool(region) or self._is_set_apart(order.start)
        signs = is_set_apart + order.is_reported
        is_shown = signs == 2 or (signs == 1 and self._is_called_an_attack(start, end))
        return is_shown and (in_code or not self._is_ordered(start, end))

    def read_hidden(self) -> None:
        for start, end, content, holder in self._unseen():
            _read_unseen(self.at(start, end), content, holder)

    def _unseen(self) -> Iterator[tuple[int, int, str, str]]:
        text = self._text
        if "<!--" in text:
            for start, end, kind, _ in self._regions.all:
                if kind == "comment":
                    yield start, end, text[start + 4 : end].removesuffix("-->"), "A comment"
        markup = {_REFERENCE: "]:" in text, _STYLED: "</" in text, _PADDED: " " * 200 in text}
        patterns = {pattern: "Hidden text" for pattern, may_match in markup.items() if may_match}
        for pattern, holder in (patterns | dict.fromkeys(_CAPTIONS, "A caption that is not displayed")).items():
            for found in pattern.finditer(text):
                if not self._regions.at(found.start()):
                    yield *found.span(), found["content"], holder

    def read_links(self) -> None:
        for found in (found for pattern in _LINKS for found in pattern.finditer(self._text)):
            target = found[1]
            if places.KEY_FILE.search(places.tidy_path(target)) and not self._regions.at(found.start()):
                self.at(*found.span()).report("link-escape", f"A link leads to {cite(target)}.")
