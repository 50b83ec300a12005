"""The adaptive-p views, held against the plain sampler."""

import math

import numpy as np
import pytest

from samplers import Sampler
from samplers.engines.starters import ADAPTIVE
from samplers.sources import open_source
from tests.support.running import run


def test_the_course_is_the_samplers_own(story):
    course = run("adaptive", story, preset=ADAPTIVE).course
    sampler, fed, average = Sampler(ADAPTIVE, 1), course.column("fed"), course.column("average")
    assert [moment.token for moment in course.moments] == [sampler.sample(story.row_at(at).logits) for at in range(112)]
    assert average[1:] == pytest.approx(0.8 * average[:-1] + 0.2 * fed[:-1], abs=1e-5)
    assert set(fed[course.column("candidates") == 1]) == {1}


@pytest.mark.parametrize("min_p", [0.08, 1e-7])
def test_the_cut_mass_and_the_tail_errors(min_p):
    prose = open_source("prose")
    result = run("forks", prose, preset=ADAPTIVE.updated(min_p=min_p))
    weights = [np.exp(prose.row_at(at).logits.astype(float) - prose.row_at(at).best) for at in range(prose.count)]
    assert result.cut_mass == pytest.approx(
        np.mean([w[w < min_p].sum() / w.sum() for w in weights]), rel=0.02, abs=1e-6
    )
    errors = [w[w < math.exp(-11.5)].sum() / w[w >= math.exp(-11.5)].sum() for w in weights]
    assert result.tail_errors[0][2:] == pytest.approx((np.mean(errors), max(errors)), rel=0.01)


def test_the_chance_of_a_shared_first_token_is_the_samplers_own(story):
    row, preset = story.row_at(0), ADAPTIVE.updated(xtc_probability=0.5, adaptive_target=0.233)
    found = run("first_token", story, preset=preset)
    for target, chance in (
        *zip(found.targets[::10], found.chances[::10], strict=True),
        (0.233, found.now),
        (-1, found.off),
    ):
        odds = Sampler(preset.updated(adaptive_target=target), 1).probabilities(row)
        assert chance == pytest.approx(odds @ odds, abs=1e-4)
