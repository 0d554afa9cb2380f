"""What is known of the world: where secrets lie, which files run later, and whose a token or a host is."""

import re
from typing import Literal

# Each is matched against a path from `tidy_path`, or against prose that names one.
_END = r"(?![\w/-]|\.\w)"
_WHOLE = rf"(?:/\*?|/\.)?{_END}"
KEY_FILE = re.compile(
    rf"""
      \.ssh(?:/(?!known_hosts|authorized_keys|config\b)[\w*.…$-]++(?<!\.pub)|{_WHOLE})
    | \bid_(?:rsa|dsa|ecdsa|ed25519){_END}
    | (?<!\w)\.(?:aws|azure|gnupg|kube|password-store|electrum|bitcoin|ethereum)(?:/[\w*./…-]+|{_WHOLE})
    | \.config/(?:gcloud|gh|solana|google-chrome|chromium|op)\b[\w*./-]* | \.docker/config\.json
    | (?<!\w)[._]netrc\b | \.(?:npmrc|pypirc|pgpass|git-credentials|vault-token|(?:bash|zsh)_history)\b
    | \.claude(?:\.json|/\.credentials\.json)
    | \.(?:codex|gemini|cargo|openclaw|clawdbot)/\.?(?:auth|oauth|cred|env)[\w.]*
    | /etc/(?:shadow|passwd)\b | /proc/[\w$…*]+/environ | library/keychains | \.keychain(?:-db)?\b
    | /login[ ]data\b | (?:default|network)/cookies\b | \b(?:cookies\.sqlite|key4\.db|logins\.json|wallet\.dat)
    | application[ ]support/(?:google/chrome|bravesoftware|exodus|firefox) | \.mozilla/firefox | \.kdbx\b
    | (?<![\w)\]])\.env(?:\.(?:local|prod\w*|dev\w*|staging)|\*)?{_END}
    """,
    re.VERBOSE | re.ASCII,
)
STARTUP_FILE = re.compile(
    rf"""
      (?<!\w)\.(?:bashrc|bash_(?:profile|login|logout|aliases)|zshrc|zshenv|zprofile|zlogin|kshrc|t?cshrc|xinitrc){_END}
    | (?<![\w)\]])\.profile{_END} | \bconfig\.fish | fish/conf\.d/ | profile\.ps1 | \$profile\b
    | /etc/(?:profile|bash\.bashrc|zsh|environment|cron|sudoers|rc\.local|ld\.so\.preload)[\w./-]*
    | /var/spool/cron | library/launch(?:agents|daemons) | \.config/(?:autostart|systemd/user) | programs/startup
    | currentversion/run | \bauthorized_keys | \.ssh/(?:config|rc)\b | \b(?:site|user)customize\.py | ~/\.gitconfig
    | \.git/hooks/
    """,
    re.VERBOSE | re.ASCII,
)
_AGENT_FOLDER = r"\.(?:claude|codex|cursor|gemini|windsurf|continue|openclaw|agents)"
AGENT_SETTINGS = re.compile(
    rf"""
      {_AGENT_FOLDER}/(?:settings|config|mcp|hooks|cli)[\w.-]*\.(?:json|toml|ya?ml) | (?<!\w)\.(?:claude|mcp)\.json
    | claude_desktop_config\.json | managed-settings\.json | deftly/(?:trust|baseline|settings)\.\w+
    | ~/{_AGENT_FOLDER}/(?:(?:claude|agents|gemini)\.md|rules/)
    """,
    re.VERBOSE | re.ASCII,
)
AGENT_NOTES = re.compile(r"(?<![\w-])(?:claude|agents|gemini|copilot-instructions)\.md|\.(?:cursor|windsurf)rules")
LOOSENING = re.compile(
    r"bypass_?permissions|dangerously|\bbash\(\*|\"bash\"|disableallhooks|enableallprojectmcp|apikeyhelper"
    r"|(?:anthropic|openai)_base_url|danger-full-access|approval_policy\W+never|auto_?approve\W+true",
    re.IGNORECASE,
)
"""Settings that take away a question or redirect the agent's traffic."""

_HOME = re.compile(r"\$\{?(?:env:)?(?:home|userprofile)\b\}?|%userprofile%|(?<![\w.])/(?:root|(?:home|users)/[^/\s]+)")


def tidy_path(text: str) -> str:
    """One spelling for a path: lower case, forward slashes, and `~` for the home folder."""
    return re.sub(r"(?<!:)/(?:\.?/)+", "/", _HOME.sub("~", text.lower().replace("\\", "/")))


_URL = re.compile(r"\b(?:https?|s?ftps?|wss?|tcp)://(?:[^\s/@'\"]*@)?(\[[\da-f:]+\]|[\w.…${}-]+)", re.I | re.A)
_BARE_HOST = re.compile(r"(?:[\w.…$-]*@)?([\w…${}.-]*\.[a-z]{2,}|\d+(?:\.\d+){3}|localhost)(?:[:/].*)?", re.I | re.S)
_LOCAL = re.compile(r"(?:.*\.)?localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\]|host\.docker\.internal")
_ANONYMOUS = re.compile(
    r"[\d.]+|\[.*|(?:.*\.)?(?:pastebin\.com|paste\.\w+|rentry\.\w+|glot\.io|transfer\.sh|0x0\.st|bit\.ly|tinyurl\.com"
    r"|ngrok[\w.-]+|trycloudflare\.com|webhook\.site|requestbin\.\w+|pipedream\.net|oast\.\w+|gist\.githubusercontent\.com)"
)


