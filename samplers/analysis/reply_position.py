"""One position in a reply, and a sampler's state on reaching it."""

from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from samplers.data import Row, Tokens
from samplers.engines.exactness import USUAL, Doubt, completed, has_memory, settled
from samplers.engines.sampler import Sampler
from samplers.preset import Preset
from samplers.sources.base import Context, Progress, Source, no_progress
from samplers.sources.dumps.dump import Dump


class Standing(NamedTuple):
    """A sampler before a row that is as deep as it needs, or else the reason that its odds are unknown."""

    sampler: Sampler
    row: Row
    doubt: Doubt | None


@dataclass(frozen=True)
class ReplyPosition:
    source: Source
    context: Context
    path: Tokens  # The reply so far. In a dump only its length counts.
    seed: int
    row: Row

    @classmethod
    def at(
        cls, source: Source, context: Context, path: Tokens = (), seed: int = 1, progress: Progress = no_progress
    ) -> "ReplyPosition":
        return cls(source, context, path, seed, source.row(context, path, progress))

    @classmethod
    def in_dump(cls, dump: Dump, position: int, seed: int = 1) -> "ReplyPosition":
        context = dump.stretch_at(position)
        return cls.at(dump, context, (0,) * (position - context.start), seed)

    @property
    def written(self) -> Tokens:
        """The text between the context and this position."""
        if not isinstance(self.source, Dump):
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

    def standing(self, preset: Preset, progress: Progress = no_progress, fresh: bool = False) -> Standing:
        """The sampler having written the reply so far (in a dump: drawn along it), or with `fresh` only read it."""
        sampler, earlier_doubt = (self.fresh_sampler(preset), None) if fresh else _replayed(self, preset, progress)
        row, doubt = settled(sampler, self.row, partial(self.source.deeper, self.context, self.path))
        return Standing(sampler.clone(), row, earlier_doubt or doubt)


@cached(LRUCache(16), key=lambda at, preset, _progress: (at, preset), lock=Lock())
def _replayed(at: ReplyPosition, preset: Preset, progress: Progress) -> tuple[Sampler, Doubt | None]:
    source, context, sampler = at.source, at.context, at.fresh_sampler(preset)
    remembers = has_memory(sampler, at.row)
    tosses = any(link.chance is not None for link in sampler.chain(len(completed(at.row, USUAL))))
    if not remembers and not tosses and len(at.written) == len(at.path):
        for _ in at.path:
            sampler.state.uniform()
        return sampler, None
    sampler = Sampler(preset, at.seed, vocabulary=source.vocabulary, history=context.tokens)
    for index, token in enumerate(at.path):
        progress(index / len(at.path), "Following the text")
        row = source.row(context, at.path[:index])
        if remembers:
            row, doubt = settled(sampler, row, partial(source.deeper, context, at.path[:index]))
            if doubt:
                return at.fresh_sampler(preset), Doubt(f"earlier in the text, {doubt.reason}", doubt.deeper_helps)
        if isinstance(source, Dump):
            drawn, recorded = sampler.draw(row).token, source.recorded(context, index)
            sampler.accept(drawn if recorded is None else recorded)
        else:
            sampler.accept(sampler.draw(row, token).token)
    return sampler, None
