"""What is known of a skill before it is invoked: where it is, and its first tier."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from deftly.skill.document import Document, read_document

Scope = Literal["personal", "project", "given"]


class Origin(NamedTuple):
    """A folder in which skills were found."""

    folder: str
    scope: Scope
    boundary: str = ""
    """The folder that links may not leave without trust. Empty for the user's own folders."""
    commands: bool = False
    """It holds one Markdown file per command, not one folder per skill."""
    plugin: str = ""
    plugin_root: str = ""


# A tuple, because ten thousand of these are built at every start.
class Skill(NamedTuple):
    name: str
    file: str
    origin: Origin
    description: str
    when_to_use: str = ""
    alias: str = ""
    """The header's `name`, where it differs from the folder's."""
    argument_hint: str = ""
    user_only: bool = False
    user_invocable: bool = True
    paths: tuple[str, ...] = ()
    has_evals: bool = False
    stamp: int = 0
    """Differs whenever the file, or a side file that bears on finding the skill, may have changed."""

    @property
    def path(self) -> Path:
        """The SKILL.md, or the command file."""
        return Path(self.file)

    @property
    def folder(self) -> Path:
        return Path(os.path.dirname(self.file))

    @property
    def is_command(self) -> bool:
        return self.origin.commands

    def read(self) -> Document:
        """The second tier, as it is on disk now."""
        return read_document(self.file)
