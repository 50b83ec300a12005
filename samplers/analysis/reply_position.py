"""One position in a reply, and a sampler's state on reaching it."""

from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from samplers.data import Row, Tokens
from samplers.engines.exactness import USUAL, Doubt, completed, doubt_about, has_memory, settled
from samplers.engines.sampler import Sampler
from samplers.preset import Preset
from samplers.runners.follower import Follower
from samplers.sources.base import LiveSource, Progress, Source, no_progress
from samplers.sources.dumps.dump import Dump
from samplers.sources.prefix import Context, Prefix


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


def _earlier(doubt: Doubt) -> Doubt:
    return Doubt(f"earlier in the text, {doubt.reason}", doubt.deeper_helps)


def _followed(
    source: LiveSource, target: Prefix, preset: Preset, seed: int, progress: Progress | None
) -> tuple[Sampler, Doubt | None] | None:
    """Goes on from the last state that was saved on the way. Without `progress`, None if a row would be fetched."""
    follower = Follower(source, target, preset, seed, target.length)
    follower.skip_towards(target)
    known = target.cut(max(target.length - 1, 0))
    for index, token in enumerate(target.span(follower.prefix.length), follower.prefix.length):
        while (ready := follower.ready(follower.remembers)) is None:
            if progress is None:
                return None
            source.fetch([follower.demand(known)], lambda _, doing: progress(index / target.length, doing))  # noqa: B023
        if ready.doubt:
            return follower.sampler, _earlier(ready.doubt)
        if progress and not index % 64:
            progress(index / target.length, "Following the text")
        follower.draw(ready, token, wants_odds=False)
    return follower.sampler, None


def remembered_standing(source: LiveSource, at: Prefix, preset: Preset, seed: int) -> Standing | None:
    """From what the source has cached, without waiting for it."""
    head = source.heads.get(at.key)
    row = source.rows.get(at.key) or (head and head.as_row())
    if not row or not (followed := _followed(source, at, preset, seed, None)):
        return None
    sampler, earlier_doubt = followed
    row, doubt = settled(sampler, row, partial(source.deeper, at.context, at.reply))
    return None if head and doubt else Standing(sampler, row, earlier_doubt or doubt)


@cached(LRUCache(16), key=lambda at, preset, _progress: (at, preset), lock=Lock())
def _replayed(at: ReplyPosition, preset: Preset, progress: Progress) -> tuple[Sampler, Doubt | None]:
    source, context = at.source, at.context
    if isinstance(source, LiveSource):
        followed = _followed(source, Prefix(context, at.path), preset, at.seed, progress)
        assert followed
        return (at.fresh_sampler(preset), followed[1]) if followed[1] else followed
    assert isinstance(source, Dump)
    sampler = at.fresh_sampler(preset)
    remembers = has_memory(sampler, at.row)
    tosses = any(link.chance is not None for link in sampler.chain(len(completed(at.row, USUAL))))
    if not remembers and not tosses and len(at.written) == len(at.path):
        sampler.state.skip_draws(len(at.path))
        return sampler, None
    sampler = Sampler(preset, at.seed, vocabulary=source.vocabulary, history=context.tokens)
    for index in range(len(at.path)):
        progress(index / len(at.path), "Following the text")
        row = source.row_at(context.start + index)
        if remembers and (doubt := doubt_about(sampler, row)):
            return at.fresh_sampler(preset), _earlier(doubt)
        drawn, recorded = sampler.draw(row).token, source.recorded(context, index)
        sampler.accept(drawn if recorded is None else recorded)
    return sampler, None
