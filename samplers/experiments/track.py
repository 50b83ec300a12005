"""Rows along one fixed text, and a walk that runs many presets over them while sharing their common stages."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from samplers.data import Row, Tokens, Vocabulary
from samplers.engines.chain import Link, picker_of
from samplers.engines.sampler import Draw, Sampler, candidates_of
from samplers.engines.trace import Distribution
from samplers.experiments.place import Place
from samplers.experiments.setup import Setup
from samplers.preset import Preset
from samplers.runners import generate
from samplers.sources.base import Progress, Source, no_progress
from samplers.sources.dumps.dump import Dump
from samplers.stages.candidates import Candidates
from samplers.stages.state import State

MAX_HELD_BYTES = 256 << 20


class Position(NamedTuple):
    row: Row
    token: int | None  # What followed in the text.
    history: Tokens | None  # Set where a text begins.


@dataclass(frozen=True, eq=False)
class Track:
    vocabulary: Vocabulary
    length: int
    at: Callable[[int], Position]


def dump_track(dump: Dump, start: int, length: int) -> Track:
    tokens = dump.recording.tokens

    def at(index: int) -> Position:
        position = start + index
        begins = index == 0 or dump.passage(position).start == position
        return Position(
            dump.row_at(position),
            None if tokens is None else int(tokens[position]),
            dump.history(position) if begins else None,
        )

    return Track(dump.vocabulary, min(length, dump.count - start), at)


def track_of(source: Source, setup: Setup, progress: Progress = no_progress, rerolls: int = 1) -> Track:
    """A dump's rows from the current stretch on, or those along rerolls of the preset in focus."""
    if isinstance(source, Dump):
        return dump_track(source, Place.of(source, setup).context.start, setup.positions)
    run = generate(source, setup.prompt, [setup.preset], range(setup.seed, setup.seed + rerolls))
    run.complete(progress)
    positions: list[Position] = []
    for reroll in run.rerolls:
        context, tokens = reroll.task.context, reroll.tokens
        for index, token in enumerate(tokens[: setup.positions - len(positions)]):
            row = source.row(context, tokens[:index])
            if len(positions) * row.logits.nbytes < MAX_HELD_BYTES:
                positions.append(Position(row, token, None if index else context.tokens))
    return Track(source.vocabulary, len(positions), positions.__getitem__)


@dataclass
class _Node:
    link: Link | None = None
    children: dict[Hashable, "_Node"] = field(default_factory=dict)
    ends: list[int] = field(default_factory=list)  # The presets whose shared stages end here.

    def run(self, flow: list[Candidates], state: State, flows: list[list[Candidates]]) -> None:
        for index in self.ends:
            flows[index] = flow
        for child in self.children.values():
            child.run([*flow, child.link.apply(flow[-1], state)], state, flows)  # type: ignore[union-attr]


@dataclass
class Step:
    """One position of a walk. `flows` holds each preset's stages up to its first coin or adaptive stage."""

    position: Position
    samplers: list[Sampler]
    flows: list[list[Candidates]]
    unfinished: list[int]  # The presets with such a stage.
    _draws: dict[int, Draw] = field(default_factory=dict)

    def distribution(self, index: int) -> Distribution:
        """Call before `draw`, which moves the sampler on."""
        return self.samplers[index].trace_from(self.flows[index]).distribution

    def draw(self, index: int) -> Draw:
        if index not in self._draws:
            self._draws[index] = self.samplers[index].draw_from(list(self.flows[index]))
        return self._draws[index]


def _tree(samplers: Sequence[Sampler], size: int) -> tuple[_Node, list[int]]:
    root, unfinished = _Node(), []
    for index, sampler in enumerate(samplers):
        node, chain = root, sampler.chain(size)
        for link in chain:
            if link.chance is not None or (link.stage and link.stage is picker_of(chain)):
                unfinished.append(index)
                break
            node = node.children.setdefault(link.identity, _Node(link))
        node.ends.append(index)
    return root, unfinished


def walk(track: Track, presets: Sequence[Preset], seed: int = 1) -> Iterator[Step]:
    """Penalties see the track's text; adaptive-p and mirostat are fed each preset's own seeded draws."""
    samplers: list[Sampler] = []
    size = 0
    for index in range(track.length):
        position = track.at(index)
        if position.history is not None:
            first = Sampler(presets[0], seed, vocabulary=track.vocabulary, history=position.history)
            samplers, state, size = [first.with_preset(preset) for preset in presets], first.state, 0
            for sampler in samplers:
                sampler.state.history = state.history
        row = candidates_of(position.row)
        if size != len(row):
            size = len(row)
            root, unfinished = _tree(samplers, size)
        step = Step(position, samplers, [[]] * len(samplers), unfinished)
        root.run([row], state, step.flows)
        yield step
        for preset_index in unfinished:
            step.draw(preset_index)
        if position.token is not None:
            state.history.append(position.token)
