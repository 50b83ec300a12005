"""Why a token was drawn rather than the model's favourite, and which stage did it."""

from typing import NamedTuple

import numpy as np

from samplers.analysis.following import Seen
from samplers.data import Vocabulary
from samplers.engines import engine_of
from samplers.engines.trace import Outcome, mixture
from samplers.parameters import PARAMETERS, STAGES
from samplers.preset import Preset
from samplers.words import listed, percent

SURE, DOUBTFUL = 0.9, 0.5  # A token is overruled when the model gives it over the first, and a preset under the second.
NOTICEABLE = 0.05  # A smaller fall in a token's odds is not laid to a stage.


def is_overruled(p_original: float, p: float) -> bool:
    return p_original > SURE and p < DOUBTFUL


def stage_in_words(stage: str, preset: Preset) -> str:
    """Some engines run three penalties as one stage, so those that are on are named."""
    engine = engine_of(preset)
    if stage not in ("penalties", "presence", "frequency"):
        return STAGES[stage].word
    settings = engine.settings(preset)
    keys = [key for key in engine.keys if engine.stage_of(key) == stage and PARAMETERS[key].is_on(settings[key])]
    return "the " + listed([PARAMETERS[key].label.lower() for key in keys] or [STAGES[stage].word])


def lowering_stage(seen: Seen, token: int) -> str:
    """The stage in which the token's probability fell furthest."""
    tokens, outcomes = np.array([token], np.int32), seen.trace.outcomes
    after = [
        mixture([Outcome(chance, flow[: step + 1]) for chance, flow, _ in outcomes]).of(tokens)[0]
        for step in range(len(seen.trace.stages) + 1)
    ]
    return seen.trace.stages[int(np.diff(after).argmin())]


class Blame(NamedTuple):
    stage: str  # Empty if none is to blame.
    sentence: str


def blame(seen: Seen, token: int, preset: Preset, vocabulary: Vocabulary) -> Blame:
    def quoted(one: int) -> str:
        return "the end of the reply" if one in vocabulary.end_tokens else repr(vocabulary.text(one))

    favourite, drawn = seen.favourite, quoted(token)
    (before, after), (own_before, own_after) = seen.chances(favourite), seen.chances(token)
    if own_before >= before:
        return Blame("", f"The model itself liked {drawn} best ({percent(before)}), so no stage chose it.")
    liked = f"The model gave {quoted(favourite)} {percent(before)}, and {drawn} {percent(own_before)}."
    if after < before - NOTICEABLE or not after:
        stage = lowering_stage(seen, favourite)
        moved = f"left them {percent(after)} and {percent(own_after)}"
        return Blame(stage, f"{liked} The preset {moved}, mostly through {stage_in_words(stage, preset)}.")
    return Blame(
        "", f"{liked} No stage worked against the favourite: {drawn} was a chance draw, at {percent(own_after)}."
    )
