"""Where a preset overrules a model that was sure, and which stage does it."""

import numpy as np

from samplers.analysis.following import Seen
from samplers.engines import engine_of
from samplers.engines.trace import Outcome, mixture
from samplers.parameters import PARAMETERS, STAGES
from samplers.preset import Preset
from samplers.words import listed

SURE, DOUBTFUL = 0.9, 0.5  # A token is overruled when the model gives it over the first, and a preset under the second.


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
