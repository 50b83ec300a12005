"""Extends a reroll a token at a time, whether it is drawn here or by a server."""

import math

from samplers import kernels
from samplers.data import Head, Row
from samplers.errors import LabError
from samplers.runners.follower import Follower, Ready
from samplers.runners.reroll import Finish, Pick, Reroll, Task
from samplers.sources.base import LiveSource
from samplers.sources.prefix import Demand, Prefix


class Writer:
    def __init__(self, source: LiveSource, task: Task, start: Prefix, keeps_rows: bool = False) -> None:
        """`start` is the empty reply. `keeps_rows` has whole rows cached, for a caller who will want them."""
        self.source, self.task, self._start, self._keeps_rows = source, task, start, keeps_rows
        self.reroll = Reroll(task, source.vocabulary)
        self.limit = min(task.max_tokens, source.room(task.context))
        self._forced = start.with_reply(task.forced[: self.limit - 1]) if task.forced else None
        self._stops = [stop.encode() for stop in task.stop if stop]
        self.restart()

    def restart(self) -> None:
        self._follower = Follower(self.source, self._start, self.task.preset, self.task.seed, self.limit)
        self.reroll.picks = []
        self.reroll.rows = None if self.reroll.rows is None else []
        self._written = bytearray()
        self._drawn: list[tuple[int, Ready, bool]] = []  # Not yet written down, with whether each one's odds are known.

    @property
    def length(self) -> int:
        return self._follower.prefix.length

    def go_on(self) -> Demand | None:
        """Draws as far as the source has rows ready. Returns what it needs next, or None when the reply is over."""
        follower, forced, ends = self._follower, self.task.forced, self.source.vocabulary.end_tokens
        while not self.reroll.finish:
            force = forced[self.length] if self.length < len(forced) else None
            needs_odds = force is None or follower.remembers
            ready = follower.ready(needs_odds)
            if ready and force is not None and isinstance(ready.logits, Head) and force not in ready.logits.ids:
                ready = follower.whole(needs_odds)
            if ready is None:
                demand = follower.demand(self._forced)
                return demand._replace(whole=True) if self._keeps_rows else demand
            if ready.doubt:
                raise LabError(
                    ready.doubt.about("This text has to be drawn here rather than by the server, and the odds are")
                )
            self.write_down()
            token = follower.draw(ready, force)
            self._drawn.append((token, ready, needs_odds or not self.source.engine))
            if token in ends:
                self.end("end")
            if self._reaches_a_stop(token) and force is None:
                self.end("stop")
            if self.length >= self.limit:
                self.end("length")
        return None

    def write_down(self) -> None:
        """Work that the next draw does not wait for, so that it can be done while the model runs."""
        for token, (logits, flow, _), is_known in self._drawn:
            chance = kernels.chance_of(flow[-1].ids, flow[-1].logits, token) if is_known else math.nan
            self.reroll.picks.append(Pick.of(token, logits, chance))
        self._drawn.clear()

    def receive(self, token: int, row: Row) -> None:
        """Add a token that the server drew, with the row that it listed. The server says when the reply is over."""
        prefix = self._follower.prefix
        self.source.rows.put(prefix.key, row)
        if self.reroll.rows is not None:
            self.reroll.rows.append(row)
        while math.isnan((pick := Pick.of(token, row)).p_original):
            if not (longer := self.source.deeper(prefix.context, prefix.reply, row)):
                break
            row = longer
        self.reroll.picks.append(pick)
        self._follower.prefix = prefix.then(token)
        if self._reaches_a_stop(token):
            self.end("stop")

    def end(self, finish: Finish) -> None:
        """The first reason stands. Reaching a limit that the context set is `context`, not `length`."""
        self.write_down()
        if finish == "length" and self.limit < self.task.max_tokens:
            finish = "context"
        self.reroll.finish = self.reroll.finish or finish

    def _reaches_a_stop(self, token: int) -> bool:
        if not self._stops:
            return False
        piece = self.source.vocabulary.piece(token)
        self._written += piece
        return any(stop in self._written[-len(stop) - len(piece) :] for stop in self._stops)
