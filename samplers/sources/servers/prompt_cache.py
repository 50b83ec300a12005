"""Sparing llama-server a second reading of a long prompt."""

from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from samplers.errors import LabError
from samplers.sources.servers.server import Body

CHUNK = 512  # llama-server's default --ubatch-size. Logits depend on where a prompt is cut into chunks.
MOST_MISSES = 2  # One can be another client's doing. A second, straight after an uncached reading, is the server's way.
ANY_SLOT = -1
Chunks = Generator[Body, None, None]
Read = Callable[[list[int], int], Body]  # Has a slot read some tokens into its cache, and returns the answer.


@dataclass
class _Reading:
    """What a prompt gave without the cache."""

    prompt: list[int]
    odds: list[Body] = field(default_factory=list)
    misses: int = 0


def _first_odds(chunk: Body) -> list[Body]:
    """Empty if the reply's first token was held back."""
    entries = chunk.get("completion_probabilities") if chunk.get("tokens_predicted") == 1 else None
    return entries[0]["top_logprobs"] if entries else []


def _other_than(token: int) -> int:
    return 0 if token else 1


class ExactCache:
    """For seeds that must repeat: reuses all but a prompt's last chunk, which gives the very logits of no cache.

    Nothing says how a server cuts prompts or who last filled its cache, so each use is checked against the odds.
    """

    def __init__(self, read: Read, stream: Callable[[Body], Chunks]) -> None:
        self._read, self._stream, self._last = read, stream, _Reading([])

    def stream(self, body: Body) -> Chunks:
        prompt, last = body["prompt"], self._last
        if last.prompt != prompt:
            last = self._last = _Reading(prompt)
        if not body["cache_prompt"] and len(prompt) > CHUNK and last.odds and last.misses < MOST_MISSES:
            kept = (len(prompt) - 1) // CHUNK * CHUNK
            rewound = self._read([*prompt[:kept], _other_than(prompt[kept])], ANY_SLOT)
            # A second try names the slot too, or it could share a batch with the first, which changes logits.
            body = body | {"id_slot": rewound.get("id_slot", ANY_SLOT)}
            with closing(self._stream(body | {"cache_prompt": True})) as chunks:
                first = next(chunks, {})
                if (odds := _first_odds(first)) == last.odds:
                    last.misses = 0
                    yield first
                    yield from chunks
                    return
                last.misses += bool(odds)
        with closing(self._stream(body)) as chunks:
            for chunk in chunks:
                last.odds = _first_odds(chunk) or last.odds
                yield chunk


class SharedCache:
    """For replies that are written at once: copies a prompt between slots, through the server's store of idle ones."""

    def __init__(self, read: Read, slots: int) -> None:
        self._read, self._slots = read, slots
        self._shared: tuple[list[int], int] = ([], 0)  # The last prompt, and how many slots were given it.

    def share(self, prompt: list[int], readers: int) -> None:
        readers, (earlier, holders) = min(readers, self._slots), self._shared
        start = prompt[:-CHUNK]  # Less than a chunk is not worth the requests.
        if readers < 2 or not start or (readers <= holders and start == earlier[: len(start)]):
            return
        with suppress(LabError):  # The replies do not need this, and will report a server that is failing.
            first = self._read(prompt, ANY_SLOT).get("id_slot")
            for slot in [slot for slot in range(self._slots) if slot != first][: readers - 1]:
                # Any request stores the idle slots, and a slot that holds something else looks in the store.
                self._read([_other_than(prompt[0])], slot)
                if not (self._read(prompt, slot).get("timings") or {}).get("cache_n"):
                    break  # It has no store.
            self._shared = (prompt, readers)
