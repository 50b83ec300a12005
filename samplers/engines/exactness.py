"""Whether a row with something missing still settles what a preset does.

The chain is run on the extremes that the missing tokens allow. A result counts only if they all give it.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from samplers.data import LARGEST_TAIL, SUM_ERROR, UNSEEN, Row
from samplers.engines.chain import picker_of
from samplers.engines.profiles import engine_of
from samplers.engines.sampler import Sampler, candidates_of
from samplers.engines.trace import Trace
from samplers.parameters import STAGES
from samplers.stages.bias import LogitBias
from samplers.stages.candidates import Candidates

Deeper = Callable[[Row], Row | None]
USUAL, HEAVIEST, THINNEST, NO_TAIL = range(4)


class Doubt(NamedTuple):
    reason: str
    deeper_helps: bool = True
    listed_are_exact: bool = False  # Each listed token's chance is known all the same.

    def about(self, what: str) -> str:
        """A sentence on what is unknown, why, and what would make it known."""
        remedy = "a longer list of tokens" if self.deeper_helps else "a dump of whole logits"
        return f"{what} unknown: {self.reason}. The GGUF itself, or {remedy}, would settle it."


def completed(row: Row, tail: int) -> Candidates:
    """The row with one of the tails that it could have."""
    return _with_stand_ins(row, tail) if row.unseen_mass else candidates_of(row)


@lru_cache(maxsize=8)
def _with_stand_ins(row: Row, tail: int) -> Candidates:
    if tail == USUAL:
        return candidates_of(row)
    if tail == NO_TAIL:
        return Candidates(row.ids, row.logits)
    return Candidates(*(row.with_heaviest_tail() if tail == HEAVIEST else row.with_tail(row.floored or LARGEST_TAIL)))


def tails_to_try(trace: Trace, row: Row) -> tuple[int, ...]:
    if not row.unseen_mass:
        return ()
    # These can take mass from unlisted tokens. So can top-k, although stand-ins that tie may all pass it.
    may_thin_the_tail = any(
        name == "logit_bias" or STAGES[name].reads_history or (name == "top_k" and left.ids.max() >= UNSEEN)
        for name, left in zip(trace.stages, trace.outcomes[0].flow[1:], strict=True)
    )
    return (HEAVIEST, THINNEST, NO_TAIL) if may_thin_the_tail else (HEAVIEST, THINNEST)


def _lost_for_good(sampler: Sampler, row: Row, trace: Trace) -> str:
    """What no longer list of tokens would bring back."""
    settings, stages = engine_of(sampler.preset).settings(sampler.preset), trace.stages
    repetition = settings["repeat_penalty"] != 1 and "penalties" in stages
    if not row.offset_known and repetition:
        return "the repetition penalty acts on logits, and log-probabilities have lost their common offset"
    if not row.offset_known and "top_n_sigma" in stages and sampler.preset.engine in ("ik_llama.cpp", "textgen"):
        return "this engine's top-n-sigma acts on logits, and log-probabilities have lost their common offset"
    readers = [name for name in stages if STAGES[name].reads_history]
    if not settings.get("counts_see_prompt", True) and not repetition:
        readers = [name for name in readers if name != "penalties"]
    if readers and not row.prompt_known:
        return f"this server gives no token ids for the prompt, which {STAGES[readers[0]].word} must look at"
    names_ids = "logit_bias" in stages and any(isinstance(token, int) for token, _ in settings["logit_bias"])
    return (
        "the logit bias names token ids, and this source gives none"
        if names_ids and sampler.vocabulary.invented
        else ""
    )


def _may_lift_unlisted(sampler: Sampler, row: Row, trace: Trace) -> bool:
    settings = engine_of(sampler.preset).settings(sampler.preset)
    lifted = []
    for link in sampler.chain(len(trace.outcomes[0].flow[0])):
        if isinstance(link.stage, LogitBias):
            lifted.append(link.stage.tokens[link.stage.amounts > 0])
        elif STAGES[link.name].reads_history and min(settings["presence_penalty"], settings["frequency_penalty"]) < 0:
            lifted.append(sampler.state.recent(settings["penalty_window"]))
    return any((row.positions(tokens) < 0).any() for tokens in lifted)


def _tail_reader(sampler: Sampler, trace: Trace) -> str:
    dynamic = "temperature" in trace.stages and engine_of(sampler.preset).settings(sampler.preset)["dynatemp_range"]
    for step, name in enumerate(trace.stages):
        reads = STAGES[name].reads_tail or (dynamic and name == "temperature")
        if reads and any(outcome.flow[step].ids.max() >= UNSEEN for outcome in trace.outcomes):
            return STAGES["dynatemp" if name == "temperature" else name].word
    return ""


def doubt_about(sampler: Sampler, row: Row, trace_with: Callable[[int], Trace] | None = None) -> Doubt | None:
    """None when the sampler's result on this row is the one that the whole row would give."""
    if row.offset_known and not row.unseen_mass:
        return None
    trace_with = trace_with or (lambda tail: sampler.trace(completed(row, tail)))
    usual = trace_with(USUAL)
    if reason := _lost_for_good(sampler, row, usual):
        return Doubt(reason, deeper_helps=False)
    if not row.unseen_mass:
        return None
    unlisted = "tokens that the file clamps" if row.floored else f"tokens beyond the {len(row.logits):,} listed"
    if _may_lift_unlisted(sampler, row, usual):
        return Doubt(f"a bias or a negative penalty lifts {unlisted}")
    if reader := _tail_reader(sampler, usual):
        return Doubt(f"{reader} reads {unlisted}")
    final = usual.distribution
    listed, survive = final.ids[final.ids < UNSEEN], bool(final.ids.max() >= UNSEEN)
    for tail in tails_to_try(usual, row):
        trace = trace_with(tail)
        other = trace.distribution
        survive |= bool(other.ids.max() >= UNSEEN)
        if reader := _tail_reader(sampler, trace):
            return Doubt(f"{reader} reads {unlisted}")
        if (
            np.count_nonzero(other.ids < UNSEEN) != len(listed)
            or np.abs(other.of(listed) - final.of(listed)).sum() > 3 * SUM_ERROR
        ):
            return Doubt(f"the preset may keep {unlisted}" if survive else f"where it cuts depends on {unlisted}")
    return Doubt(f"the preset may keep {unlisted}", listed_are_exact=True) if survive else None


def settled(sampler: Sampler, row: Row, deeper: Deeper) -> tuple[Row, Doubt | None]:
    """The row, fetched as deep as the sampler needs and the source allows; and the doubt that remains."""
    while (doubt := doubt_about(sampler, row)) and doubt.deeper_helps and (longer := deeper(row)):
        row = longer
    return row, doubt


def has_memory(sampler: Sampler, row: Row) -> bool:
    """Whether its odds at one position depend on the rows before it, as adaptive-p's and mirostat's do."""
    return picker_of(sampler.chain(len(completed(row, USUAL)))) is not None
