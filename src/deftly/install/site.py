"""Where skills are installed: in a project, or for the user."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from deftly.diagnostics import Refusal
from deftly.files import StrPath, claude_folder, is_within, state_folder
from deftly.library.origins import find_root

LOCK_NAME = "deftly.lock"


class Site(NamedTuple):
    base: Path
    lock: Path
    links: Path
    """Where Claude Code looks."""
    personal: bool

    @classmethod
    def for_user(cls) -> "Site":
        return cls(Path.home(), Path.home() / ".agents" / LOCK_NAME, claude_folder() / "skills", personal=True)

    @classmethod
    def for_project(cls, folder: StrPath = ".") -> "Site":
        """The git repository around `folder`, or else the folder. In the home folder, that is the user's site."""
        here, home = Path(os.path.realpath(folder)), Path(os.path.realpath(Path.home()))
        if here == home:
            return cls.for_user()
        root = here if (top := find_root(here)) == home else top  # A repository of dotfiles is not a project.
        site = cls(root, root / LOCK_NAME, root / ".claude/skills", personal=False)
        for path in (site.lock, site.skills.parent, site.skills, site.links):
            if not is_within(path, root):
                raise Refusal(f"{path} links out of the project, so nothing is written there. Remove the link.")
        return site

    @property
    def skills(self) -> Path:
        return self.base / ".agents/skills"

    @property
    def staging(self) -> Path:
        """On the same file system as the skills, so that a folder moves in with one rename."""
        return self.base / ".agents/.deftly-staging"

    @property
    def journal(self) -> Path:
        """Kept with the user's state, where no cloned repository can plant one."""
        return state_folder() / "installs" / f"{hashlib.sha256(os.fsencode(self.lock)).hexdigest()[:16]}.json"
