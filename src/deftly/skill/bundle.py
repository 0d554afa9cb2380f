"""The third tier: the files that come with a skill."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path


def bundled_files(
    folder: Path, keep: Callable[[str], bool] = bool, on_error: Callable[[OSError], None] | None = None
) -> Iterator[Path]:
    """Everything under `folder` but folders and git's own data, in a fixed order. `keep` judges each name.

    A link is given as itself and never entered, so the walk ends and stays inside.
    """
    for parent, folders, files in os.walk(folder, onerror=on_error):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        folders[:] = sorted(name for name in folders if name != ".git" and keep(name))
        yield from (Path(parent, name) for name in sorted(files + links) if keep(name))
