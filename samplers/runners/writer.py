"""Extends a reroll a token at a time, whether it is drawn here or by a server."""

import math
from functools import partial

from samplers.data import Row, Tokens
from samplers.engines.exactness import has_memory, settled
from samplers.engines.sampler import Sampler
from samplers.errors import LabError
from samplers.runners.reroll import Finish, Pick, Reroll, Task
from samplers.sources.base import LiveSource


class Writer:
    def __init__(self, source: LiveSource, task: Task) -> None:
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
        self.reroll.rows = None if self.reroll.rows is None else []
        self._written = bytearray()

    def step(self, row: Row) -> None:
        """Draw the next token here, or refuse if the source cannot show enough of the row to draw it rightly."""
        force = self.task.forced[len(self.reply)] if len(self.reply) < len(self.task.forced) else None
        needs_odds = force is None or has_memory(self.sampler, row)
        if needs_odds:
            row, doubt = settled(self.sampler, row, partial(self.source.deeper, self.task.context, self.reply))
            if doubt:
                raise LabError(
                    doubt.about("This text has to be drawn here rather than by the server, and the odds are")
                )
        token, flow, _, _ = self.sampler.draw(row, force)
        self.sampler.accept(token)
        at = flow[-1].position(token)
        p = float(flow[-1].probabilities()[at]) if at >= 0 else 0.0
        if token in self.source.vocabulary.end_tokens:
            self.end("end")
        self._add(Pick.of(token, row, p if needs_odds else math.nan), force is not None)
        if len(self.reply) >= self.limit:
            self.end("length")

    def receive(self, token: int, row: Row) -> None:
        """Add a token that the server drew, with the row that it listed. The server says when the reply is over."""
        key = (self.task.context, self.reply)
        self.source.rows.put(key, row)
        if self.reroll.rows is not None:
            self.reroll.rows.append(row)
        while math.isnan((pick := Pick.of(token, row)).p_original) and (longer := self.source.deeper(*key, row)):
            row = longer
        self._add(pick, forced=False)

    def end(self, finish: Finish) -> None:
        """The first reason stands. Reaching a limit that the context set is `context`, not `length`."""
        if finish == "length" and self.limit < self.task.max_tokens:
            finish = "context"
        self.reroll.finish = self.reroll.finish or finish

    def _add(self, pick: Pick, forced: bool) -> None:
        self.reroll.picks.append(pick)
        self.reply += (pick.token,)
        piece = self.source.vocabulary.piece(pick.token)
        self._written += piece
        if not forced and any(stop in self._written[-len(stop) - len(piece) :] for stop in self._stops):
            self.end("stop")
