"""Runs many presets over a sequence of rows, with each stage that they share run once a row."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from samplers.analysis.row_sequence import RowSequence, Text
from samplers.data import Floats, Row
from samplers.engines.chain import Link, picker_of
from samplers.engines.exactness import USUAL, Doubt, completed, doubt_about
from samplers.engines.sampler import Draw, Sampler
from samplers.engines.trace import Outcome, Trace, advance
from samplers.preset import Preset
from samplers.sources.base import Progress, no_progress
from samplers.stages.candidates import Candidates
from samplers.stages.state import State

Flow = list[Candidates]


@dataclass
class _Node:
    children: dict[Hashable, tuple[Link, "_Node"]] = field(default_factory=dict)
    ends: list[int] = field(default_factory=list)  # The presets whose shared stages end here.

    def run(self, flow: Flow, state: State, flows: list[Flow]) -> None:
        for index in self.ends:
            flows[index] = flow
        for link, child in self.children.values():
            child.run([*flow, link.apply(flow[-1], state)], state, flows)


class _SharedChains:
    """The presets' chains as a tree, each up to its first coin or adaptive stage."""

    def __init__(self, samplers: Sequence[Sampler], size: int) -> None:
        self.size, self.chains = size, [sampler.chain(size) for sampler in samplers]
        self.root, self.unfinished = _Node(), []
        for index, chain in enumerate(self.chains):
            node = self.root
            for link in chain:
                if link.chance is not None or (link.stage and link.stage is picker_of(chain)):
                    self.unfinished.append(index)
                    break
                node = node.children.setdefault(link.identity, (link, _Node()))[1]
            node.ends.append(index)


@dataclass
class WalkStep:
    """One position. Ask for traces before `draw`, which moves the sampler on."""

    number: int
    row: Row
    begins: bool  # Whether a text starts here.
    samplers: list[Sampler]
    shared: _SharedChains
    doubts: dict[int, Doubt]  # The presets whose odds are unknown, here or at an earlier position.
    _flows: dict[int, list[Flow]] = field(default_factory=dict)
    _draws: dict[int, Draw] = field(default_factory=dict)

    def flows(self, tail: int = USUAL) -> list[Flow]:
        if tail not in self._flows:
            self._flows[tail] = [[]] * len(self.samplers)
            self.shared.root.run([completed(self.row, tail)], self.samplers[0].state, self._flows[tail])
        return self._flows[tail]

    def trace(self, index: int, tail: int = USUAL) -> Trace:
        chain, flow = self.shared.chains[index], self.flows(tail)[index]
        outcomes = [Outcome(1.0, flow)]
        for link in chain[len(flow) - 1 :]:
            outcomes = advance(outcomes, link, self.samplers[index].state)
        return Trace(tuple(link.name for link in chain), outcomes)

    def draw(self, index: int) -> Draw:
        if index not in self._draws:
            self._draws[index] = self.samplers[index].draw_from(list(self.flows()[index]))
        return self._draws[index]

    def new_doubts(self) -> dict[int, Doubt]:
        if self.row.offset_known and not self.row.unseen_mass:
            return {}
        return {
            index: doubt
            for index, sampler in enumerate(self.samplers)
            if index not in self.doubts and (doubt := doubt_about(sampler, self.row, partial(self.trace, index)))
        }


def _samplers(rows: RowSequence, text: Text, presets: Sequence[Preset], seeds: Sequence[int]) -> list[Sampler]:
    """They share one history."""
    vocabulary = rows.source.vocabulary
    first = {seed: Sampler(presets[0], seed, vocabulary=vocabulary, history=text.context.tokens) for seed in set(seeds)}
    samplers = [first[seed].with_preset(preset) for preset, seed in zip(presets, seeds, strict=True)]
    for sampler in samplers:
        sampler.state.history = samplers[0].state.history
    return samplers


def walk(
    rows: RowSequence, presets: Sequence[Preset], seeds: int | Sequence[int] = 1, progress: Progress = no_progress
) -> Iterator[WalkStep]:
    """Penalties see the text. Adaptive-p and mirostat are fed each preset's own seeded draws at these positions."""
    seeds = [seeds] * len(presets) if isinstance(seeds, int) else seeds
    current, shared, read, doubts = None, None, 0, dict[int, Doubt]()
    for number, (text, index) in enumerate(rows.places):
        progress(number / len(rows), "Measuring")
        if text is not current:
            current, read, samplers = text, 0, _samplers(rows, text, presets, seeds)
        samplers[0].state.history.extend(text.tokens[read:index])
        read = index
        while True:
            row = rows.row(number)
            size = len(completed(row, USUAL)) if row.unseen_mass else len(row.logits)
            shared = shared if shared and shared.size == size else _SharedChains(samplers, size)
            step = WalkStep(number, row, index == 0, samplers, shared, doubts)
            found = step.new_doubts()
            if not (any(doubt.deeper_helps for doubt in found.values()) and rows.deepen(number)):
                break
        doubts |= found
        yield step
        for unfinished in shared.unfinished:
            step.draw(unfinished)


def distances(
    rows: RowSequence, reference: Preset, others: Sequence[Preset], progress: Progress = no_progress
) -> tuple[Floats, Doubt | None]:
    """The share of draws that would have to change, for each other preset (rows) at each position; NaN if unknown."""
    columns, doubts = [], dict[int, Doubt]()
    for step in walk(rows, [reference, *others], progress=progress):
        first, *rest = (step.trace(index).distribution for index in range(len(others) + 1))
        columns.append([final.distance(first) for final in rest])
        doubts = step.doubts
    found = np.array(columns).T
    found[[index for index in range(len(others)) if 0 in doubts or index + 1 in doubts]] = np.nan
    return found, next(iter(doubts.values()), None)
