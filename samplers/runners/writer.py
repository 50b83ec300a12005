"""Extends a reroll a token at a time, whether it is drawn here or by a server."""

import math
from collections.abc import Iterable

from samplers import kernels
from samplers.data import Row, Vocabulary
from samplers.errors import LabError
from samplers.runners.follower import Follower, Ready
from samplers.runners.reroll import Finish, Pick, ReplyRequest, Reroll
from samplers.sources.base import LiveSource
from samplers.sources.prefix import Demand, Prefix

_NO_ROW = Row.from_log_probabilities([0], [-30], ceiling=0.0)  # Any token could have any chance, so it settles nothing.


class StopStrings:
    def __init__(self, stops: Iterable[str], vocabulary: Vocabulary) -> None:
        self._stops, self._vocabulary = [stop.encode() for stop in stops if stop], vocabulary
        self._written = bytearray()

    def reached_with(self, token: int) -> bool:
        """Give it each token of a reply in turn."""
        if not self._stops:
            return False
        piece = self._vocabulary.piece(token)
        self._written += piece
        return any(stop in self._written[-len(stop) - len(piece) :] for stop in self._stops)


class Writer:
    def __init__(self, source: LiveSource, request: ReplyRequest, start: Prefix, keeps_rows: bool = False) -> None:
        """`start` is the empty reply. `keeps_rows` has whole rows cached, for a caller who will want them."""
        self.source, self.request, self._keeps_rows = source, request, keeps_rows
        self.reroll = Reroll(request, source.vocabulary)
        self.limit = min(request.max_tokens, source.room(request.context))
        self._forced = start.with_reply(request.forced[: self.limit - 1]) if request.forced else None
        self._stops = StopStrings(request.stop, source.vocabulary)
        self._follower = Follower(source, start, request.preset, request.seed, self.limit)
        self._drawn: list[tuple[int, Ready, bool]] = []  # Not yet written down, with whether each one's odds are known.

    @property
    def length(self) -> int:
        return self._follower.prefix.length

    def go_on(self) -> Demand | None:
        """Draws as far as the source has rows ready. Returns what it needs next, or None when the reply is over."""
        follower, forced, ends = self._follower, self.request.forced, self.source.vocabulary.end_tokens
        while not self.reroll.finish:
            force = forced[self.length] if self.length < len(forced) else None
            needs_odds = force is None or follower.remembers
            ready = follower.ready_for(force, needs_odds)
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
            if self._stops.reached_with(token) and force is None:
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

    def receive(self, position: int, token: int, row: Row | None) -> None:
        """Add a token that the server drew, or give an earlier one its odds. The server says when the reply is over."""
        picks, rows, prefix = self.reroll.picks, self.reroll.rows, self._follower.prefix
        if position == len(picks):
            if row:
                self.source.rows.put(prefix.key, row)
            if rows is not None:
                rows.append(_NO_ROW)
            picks.append(Pick(token, math.nan, math.nan))
            self._follower.prefix = prefix.then(token)
        if row:
            picks[position] = Pick.of(token, row)
            if rows is not None and rows[position] is _NO_ROW:
                rows[position] = row

    def end(self, finish: Finish) -> None:
        """The first reason stands. Reaching a limit that the context set is `context`, not `length`."""
        self.write_down()
        if finish == "length" and self.limit < self.request.max_tokens:
            finish = "context"
        self.reroll.finish = self.reroll.finish or finish
