"""Decides what to decode next, so that each distinct prefix is decoded once.

A row must depend on its own tokens alone. So a prompt is always read by itself, in whole chunks from its start, and
the tokens of a reply are decoded only in the shapes of batch that the cache allows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from samplers.errors import LabError
from samplers.sources.prefix import Demand
from samplers.sources.worker.cache import Cache, CacheFullError, Logits, RepackedError, Text
from samplers.sources.worker.decoder import CHUNK

WORTH_A_RUN = 4  # Known tokens. Fewer are decoded one a step, beside other texts.


class Reached(NamedTuple):
    demand: int
    length: int  # Of the reply before the row.
    logits: Logits


def _common(first: Sequence[int], second: Sequence[int]) -> int:
    count = min(len(first), len(second))
    differs = np.asarray(first[:count]) != np.asarray(second[:count])
    return int(differs.argmax()) if differs.any() else count


class Scheduler:
    def __init__(self, cache: Cache) -> None:
        self.cache, self.activity = cache, ""
        self._clock, self.admitted = 0, cache.at_once  # Fewer are admitted while memory is short.
        self._latest: dict[bytes, Logits] = {}  # Still in llama.cpp's buffer.

    def advance(self, demands: Sequence[Demand]) -> list[Reached]:
        """Decodes one batch, and returns the rows that it reached."""
        if ready := [
            Reached(at, since, self._latest[prefix.key])
            for at, (prefix, since, _) in enumerate(demands)
            if prefix.key in self._latest and since == prefix.length
        ]:
            return ready
        self._latest, self._clock, self.activity = {}, self._clock + 1, ""
        if len(demands) < self.admitted:
            self.admitted = self.cache.at_once
        while True:
            try:
                reached = self._decode(demands[: self.admitted])
            except RepackedError:
                continue
            except CacheFullError as error:
                if (count := len(self.cache.in_hand)) <= 1:
                    raise LabError(str(error)) from None
                self.admitted = count * 3 // 4  # The others wait, and catch up later if they have been dropped.
                continue
            except Exception:
                self.cache.clear()  # It may be in any state.
                raise
            self._latest = {
                demands[at].prefix.key: logits for at, length, logits in reached if length == demands[at].prefix.length
            }
            return reached

    def forget(self) -> None:
        self._latest = {}
        self.cache.clear()

    def _decode(self, demands: Sequence[Demand]) -> list[Reached]:
        cache, texts = self.cache, self._going_on(demands)
        cache.in_hand = in_hand = set(texts.values())
        for at, demand in enumerate(demands):
            if at not in texts:
                in_hand.add(texts.setdefault(at, self._start(demand)))
            text = texts[at]
            text.used = self._clock
            # Catching up comes first, since later demands may be able to go on from this text.
            if (written := text.written) < 0:
                return [Reached(at, 0, row) for row in self._read(text) if not demand.since]
            known = demand.prefix.length - written
            if known >= WORTH_A_RUN and (rows := cache.run(text, known, demand.since)) is not None:
                self.activity = f"Reading the text: {text.written:,} of {demand.prefix.length:,} tokens"
                lengths = range(text.written - len(rows) + 1, text.written + 1)
                return [Reached(at, n, row) for n, row in zip(lengths, rows, strict=True) if n >= demand.since]
        rows_after = cache.step([texts[at] for at in range(len(demands))])
        return [
            Reached(at, written, rows_after[text])
            for at, demand in enumerate(demands)
            if (text := texts[at]) in rows_after and (written := text.written) >= demand.since
        ]

    def _going_on(self, demands: Sequence[Demand]) -> dict[int, Text]:
        """The usual case, found at once: a text that was on its way to this prefix, or to all but its last token."""
        aiming = {text.prefix.key: text for text in self.cache.texts if not text.is_checkpoint}
        texts = {}
        for at, (prefix, since, _) in enumerate(demands):
            for key in (prefix.key, prefix.parent_key):
                if key in aiming and aiming[key].written < since:
                    text = texts[at] = aiming.pop(key)
                    text.is_repeat &= key == prefix.key
                    text.prefix = prefix
                    break
        return texts

    def _start(self, demand: Demand) -> Text:
        prefix, cache = demand.prefix, self.cache
        prompt = len(prefix.context.tokens)
        shared_by_root: dict[bytes, int] = {prefix.root: prompt}

        def held(text: Text) -> int:
            """How many of the prefix's tokens this text holds, decoded as they would be for the prefix."""
            other = text.prefix
            if other.root == prefix.root and text.written >= 0:
                return prompt + _common(other.span(0, text.written), prefix.span())
            if other.root not in shared_by_root:
                shared_by_root[other.root] = _common(other.context.tokens, prefix.context.tokens)
            return min(shared_by_root[other.root], text.length, prompt - 1) // CHUNK * CHUNK

        def usable(count: int) -> int:
            """A row comes from decoding the token before it, so that token cannot be skipped."""
            count = min(count, prompt + demand.since - 1)
            return count if count >= prompt else count // CHUNK * CHUNK

        holding = {text: held(text) for text in cache.texts}
        offers = [(usable(count), text) for text, count in holding.items()]
        length, donor = max(
            ((length, text) for length, text in offers if length and cache.can_resume(text, length)),
            key=lambda offer: (offer[0], offer[1] not in cache.in_hand, -offer[1].length),
            default=(0, None),
        )
        if donor and donor.length == length and not donor.is_checkpoint and donor not in cache.in_hand:
            donor.prefix, donor.is_repeat = prefix, False
            return donor
        is_repeat = donor is not None and holding[donor] == prompt + prefix.length and not donor.is_repeat
        if donor:
            donor.used = self._clock
        text = cache.branch(donor, length, prefix)
        text.is_repeat = is_repeat
        return text

    def _read(self, text: Text) -> Logits:
        total = len(text.prefix.context.tokens)
        self.cache.reserve(text, total - text.length)
        rows = self.cache.read(text, min(CHUNK, total - text.length))
        if total - text.length <= CHUNK:  # At the prompt's end, and at the last whole chunk, before its last turn.
            self.cache.checkpoint(text)
        if text.length < total:
            self.activity = f"Reading the prompt: {text.length:,} of {total:,} tokens"
        return rows
