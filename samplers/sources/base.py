"""What every source of logits offers."""

import hashlib
import math
import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from threading import Lock
from typing import Any, Self

import msgspec
from cachetools import LRUCache

from samplers.data import Head, Row, Tokens, Vocabulary
from samplers.errors import LabError
from samplers.sources.prefix import Context, Demand, Prefix
from samplers.sources.prompt import Prompt
from samplers.sources.row_cache import HEAD_CACHE_BYTES, RowCache
from samplers.sources.spec import SourceSpec
from samplers.sources.turns import Turns
from samplers.words import listed

Progress = Callable[[float, str], None]  # The share done, and what is being done.
MOST_MARKS = 300_000


def no_progress(_share: float, _activity: str) -> None:
    pass


class Spelling(msgspec.Struct, frozen=True):
    """Tokens with their bytes, which outlast a connection to a server: its ids may be known only as they are met."""

    tokens: Tokens = ()
    pieces: tuple[bytes, ...] = ()

    @classmethod
    def of(cls, tokens: Tokens, vocabulary: Vocabulary) -> "Spelling":
        return cls(tokens, tuple(map(vocabulary.piece, tokens)))


class Source:
    """A row is a function of the context and the reply so far, and of nothing else."""

    name: str
    spec: SourceSpec
    vocabulary: Vocabulary

    def __init__(self) -> None:
        self.rows = RowCache[Row]()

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
    width = 1  # A server's requests at once; for a model, the size of batch whose arithmetic it uses.
    at_once = 1  # How many demands it takes at a time.
    full_step = math.inf  # With this many demands, more would not make a step more worthwhile.
    context_size = 0  # The longest prompt and reply together, where that is known.
    activity = ""  # What a slow step is doing, for a progress line.
    has_template = True
    thinks = False  # Whether its chat template is known to be a thinking model's.

    def __init__(self) -> None:
        super().__init__()
        self.turns, self.heads = Turns(), RowCache[Head](HEAD_CACHE_BYTES)
        self._marks: LRUCache[Hashable, tuple[int, dict[bytes, Any]]] = LRUCache(MOST_MARKS, itemgetter(0))
        self.finished: LRUCache[Hashable, Any] = LRUCache(400_000, lambda reroll: len(reroll.picks) + 50)
        self.finished_lock = Lock()
        self.stored_replies: dict[str, Any] = {}  # Finished before this source was opened, by their request's digest.

    def context_of(self, prompt: Prompt) -> Context:
        """However long it is."""
        raise NotImplementedError

    def fitting(self, prompt: Prompt) -> Prompt:
        """If the prompt allows it, without as many old turns as leave room for the reply, or half the context."""
        ways = prompt.ways_to_shorten() if prompt.drop_turns and self.context_size and self.has_template else []
        longest = self.context_size - min(prompt.max_tokens, self.context_size // 2)
        if not ways or len(self.context_of(prompt).tokens) <= longest:
            return prompt
        first = bisect_left(ways, True, key=lambda turns: len(self.context_of(prompt.without(turns)).tokens) <= longest)
        return prompt.without(ways[min(first, len(ways) - 1)])

    def encode(self, prompt: Prompt) -> Context:
        context = self.context_of(fitting := self.fitting(prompt))
        if 0 < self.context_size <= (length := len(context.tokens)):
            shortest = self.context_of(self.fitting(msgspec.structs.replace(prompt, drop_turns=True)))
            dropping = ["have its oldest turns dropped (--drop-turns)"] * (len(shortest.tokens) < self.context_size)
            raise LabError(
                f"{'The' if fitting is prompt else 'Even without its older turns, the'} prompt is {length:,} tokens, "
                f"and the context holds {self.context_size:,}. "
                f"You can {listed(['shorten it', *dropping, *self.ways_to_hold(length)], 'or')}."
            )
        return context

    def prompt_end(self, context: Context) -> str:
        """The last of what the model reads, with its template's markers, as far as that is known."""
        return self.vocabulary.decode(context.tokens[-8:])

    def ways_to_hold(self, tokens: int) -> list[str]:
        """How to get a context for that many, to follow "You can"."""
        return ["start the server with a larger context"]

    def begin(self, demands: Sequence[Demand]) -> None:
        """Start a step of work towards up to `at_once` demands. Only the holder of the turn may."""
        raise NotImplementedError

    def finish(self) -> list[bytes]:
        """Wait for that step. Its rows are then in the caches; returns the keys of the demands that they serve."""
        raise NotImplementedError

    def tokens_of(self, spelling: Spelling) -> Tokens:
        """This source's ids for tokens that it gave out earlier, perhaps before a restart."""
        return spelling.tokens

    def marks(self, writer: Hashable, count: int) -> dict[bytes, Any]:
        """Where one sampler keeps its state after each prefix, for about `count` prefixes."""
        with self.finished_lock:
            return self._marks.setdefault(writer, (min(count + 50, MOST_MARKS), {}))[1]

    def cached(self, context: Context, reply: Tokens) -> Row | None:
        return self.rows.get(Prefix(context, reply).key)

    def fetch(self, demands: Sequence[Demand], progress: Progress = no_progress) -> None:
        """Work until at least one of the demands has its first row."""
        progress(0, "Waiting for the model")
        with self.turns:
            self._serve(demands, progress)

    def _serve(self, demands: Sequence[Demand], progress: Progress) -> None:
        while True:
            self.begin(demands)
            if self.finish():
                return
            progress(0, self.activity or "Reading the text")

    def rows_at(self, prefixes: Sequence[Prefix], progress: Progress = no_progress) -> list[Row]:
        found = {prefix.key: self.rows.get(prefix.key) for prefix in prefixes}
        if missing := list({prefix.key: prefix for prefix in prefixes if found[prefix.key] is None}.values()):
            progress(0, "Waiting for the model")
            with self.turns:
                while missing:
                    batch = missing[: int(min(self.at_once, self.full_step))]
                    self._serve([Demand(prefix, prefix.length, True) for prefix in batch], progress)
                    found |= {prefix.key: self.rows.get(prefix.key) for prefix in batch}
                    missing = [prefix for prefix in missing if found[prefix.key] is None]
                    progress(1 - len(missing) / len(found), "Reading the text")
        return [row for prefix in prefixes if (row := found[prefix.key])]

    def rows_along(self, text: Prefix, progress: Progress = no_progress) -> Iterator[Row]:
        """The row before each of a reply's tokens, and the one after the last."""
        prefix = text.with_reply(())

        def report(_: float, activity: str) -> None:
            progress(prefix.length / (text.length + 1), activity)

        for token in (*text.span(), 0):
            while (row := self.rows.get(prefix.key)) is None:
                self.fetch([Demand(text, prefix.length, True)], report)
            yield row
            prefix = prefix.then(token)

    def row(self, context: Context, reply: Tokens = (), progress: Progress = no_progress) -> Row:
        return self.rows_at([Prefix(context, reply)], progress)[0]

    def forget(self) -> None:
        super().forget()
        self.heads.clear()
        with self.finished_lock:
            self._marks.clear()
            self.finished.clear()
            self.stored_replies.clear()


def is_for_thinking(chat_template: object) -> bool:
    return re.search(r"(?i)think|<\|channel", str(chat_template)) is not None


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
