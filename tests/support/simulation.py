"""Verdicts on made-up outcomes, where the truth is known."""

import numpy as np

from samplers.analysis.ranking import LOOKS, rank
from samplers.analysis.rates import Gap
from samplers.analysis.statistics import LEVEL


def ranked(passed, looped=None, looks=LOOKS):
    """The ranking, and the seeds that it took. The tables are by preset, task and seed."""
    tables = {"passed": passed, "looped": np.zeros_like(passed) if looped is None else looped}
    for seeds in looks:
        seen = {name: table[:, :, :seeds] for name, table in tables.items()}
        ranking = rank(
            {name: table.mean(axis=(1, 2)).tolist() for name, table in seen.items()},
            lambda name, first, second, seen=seen: Gap.between(seen[name][first], seen[name][second]),
            LEVEL / len(looks),
            lambda *_: False,
        )
        if ranking.is_final:
            break
    return ranking, seeds


def outcomes(random, rates, tasks, seed_luck=0.0):
    """Tasks differ in difficulty, around each preset's rate. `seed_luck` is the share of trials that a seed decides."""
    spread = np.linspace(-1, 1, tasks)[:, None] * 0.8 * min(*rates, 1 - max(rates)) * (tasks > 1)
    shape = (len(rates), tasks, LOOKS[-1])
    draws = np.where(random.random(shape) < seed_luck, random.random((len(rates), 1, LOOKS[-1])), random.random(shape))
    return (draws < np.reshape(rates, (-1, 1, 1)) + spread).astype(float)
