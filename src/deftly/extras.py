"""The optional dependencies, and the command that installs one that is missing."""

import os
import sys
from importlib.util import find_spec

from deftly.diagnostics import DeftlyError
from deftly.files import read_text


class MissingExtra(DeftlyError, ImportError):
    pass


def require_extra(extra: str, *modules: str) -> None:
    """Fail with the command that installs an extra, unless all of its `modules` can be imported."""
    if not all(map(find_spec, modules)):
        raise MissingExtra(f'This needs the "{extra}" extra. Install it with:\n  {_install_command(extra)}')


def _install_command(extra: str) -> str:
    """It names the place that this copy came from, because a registry's `deftly` may be someone else's."""
    import json
    import tomllib
    from importlib.metadata import distribution

    extras = {extra}
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    if os.path.exists(receipt := os.path.join(sys.prefix, "uv-receipt.toml")):
        # uv rebuilds a tool's environment from what it is given, so the extras that are there must be named again.
        extras.update(tomllib.loads(read_text(receipt))["tool"]["requirements"][0].get("extras", ()))
        installer = "uv tool install --force"
    else:
        installer = f"{python} -m pip install" if find_spec("pip") else f"uv pip install -p {python}"
    wanted = f"[{','.join(sorted(extras))}]"
    source = json.loads(distribution("deftly").read_text("direct_url.json") or "{}")
    url = source.get("url")
    if git := source.get("vcs_info"):
        url = f"git+{url}@{git['requested_revision']}" if "requested_revision" in git else f"git+{url}"
    if source.get("dir_info", {}).get("editable"):
        installer += " -e"
    return f'{installer} "deftly{wanted} @ {url}"' if url else f'{installer} ".{wanted}"'
