"""A message that starts with `/name`."""

import re

from deftly.library import Catalog

# Chinese and Japanese put no space after their punctuation.
_STOPS = "\uff0c\uff1a\uff1b\u3001\u3002"
_COMMAND = re.compile(rf"/([^\s/{_STOPS}][^\s{_STOPS}]*)[{_STOPS}]?(.*)", re.DOTALL)


def slash_command(library: Catalog, message: str) -> tuple[str, str]:
    """The name and the arguments, or two empty strings. A name may hold a space or a stop, if a skill's does."""
    if not (found := _COMMAND.fullmatch(message := message.lstrip())):
        return "", ""
    fitting = [skill.name for skill in library.skills if message.startswith(skill.name, 1)]
    for name in sorted(fitting, key=len, reverse=True):
        if whole := re.fullmatch(rf"/{re.escape(name)}(?:[\s{_STOPS}]|\Z)(.*)", message, re.DOTALL):
            return name, whole[1]
    return found[1], found[2]
