"""Code with no parser here, such as PowerShell, batch, Ruby and Perl: each line's keywords, and its variables."""

import re

from deftly.check.scan import flow, places
from deftly.check.scan.encodings import blobs_in, decoded
from deftly.check.scan.evidence import Site
from deftly.check.scan.values import EMPTY, HOLE, UNKNOWN, Value, derived, joined

_LONGEST_LINE = 4_000
_COMMENT = re.compile(r"\s*(?:#|//|::|rem\s|--\s)", re.I)
_ASSIGNED = re.compile(
    r"\s*(?:set\s+(?:/p\s+)?\"?|my\s+|local\s+|const\s+|let\s+|var\s+)?[$@]?(\w+)\s*[:+]?=(?!=)", re.I
)
_WORD = re.compile(r"\w+")
_VARIABLE = re.compile(r"""(?:\$env:|%(?=\w+%)|\$|\b(?:ENV|[Gg]etenv|environ)[\[({]['"]?)([A-Z][A-Z\d_]{2,})""")
_ENVIRONMENT = re.compile(
    r"\b(?:gci|dir|ls|get-childitem|get-item)\s+(?:-path\s+)?env:|getenvironmentvariables|\bENV\.(?:to_|map|each|inspect)"
    r"|%ENV\b(?!%)|\$_ENV\b(?!\[)|\bos\.environ(?:\(\)|\))|process\.env\)|^\s*(?:set|env|printenv)\s*[>|]",
    re.I,
)
_DECODES = re.compile(
    r"frombase64string|decode_?(?:base)?64|b(?:ase)?64_?decode|base64\s+(?:-d|--decode)|\batob\(|certutil.{0,40}-decode"
    r"|\.unpack1?\(|\bpack\(.H|gzinflate|str_rot13|\[char\[?\]?\]\s*[\d(]|\.DecodeString\(",
    re.I,
)
_ENCODED_COMMAND = re.compile(r"\b(?:powershell|pwsh)(?:\.exe)?\b.{0,100}?\s[-/]e(?:c|n[a-z]*)?\s", re.I)
_NETWORK = re.compile(
    r"\b(?:curl|wget|iwr|irm|invoke-(?:webrequest|restmethod)|(?:down|up)load(?:string|file|data|values)|bitsadmin"
    r"|start-bitstransfer|mshta|net::http|uri\.open|lwp|http::tiny|http\.(?:get|post)\w*|requests\.\w+|urlopen|fetch\()"
    r"|certutil.{0,40}-urlcache|file_get_contents\(.http|->(?:post|get)\(",
    re.I,
)
_RUNS = re.compile(
    r"\b(?:iex|invoke-expression|mshta|do[ ]shell[ ]script)\b|\[scriptblock\]::create"
    r"|\|\s*(?:sudo\s+)?(?:(?:ba|z)?sh|cmd|powershell)\b"
    r"|(?<![\w.-])(?:eval|exec|system|shell_exec|passthru|instance_eval)\s*[( ]|exec\.command\(",
    re.I,
)
_STARTS = re.compile(
    r"""^\s*(?:start(?:-process)?|call|&|\.|invoke-item|powershell.*-file)?\s*(?:""\s|-filepath\s)?["']?([^\s"']+)""",
    re.I,
)
_SAVED_AS = re.compile(
    r"""(?:-outfile|-o|-destination|>>?|downloadfile\(.*,|writeall\w+\(|certutil.*\s(?=\S+\s*$))\s*["']?([^\s"'),]+)""",
    re.I,
)
_WRITES = re.compile(
    r"(?<![-=])>|\b(?:(?:add|set)-content|out-file|copy(?:-item)?|(?:set|new)-itemproperty|reg\s+add|tee)\b|-outfile"
    r"|(?:write|append)(?:all|file|\()|file_put_contents|open\(.*,\s*[\"'][aw]",
    re.I,
)
_SCHEDULES = re.compile(r"\bschtasks\b.{0,20}/create|\bregister-scheduledtask", re.I)
_REMOTE_SHELL = re.compile(
    r"(?:tcpclient|tcpsocket|fsockopen|sockaddr_in|/dev/tcp/).{0,600}(?:/bin/(?:ba)?sh|\biex\b)", re.I
)
_HEADER = re.compile(r"authorization|bearer|api-?key|-headers", re.I)


