"""Whether a command may run, and how far it reaches when it does."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deftly.shell.permissions import Decision, Permissions
    from deftly.shell.process import Outcome
    from deftly.shell.runner import Shell

__all__ = ["Decision", "Outcome", "Permissions", "Shell"]

_MODULES = {"Decision": "permissions", "Permissions": "permissions", "Outcome": "process", "Shell": "runner"}


def __getattr__(name: str) -> Any:
    """Late, so that the linter can use the parser without loading the means to run anything."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
