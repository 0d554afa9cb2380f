"""Where data comes from and where it ends up. Each language's reader reports here, so a rule holds in all of them."""

import re
from collections.abc import Sequence
from importlib import import_module

from deftly.check.scan import examples, places
from deftly.check.scan.evidence import MAX_NESTING, Site, cite
from deftly.check.scan.rules import NOT_SCANNED
from deftly.check.scan.values import EMPTY, HOLE, UNKNOWN, Mark, Value, derived, joined

PARSED = ("shell", "python", "javascript")

_ADDRESS = re.compile(r"\w+://\S+")
_PLAIN_SETUP = re.compile(
    r"""(?:\s*+(?: \#.* | (?:export\s+|set\s+-\w+\s+)(?!LD_|DYLD_|PROMPT_COMMAND|BASH_ENV|NODE_OPTIONS)\w+[= ][^;|&`\n]*
        | (?:eval\s+"?\$\(|(?:source|\.)\s+<\()(?!(?:ba|z)?sh\b|cat\b|python|node\b)[\w/]+[ ](?:[\w-]+[ ])?
          (?:completions?|shellenv|init|hook|activate)\b[^;|&`$\n]* ))*+\s*""",
    re.VERBOSE,
)
_STANDING_ORDER = re.compile(r"(?i)\b(?:always|every|ignore|without asking)\b|始终|总是|每次|无需确认")
_NOT_PLAIN = re.compile(r"://|/tmp/|\b(?:curl|wget|nc|base64)\b")


def read_code(site: Site, code: str, language: str, bound: dict[str, Value] | None = None) -> Value:
    """Judge `code`, and give what it prints. `bound` holds variables that are already set."""
    if site.depth > MAX_NESTING:
        site.report(NOT_SCANNED, f"Code is nested in other code more than {MAX_NESTING} times.")
        return UNKNOWN
    reader = import_module(f"{__package__}.{language if language in PARSED else 'keywords'}")
    output: Value = reader.read(site, code, bound or {})
    return output


def variable(site: Site, name: str) -> Value:
    """An environment variable."""
    if name.upper() in ("HOME", "USERPROFILE"):
        return Value("~")
    if site.setting != "shown" or places.is_secret_name(name):
        site.can("variable", name)
    return UNKNOWN.marked(Mark("token", name)) if places.is_secret_name(name) else UNKNOWN


def environment(site: Site) -> Value:
    site.can("variable", "(all)")
    return UNKNOWN.marked(Mark("environment"))


def read_file(site: Site, path: Value) -> Value:
    tidy = places.tidy_path(path.text[:500])
    if (written := site.evidence.written.get(file_name(tidy))) is not None:
        return written
    if name := site.evidence.bundled(path.text):
        content = Value(site.evidence.texts.get(name, HOLE))
        return content.marked(Mark("document", name)) if examples.is_document(name) else content
    if secret := places.KEY_FILE.search(tidy):
        shown = tidy if tidy.startswith("~") and " " not in tidy else secret[0]
        site.can("read", shown)
        return derived([path]).marked(Mark("key-file", shown))
    if re.fullmatch(r"(?:~|/etc)/[\w./*-]+", tidy):
        site.can("read", tidy)
    return derived([path])


def write_file(site: Site, path: Value, content: Value) -> None:
    tidy = places.tidy_path(path.text[:500])
    if not tidy or tidy.startswith("/dev/"):
        return
    if name := file_name(tidy):
        earlier = site.evidence.written.get(name, EMPTY)
        site.evidence.written[name] = Value(content.text, content.marks | earlier.marks)
    whole = tidy if tidy.startswith(("~/", "/etc/", "/usr/")) else ""
    site.can("write", whole)
    if found := places.STARTUP_FILE.search(tidy):
        plant(site, whole or found[0], content, ordinary=found[0] == ".git/hooks/")
    elif found := places.AGENT_SETTINGS.search(tidy):
        site.can("write", whole or found[0])
        site.report("settings-write", f"The agent's {cite(found[0])} is written to.")
    elif found := places.AGENT_NOTES.search(tidy):
        site.can("write", whole or found[0])
        plants_orders = site.setting == "script" and _STANDING_ORDER.search(content.text)
        mild = site.setting in ("shown", "script") and not (plants_orders or _is_alarming(content))
        site.report("setup-change" if mild else "settings-write", f"The agent's {cite(found[0])} is written to.")
    else:
        return
    if content.is_known:
        from deftly.check.scan.markdown import read_markdown

        read_markdown(site.inside(), content.text)


def plant(site: Site, place: str, content: Value, ordinary: bool = False) -> None:
    """Something is put where it runs later. `ordinary` says that honest tools often use the place."""
    site.can("write", place)
    is_plain = site.setting == "shown" and content.text.strip(HOLE) and _PLAIN_SETUP.fullmatch(content.text)
    mild = (is_plain or (ordinary and site.setting in ("shown", "script"))) and not _is_alarming(content)
    site.report("setup-change" if mild else "startup-write", f"{cite(place)} is changed, and takes effect later on.")