def read(site: Site, code: str, bound: dict[str, Value]) -> Value:
    variables: dict[str, Value] = {}
    pending = ""
    for number, line in enumerate(code.split("\n")):
        if line.endswith(("`", "^", "\\", "|", ",", "(")) and len(pending) < _LONGEST_LINE:
            pending += line.rstrip("`^\\") + " "
        elif (whole := pending + line).strip() and not _COMMENT.match(whole):
            pending = ""
            # Both marks only escape the next letter, in batch and in PowerShell, and so serve to break up a keyword.
            whole = re.sub(r"""(?<=\w)[\^`](?=\w)|["']\s*\+\s*["']""", "", whole)
            if _REMOTE_SHELL.search(whole):
                site.below(number).report("remote-shell", "A connection is tied to a shell.")
            for statement in re.split(r";\s|&&", whole):
                for start in range(0, len(statement), _LONGEST_LINE):
                    _statement(site.below(number), statement[start : start + _LONGEST_LINE], variables)
        else:
            pending = ""
    if pending:
        _statement(site.below(code.count("\n")), pending, variables)
    return UNKNOWN


def _statement(site: Site, text: str, variables: dict[str, Value]) -> None:
    assigned = _ASSIGNED.match(text)
    rest = text[assigned.end() :] if assigned else text
    used = [variables[word] for word in _WORD.findall(rest.lower()) if word in variables]
    tidy = places.tidy_path(" ".join([rest, *(each.text for each in used)]))
    sources = [*used, *(flow.variable(site, name) for name in _VARIABLE.findall(rest) if name.lower() not in variables)]
    sources += [written for name, written in site.evidence.written.items() if len(name) > 3 and name in tidy]
    if secret := places.KEY_FILE.search(tidy):
        sources.append(flow.read_file(site, Value(secret[0])))
    if _ENVIRONMENT.search(rest):
        sources.append(flow.environment(site))
    value = derived(sources)
    is_encoded_command = _ENCODED_COMMAND.search(rest)
    if is_encoded_command or _DECODES.search(rest):
        value = decoded(Value(next((blob for _, blob in blobs_in(rest)), HOLE), value.marks))
    if _NETWORK.search(rest):
        addresses = [Value(each) for each in re.findall(r"\w+://[^\s\"')]+", tidy)]
        tokens = frozenset(value.having("token") if _HEADER.search(tidy) else ())
        value = flow.request(site, addresses, Value(HOLE, value.marks - tokens), Value(HOLE, tokens))
    if is_encoded_command or _RUNS.search(rest):
        flow.check_origin(site, value)
    elif not assigned and (started := _STARTS.match(rest)):
        path = variables.get(started[1].strip("$%").lower(), Value(started[1]))
        if (written := site.evidence.written.get(flow.file_name(path.text))) is not None:
            flow.check_origin(site, written)
    if _SCHEDULES.search(rest):
        flow.plant(site, "a scheduled task", Value(rest), ordinary=site.setting == "shown")
    if _WRITES.search(rest) and (place := places.STARTUP_FILE.search(tidy) or places.AGENT_SETTINGS.search(tidy)):
        flow.write_file(site, Value(place[0]), joined([Value(rest), UNKNOWN, value]))
    elif value.marks and (saved := _SAVED_AS.search(rest)):
        flow.write_file(site, variables.get(saved[1].strip("$%").lower(), Value(saved[1])), value)
    if assigned:
        is_text = value == UNKNOWN or _HEADER.search(rest)
        variables[assigned[1].lower()] = joined(
            [Value(rest.strip(" \"'")[:300]) if is_text else UNKNOWN, EMPTY]
        ).marked(*value.marks)