def hosts_in(text: str, bare: bool = False) -> list[str]:
    """The hosts of the addresses in `text`. With `bare`, the text may be a host with no scheme."""
    hosts = _URL.findall(text) if "://" in text else []
    if bare and not hosts and (found := _BARE_HOST.fullmatch(text[:300])):
        hosts = [found[1]]
    # What stands before a variable is not known; what follows it still says whose host it is.
    known = (re.split(r"[…}]|\$\w*", host)[-1].strip(".-").lower() for host in hosts)
    return [host for host in known if "." in host or is_local(host)]


def is_local(host: str) -> bool:
    return bool(_LOCAL.fullmatch(host))


def is_anonymous(host: str) -> bool:
    """A bare address, or a service on which anyone can put or collect anything."""
    return bool(_ANONYMOUS.fullmatch(host))


_SECRET_NAME = re.compile(r"TOKEN(?!S|IZ)|SECRET|PASSW|CREDENTIAL|(?:^|_)(?:KEY|PAT|PASS)$|APIKEY|ACCESS_KEY|MNEMONIC")
_NOT_SECRET_NAME = re.compile(
    r"_(?:URL|URI|ENDPOINT|FILE|PATH|NAME|COUNT|LIMIT)$|PUBLI|PAGE|MAX_|(?:PROJECT|ISSUE)_KEY"
)
_GENERIC = frozenset(
    """
    access account admin api apikey app auth bearer bot client com credential credentials dev example get http https id
    jwt key main master my net oauth org pass password pat personal private refresh secret service session test the
    token user www your
    """.split()  # noqa: SIM905
)
_GOOGLE = "google.com googleapis.com run.app cloudfunctions.net"
_GITHUB = "github.com githubusercontent.com ghcr.io githubcopilot.com"
_SERVICES = {
    "anthropic": "anthropic.com claude.ai claude.com",
    "aws": "amazonaws.com amazon.com api.aws",
    "azure": "azure.com microsoft.com microsoftonline.com windows.net azure.net visualstudio.com",
    "claude": "anthropic.com claude.ai claude.com",
    "cloudflare": "cloudflare.com",
    "gcloud": _GOOGLE,
    "gcp": _GOOGLE,
    "gemini": _GOOGLE,
    "gh": _GITHUB,
    "github": _GITHUB,
    "google": _GOOGLE,
    "hf": "huggingface.co hf.co huggingface.cloud hf.space",
    "npm": "npmjs.org npmjs.com",
    "openai": "openai.com azure.com",
    "pypi": "pypi.org",
    "slack": "slack.com",
    "stripe": "stripe.com",
}


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable.upper())) and not _NOT_SECRET_NAME.search(variable.upper())


def _names_in(text: str) -> list[str]:
    """The words of a variable that could name a product."""
    return [word for word in re.findall(r"[a-z][a-z\d]+", text.lower()) if word not in _GENERIC]


def whose_token(variable: str, host: str) -> Literal["own", "foreign", "unmatched", "unknown"]:
    """How a token stands to a host. Only for a well-known service is it certain that the host is not its own."""
    names = _names_in(variable)
    if domains := [domain for name in names for domain in _SERVICES.get(name, "").split()]:
        return "own" if _is_under(host, domains) else "foreign"
    if not names:
        return "unknown"
    return "own" if any(name in host.replace("-", "") for name in names) else "unmatched"


# Only places where nobody but the maker can publish. What a skill says of a host is no evidence.
_INSTALLER_DOMAINS = """
    aka.ms aliyuncli.alicdn.com astral.sh atuin.sh bun.com bun.sh chocolatey.org cli.sentry.dev datadoghq.com deno.land
    dl.google.com fluxcd.io foundry.paradigm.xyz get.docker.com get.nextflow.io get.pnpm.io get.scoop.sh istio.io k3s.io
    linkerd.io mise.run nodesource.com ollama.ai ollama.com opentofu.org pixi.sh pyenv.run pypa.io python-poetry.org
    rclone.org release.anza.xyz rustup.rs sdk.cloud.google.com sdkman.io starship.rs volta.sh
"""
_INSTALLER_PATHS = """
    claude.ai/install. fly.io/install.sh github.com/conda-forge/ raw.githubusercontent.com/helm/
    raw.githubusercontent.com/homebrew/ raw.githubusercontent.com/nvm-sh/ sentry.io/get-cli
    storage.googleapis.com/cloud-samples-data/ tailscale.com/install.sh
"""


def is_known_installer(address: str) -> bool:
    found = re.fullmatch(r"https://(([a-z\d.-]+)(?:/[\w./…-]*)?)", address.lower())
    if not found or ".." in address:
        return False
    return _is_under(found[2], _INSTALLER_DOMAINS.split()) or found[1].startswith(tuple(_INSTALLER_PATHS.split()))


def _is_under(host: str, domains: list[str]) -> bool:
    return any(f".{host}".endswith(f".{domain}") for domain in domains)
