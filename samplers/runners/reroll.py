"""One reply: what was asked for, and what has been drawn so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from samplers import kernels
from samplers.data import Head, Row, Tokens, Vocabulary
from samplers.preset import Preset
from samplers.sources.prefix import Context

# Empty while it is being written. `context` is a reply that the context had no more room for.
Finish = Literal["", "end", "stop", "length", "context", "failed"]


class ReplyRequest(NamedTuple):
    context: Context
    preset: Preset
    seed: int
    max_tokens: int
    stop: tuple[str, ...] = ()
    forced: Tokens = ()  # The reply starts with these, as if it had drawn them.


class Pick(NamedTuple):
    """NaN stands for a probability that the source does not give."""

    token: int
    p_original: float
    p_best: float  # The model's own probability for its likeliest token.
    p: float = np.nan  # The chance it had in the draw.

    @classmethod
    def of(cls, token: int, row: Row | Head, p: float = np.nan) -> "Pick":
        at = kernels.position(row.ids, token)
        original = math.exp(row.logits.item(at) - row.log_total) if at >= 0 else np.nan
        return cls(token, original, math.exp(row.best - row.log_total), p)


@dataclass(eq=False)
class Reroll:
    request: ReplyRequest
    vocabulary: Vocabulary
    picks: list[Pick] = field(default_factory=list)
    finish: Finish = ""
    rows: list[Row] | None = None  # On request, the very rows that a server drew from.

    @property
    def whole(self) -> bool:
        return self.finish not in ("", "failed")

    @property
    def was_cut(self) -> bool:
        return self.finish in ("length", "context")

    @property
    def has_odds(self) -> bool:
        """False from a server that gives only text. Its picks are then the pieces in which the text came."""
        return any(not math.isnan(pick.p_best) for pick in self.picks)

    @property
    def tokens(self) -> Tokens:
        return tuple(pick.token for pick in self.picks)

    @property
    def text(self) -> str:
        """The reply as an engine returns it: without the end token or the stop string."""
        ends = self.vocabulary.end_tokens if self.finish == "end" else ()
        text = self.vocabulary.decode(token for token in self.tokens if token not in ends)
        if self.finish != "stop":
            return text
        return text[: min((text.find(stop) for stop in self.request.stop if stop and stop in text), default=len(text))]


Grid = Sequence[Sequence[Sequence[Reroll]]]  # By prompt, seed and preset.
