"""A grid of settings, measured on fixed rows."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from msgspec import Struct

from samplers.analysis.survey import Survey, row_measure
from samplers.analysis.variation import check_variable, rounded, varied
from samplers.data import Floats
from samplers.engines import engine_of
from samplers.errors import LabError, require_within
from samplers.experiments.spec import AlongRows, Monitor, Result, Status
from samplers.sources.base import Source


class Axis(Struct, frozen=True):
    key: str
    low: float
    high: float
    steps: int = 20

    def __post_init__(self) -> None:
        require_within("The number of steps", self.steps, 2, 100)
        if not self.low < self.high:
            raise LabError(f"The range of {self.key} must rise, not go from {self.low:g} to {self.high:g}.")

    @property
    def ticks(self) -> list[float]:
        return sorted({rounded(self.key, value) for value in np.linspace(self.low, self.high, self.steps)})


USUAL_AXES = (Axis("temperature", 0.1, 2.0), Axis("min_p", 0.01, 0.2))


class SweepSpec(AlongRows, frozen=True, kw_only=True):
    axes: tuple[Axis, ...] = USUAL_AXES
    measure: str = "entropy"  # The one to chart. All are measured.
    unlikely: float = 0.01

    @property
    def keys(self) -> list[str]:
        return [axis.key for axis in self.axes]


@dataclass(frozen=True, kw_only=True)
class SweepResult(Result[SweepSpec]):
    cells: list[tuple[float, ...]]  # Each cell's settings. The first axis varies fastest.
    values: dict[str, Floats]
    positions: int

    def grid(self, measure: str) -> Floats:
        return self.values[measure].reshape(-1, len(self.spec.axes[0].ticks))


def run(source: Source, spec: SweepSpec, progress: Monitor) -> SweepResult:
    if len(spec.axes) not in (1, 2):
        raise LabError("A sweep varies one parameter or two.")
    check_variable(spec.preset, spec.keys)
    row_measure(spec.measure)
    cells = [cell[::-1] for cell in product(*(axis.ticks for axis in spec.axes[::-1]))]
    presets = [varied(spec.preset, spec.keys, cell) for cell in cells]
    corners = [preset for preset in (presets[0], presets[-1]) if not engine_of(preset).refused(preset)]
    rows = spec.rows(source, progress, corners)
    survey = Survey(rows, presets, spec.unlikely, spec.seed)

    def so_far(status: Status) -> SweepResult:
        done, doubts, caveats = survey.done, survey.doubts.copy(), []
        if refused := len(presets) - len(survey.accepted):
            caveats.append(f"{spec.preset.engine} refuses the settings of {refused} of the {len(cells)} cells.")
        if doubts:
            caveats.append(next(iter(doubts.values())).about(f"{len(doubts)} of the {len(cells)} cells are"))
        basis = rows.basis if done == len(rows) else f"only the first {done} of {len(rows)} positions"
        return SweepResult(
            spec=spec, cells=cells, values=survey.values(), positions=done, basis=basis, caveats=caveats, status=status
        )

    progress.so_far = so_far
    survey.complete(progress)
    return so_far("done")
