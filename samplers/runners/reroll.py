"""One reply: what was asked for, and what has been drawn so far."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from samplers.data import UNSEEN, Row, Tokens, Vocabulary
from samplers.engines.sampler import Sampler
from samplers.preset import Preset
from samplers.sources.base import Context, Source

Finish = Literal["", "length", "end", "stop"]


class Task(NamedTuple):
    context: Context
    preset: Preset
    seed: int
    max_tokens: int
    stop: tuple[str, ...] = ()
    forced: Tokens = ()  # The reply starts with these, as if it had drawn them.


class Pick(NamedTuple):
    token: int
    p_original: float
    p_best: float  # The model's own probability for its likeliest token.
    p: float  # The chance it had in the draw.


@dataclass(eq=False)
class Reroll:
    task: Task
    vocabulary: Vocabulary
    picks: list[Pick] = field(default_factory=list)
    finish: Finish = ""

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
        return text[: min((text.find(stop) for stop in self.task.stop if stop and stop in text), default=len(text))]


class Writer:
    """Extends a reroll, a row at a time."""

    def __init__(self, source: Source, task: Task) -> None:
        self.source, self.task = source, task
        self.reroll = Reroll(task, source.vocabulary)
        self.limit = min(task.max_tokens, source.room(task.context))
        self._stops = [stop.encode() for stop in task.stop if stop]
        self.restart()

    def restart(self) -> None:
        task = self.task
        self.sampler = Sampler(task.preset, task.seed, vocabulary=self.source.vocabulary, history=task.context.tokens)
        self.reply: Tokens = ()
        self.reroll.picks = []
        self._written = bytearray()

    def _drawable(self, row: Row) -> Row:
        """A row from which only listed tokens can be drawn: a deeper one if need be, or else one without its tail."""
        while row.unseen_mass and (self.sampler.trace(row).distribution.ids >= UNSEEN).any():
            row = self.source.deeper(self.task.context, self.reply, row) or replace(row, unseen_mass=0.0)
        return row

    def step(self, row: Row, force: int | None = None) -> None:
        index, source = len(self.reply), self.source
        forced = index < len(self.task.forced)
        force = self.task.forced[index] if forced else force
        token, flow, _, _ = self.sampler.draw(self._drawable(row) if force is None and source.writes else row, force)
        recorded = source.recorded(self.task.context, index)
        self.sampler.accept(token if recorded is None else recorded)
        at = flow[-1].position(token)
        p_original = float(row.probabilities_of(np.array([token]))[0])
        p = float(flow[-1].probabilities()[at]) if at >= 0 else 0.0
        self.reroll.picks.append(Pick(token, p_original, float(np.exp(row.best - row.log_total)), p))
        self.reply += (token,)
        piece = source.vocabulary.piece(token)
        self._written += piece
        if source.writes and token in source.vocabulary.end_tokens:
            self.reroll.finish = "end"
        elif (
            source.writes
            and not forced
            and any(stop in self._written[-len(stop) - len(piece) :] for stop in self._stops)
        ):
            self.reroll.finish = "stop"
        elif len(self.reply) >= self.limit:
            self.reroll.finish = "length"
