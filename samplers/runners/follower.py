"""A sampler that moves along a reply, on whatever the source has ready."""

from bisect import bisect_left
from typing import NamedTuple

from samplers import kernels
from samplers.data import HEAD_SIZES, UNSEEN, Head, Row
from samplers.engines.chain import picker_of
from samplers.engines.exactness import Doubt, settled
from samplers.engines.heads import HeadReader
from samplers.engines.sampler import Sampler, candidates_of
from samplers.preset import Preset
from samplers.sources.base import LiveSource
from samplers.sources.prefix import Demand, Prefix
from samplers.stages.candidates import Candidates


class Ready(NamedTuple):
    logits: Head | Row
    flow: list[Candidates]  # Their candidates, and the outputs of any stages that have run.
    doubt: Doubt | None = None


class Follower:
    def __init__(self, source: LiveSource, start: Prefix, preset: Preset, seed: int, longest: int) -> None:
        """`start` is the empty reply, and `longest` is about how far it will go."""
        self.source, self.prefix = source, start.with_reply(())
        self.sampler = Sampler(preset, seed, vocabulary=source.vocabulary, history=start.context.tokens)
        chain = self.sampler.chain(len(source.vocabulary))
        self.remembers = picker_of(chain) is not None
        # Any other sampler's state follows from the length of the text.
        has_past = self.remembers or any(link.chance is not None for link in chain)
        self._marks = source.marks((start.root, preset, seed), longest) if has_past else None
        self._heads = HeadReader(self.sampler)
        self._last_took_whole = not self._heads.is_of_use  # If the last draw did, the next probably will.

    def ready(self, settle: bool = True) -> Ready | None:
        """What to draw the next token from, or None if it has to be fetched. A server's list is made long enough."""
        head = self.source.heads.get(self.prefix.key) if self._heads.is_of_use else None
        if head and (flow := self._heads.flow(head, self.sampler.state)):
            return Ready(head, flow)
        if (ready := self.whole(settle)) and head:
            self._widen_head(ready.logits)
        return ready

    def ready_for(self, token: int | None, settle: bool = True) -> Ready | None:
        """The same, from logits that list a token which is to be forced."""
        ready = self.ready(settle)
        is_short = ready and token is not None and isinstance(ready.logits, Head) and token not in ready.logits.ids
        return self.whole(settle) if is_short else ready

    def _widen_head(self, row: Head | Row) -> None:
        """So that the next sampler along this text does not need the whole row, which will soon be dropped."""
        for size in HEAD_SIZES[1:]:
            head = Head(*kernels.head(row.logits, UNSEEN, size))
            if self._heads.flow(head, self.sampler.state):
                self.source.heads.put(self.prefix.key, head)
                return

    def whole(self, settle: bool = True) -> Ready | None:
        source, prefix = self.source, self.prefix
        if (row := source.rows.get(prefix.key)) is None:
            return None
        doubt = None
        if settle:
            row, doubt = settled(self.sampler, row, lambda short: source.deeper(prefix.context, prefix.reply, short))
        return Ready(row, [candidates_of(row)], doubt)

    def demand(self, known: Prefix | None = None) -> Demand:
        """Once `ready` has failed: for the next row, and for later ones of a `known` reply that seem missing too."""
        prefix, head_fell_short = self.prefix, self.source.heads.get(self.prefix.key) is not None
        if known is None or known.length <= prefix.length or (head_fell_short and not self._last_took_whole):
            known = prefix
        return Demand(known, prefix.length, head_fell_short or self._last_took_whole)

    def draw(self, ready: Ready, force: int | None, wants_odds: bool = True) -> int:
        token = self.sampler.draw_from(ready.flow, force, wants_odds).token
        self.sampler.accept(token)
        self.prefix, self._last_took_whole = self.prefix.then(token), isinstance(ready.logits, Row)
        if self._marks is not None and not ready.doubt:
            self._marks[self.prefix.key] = self.sampler.state.mark()
        return token

    def pass_over(self, token: int, ready: Ready | None) -> None:
        """Move on without a draw. That leaves the odds right, if the sampler has no memory, but not its draws."""
        self.sampler.accept(token)
        self.prefix = self.prefix.then(token)
        self._last_took_whole = isinstance(ready.logits, Row) if ready else self._last_took_whole

    def skip_towards(self, target: Prefix) -> None:
        """From the start, jump to the last point on the way at which the sampler's state is known."""
        state, marks = self.sampler.state, self._marks
        if marks is None:
            self.prefix = target
            state.skip_draws(target.length)
        else:
            length = bisect_left(range(1, target.length + 1), True, key=lambda n: target.cut(n).key not in marks)
            self.prefix = target.with_reply(target.span(0, length))
            if length:
                state.go_to(marks[self.prefix.key])
        state.history.extend(self.prefix.span())
