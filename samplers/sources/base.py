"""What every source of logits offers."""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from threading import Condition, Lock
from typing import Any, NamedTuple, Self

import msgspec
from cachetools import LRUCache

from samplers.data import Row, Tokens, Vocabulary
from samplers.errors import LabError
from samplers.sources.prompt import Prompt

Progress = Callable[[float, str], None]  # The share done, and what is being done.
ROW_CACHE_BYTES = 600 << 20


def no_progress(_share: float, _activity: str) -> None:
    pass


class SourceSpec(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where logits come from, and every setting that can change them. 0 leaves a number to the program."""

    location: str = "story"
    context: int = 0
    threads: int = 0
    gpu_layers: int = -1
    width: int = 0
    vocabulary: str = ""  # A GGUF or tokenizer.json, for a dump that has only ids.
    model: str = ""  # Which of a server's models to use.

    def __post_init__(self) -> None:
        limits = {"context": (0, 1 << 22), "threads": (0, 512), "gpu_layers": (-1, 9999), "width": (0, 256)}
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise LabError(f"{name} must be between {low} and {high}, not {getattr(self, name)}.")

    @property
    def is_server(self) -> bool:
        return self.location.strip().lower().startswith(("http://", "https://"))


class Context(NamedTuple):
    """What comes before a reply: its tokens and, in a dump, the row at which the reply starts."""

    tokens: Tokens
    start: int = 0


class Spelling(msgspec.Struct, frozen=True):
    """Tokens with their bytes, which outlast a connection to a server: its ids may be known only as they are met."""

    tokens: Tokens = ()
    pieces: tuple[bytes, ...] = ()

    @classmethod
    def of(cls, tokens: Tokens, vocabulary: Vocabulary) -> "Spelling":
        return cls(tokens, tuple(map(vocabulary.piece, tokens)))


class RowCache:
    """Rows within a memory budget. What it drops is computed or read again."""

    def __init__(self, budget: int = ROW_CACHE_BYTES) -> None:
        self._rows: LRUCache[Hashable, Row] = LRUCache(budget, lambda row: row.logits.nbytes * (1 + row.partial) + 8192)
        self._lock = Lock()

    def get(self, key: Hashable) -> Row | None:
        with self._lock:
            return self._rows.get(key)

    def put(self, key: Hashable, row: Row) -> Row:
        """Returns the row that is kept: a deeper one that is there already stays."""
        with self._lock:
            if (known := self._rows.get(key)) is not None and known.depth > row.depth:
                return known
            self._rows[key] = row
        return row

    def clear(self) -> None:
        with self._lock:
            self._rows.clear()


class Turns:
    """A first-come lock. Its holder can see that others wait, and make way between replies."""

    def __init__(self) -> None:
        self._queue: deque[object] = deque()
        self._changed = Condition()

    def __enter__(self) -> None:
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            self._changed.wait_for(lambda: self._queue[0] is ticket)

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._queue.popleft()
            self._changed.notify_all()

    @property
    def contested(self) -> bool:
        return len(self._queue) > 1


class Source:
    """A row is a function of the context and the reply so far, and of nothing else."""

    name: str
    spec: SourceSpec
    vocabulary: Vocabulary

    def __init__(self) -> None:
        self.rows = RowCache()

    def room(self, context: Context) -> int:
        """The longest reply that fits."""
        raise NotImplementedError

    def identity(self) -> dict[str, Any]:
        """Everything about the source that can change a result."""
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    def row(self, context: Context, reply: Tokens = (), progress: Progress = no_progress) -> Row:
        raise NotImplementedError

    def deeper(self, context: Context, reply: Tokens, row: Row) -> Row | None:
        """A row that lists more tokens than this partial one, if the source can."""
        return None

    def check_unchanged(self) -> None:
        """Raise a LabError if the file, or the model behind the address, is no longer the one that was opened."""

    def lead_in(self, context: Context) -> str:
        """The end of the prompt, for people: without a chat template's markers."""
        return re.sub(r"<\|\w+\|>|<(start|end)_of_turn>", "", self.vocabulary.decode(context.tokens[-200:]))

    def forget(self) -> None:
        """Drop everything remembered, so that it is worked out afresh."""
        self.rows.clear()

    def close(self) -> None:
        """Free what can be had again. A closed source still works: it reopens on its next use."""
        self.rows.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class LiveSource(Source):
    """A model or a server: it can continue any text."""

    engine = ""  # Set by a server, which samples for itself.
    listed = 0  # How many tokens a server lists in a row, unless asked for more.
    width = 1  # How many replies it works on at once.
    activity = ""  # What a slow step is doing, for a progress line.
    has_template = True

    def __init__(self) -> None:
        super().__init__()
        self.turns = Turns()
        self.finished: LRUCache[Hashable, Any] = LRUCache(400_000, lambda reroll: len(reroll.picks) + 50)
        self.finished_lock = Lock()
        self.stored_replies: dict[str, Any] = {}  # Finished before this source was opened, by their task's digest.

    def encode(self, prompt: Prompt) -> Context:
        raise NotImplementedError

    def advance(self, context: Context, replies: Sequence[Tokens]) -> dict[Tokens, Row]:
        """Do one step of work towards the rows after up to `width` replies, and return those now ready."""
        raise NotImplementedError

    def tokens_of(self, spelling: Spelling) -> Tokens:
        """This source's ids for tokens that it gave out earlier, perhaps before a restart."""
        return spelling.tokens

    def cached(self, context: Context, reply: Tokens) -> Row | None:
        return self.rows.get((context, reply))

    def rows_after(
        self, context: Context, replies: Sequence[Tokens], progress: Progress = no_progress
    ) -> dict[Tokens, Row]:
        found = {reply: row for reply in replies if (row := self.cached(context, reply)) is not None}
        if len(found) < len(set(replies)):
            progress(0, "Waiting for the model")
            with self.turns:
                while missing := [reply for reply in dict.fromkeys(replies) if reply not in found]:
                    progress(0, self.activity or "Reading the text")
                    found |= self.advance(context, missing[: self.width])
        return found

    def row(self, context: Context, reply: Tokens = (), progress: Progress = no_progress) -> Row:
        return self.rows_after(context, [reply], progress)[reply]

    def forget(self) -> None:
        super().forget()
        with self.finished_lock:
            self.finished.clear()
            self.stored_replies.clear()


def live(source: Source, need: str) -> LiveSource:
    """`need` completes the sentence that refuses a dump: "Openings need"."""
    if not isinstance(source, LiveSource):
        raise LabError(f"{need} a model or a server. A dump holds one recorded text, and cannot write another.")
    return source


def fingerprint(path: Path) -> str:
    """A quick identity for a large file: its size and sixteen pieces of it."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for piece in range(16):
            file.seek(size * piece // 16)
            digest.update(file.read(1 << 16))
    return digest.hexdigest()[:16]
