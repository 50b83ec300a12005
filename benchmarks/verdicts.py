"""How often the verdict names a false winner, or finds the true one, by simulation."""

from collections.abc import Callable
from functools import partial

import numpy as np

import samplers
from benchmarks.common import Bench
from samplers.analysis.ranking import LOOKS
from samplers.data import Floats
from tests.support.simulation import outcomes, ranked

RUNS = 2000
HEADINGS = "Presets' true pass rates, Winner, Tie, Replies saved, Winner on 8 seeds, On 4, On 2, On 1"


def _row(name: str, tables: Callable[[], Floats], is_winner: Callable[[int | None], bool]) -> None:
    drawn = [tables() for _ in range(RUNS)]
    runs = [ranked(table) for table in drawn]
    shares = [
        np.mean([is_winner(ranking.best) for ranking, _ in runs]),
        np.mean([ranking.ties for ranking, _ in runs]),
        1 - np.mean([seeds for _, seeds in runs]) / LOOKS[-1],
        *(np.mean([is_winner(ranked(table, looks=[seeds])[0].best) for table in drawn]) for seeds in (8, 4, 2, 1)),
    ]
    print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def run(bench: Bench) -> None:
    random = np.random.default_rng(1)

    def made_up(rates: tuple[float, ...], tasks: int, luck: float = 0) -> None:
        name = f"{', '.join(f'{rate:.0%}' for rate in rates)} on {tasks} task{'s' * (tasks > 1)}"
        name += f", a seed deciding {luck:.0%} of its trials" * bool(luck)
        is_winner = (lambda best: best is not None) if rates[0] == rates[1] else (lambda best: best == 0)
        _row(name, partial(outcomes, random, rates, tasks, luck), is_winner)

    for equal in (((0.7, 0.7), 24), ((0.7, 0.7), 1), ((0.7,) * 6, 24), ((0.98, 0.98), 24), ((0.7, 0.7), 24, 0.5)):
        made_up(*equal)
    for name in ("copy", "sums"):  # The same preset on other seeds, with the real luck of a seed.
        result = samplers.compare(bench.model, ["temperature=1", "Greedy"], tasks=name, rerolls=256, max_tokens=24)
        table = result.comparison.outcomes.tables["passed"][0]

        def split(table: Floats = table) -> Floats:
            return random.permutation(table, axis=1)[:, :64].reshape(-1, 2, 32).transpose(1, 0, 2)

        _row(
            f"Real replies to `{name}`, one preset against itself on other seeds", split, lambda best: best is not None
        )
    for rates, tasks in (
        ((0.75, 0.7), 24),
        ((0.8, 0.7), 24),
        ((0.85, 0.52, 0.03), 19),
        ((0.8, 0.7), 100),
        ((0.9, 0.4), 1),
    ):
        made_up(rates, tasks)
