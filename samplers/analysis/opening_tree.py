"""The tree of a reply's first tokens, computed best-first instead of sampled."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from samplers.analysis.words_in_text import WORD
from samplers.data import UNSEEN, Row, Tokens, Vocabulary
from samplers.engines.chain import picker_of
from samplers.engines.exactness import Doubt, settled
from samplers.engines.sampler import Sampler
from samplers.engines.trace import Outcome
from samplers.preset import Preset
from samplers.sources.base import LiveSource, Progress, Source, no_progress
from samplers.sources.prefix import Context, Prefix

SMALLEST = 1e-6  # Less likely branches are left unexplored.
MOST_TOKENS = 24  # In a branch that is followed until its words are known.
WORD_COUNTS = (1, 3, 5)
WHOLE = (0.0, 1.0)


class Branch(NamedTuple):
    minus_p: float
    order: int
    tokens: Tokens
    sampler: Callable[[], Sampler]
    spans: dict[Hashable, tuple[float, float]]  # Where each random number used so far must have fallen.


class Opening(NamedTuple):
    tokens: Tokens
    text: str
    p: float


@dataclass
class Tree:
    vocabulary: Vocabulary
    stop: tuple[str, ...]
    longest: int  # A reply ends at this many tokens.
    doubt: Doubt | None = None  # Why some branches could not be followed.
    # Every path seen, with its probability; and the part of it not handed on to longer paths.
    reached: dict[Tokens, float] = field(default_factory=lambda: defaultdict(float, {(): 1.0}))
    resting: dict[Tokens, float] = field(default_factory=lambda: defaultdict(float, {(): 1.0}))

    def snapshot(self) -> "Tree":
        return replace(self, reached=self.reached.copy(), resting=self.resting.copy())

    def text(self, tokens: Tokens) -> str:
        return self.vocabulary.decode(token for token in tokens if token not in self.vocabulary.end_tokens)

    def ended(self, tokens: Tokens) -> bool:
        if len(tokens) >= self.longest or (tokens and tokens[-1] in self.vocabulary.end_tokens):
            return True
        return any(stop and stop in self.text(tokens) for stop in self.stop)

    def words(self, tokens: Tokens, limit: int) -> tuple[str, bool]:
        """The first words, each whole one followed by a space; and whether no later token can change them."""
        text = self.text(tokens).casefold().rstrip("\ufffd")
        words, ended = WORD.findall(text), self.ended(tokens)
        growing = bool(words) and not ended and re.search(r"[^\W_]['’]?$", text) is not None
        if len(words) - growing >= limit:
            return "".join(f"{word} " for word in words[:limit]), True
        return " ".join(words) + ("" if growing or not words else " ") + "." * ended, ended

    def at_depth(self, depth: int) -> tuple[list[Opening], float]:
        """The paths of that many tokens, or fewer where the reply ends; and the mass left unexplored."""
        paths = [
            Opening(tokens, self.text(tokens), p)
            for tokens, p in self.reached.items()
            if len(tokens) == depth or (len(tokens) < depth and self.ended(tokens))
        ]
        return sorted(paths, key=lambda path: -path.p), max(0.0, 1 - sum(path.p for path in paths))

    def shared_words(self, limit: int) -> tuple[float, float]:
        """Bounds on the chance that two rerolls start with the same `limit` words."""
        known, open_ = defaultdict[str, float](float), defaultdict[str, float](float)
        for tokens, p in self.resting.items():
            if p > 1e-12:
                start, final = self.words(tokens, limit)
                (known if final else open_)[start] += p
        low = sum(p * p for p in known.values())
        # At most, every unexplored branch goes on to match whatever it could still become.
        high = low + sum(p * p for p in open_.values())
        for starts, whole in ((known, 1), (open_, 0)):
            high += sum(
                2 * p * open_.get(start[:cut], 0.0) for start, p in starts.items() for cut in range(len(start) + whole)
            )
        return low, min(high, 1.0)


class Explorer:
    """Expands the likeliest branches, a batch at a time, each with its own sampler state."""

    def __init__(self, source: Source, context: Context, preset: Preset, tree: Tree, budget: int, depth: int) -> None:
        """A `depth` of 0 follows each branch until its first words are known."""
        self.source, self.context, self.tree, self.budget = source, context, tree, budget
        self._done = lambda tokens: (
            len(tokens) >= (depth or MOST_TOKENS)
            or tree.ended(tokens)
            or (not depth and tree.words(tokens, WORD_COUNTS[-1])[1])
        )
        root = Sampler(preset, 1, vocabulary=source.vocabulary, history=self.context.tokens)
        self._order, self._start = count(), Prefix(context)
        self._frontier: list[Branch] = [Branch(-1.0, -1, (), lambda: root, {})]

    def complete(self, progress: Progress = no_progress) -> Tree:
        source, expanded = self.source, 0
        width = source.width if isinstance(source, LiveSource) else 1
        while self._frontier and expanded < self.budget:
            progress(expanded / self.budget, "Exploring openings")
            batch: list[Branch] = []
            while self._frontier and len(batch) < width:
                if not self._done((node := heapq.heappop(self._frontier)).tokens):
                    batch.append(node)
            if isinstance(source, LiveSource):
                source.rows_at([self._start.with_reply(branch.tokens) for branch in batch])
            for branch in batch:
                sampler = branch.sampler()
                row, doubt = self._row(sampler, branch.tokens)
                self.tree.doubt = self.tree.doubt or doubt
                if doubt is None or doubt.listed_are_exact:
                    for number, outcome in enumerate(sampler.trace(row).outcomes):
                        self._grow(branch, sampler, number, outcome)
            expanded += len(batch)
        return self.tree

    def _row(self, sampler: Sampler, tokens: Tokens) -> tuple[Row, Doubt | None]:
        row = self.source.row(self.context, tokens)
        return settled(sampler, row, partial(self.source.deeper, self.context, tokens))

    def _grow(self, branch: Branch, sampler: Sampler, number: int, outcome: Outcome) -> None:
        """A branch's probability is the share of all random numbers that lead down it."""
        chain, final, spans = sampler.chain(len(outcome.flow[0])), outcome.flow[-1], dict(branch.spans)
        tossed = [
            link.chance
            for link, given in zip(chain, outcome.flow, strict=False)
            if link.chance is not None and len(given) > 1
        ]
        for skipped, (chance, fell) in enumerate(zip(tossed, outcome.coins, strict=True)):
            low, high = spans.get(coin := sampler.state.coming("coin", skipped), WHOLE)
            spans[coin] = (low, min(high, chance)) if fell else (max(low, chance), high)
        draw = None if picker_of(chain) and len(final) == 1 else sampler.state.coming("draw")
        low, high = spans.pop(draw, WHOLE)
        mass = math.prod(max(end - start, 0) for start, end in spans.values())
        edges = np.concatenate([[0], final.probabilities().cumsum()]).clip(low, max(low, high))

        def child(token: int) -> Sampler:
            # Traced again on demand: keeping each outcome would hold a whole row for every branch.
            return sampler.branch(sampler.trace(self._row(sampler, branch.tokens)[0]).outcomes[number], token)

        for at in np.flatnonzero((np.diff(edges) * mass >= SMALLEST) & (final.ids < UNSEEN)).tolist():
            token, span = int(final.ids[at]), (float(edges[at]), float(edges[at + 1]))
            path, p = (*branch.tokens, token), (span[1] - span[0]) * mass
            self.tree.reached[path] += p
            self.tree.resting[path] += p
            self.tree.resting[branch.tokens] -= p
            heapq.heappush(
                self._frontier, Branch(-p, next(self._order), path, partial(child, token), spans | {draw: span})
            )
