"""The environment that a command starts with. It is built up from nothing, so that no secret is inherited."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from deftly.shell import dependencies, toolchains
from deftly.shell.allowances import Allowance

_ALWAYS = re.compile(r"LANG|LANGUAGE|LC_\w+|TZ|USER|LOGNAME|PYENV_VERSION|JAVA_HOME|VIRTUAL_ENV")
_UNCONFINED = re.compile(r"TMPDIR|TE?MP|SYSTEMROOT|COMSPEC|PATHEXT|USERPROFILE|(?:LOCAL)?APPDATA|XDG_\w+_HOME")
_PROXIES = re.compile(r"(?:https?|all|no)_proxy", re.IGNORECASE)
_BROWSERS = "PLAYWRIGHT_BROWSERS_PATH"
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_FIXED = {"TERM": "dumb", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "PYTHONDONTWRITEBYTECODE": "1"}


def variables_for(allowance: Allowance, packages: Path | None, *, confined: bool) -> dict[str, str]:
    networked = allowance.network or not confined
    names = {*allowance.variables, _BROWSERS, *(_CERTIFICATES if networked else ())}
    kinds = [_ALWAYS, *[_PROXIES] * allowance.network, *[_UNCONFINED] * (not confined)]
    passed = {name: os.environ[name] for name in os.environ if name in names or any(k.fullmatch(name) for k in kinds)}
    path = [*(dependencies.program_path(packages) if packages else []), toolchains.search_path()]
    own = {"PATH": os.pathsep.join(path), "HOME": os.path.realpath(Path.home())}
    return _FIXED | passed | own | ({"VIRTUAL_ENV": str(packages)} if packages else {})


def paths_named(variables: Mapping[str, str]) -> list[Path]:
    """What has to be readable for these variables to be of use."""
    return [Path(variables[name]) for name in (_BROWSERS, *_CERTIFICATES) if os.path.isabs(variables.get(name, ""))]
