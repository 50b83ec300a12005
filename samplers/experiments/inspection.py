"""What a preset does to one row: the numbers behind the Tune page."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from samplers.data import UNSEEN, Floats, Ints, Row, Vocabulary
from samplers.engines import engine_of
from samplers.engines.sampler import Sampler
from samplers.engines.trace import Distribution, Outcome, Trace
from samplers.errors import LabError
from samplers.parameters import PARAMETERS, STAGES
from samplers.stages.candidates import Candidates

SAME = 1e-6  # Distributions closer than this differ only by rounding.
# These read the whole tail, so a stand-in for it cannot give their true result.
TAIL_READERS = {"top_n_sigma", "typ_p", "mirostat", "eta", "tfs_z", "dynatemp"}


class TokenFate(NamedTuple):
    id: int
    text: str
    p_original: float
    p: float
    cut_by: str | None


class FunnelStep(NamedTuple):
    stage: str
    tokens: int  # Left after it.
    mass: float  # Of the model's own probability.
    by_chance: bool


@dataclass(frozen=True)
class Inspection:
    trace: Trace
    tokens: list[TokenFate]
    rest_original: float
    rest: float
    size: int
    kept: int
    mass_kept: float
    entropy_original: float
    entropy: float
    same_token: float  # The chance that two rerolls pick the same token here.
    funnel: list[FunnelStep]


def entropy_bits(p: Floats) -> float:
    p = p[p > 0]
    return max(0.0, float(-(p * np.log2(p)).sum(dtype=np.float64)))


@lru_cache(maxsize=8)
def raw_facts(row: Row) -> tuple[Floats, float]:
    probabilities = row.probabilities()
    return probabilities, entropy_bits(probabilities)


def original_mass(row: Row, ids: Ints) -> float:
    at = row.positions(ids)
    return min(1.0, float(raw_facts(row)[0][at[at >= 0]].sum(dtype=np.float64)))


def fates(trace: Trace, row: Row, vocabulary: Vocabulary, ids: Ints) -> list[TokenFate]:
    columns = zip(
        ids.tolist(),
        row.probabilities_of(ids).tolist(),
        trace.distribution.of(ids).tolist(),
        trace.cut_by(ids),
        strict=True,
    )
    return [TokenFate(token, vocabulary.text(token), before, after, cause) for token, before, after, cause in columns]


def notable_ids(trace: Trace, row: Row, count: int) -> Ints:
    """The model's likeliest tokens, and any that the preset lifts from below them."""
    ids = row.ids[Candidates(row.ids, row.logits).ranking(count)]
    lifted = trace.distribution.likeliest(max(count // 4, 1))
    extra = lifted.ids[~np.isin(lifted.ids, ids) & (lifted.ids < UNSEEN) & (lifted.p > 0.02)]
    return np.concatenate([ids[: count - len(extra)], extra])


def _funnel(trace: Trace, row: Row) -> list[FunnelStep]:
    steps = []
    outcome = trace.outcomes[-1]  # Every coin falls.
    for name, after in zip(trace.stages, outcome.flow[1:], strict=True):
        ids = after.at_least(after.best_logit - 700).ids
        steps.append(FunnelStep(name, int(np.count_nonzero(ids < UNSEEN)), original_mass(row, ids), name == "xtc"))
    return steps


def inspect(sampler: Sampler, row: Row, count: int = 20, toss: bool = False) -> Inspection:
    """Averaged over any coin; with `toss`, as the sampler's next coins really fall."""
    trace = sampler.trace(row)
    if toss and len(trace.outcomes) > 1:
        draw = sampler.clone().draw(row)
        trace = Trace(trace.stages, [Outcome(1.0, draw.flow, draw.coins)])
    final = trace.distribution
    tokens = fates(trace, row, sampler.vocabulary, notable_ids(trace, row, count))
    return Inspection(
        trace,
        tokens,
        rest_original=max(0.0, 1 - sum(token.p_original for token in tokens)),
        rest=float(final.p[~np.isin(final.ids, [token.id for token in tokens])].sum()),
        size=len(row.logits),
        kept=int(np.count_nonzero(final.ids < UNSEEN)),
        mass_kept=original_mass(row, final.ids),
        entropy_original=raw_facts(row)[1],
        entropy=entropy_bits(final.p),
        same_token=float(np.square(final.p).sum()),
        funnel=_funnel(trace, row),
    )


def survivors(sampler: Sampler, row: Row) -> list[TokenFate]:
    final = sampler.trace(row).distribution.likeliest()
    final = Distribution(final.ids[final.ids < UNSEEN], final.p[final.ids < UNSEEN])
    columns = zip(final.ids.tolist(), row.probabilities_of(final.ids).tolist(), final.p.tolist(), strict=True)
    return [TokenFate(token, sampler.vocabulary.text(token), before, after, None) for token, before, after in columns]


def find_word(trace: Trace, row: Row, vocabulary: Vocabulary, word: str) -> TokenFate:
    """The fate of the likeliest token that spells `word`, or else of the token that would begin it."""
    bare = word.strip() or word
    spellings = (space + form for form in (bare, bare.lower(), bare.capitalize()) for space in ("", " "))
    ids = [vocabulary.ids[text.encode()] for text in spellings if text.encode() in vocabulary.ids]
    ids = ids or [vocabulary.tokenize(text)[0] for text in (bare, f" {bare}")]
    found = max(fates(trace, row, vocabulary, np.array(ids, np.int32)), key=lambda fate: fate.p_original)
    if row.positions(np.array([found.id]))[0] < 0:
        raise LabError(f"{bare!r} is not among the tokens that this source lists here.")
    return found


def idle_controls(sampler: Sampler, row: Row, trace: Trace, keys: tuple[str, ...]) -> dict[str, str]:
    """Why each of these controls does nothing at this position, for those that do nothing."""
    preset, engine = sampler.preset, engine_of(sampler.preset)
    settings, notes = engine.settings(preset), {}
    for key in keys:
        parameter, stage = PARAMETERS[key], engine.stage_of(key)
        if key not in engine.keys:
            notes[key] = f"not in {engine.name}"
        elif not stage or (parameter.on and not parameter.is_on(settings[key])):
            continue
        elif not engine.is_on(stage, settings):
            notes[key] = f"no effect: {STAGES[stage].word} is off"
        elif stage not in trace.stages:
            notes |= {} if key == "temperature" and "greedy" in trace.stages else {key: "no effect: it does not run"}
        elif key == "adaptive_decay" and "adaptive_p" not in sampler.state.memory:
            notes[key] = "no effect on the first token"
        elif all(len(outcome.flow[trace.stages.index(stage)].live()) == 1 for outcome in trace.outcomes):
            notes[key] = "no effect: one token is left"
        elif parameter.on and stage not in ("temperature", "adaptive_p", "mirostat"):
            without = sampler.with_preset(preset.updated(**{key: parameter.neutral}))
            if without.trace(row).distribution.distance(trace.distribution) < SAME:
                notes[key] = "no effect here at this value"
    return notes


def unknowns(sampler: Sampler, row: Row, trace: Trace) -> list[str]:
    """What cannot be known from a row with something missing. Empty when the result is exact."""
    doubts = []
    settings = engine_of(sampler.preset).settings(sampler.preset)
    penalised = settings["repeat_penalty"] != 1 and "penalties" in trace.stages
    if not row.offset_known and (
        penalised or ("top_n_sigma" in trace.stages and sampler.preset.engine in ("ik_llama.cpp", "textgen"))
    ):
        stage = "the repetition penalty" if penalised else "this engine's top-n-sigma"
        doubts.append(f"log-probabilities have lost the logits' offset, on which {stage} depends")
    if not row.unseen_mass:
        return doubts
    other = sampler.trace(Candidates(*row.with_tail(thick=True))).distribution
    unseen = max(float(final.p[final.ids >= UNSEEN].sum()) for final in (trace.distribution, other))
    if unseen > SAME:
        doubts.append(
            f"about {unseen:.1%} of draws could be tokens that are not listed"
            if unseen > 5e-4
            else "unlisted tokens survive the cuts"
        )
    elif (gap := other.distance(trace.distribution)) > SAME:
        doubts.append(f"the cut depends on the unlisted tokens, by about {gap:.1%} of draws")
    readers = TAIL_READERS | ({"temperature"} if settings["dynatemp_range"] else set())
    for name, given in zip(trace.stages, trace.outcomes[0].flow, strict=False):
        if name in readers and (given.ids >= UNSEEN).any():
            doubts.append(f"{STAGES[name].label} reads the unlisted tokens' logits")
    lifted = [token for token, bias in settings["logit_bias"] if isinstance(token, int) and bias > 0]
    if (lifted and (row.positions(np.array(lifted)) < 0).any()) or min(
        settings["presence_penalty"], settings["frequency_penalty"]
    ) < 0:
        doubts.append("a bias or a negative penalty may lift an unlisted token")
    return doubts


def exactness(sampler: Sampler, row: Row, trace: Trace) -> str:
    """A sentence on what a partial row leaves open; empty for a whole one."""
    if not row.partial and row.offset_known:
        return ""
    if row.floored:
        known = f"{row.floored:,} tokens are clamped to the file's floor."
    elif row.unseen_mass:
        known = f"{len(row.logits):,} tokens are listed; {row.unseen_mass * 100:.2g}% of the mass is unseen."
    elif row.offset_known:
        return f"Only the {len(row.logits):,} listed logits are known, and they are taken as the whole vocabulary."
    else:
        known = "These are log-probabilities."
    doubts = unknowns(sampler, row, trace)
    return f"{known} Not exact: {'; '.join(doubts)}." if doubts else f"{known} The result is exact all the same."
