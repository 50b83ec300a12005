"""Carries a preset to another engine, and measures how far that moves its odds."""

from dataclasses import dataclass

from samplers.analysis.walk import distances
from samplers.engines import ENGINES
from samplers.engines.translation import Translation, translate
from samplers.experiments.spec import AlongRows, Monitor, Result
from samplers.formats import losses_of
from samplers.preset import Preset
from samplers.sources.base import Source


class ConvertSpec(AlongRows, frozen=True, kw_only=True):
    target: str = "vllm"
    exported: Preset | None = None  # What an exported file will do, to measure in place of the conversion.

    @property
    def engine(self) -> str:
        """The target, or another engine if the preset is already on it."""
        return next(name for name in (self.target, *ENGINES) if name != self.preset.engine)

    def translation(self) -> Translation:
        if self.exported:
            return Translation(self.exported, [], [])
        moved, changed, lost = translate(self.preset, self.engine)
        return Translation(moved, changed, [*lost, *losses_of(self.preset)])


@dataclass(frozen=True, kw_only=True)
class ConvertResult(Result[ConvertSpec]):
    translation: Translation
    mean: float  # The share of draws that change.
    worst: float


def run(source: Source, spec: ConvertSpec, progress: Monitor) -> ConvertResult:
    translation = spec.translation()
    rows = spec.rows(source, progress, [translation.preset])
    (moved,), doubt = distances(rows, spec.preset, [translation.preset], progress)
    return ConvertResult(
        spec=spec,
        translation=translation,
        mean=float(moved.mean()),
        worst=float(moved.max()),
        basis=rows.basis,
        caveats=[doubt.about("How many draws change is")] if doubt else [],
    )
