"""Why a token was drawn rather than the model's favourite, and which stage did it."""

from collections.abc import Callable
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
RIVALS = 20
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


def blame(
    seen: Seen, token: int, preset: Preset, vocabulary: Vocabulary, is_right: Callable[[int], bool] | None = None
) -> Blame:
    """A stage is blamed where the better token lost odds, and the drawn one gained them.

    The better token is the likeliest right one, where that can be told, and else the model's favourite.
    """

    def quoted(one: int) -> str:
        return "the end of the reply" if one in vocabulary.end_tokens else repr(vocabulary.text(one))

    (favourite, *_), drawn, (own_before, own_after) = (
        (rivals := seen.likeliest(RIVALS)),
        quoted(token),
        seen.chances(token),
    )
    if token == favourite:
        return Blame("", f"The model itself liked {drawn} best ({percent(own_before)}), so no stage is to blame.")
    better = next((one for one in rivals if one != token and is_right(one)), None) if is_right else favourite
    if better is None:
        return Blame("", f"None of the model's {len(rivals)} likeliest tokens was right, so no stage is to blame.")
    before, after = seen.chances(better)
    name = f"the right token, {quoted(better)}," if is_right else quoted(better)
    liked = f"The model gave {name} {percent(before)}, and {drawn} {percent(own_before)}."
    moved = f"The preset left them {percent(after)} and {percent(own_after)}"
    if after < before - NOTICEABLE and not own_after <= own_before:
        stage = lowering_stage(seen, better)
        return Blame(stage, f"{liked} {moved}, mostly through {stage_in_words(stage, preset)}.")
    return Blame("", f"{liked} {moved}, so this was a chance draw, and no stage is to blame.")
