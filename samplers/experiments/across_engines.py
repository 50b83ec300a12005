"""The same numbers on every engine, and how far a conversion moves a distribution."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from samplers.data import Row, Vocabulary
from samplers.engines import ENGINES, engine_of
from samplers.engines.editing import on_engine
from samplers.engines.sampler import Sampler
from samplers.engines.trace import Distribution
from samplers.engines.translation import active_stages, translate, values_in_effect
from samplers.errors import LabError
from samplers.experiments.inspection import SAME, entropy_bits
from samplers.experiments.track import Track, walk
from samplers.parameters import PARAMETERS, STAGES
from samplers.preset import Preset

_OFF = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
WORKED_CASES: dict[str, tuple[list[float], dict[str, float]]] = {
    "Top-k 2 with top-p 0.5": ([0.1, 0.2, 0.3, 0.4], {"top_k": 2, "top_p": 0.5}),
    "A tie under top-p 0.25": ([0.2, 0.2, 0.3, 0.3], {"top_p": 0.25}),
    "A tie under top-k 1": ([0.1, 0.3, 0.3, 0.3], {"top_k": 1}),
}


class EngineResult(NamedTuple):
    engine: str
    final: Distribution | None  # None where the engine refuses the preset.
    entropy: float
    distance: float
    cause: str


def worked_case(name: str) -> tuple[Sampler, Row]:
    probabilities, values = WORKED_CASES[name]
    sampler = Sampler(Preset("transformers", _OFF | values), 1, vocabulary=Vocabulary(["1st", "2nd", "3rd", "4th"]))
    return sampler, Row(np.log(np.array(probabilities, np.float32)))


def _cause(reference: Preset, other: Preset) -> str:
    ours, theirs, engine = values_in_effect(reference), values_in_effect(other), engine_of(other)
    causes = []
    for key in (key for key, parameter in PARAMETERS.items() if parameter.on and ours[key] != theirs[key]):
        if key not in engine.keys:
            causes.append(f"It has no {PARAMETERS[key].label}.")
        elif key not in reference.values:
            causes.append(f"Its default {key} is {theirs[key]:g}, not {ours[key]:g}.")
        else:
            causes.append(
                f"It {'skips' if theirs[key] == PARAMETERS[key].neutral else 'changes'} {key} with these settings."
            )
    first, second = active_stages(reference), active_stages(other)
    shared = [stage for stage in first if stage in second]
    swaps = [(b, a) for i, a in enumerate(shared) for b in shared[i + 1 :] if second.index(b) < second.index(a)]
    for early in dict.fromkeys(early for early, _ in swaps):
        later = [STAGES[late].word for other_early, late in swaps if other_early == early]
        causes.append(f"It runs {STAGES[early].word} before {', '.join(later)}.")
    if causes:
        return " ".join(causes)
    return " ".join(translate(reference, other.engine).lost) or engine.ties


def on_every_engine(sampler_for: Callable[[Preset], Sampler], preset: Preset, row: Row) -> list[EngineResult]:
    """Each engine's result, with its distance from the preset's own engine and the cause of any."""
    reference, results = sampler_for(preset).trace(row).distribution, []
    for name in ENGINES:
        other = on_engine(preset, name)
        try:
            final = sampler_for(other).trace(row).distribution
        except LabError as error:
            results.append(EngineResult(name, None, np.nan, np.nan, str(error)))
            continue
        distance = final.distance(reference)
        results.append(
            EngineResult(
                name, final, entropy_bits(final.p), distance, _cause(preset, other) if distance > SAME * 10 else ""
            )
        )
    return results


def distances(track: Track, reference: Preset, others: Iterable[Preset]) -> np.ndarray:
    """The share of draws that would have to change, for each other preset (rows) at each position (columns)."""
    columns = []
    for step in walk(track, [reference, *others]):
        first, *rest = (step.distribution(index) for index in range(len(step.flows)))
        columns.append([final.distance(first) for final in rest])
    return np.array(columns).T


def conversion_distance(track: Track, before: Preset, after: Preset) -> str:
    moved = distances(track, before, [after])[0]
    if moved.max() < SAME * 10:
        return f"Measured on {len(moved)} positions: the distributions are the same."
    return (
        f"Measured on {len(moved)} positions: {moved.mean():.2%} of draws change on average, "
        f"and {moved.max():.1%} at worst."
    )
