"""Presets side by side at one position."""

from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached
from msgspec import Struct
from msgspec.structs import replace

from samplers.analysis.occupancy import LLAMA_CPP, NEAR_BEST, Occupancy, occupancy, what_is_missing
from samplers.analysis.reply_position import ReplyPosition
from samplers.data import Tokens
from samplers.engines.exactness import has_memory
from samplers.engines.starters import DEFAULTS
from samplers.errors import LabError
from samplers.experiments.inspection import Inspection, TokenFate, idle_controls, inspect
from samplers.experiments.spec import Monitor, Result, Spec, label, locate, place_in_words
from samplers.preset import Preset
from samplers.sources.base import Progress, Source, Spelling


class Cursor(Struct, frozen=True):
    """A clicked token. It names a place among the replies on show, so it follows them when they are written again."""

    preset: int
    row: int  # The reply's seed, counted from the first.
    index: int
    prompt: int = 0
    on_branch: bool = False

    def at(self, index: int) -> "Cursor":
        return replace(self, index=index)


class OfPair(Spec, frozen=True, kw_only=True):
    pair: tuple[Preset, ...] = (DEFAULTS,)  # A, or A and B.

    @property
    def lettered(self) -> dict[int, Preset]:
        return dict(enumerate(self.pair))


class PositionSpec(OfPair, frozen=True, kw_only=True):
    position: int | None = None  # A dump's row.
    path: Spelling = Spelling()  # The reply before the position, on a model.
    path_seed: int = 1
    fresh: bool = False  # Adaptive-p and mirostat start here, rather than having followed the text.
    cursor: Cursor | None = None  # At a clicked token, XTC's coin falls as it did in that reply.
    word: str = ""
    log_scale: bool = False
    fixed_buckets: bool = False


class Side(NamedTuple):
    inspection: Inspection
    idle: dict[str, str]
    buckets: Occupancy
    remembers: bool


@dataclass(frozen=True, kw_only=True)
class PositionResult(Result[PositionSpec]):
    sides: list[Side | str]  # For each preset; a text where it cannot be run.
    number: int  # The dump's row, or the token of the reply.
    path: Tokens
    text_before: str
    found: list[TokenFate] | str  # The word's fate under each preset, or why it has none.
    missing_buckets: str


@cached(LRUCache(4), key=lambda *arguments: arguments[:-1], lock=Lock())
def _side(at: ReplyPosition, preset: Preset, fresh: bool, toss: bool, fixed: bool, progress: Progress) -> Side:
    sampler, row, doubt = at.standing(preset, progress, fresh)
    found = inspect(sampler, row, toss=toss, doubt=doubt)
    buckets = occupancy(row, LLAMA_CPP if fixed else NEAR_BEST, found.kept_ids)
    return Side(found, idle_controls(sampler, found.odds), buckets, has_memory(sampler, row))


def run(source: Source, spec: PositionSpec, progress: Monitor) -> PositionResult:
    at = locate(source, spec.prompt, spec.position, spec.path, spec.path_seed, progress)
    sides: list[Side | str] = []
    for preset in spec.pair:
        try:
            sides.append(_side(at, preset, spec.fresh, spec.cursor is not None, spec.fixed_buckets, progress))
        except LabError as error:
            if len(spec.pair) == 1:
                raise
            sides.append(str(error))
    odds = {index: side.inspection.odds for index, side in enumerate(sides) if isinstance(side, Side)}
    try:
        found: list[TokenFate] | str = [own.find_word(spec.word) for own in odds.values()] if spec.word else []
    except LabError as error:
        found = str(error)
    afresh = spec.fresh and at.path and any(isinstance(side, Side) and side.remembers for side in sides)
    deepest = max((own.row for own in odds.values()), key=lambda row: len(row.logits), default=at.row)
    return PositionResult(
        spec=spec,
        basis=place_in_words(at) + (", with adaptive-p or mirostat started afresh there" if afresh else ""),
        caveats=[
            own.doubt.about(
                f"{'Some' if own.listed_are_exact else 'The'} figures for {label(index, spec.pair[index])} are"
            )
            for index, own in odds.items()
            if own.doubt
        ],
        sides=sides,
        number=at.context.start + len(at.path) if spec.position is not None else len(at.path),
        path=at.path,
        text_before=at.text_before(160),
        found=found,
        missing_buckets=what_is_missing(deepest, LLAMA_CPP if spec.fixed_buckets else NEAR_BEST),
    )
