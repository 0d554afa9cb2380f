"""Carrying local edits over to a new version of a skill."""

from pathlib import Path
from tempfile import TemporaryDirectory

from deftly.install.git import run_git
from deftly.install.tree import File, Tree


def merge(base: Tree, ours: Tree, theirs: Tree) -> tuple[Tree, list[str]]:
    """The merged files, and the paths at which both sides changed the same thing."""
    merged: Tree = {}
    conflicts = []
    for path in sorted(base.keys() | ours.keys() | theirs.keys()):
        old, mine, new = base.get(path), ours.get(path), theirs.get(path)
        if _same(mine, old) or _same(mine, new):
            result = new
        elif _same(new, old):
            result = mine
        elif not (old and mine and new and (result := _merge_text(old, mine, new))):
            conflicts.append(path)
            continue
        if result:
            merged[path] = result
    return merged, conflicts


def _same(one: File | None, other: File | None) -> bool:
    return (one.canonical if one else None) == (other.canonical if other else None)


def _merge_text(old: File, mine: File, new: File) -> File | None:
    if not all(file.is_text and file.kind != "link" for file in (old, mine, new)):
        return None
    with TemporaryDirectory(prefix="deftly-") as scratch:
        paths = {Path(scratch, name): file for name, file in (("mine", mine), ("old", old), ("new", new))}
        for path, file in paths.items():
            path.write_bytes(file.canonical)
        done = run_git(["merge-file", "--stdout", *map(str, paths)])
    return None if done.returncode else File(done.stdout, new.kind)
