"""The library that trigger trials run among, and its packed form for workers that share no disk."""

import json
import pickle
import tempfile
import threading
import zlib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

from deftly.conversation import Conversation, Message
from deftly.conversation.invocation import check_access
from deftly.diagnostics import BadFile
from deftly.evals.store import key_of
from deftly.files import read_bytes
from deftly.library import DEFAULT_WINDOW, Catalog
from deftly.skill import Skill
from deftly.skill.triggers import own_prompts

_lock = threading.Lock()


class Stage:
    """`skill` under its real name among the others.

    Its own requests are out of the search index. So are those of `neighbours`, and of any skill that has one of
    `queries` among its own.
    """

    def __init__(
        self,
        library: Catalog,
        skill: Skill,
        context_window: int = DEFAULT_WINDOW,
        neighbours: Sequence[Skill] = (),
        queries: Collection[str] = (),
    ) -> None:
        # The queries are taken to come when the skill applies, so `paths` does not hold it back.
        skill = skill._replace(paths=())
        tested = set(queries)
        others = (other for other in library.skills if tested and other.has_evals and other.name != skill.name)
        sharing = [other for other in others if not tested.isdisjoint(map(str.strip, own_prompts(other.folder)))]
        self.held_out = [skill, *neighbours, *sharing]
        self.library = library.under_test(*self.held_out)
        self.skill, self.context_window, self.neighbours, self._queries = skill, context_window, neighbours, queries
        self._scratch: dict[object, tempfile.TemporaryDirectory[str]] = {}
        self._openings: dict[str, tuple[Message, ...]] = {}

    def described_as(self, description: str) -> "Stage":
        skill = self.skill._replace(description=description, stamp=zlib.crc32(description.encode(errors="replace")))
        return Stage(self.library, skill, self.context_window, self.neighbours, self._queries)

    def conversation(self) -> Conversation:
        return Conversation(self.library, context_window=self.context_window, record_use=False)

    def opening(self, query: str) -> tuple[Message, ...]:
        """The listing and the matches, as a user who typed `query` would get them."""
        if query not in self._openings:
            self._openings[query] = tuple(self.conversation().user_turn(query))
        return self._openings[query]

    def describes(self, name: str, query: str) -> bool:
        """Whether a skill's description reaches the model with `query`."""
        return any(name in message.skills for message in self.opening(query))

    def loadable(self, name: str) -> Skill:
        """The skill that the model means by `name`. Raises `Refusal` if it could not load it."""
        skill = self.library.get(name, for_model=True)
        check_access(self.library, skill, skill.read(), "model", ())
        return skill

    def scratch(self, fill: Callable[["Stage", Path], None]) -> Path:
        """A folder that is filled once, and lasts as long as the stage."""
        with _lock:
            if fill not in self._scratch:
                folder = tempfile.TemporaryDirectory(prefix="deftly-stage-", ignore_cleanup_errors=True)
                fill(self, Path(folder.name))
                self._scratch[fill] = folder
        return Path(self._scratch[fill].name)

    @cached_property
    def digest(self) -> str:
        """Of the first tier, so that editing a body or a script leaves the stored trials good."""
        lines = self.library.lines
        offered = [(lines.described(skill), lines.visibility(skill)) for skill in self.library.offered()]
        return key_of(offered, lines.budget(self.context_window))


class PackedStage:
    """What search reads of each skill, and no other file."""

    def __init__(self, stage: Stage) -> None:
        library = stage.library
        sources = [
            (skill, _source(skill), own_prompts(skill.folder) if skill.has_evals else []) for skill in library.skills
        ]
        self._skills = zlib.compress(pickle.dumps(sources), 1)
        self._settings, self._window = library.settings, stage.context_window
        self._under_test = [skill.name for skill in stage.held_out]

    def unpacked(self) -> Stage:
        with _lock:
            # Kept outside this object, which Dask may copy to another worker at any time.
            if self not in _unpacked:
                folder = tempfile.TemporaryDirectory(prefix="deftly-stage-")
                _unpacked[self] = self._unpack(Path(folder.name)), folder
            return _unpacked[self][0]

    def _unpack(self, top: Path) -> Stage:
        skills = {}
        for number, (skill, source, prompts) in enumerate(pickle.loads(zlib.decompress(self._skills))):
            file = top / str(number) / "SKILL.md"
            (file.parent / "evals" if prompts else file.parent).mkdir(parents=True)
            file.write_bytes(source)
            if prompts:
                (file.parent / "evals/triggers.json").write_text(json.dumps({"should_trigger": prompts}))
            skills[skill.name] = skill._replace(file=str(file))
        library = Catalog([], project=top, settings=self._settings).under_test(beside=list(skills.values()))
        skill, *neighbours = map(skills.__getitem__, self._under_test)
        return Stage(library, skill, self._window, neighbours)


_unpacked: "WeakKeyDictionary[PackedStage, tuple[Stage, tempfile.TemporaryDirectory[str]]]" = WeakKeyDictionary()


def _source(skill: Skill) -> bytes:
    with suppress(BadFile):  # Discovery reports a file that has gone bad.
        return read_bytes(skill.file)
    return b""