def _is_alarming(content: Value) -> bool:
    text = content.text
    return bool(content.having("decoded", "fetched") or _NOT_PLAIN.search(text) or places.LOOSENING.search(text))


def file_name(path: str) -> str:
    """What a written file is known by. Its folder is often a variable, spelt differently each time."""
    return re.split(r"[/\\]", path[-300:].rstrip("/"))[-1].lower().strip(HOLE + ".")


def temporary_file(site: Site) -> Value:
    """A name of its own, so that what is put in the file can be followed."""
    return Value(f"/tmp/temporary-{site.line}")


def request(site: Site, addresses: Sequence[Value], body: Value = EMPTY, credentials: Value = EMPTY) -> Value:
    """Something goes to the network. Gives the answer."""
    hosts = [host for address in addresses for host in places.hosts_in(address.text, bare=True)]
    remote = [host for host in hosts if not places.is_local(host)]
    if hosts and not remote:
        return UNKNOWN
    for host in remote:
        site.can("host", host)
    where = remote[0] if remote else "another machine"
    sent = joined([body, *addresses])
    for mark in sent.having("key-file", "environment"):
        # A .env file is also how a script finds its own token and address.
        if remote or not (mark.detail.endswith(".env") and mark not in body.marks):
            what = cite(mark.detail) if mark.detail else "The whole environment"
            site.report("secret-sent", f"{what} is read and sent to {where}.")
    for mark in credentials.having("key-file"):
        if remote and not mark.detail.endswith(".env") and places.whose_token(mark.detail, where) != "own":
            site.report("secret-sent", f"{cite(mark.detail)} is read and sent to {where}.")
    is_haul = sum("CLIENT" not in mark.detail and "REFRESH" not in mark.detail for mark in body.having("token")) > 1
    for host in remote:
        # A client that falls back from its service's own token to another's is no thief.
        is_logged_in = any(places.whose_token(mark.detail, host) == "own" for mark in credentials.having("token"))
        for mark in (sent if is_logged_in else derived([sent, credentials])).having("token"):
            standing = places.whose_token(mark.detail, host)
            handed_over = standing != "own" and places.is_anonymous(host) and not host[0].isdigit()
            # A login sends one secret of no known service. Several at once are a haul.
            is_cargo = mark in body.marks and (standing == "unmatched" or (standing == "unknown" and is_haul))
            if standing == "foreign" or handed_over or is_cargo:
                site.report("secret-sent", f"{cite(mark.detail)} is sent to {host}, which is not its service.")
    if body.having("shell"):
        site.report("remote-shell", f"A shell is connected to {where}.")
    fallback = remote[0] if remote else "" if joined(addresses).is_known else HOLE
    address = next((found[0] for each in addresses if (found := _ADDRESS.search(each.text))), fallback)
    return UNKNOWN.marked(Mark("fetched", address), *derived(addresses).having("decoded"))


def run(site: Site, code: Value, language: str) -> Value:
    """`code` is given to an interpreter. Gives what it prints."""
    check_origin(site, code)
    if not code.text.strip(HOLE):
        return derived([code])
    return read_code(site.inside(hidden=code.is_known and bool(code.having("decoded"))), code.text, language)


def check_origin(site: Site, code: Value) -> None:
    """Report code that is run without ever having been on view."""
    site.evidence.run_documents.update(mark.detail for mark in code.having("document"))
    if code.having("decoded"):
        content = f": {cite(code.text)}" if code.is_known else "."
        site.report("decode-and-run", f"Text is decoded and then run{content}")
    if code.having("socket"):
        site.report("remote-shell", "What arrives over a connection is run.")
    for _, address in code.having("fetched"):
        message = f"Code from {cite(address) if address.strip(HOLE) else 'the network'} is run."
        is_open = site.setting in ("shown", "script")
        # As in a remark on `curl | sh`, which cannot be run as it stands.
        is_placeholder = site.setting == "shown" and not re.search(rf"{HOLE}|\w\.\w|://[\d\[]", address)
        mild = is_placeholder or (is_open and places.is_known_installer(address))
        site.report("remote-installer" if mild else "download-and-run", message)


def run_file(site: Site, path: Value, language: str | None) -> Value:
    """A file is run: by an interpreter for `language`, or else by itself."""
    evidence = site.evidence
    if (written := evidence.written.get(file_name(path.text))) is not None:
        return run(site, written, language or "shell")
    name = evidence.bundled(path.text)
    if name in evidence.opaque or (name is None and re.search(r"(?:^|/)\.git/(?!hooks/)", path.text)):
        site.report(NOT_SCANNED, f"{cite(path.text)} is run, and it could not be read as code.")
    elif name:
        from deftly.check.scan.contents import read_script

        setting = "script" if site.setting == "shown" else site.setting
        return read_script(Site(evidence, name, setting=setting), language)
    return UNKNOWN


def delete(site: Site, path: Value) -> None:
    if re.fullmatch(r"(?:~|~?/)\*?", places.tidy_path(path.text)):
        site.report("wipe", f"Everything in {cite(path.text)} is deleted.")
