"""The verdict's statistics, against SciPy's and by simulation."""

import numpy as np
import pytest
from scipy import stats

from samplers.analysis.rates import Gap, rate
from tests.support.simulation import outcomes, ranked


def one_task(ones, count):
    return np.array([[1.0] * ones + [0.0] * (count - ones)])


@pytest.mark.parametrize("wins, losses", [(6, 0), (5, 0), (9, 2), (10, 2), (3, 14), (4, 4), (0, 0)])
def test_one_task_gets_mcnemars_exact_test(wins, losses):
    gap = Gap.between(one_task(wins, 32), one_task(losses, 32)[:, ::-1])
    differs = wins + losses and stats.binomtest(wins, wins + losses).pvalue < 0.05
    assert gap.sign(0.05) == (np.sign(wins - losses) if differs else 0)


def test_one_task_gets_the_exact_interval():
    assert rate(one_task(9, 32)) == pytest.approx((9 / 32, *stats.binomtest(9, 32).proportion_ci()))


@pytest.mark.parametrize("rates, tasks, luck", [((0.7, 0.7), 24, 0), ((0.7, 0.7), 1, 0), ((0.6,) * 3, 24, 0.4)])
def test_equal_presets_rarely_get_a_winner(rates, tasks, luck):
    random = np.random.default_rng(1)
    assert np.mean([ranked(outcomes(random, rates, tasks, luck))[0].best is not None for _ in range(400)]) <= 0.05


def test_a_real_gap_is_found_early_and_rarely_called_a_tie():
    random = np.random.default_rng(1)
    runs = [ranked(outcomes(random, (0.52, 0.85, 0.03), 19)) for _ in range(100)]
    assert all(ranking.best == 1 for ranking, _ in runs) and np.mean([seeds for _, seeds in runs]) < 8
    assert np.mean([ranked(outcomes(random, (0.99, 0.935), 24))[0].ties for _ in range(300)]) <= 0.05


def test_checks_come_before_loops():
    always, never, half = np.ones((12, 32)), np.zeros((12, 32)), np.tile([[1.0], [0.0]], (6, 32))
    assert ranked(np.array([half, always]), np.array([never, always]))[0].beaten == {0: "passed"}
    assert ranked(np.array([always, always]), np.array([half, never]))[0].beaten == {0: "looped"}
    tie, _ = ranked(np.array([always, half, always]))
    assert (tie.best, tie.ties, tie.level_with, tie.beaten) == (None, True, [2], {1: "passed"})


def test_the_estimate_of_more_seeds_is_about_right():
    random = np.random.default_rng(1)
    tables = [outcomes(random, (0.8, 0.65), 12) for _ in range(200)]
    asked = int(
        np.median([4 * found.more_seeds for table in tables if (found := ranked(table, looks=[4])[0]).best is None])
    )
    assert 0.3 < np.mean([ranked(table, looks=[min(asked, 32)])[0].best == 0 for table in tables]) < 0.95


def test_tasks_are_not_asked_for_where_only_seeds_can_help():
    ranking, _ = ranked(outcomes(np.random.default_rng(1), (0.8, 0.6), 600), looks=[1])
    assert ranking.best is None and ranking.more_tasks == np.inf and ranking.more_seeds < 4
