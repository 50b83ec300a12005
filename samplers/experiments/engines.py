"""The same numbers on every engine."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samplers.analysis.reply_position import Standing
from samplers.data import Floats, Row, Vocabulary
from samplers.engines import ENGINES
from samplers.engines.causes import causes
from samplers.engines.editing import on_engine
from samplers.engines.sampler import Sampler
from samplers.engines.trace import SAME
from samplers.errors import LabError
from samplers.experiments.inspection import entropy_bits
from samplers.experiments.spec import Monitor, OfOnePreset, Result, locate, place_in_words
from samplers.preset import Preset
from samplers.sources.base import Source, Spelling
from samplers.stages.candidates import Candidates

SHOWN_TOKENS = 18
_OFF = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
WORKED_CASES: dict[str, tuple[list[float], dict[str, float]]] = {
    "Top-k 2 with top-p 0.5": ([0.1, 0.2, 0.3, 0.4], {"top_k": 2, "top_p": 0.5}),
    "A tie under top-p 0.25": ([0.2, 0.2, 0.3, 0.3], {"top_p": 0.25}),
    "A tie under top-k 1": ([0.1, 0.3, 0.3, 0.3], {"top_k": 1}),
}


class EnginesSpec(OfOnePreset, frozen=True, kw_only=True):
    position: int | None = None
    path: Spelling = Spelling()
    path_seed: int = 1
    case: str = ""  # One of WORKED_CASES, instead of this preset and position.

    @property
    def lettered(self) -> dict[int, Preset]:
        return {} if self.case else {self.focus: self.preset}


class OnEngine(NamedTuple):
    engine: str
    remark: str  # Why it differs, is refused or is unknown.
    refused: bool = False
    chances: Floats | None = None  # For each shown token, and then for all the rest.
    kept: float = math.nan
    entropy: float = math.nan
    distance: float = math.nan


@dataclass(frozen=True, kw_only=True)
class EnginesResult(Result[EnginesSpec]):
    reference: str
    tokens: list[str]
    engines: list[OnEngine]


def _on_every_engine(
    spec: EnginesSpec, standing: Callable[[Preset], Standing], preset: Preset, basis: str
) -> EnginesResult:
    reference, row, reference_doubt = standing(preset)
    own = reference.trace(row).distribution
    ids = row.ids if len(row.ids) <= 4 else row.ids[Candidates(row.ids, row.logits).ranking(SHOWN_TOKENS)]
    found, first_doubt = [], reference_doubt
    for name in ENGINES:
        try:
            sampler, own_row, doubt = standing(on_engine(preset, name))
            final = sampler.trace(own_row).distribution
        except LabError as error:
            found.append(OnEngine(name, str(error), refused=True))
            continue
        if doubt:
            found.append(OnEngine(name, f"Unknown: {doubt.reason}."))
            first_doubt = first_doubt or doubt
            continue
        deepest = max(row, own_row, key=lambda one: len(one.logits))  # Both on one row: a server's answers vary.
        if deepest is not row or deepest is not own_row:
            own, final = reference.trace(deepest).distribution, sampler.trace(deepest).distribution
        distance = math.nan if reference_doubt else final.distance(own)
        remark = " ".join(causes(reference, sampler, deepest)) if distance > SAME else ""
        chances = np.append(final.of(ids), final.p[~np.isin(final.ids, ids)].sum())
        found.append(
            OnEngine(name, remark, False, chances, len(final.ids), entropy_bits(final.p), distance * (distance > SAME))
        )
    return EnginesResult(
        spec=spec,
        reference=preset.engine,
        tokens=[reference.vocabulary.text(token) for token in ids.tolist()],
        engines=found,
        basis=basis,
        caveats=[first_doubt.about("Some engines' odds are")] if first_doubt else [],
    )


def run(source: Source, spec: EnginesSpec, progress: Monitor) -> EnginesResult:
    if not spec.case:
        at = locate(source, spec.prompt, spec.position, spec.path, spec.path_seed, progress)
        return _on_every_engine(spec, lambda preset: at.standing(preset, progress), spec.preset, place_in_words(at))
    probabilities, values = WORKED_CASES[spec.case]
    row, words = Row(np.log(np.array(probabilities, np.float32))), Vocabulary(["1st", "2nd", "3rd", "4th"])
    return _on_every_engine(
        spec,
        lambda preset: Standing(Sampler(preset, 1, vocabulary=words), row, None),
        Preset("transformers", _OFF | values),
        f"four tokens at {', '.join(f'{p:g}' for p in probabilities)} ({spec.case.lower()})",
    )
