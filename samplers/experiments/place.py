"""One position in a reply, and a sampler's state on reaching it."""

from dataclasses import dataclass
from functools import lru_cache

from samplers.data import Row, Tokens
from samplers.engines.chain import picker_of
from samplers.engines.sampler import Sampler
from samplers.experiments.setup import Setup
from samplers.preset import Preset
from samplers.sources.base import Context, Progress, Source, no_progress


@dataclass(frozen=True, eq=False)
class Place:
    source: Source
    context: Context
    path: Tokens  # The reply so far. In a dump only its length counts.
    seed: int
    row: Row

    @classmethod
    def at(
        cls, source: Source, context: Context, path: Tokens = (), seed: int = 1, progress: Progress = no_progress
    ) -> "Place":
        return cls(source, context, path, seed, source.rows_after(context, [path], progress)[path])

    @classmethod
    def of(cls, source: Source, setup: Setup, progress: Progress = no_progress) -> "Place":
        if source.writes:
            return cls.at(source, source.encode(setup.prompt), setup.path, setup.path_seed, progress)
        position = setup.position_in(source)
        context = source.encode(setup.prompt, position)
        return cls.at(source, context, (0,) * (position - context.start), setup.path_seed)

    @property
    def written(self) -> Tokens:
        """The text between the context and this position."""
        if self.source.writes:
            return self.path
        recorded = (self.source.recorded(self.context, index) for index in range(len(self.path)))
        return tuple(token for token in recorded if token is not None)

    def text_before(self, length: int) -> str:
        return (self.source.lead_in(self.context) + self.source.vocabulary.decode(self.written[-length:]))[-length:]

    def fresh_sampler(self, preset: Preset) -> Sampler:
        """A sampler that knows the text so far, and has drawn none of it."""
        sampler = Sampler(preset, self.seed, vocabulary=self.source.vocabulary, history=self.context.tokens)
        sampler.state.history.extend(self.written)
        return sampler

    def sampler(self, preset: Preset) -> Sampler:
        """The sampler as it stands here, having written the reply so far (in a dump: drawn along it)."""
        return _replayed(self, preset).clone()


def needs_replay(sampler: Sampler, row: Row) -> bool:
    chain = sampler.chain(len(row.with_tail()[0]))
    return picker_of(chain) is not None or any(link.chance is not None for link in chain)


@lru_cache(maxsize=16)
def _replayed(place: Place, preset: Preset) -> Sampler:
    source, context, sampler = place.source, place.context, place.fresh_sampler(preset)
    unrecorded = len(place.written) < len(place.path)
    if not needs_replay(sampler, place.row) and not unrecorded:
        for _ in place.path:
            sampler.state.uniform()
        return sampler
    sampler = Sampler(preset, place.seed, vocabulary=source.vocabulary, history=context.tokens)
    for index, token in enumerate(place.path):
        drawn = sampler.draw(source.row(context, place.path[:index]), token if source.writes else None).token
        recorded = source.recorded(context, index)
        sampler.accept(drawn if recorded is None else recorded)
    return sampler
