"""What a preset does to one row."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from samplers.analysis.occupancy import raw_probabilities
from samplers.data import UNSEEN, Floats, Ints, Row, Vocabulary
from samplers.engines import engine_of
from samplers.engines.exactness import USUAL, Doubt, completed, doubt_about, tails_to_try
from samplers.engines.sampler import Sampler
from samplers.engines.trace import SAME, Outcome, Trace
from samplers.errors import LabError
from samplers.parameters import PARAMETERS, STAGES
from samplers.stages.candidates import Candidates
from samplers.words import percent


class TokenFate(NamedTuple):
    id: int
    text: str
    p_original: float
    p: float  # NaN where the row leaves it unknown.
    cut_by: str | None

    @property
    def outcome(self) -> str:
        return f"cut by {STAGES[self.cut_by].word}" if self.cut_by else "cut" if self.p == 0 else percent(self.p)


class FunnelStep(NamedTuple):
    stage: str
    tokens: int | None  # Left after it; None where that depends on unlisted tokens.


@dataclass(frozen=True)
class Odds:
    """A preset's odds on a row, with its trace for each tail that the row could have. The usual one is first."""

    row: Row
    vocabulary: Vocabulary
    traces: list[Trace]
    doubt: Doubt | None

    @property
    def listed_are_exact(self) -> bool:
        return self.doubt is None or self.doubt.listed_are_exact

    def fates(self, ids: Ints, with_causes: bool = True) -> list[TokenFate]:
        known = self.listed_are_exact
        after = self.traces[0].distribution.of(ids) if known else np.full(len(ids), np.nan)
        named = [trace.cut_by(ids) for trace in self.traces] if known and with_causes else [[None] * len(ids)]
        causes = [stages[0] if len(set(stages)) == 1 else None for stages in zip(*named, strict=True)]
        fates = zip(self.row.probabilities_of(ids).tolist(), after.tolist(), causes, strict=True)
        return [
            TokenFate(token, self.vocabulary.text(token), *fate)
            for token, fate in zip(ids.tolist(), fates, strict=True)
        ]

    def notable_ids(self, count: int) -> Ints:
        """The model's likeliest tokens, and any that the preset lifts from below them."""
        ids = self.row.ids[Candidates(self.row.ids, self.row.logits).ranking(count)]
        if not self.listed_are_exact:
            return ids
        lifted = self.traces[0].distribution.likeliest(max(count // 4, 1))
        extra = lifted.ids[~np.isin(lifted.ids, ids) & (lifted.ids < UNSEEN) & (lifted.p > 0.02)]
        return np.concatenate([ids[: count - len(extra)], extra])

    def survivors(self) -> list[TokenFate]:
        """Likeliest first. Where the odds are unknown, every listed token."""
        ids = (
            self.traces[0].distribution.likeliest().ids
            if self.listed_are_exact
            else self.notable_ids(len(self.row.ids))
        )
        return self.fates(ids[ids < UNSEEN], with_causes=False)

    def find_word(self, word: str) -> TokenFate:
        """The fate of the likeliest token that spells `word`, or else of the token that would begin it."""
        bare, vocabulary = word.strip() or word, self.vocabulary
        spellings = (space + form for form in (bare, bare.lower(), bare.capitalize()) for space in ("", " "))
        ids = [vocabulary.ids[text.encode()] for text in spellings if text.encode() in vocabulary.ids]
        ids = ids or [vocabulary.tokenize(text)[0] for text in (bare, f" {bare}")]
        found = max(self.fates(np.array(ids, np.int32)), key=lambda fate: fate.p_original)
        if self.row.positions(np.array([found.id]))[0] < 0:
            raise LabError(f"{bare!r} is not among the tokens that this source lists here.")
        return found

    def funnel(self) -> list[FunnelStep]:
        steps = []
        for step, name in enumerate(self.traces[0].stages if self.listed_are_exact else (), 1):
            left = [trace.left_after(step) for trace in self.traces]
            known = len({len(ids) for ids in left}) == 1 and not (self.row.unseen_mass and left[0].max() >= UNSEEN)
            steps.append(FunnelStep(name, len(left[0]) if known else None))
        return steps


def odds_of(sampler: Sampler, row: Row, toss: bool = False, doubt: Doubt | None = None) -> Odds:
    """Averaged over any coin; with `toss`, as the sampler's next coins really fall."""

    def traced(tail: int) -> Trace:
        trace = sampler.trace(completed(row, tail))
        if not toss or len(trace.outcomes) == 1:
            return trace
        draw = sampler.clone().draw(completed(row, tail))
        return Trace(trace.stages, [Outcome(1.0, draw.flow, draw.coins)])

    usual = traced(USUAL)
    traces = [usual, *map(traced, tails_to_try(usual, row))]
    return Odds(row, sampler.vocabulary, traces, doubt or doubt_about(sampler, row))


@dataclass(frozen=True)
class Inspection:
    """NaN is a figure that the row leaves unknown, and `odds.doubt` says why."""

    odds: Odds
    tokens: list[TokenFate]
    rest_original: float
    rest: float
    size: int | None  # Of the vocabulary.
    kept: float
    mass_kept: float
    entropy_original: float
    entropy: float
    same_token: float  # The chance that two rerolls pick the same token here.
    funnel: list[FunnelStep]

    @property
    def kept_ids(self) -> Ints | None:
        return self.odds.traces[0].distribution.ids if self.odds.listed_are_exact else None


def entropy_bits(p: Floats) -> float:
    p = p[p > 0]
    return max(0.0, float(-(p * np.log2(p)).sum(dtype=np.float64)))


@lru_cache(maxsize=8)
def raw_entropy(row: Row) -> float:
    return math.nan if row.unseen_mass else entropy_bits(raw_probabilities(row))


def original_mass(row: Row, ids: Ints) -> float:
    at = row.positions(ids)
    return min(1.0, float(raw_probabilities(row)[at[at >= 0]].sum(dtype=np.float64)))


def inspect(sampler: Sampler, row: Row, count: int = 20, toss: bool = False, doubt: Doubt | None = None) -> Inspection:
    """`doubt` is one that earlier rows left about the sampler's state."""
    odds = odds_of(sampler, row, toss, doubt)
    final, tokens = odds.traces[0].distribution, odds.fates(odds.notable_ids(count))
    rest = float(final.p[~np.isin(final.ids, [token.id for token in tokens])].sum())
    exact = math.nan if odds.doubt else 1
    return Inspection(
        odds,
        tokens,
        rest_original=max(0.0, 1 - sum(token.p_original for token in tokens)),
        rest=rest if odds.listed_are_exact else math.nan,
        size=len(row.logits) + row.floored if row.floored or not row.unseen_mass else None,
        kept=len(final.ids) * exact,
        mass_kept=original_mass(row, final.ids) * exact,
        entropy_original=raw_entropy(row),
        entropy=entropy_bits(final.p) * exact,
        same_token=float(np.square(final.p).sum()) * exact,
        funnel=odds.funnel(),
    )


def _changes_nothing(sampler: Sampler, row: Row, trace: Trace, key: str) -> bool:
    without = sampler.with_preset(sampler.preset.updated(**{key: PARAMETERS[key].neutral}))
    other, final = without.trace(row).distribution, trace.distribution
    return len(other.ids) == len(final.ids) and other.distance(final) < SAME / 10 and not doubt_about(without, row)


def idle_controls(sampler: Sampler, odds: Odds) -> dict[str, str]:
    """Why each control does nothing at this position, for those that do nothing."""
    engine, row = engine_of(sampler.preset), odds.row
    settings, notes = engine.settings(sampler.preset), {}
    trace = sampler.trace(row) if odds.traces[0].outcomes[0].coins else odds.traces[0]
    for key in engine.keys:
        parameter, stage = PARAMETERS[key], engine.stage_of(key)
        if not stage or (parameter.on and not parameter.is_on(settings[key])):
            continue
        if not engine.is_on(stage, settings):
            notes[key] = f"no effect: {STAGES[stage].word} is off"
        elif stage not in trace.stages:
            notes |= {} if key == "temperature" and "greedy" in trace.stages else {key: "no effect: it does not run"}
        elif odds.doubt:
            continue
        elif key == "adaptive_decay" and "adaptive_p" not in sampler.state.memory:
            notes[key] = "no effect on the first token"
        elif (given := len(trace.left_after(step := trace.stages.index(stage)))) == 1 and stage != "adaptive_p":
            notes[key] = "no effect: one token is left"
        elif parameter.on and stage not in ("temperature", "mirostat") and _changes_nothing(sampler, row, trace, key):
            left = trace.left_after(step + 1)
            if not row.unseen_mass or left.max() < UNSEEN:  # Otherwise only the unlisted tokens could tell which.
                notes[key] = "later stages cut these too" if len(left) < given else "no effect here at this value"
    return notes
