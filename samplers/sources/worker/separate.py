"""A cache for each sequence, and one shape of batch: a token for every sequence, whether it is in use or not.

This is for width 1, which is llama-server's own arithmetic, and for builds on which a shared cache changes the bits.
"""

from collections.abc import Sequence
from dataclasses import replace

from samplers.sources.memory_plan import MemoryPlan
from samplers.sources.prefix import Prefix
from samplers.sources.worker.cache import PADDING, Cache, CacheFullError, Logits, RepackedError, Text
from samplers.sources.worker.decoder import Layout, State
from samplers.sources.worker.llama import Llama
from samplers.sources.worker.shapes import STEP_SIZES, Shapes

SAVED = -1  # The id of a text that is held outside the cache.


class SeparateCache(Cache):
    def __init__(self, llama: Llama, plan: MemoryPlan, layout: Layout) -> None:
        super().__init__(llama, plan, layout)
        self.at_once = layout.sequences
        self._saved: State | None = None
        probed = min(self.at_once, max(STEP_SIZES))
        steady = Shapes(llama, probed, probed).steady_size if llama.has_experts else probed
        self._step_size = self.at_once if steady == probed else steady

    def reserve(self, text: Text, count: int) -> None:
        if (tokens := text.length + count) > self.decoder.cells:
            if tokens > self.plan.most_cells:
                raise CacheFullError(self.plan.refusal(tokens))
            if self.llama.window:  # Its cells cannot be put back as they lay. Doubling keeps the rereading short.
                self._repack(min(2 * tokens if text.written >= 0 else tokens, self.plan.longest), keeps=False)
            else:
                self._repack(tokens)
            raise RepackedError

    def _drop(self, text: Text) -> None:
        self.decoder.trim(text.id)
        self.texts.remove(text)

    def branch(self, donor: Text | None, length: int, prefix: Prefix) -> Text:
        idle = [text for text in self.texts if text.id != SAVED and text not in self.in_hand]
        free = set(range(self.at_once)) - {text.id for text in self.texts}
        if donor in idle:  # Going back in place costs less than a copy.
            self.decoder.trim(donor.id, length)
            donor.prefix, donor.length = prefix, length
            return donor
        if not free:
            self._drop(oldest := min(idle, key=lambda text: text.used))
            free = {oldest.id}
        self.texts.append(text := Text(min(free), prefix, length))
        if donor:
            self._copy(donor, text)
            self.decoder.trim(text.id, length)
        return text

    def _copy(self, donor: Text, text: Text) -> None:
        if self.llama.window and self.rewinds:  # A saved state lacks all that is before the window.
            self.decoder.share(donor.id, text.id)
        else:
            state = self._saved if donor.id == SAVED else self.decoder.save(donor.id)
            assert state is not None
            self.decoder.restore(state, text.id)

    def checkpoint(self, text: Text) -> None:
        if not self.rewinds and not text.written:
            self._saved = self.decoder.save(text.id)
            self.texts = [other for other in self.texts if other.id != SAVED]
            self.texts.append(replace(text, id=SAVED, is_checkpoint=True))

    def read(self, text: Text, count: int) -> Logits:
        entries = [(text.id, text.length + at, token) for at, token in enumerate(text.next_tokens(count))]
        text.length += count
        return self.decoder.decode(entries, int(not text.written))

    def step(self, texts: Sequence[Text]) -> dict[Text, Logits]:
        first = min(texts[0].id // self._step_size * self._step_size, self.at_once - self._step_size)
        ids = range(first, first + self._step_size)  # llama.cpp would split a batch at a gap in its ids.
        moving = [text for text in texts if text.id in ids]
        for text in moving:
            self.reserve(text, 1)
        for text in [text for text in self.texts if text.id in ids and text not in moving]:
            if not self.rewinds or text.length >= self.decoder.cells:  # It could not take a token and give it back.
                self._drop(text)
        entries = {sequence: (sequence, 0, PADDING) for sequence in ids}
        for text in self.texts:
            if text.id in ids:
                entries[text.id] = (text.id, text.length, text.next_tokens(1)[0] if text in moving else PADDING)
        rows = self.decoder.decode(list(entries.values()), len(ids))
        for text in moving:
            text.length += 1
            del entries[text.id]
        for sequence, position, _ in entries.values():
            self.decoder.trim(sequence, position)
        return {text: rows[text.id - first] for text in moving}
