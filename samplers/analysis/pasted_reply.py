"""A reply that the person pasted: its tokens, its loop, and what presets would have made of it."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from samplers.analysis.following import Seen, follow
from samplers.analysis.loops import loop_in
from samplers.analysis.overruling import is_overruled, lowering_stage
from samplers.data import Floats, Tokens
from samplers.engines.exactness import Doubt
from samplers.errors import LabError
from samplers.preset import Preset
from samplers.runners import Run
from samplers.runners.reroll import ReplyRequest
from samplers.sources.base import LiveSource, Progress
from samplers.sources.prefix import Context, Prefix
from samplers.sources.prompt import MAX_REPLY_TOKENS, Prompt

MOST_CHARACTERS = 20 * MAX_REPLY_TOKENS
CONTINUATIONS = 32
LEAST_BEYOND, MOST_BEYOND = 48, 512  # Tokens after the next cycle, in which a changed loop can show itself.


class Replayed(NamedTuple):
    """One preset along some tokens. NaN is unknown."""

    p_original: Floats
    p: Floats
    changed: Floats  # The share of draws that differ from the first preset's.
    overruled: dict[int, str]  # The stage that did it, by position.
    doubt: Doubt | None

    def leaving(self, start: int = 0, end: int | None = None) -> float:
        """The chance of drawing any other token in that stretch."""
        chances = self.p[start:end]
        return 1.0 if (chances == 0).any() else float(1 - chances.prod())


class Continued(NamedTuple):
    """Real continuations of a looping reply."""

    count: int  # type: ignore[assignment]
    left_text: int  # They wrote something other than the next cycle.
    left_loop: int  # They ended, or were no longer looping a few cycles on.


class PastedReply:
    def __init__(self, source: LiveSource, prompt: Prompt, text: str) -> None:
        if source.vocabulary.invented:
            raise LabError(
                "Replaying needs a GGUF or a llama-server, since this server does not split text into tokens."
            )
        # Editors add carriage returns and a last line break. A last space would be cut off from its word.
        text = text.replace("\r\n", "\n").rstrip()
        if not text.strip() or len(text) > MOST_CHARACTERS:
            raise LabError(
                f"The reply is {'empty' if not text.strip() else f'over {MOST_CHARACTERS:,} characters long'}."
            )
        self.asked = prompt.with_room_for(len(text) // 2 + MOST_BEYOND)
        self.source, self._prompt = source, source.fitting(self.asked)
        self.context: Context = source.encode(replace(self._prompt, drop_turns=False))
        self.tokens = self._tokens_after(self.context.tokens, "", text)
        self.cycle_starts: list[int] = []
        self.next_cycle: Tokens = ()
        if loop := loop_in(text):
            ends = list(accumulate(map(len, source.vocabulary.texts(self.tokens))))
            self.cycle_starts = [bisect_right(ends, start + ends[-1] - len(text)) for start in loop.starts]
            self.next_cycle = self._tokens_after((*self.context.tokens, *self.tokens), text, loop.next_repeat)
        if (needed := len(self.tokens) + len(self.next_cycle)) >= (
            room := min(source.room(self.context), MAX_REPLY_TOKENS)
        ):
            raise LabError(
                f"The reply needs {needed:,} tokens, and there is room for {room:,} after the prompt. Shorten it."
            )

    def _tokens_after(self, earlier: Tokens, written: str, text: str) -> Tokens:
        """As the tokenizer splits the text where it stands, which alone it may begin with a space."""
        prompt = self._prompt
        field = "reply_start" if prompt.raw is None else "raw"
        whole = self.source.context_of(replace(prompt, **{field: getattr(prompt, field) + written + text})).tokens
        is_joined = whole[: len(earlier)] == earlier and len(whole) > len(earlier)
        return whole[len(earlier) :] if is_joined else self.source.vocabulary.tokenize(text)

    def replay(self, presets: Sequence[Preset], wanted: range, progress: Progress) -> list[Replayed]:
        """At the `wanted` positions of the reply and its next cycle."""
        tokens = (*self.tokens, *self.next_cycle)
        values = np.full((len(presets), 3, len(wanted)), math.nan)
        overruled, doubts = [dict[int, str]() for _ in presets], dict[int, Doubt]()
        for index, found in follow(self.source, Prefix(self.context, tokens), presets, wanted, progress):
            for number, seen in enumerate(found):
                if isinstance(seen, Doubt):
                    doubts.setdefault(number, seen)
                    continue
                chances, final = seen.chances(tokens[index]), seen.trace.distribution
                changed = final.distance(found[0].trace.distribution) if isinstance(found[0], Seen) else math.nan
                values[number, :, index - wanted.start] = (*chances, changed)
                if is_overruled(*chances) and index < len(self.tokens):
                    overruled[number][index] = lowering_stage(seen, tokens[index])
        return [Replayed(own[0], own[1], own[2], overruled[at], doubts.get(at)) for at, own in enumerate(values)]

    def continued(self, preset: Preset, seed: int, progress: Progress) -> Continued:
        done, period = len(self.tokens), len(self.next_cycle)
        length = done + period + min(max(3 * period, LEAST_BEYOND), MOST_BEYOND)
        seeds = range(seed, seed + CONTINUATIONS)
        requests = [ReplyRequest(self.context, preset, one, length, self._prompt.stop, self.tokens) for one in seeds]
        rerolls = Run(self.source, requests).complete(progress)
        left_text = sum(reroll.tokens[done : done + period] != self.next_cycle for reroll in rerolls)
        left_loop = sum(not reroll.was_cut or loop_in(reroll.text) is None for reroll in rerolls)
        return Continued(CONTINUATIONS, left_text, left_loop)
