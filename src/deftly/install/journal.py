"""Changing a site all or nothing.

New folders are staged first, which changes nothing. Writing the journal is the moment of decision: from then on the
change is finished by this process or, if it is killed, by a watcher, or failing that by the next command.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from deftly.diagnostics import DeftlyError, Diagnostic
from deftly.files import read_json, state_folder, write_atomically
from deftly.install.site import Site
from deftly.install.tree import content_hash, read_tree
from deftly.library import trust

FORMAT_VERSION = 1

Report = Callable[[Diagnostic], None]

# It loads deftly only if its parent dies first, so that it costs an ordinary install next to nothing.
_WATCHER = "import sys; sys.stdin.read(); from deftly.install.journal import finish_for; finish_for(sys.argv[1])"


class Step(NamedTuple):
    name: str
    action: str
    """`place` the staged folder, `remove` the installed one, or only `link` it."""
    pinned: str | None
    """The hash that the lock now has for it."""
    digest: str | None
    """The trust to record; None leaves the record alone."""


@contextmanager
def exclusive(site: Site, report: Report) -> Iterator[None]:
    """Hold a site against other deftly processes, having finished whatever a killed one left."""
    site.journal.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        mutex = FileLock(site.journal.with_suffix(".lock"))
        try:
            held.enter_context(mutex.acquire(timeout=1))
        except Timeout:
            report(Diagnostic("waiting", "info", str(site.lock), 1, "Waiting for another deftly to finish here."))
            held.enter_context(mutex.acquire())
        _finish(site, report)
        try:
            yield
        finally:
            if not site.journal.exists():
                _clear_staging(site)


def commit(site: Site, lock: str | None, steps: Sequence[Step], report: Report) -> None:
    """`lock` is the lock file's new text, if it changes."""
    record = {"version": FORMAT_VERSION, "site": [*map(str, site[:3]), site.personal], "lock": lock, "steps": steps}
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-P", "-c", _WATCHER, str(site.journal)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as watcher:
        try:
            record["lock_before"] = _lock_now(site)
            write_atomically(site.journal, json.dumps(record).encode(), mode=0o600)
            _finish(site, report)
        except KeyboardInterrupt:
            _finish(site, report)
            raise
        finally:
            watcher.kill()


def placed(site: Site) -> dict[str, str | None]:
    """The pin that each skill last had on this machine: after a `git pull`, it tells an old copy from an edited one."""
    with suppress(DeftlyError, KeyError, TypeError):  # Without it, every difference counts as an edit.
        return dict(read_json(_receipt(site))["placed"])
    return {}


def finish_for(journal: str) -> None:
    if os.path.exists(journal):
        base, lock, links, personal = read_json(journal)["site"]
        with exclusive(Site(Path(base), Path(lock), Path(links), personal), lambda _: None):
            pass


def _finish(site: Site, report: Report) -> None:
    """Every step can be repeated, so this may be cut short and run again any number of times."""
    if site.journal.exists():
        record = read_json(site.journal)
        if record["version"] != FORMAT_VERSION:
            raise DeftlyError(f"A newer deftly left {site.journal} unfinished. Run this again with that version.")
        steps = [Step(*step) for step in record["steps"]]
        # Trust comes first, so that no installed skill is ever taken for one of the user's own.
        subjects = {step: trust.Subject(os.path.join(os.path.realpath(site.skills), step.name)) for step in steps}
        trust.grant({subjects[step]: step.digest for step in steps if step.digest is not None})
        # If someone has changed the lock since a kill, theirs is the newer.
        if record["lock"] is not None and _lock_now(site) == record["lock_before"]:
            write_atomically(site.lock, record["lock"].encode())
        for step in steps:
            _move(site, step)
        pins = placed(site)
        for step in steps:
            _link(site, step, report)
            _keep_if_edited(site.staging / "old" / step.name, (pins.get(step.name), step.pinned), report)
        trust.forget(subjects[step] for step in steps if step.action == "remove")
        pins |= {step.name: step.pinned for step in steps}
        write_atomically(_receipt(site), json.dumps({"version": FORMAT_VERSION, "placed": pins}).encode())
        site.journal.unlink()
    _clear_staging(site)


def _receipt(site: Site) -> Path:
    return site.journal.with_suffix(".placed")


def _lock_now(site: Site) -> str | None:
    return hashlib.sha256(site.lock.read_bytes()).hexdigest() if site.lock.exists() else None


def _move(site: Site, step: Step) -> None:
    installed, new, old = site.skills / step.name, site.staging / "new" / step.name, site.staging / "old" / step.name
    arriving = step.action == "place" and new.exists()
    if (arriving or step.action == "remove") and os.path.lexists(installed) and not os.path.lexists(old):
        old.parent.mkdir(parents=True, exist_ok=True)
        installed.rename(old)
    if arriving:
        site.skills.mkdir(exist_ok=True)
        new.rename(installed)


def _link(site: Site, step: Step, report: Report) -> None:
    link, installed = site.links / step.name, site.skills / step.name
    leads_there = os.path.realpath(link) == os.path.realpath(installed)
    if step.action == "remove":
        if leads_there and link.is_symlink():
            link.unlink()
    elif not leads_there:
        try:
            site.links.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(os.path.realpath(installed), os.path.realpath(site.links)), True)
        except OSError as error:
            remedy = "Move that away" if os.path.lexists(link) else "Allow links here (on Windows, Developer Mode)"
            message = f"Claude Code will not see {step.name}: {error.strerror}. {remedy}, then run `deftly sync`."
            report(Diagnostic("not-linked", "warning", str(link), 1, message))


def _keep_if_edited(old: Path, fetchable: Sequence[str | None], report: Report) -> None:
    """A displaced folder is deleted only if a source is known to have given exactly that."""
    if not os.path.lexists(old) or old.is_symlink():
        return
    with suppress(DeftlyError):
        if not (old / ".git").exists() and content_hash(read_tree(old)) in fetchable:
            return
    kept = state_folder() / "kept" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}" / old.name
    kept.parent.mkdir(parents=True)
    shutil.move(old, kept)
    report(Diagnostic("edits-kept", "info", str(kept), 1, f"Your copy of {old.name} is kept here."))


def _clear_staging(site: Site) -> None:
    if site.staging.is_symlink():
        site.staging.unlink()
    shutil.rmtree(site.staging, ignore_errors=True)
    with suppress(OSError):
        site.staging.parent.rmdir()  # Only if staging made it and nothing came of that.
