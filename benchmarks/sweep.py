"""A 20 by 20 sweep against llama.cpp's C++ samplers run for every cell and position."""

import numpy as np

from benchmarks.common import Bench, Peer, report, timed
from samplers import Preset
from samplers.experiments.cost import stretched
from samplers.experiments.setup import Setup
from samplers.experiments.sweep import Sweep
from samplers.experiments.track import track_of
from samplers.sources import open_source


def run(bench: Bench) -> None:
    rows = np.array([stretched(row, 151_936) for row in bench.recorded[0]])
    np.save(bench.folder / "sweep.npy", rows)
    setup = Setup(presets=(Preset(),))
    Sweep(track_of(open_source("fact"), setup), Preset(), setup.axes).complete()  # Loads the compiled code.
    cells: list[Preset] = []

    def ours() -> None:
        track = track_of(open_source(str(bench.folder / "sweep.npy")), setup)
        cells.extend(Sweep(track, Preset(), setup.axes).complete().presets)

    seconds, native = timed(ours), Peer(list(rows), bench.folder)
    samplers = [native.sampler(cell) for cell in cells]
    peer = timed(lambda: [sample(at) for at in range(len(rows)) for sample in samplers])
    report("20 × 20 cells, 256 positions, 152k tokens, from the file", peer, seconds, 20)
