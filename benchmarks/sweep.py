"""A 20 by 20 sweep against llama.cpp's C++ samplers run for every cell and position."""

import numpy as np

from benchmarks.common import Bench, Peer, report, timed
from samplers import Preset
from samplers.analysis.variation import varied
from samplers.experiments.sweep import SweepSpec
from samplers.experiments.timings import stretched
from samplers.registry import experiment
from samplers.sources import open_source


def run(bench: Bench) -> None:
    rows = np.array([stretched(row, 151_936) for row in bench.recorded[0]])
    np.save(bench.folder / "sweep.npy", rows)
    spec, sweep = SweepSpec(preset=Preset()), experiment("sweep")
    cells = [varied(Preset(), spec.keys, cell) for cell in sweep.run(open_source("fact"), spec).cells]  # Warms up.

    def ours() -> None:
        sweep.run(open_source(str(bench.folder / "sweep.npy")), spec)

    seconds, native = timed(ours), Peer(list(rows), bench.folder)
    samplers = [native.sampler(cell) for cell in cells]
    peer = timed(lambda: [sample(at) for at in range(len(rows)) for sample in samplers])
    report("20 × 20 cells, 256 positions, 152k tokens, from the file", peer, seconds, 20)
