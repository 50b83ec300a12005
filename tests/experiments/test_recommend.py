"""The sweep on real replies, and the answer on adaptive-p."""

import numpy as np
import pytest

import samplers
from samplers.analysis.families import changes_between, family_lines
from samplers.engines import ENGINES, engine_of
from samplers.engines.editing import on_engine
from samplers.engines.effect import active_stages
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.formats.inline import read_inline
from tests.experiments.test_tasks import NUMBERS, plain_server
from tests.support.running import view


@pytest.mark.parametrize("engine", ENGINES)
def test_every_line_varies_and_the_advice_spells_its_preset(engine):
    own = on_engine(DEFAULTS, engine)
    for name, line in family_lines(own).items():
        assert len(set(line)) == len(line) > 1 and (own in line) == name.startswith("Your")
        for preset in (preset for preset in line if preset != own):
            spelled = own.updated(**read_inline(changes_between(own, preset), engine).values)
            assert [engine_of(own).given(spelled)[key] for key in ENGINES[engine].keys] == [
                engine_of(own).given(preset)[key] for key in ENGINES[engine].keys
            ]
    assert "adaptive_p" not in active_stages(family_lines(ADAPTIVE)["Min-p 0.1"][0])


def test_a_samey_preset_gets_a_confirmed_remedy(model):
    result = samplers.recommend(model, "temperature=0.15", max_tokens=12)
    assert "is less samey" in view("recommend", result).verdict
    again = samplers.compare(model, [result.spec.preset, result.preset], rerolls=16, seed=900, max_tokens=12)
    assert again.comparison.gain(1) == "sameness"


def test_on_tasks_it_recommends_what_passes_and_only_then():
    with plain_server() as (source, fake):
        hot, cool = (samplers.recommend(source, f"temperature={value}", NUMBERS[:4]) for value in (0.9, 0.001))
    assert hot.preset.values["temperature"] == 0.2 and "passes more checks" in view("recommend", hot).verdict
    assert cool.preset is None and view("recommend", cool).verdict.startswith("Keep your preset")
    seeds = {request.body["seed"] for request in fake.requests if request.body.get("temperature") == 0.2}
    assert seeds == set(range(1, 1 + 4 + 12))  # Four swept, and twelve fresh.


def test_the_matching_target_is_as_bold_as_the_preset_without(story):
    result = samplers.adaptive(story)
    matched, without = ADAPTIVE.updated(adaptive_target=result.matching_target), "min_p=0.08 temp=1 top_k=0 top_p=1"
    surprise = [own["surprise"].value for own in samplers.compare(story, [without, matched]).comparison.estimates]
    assert surprise[1] == pytest.approx(surprise[0], rel=0.1)
    swings = [one.swing for one in result.decays]
    assert (np.diff(swings) < 0).all() and result.best_decay.swing == max(swing for swing in swings if swing < 0.1)
    assert result.best_decay.decay**result.best_decay.lag == pytest.approx(0.5)
    assert "Load a model" in view("adaptive_worth", result).verdict


def test_a_high_target_is_not_worth_it(model):
    verdict = view(
        "adaptive_worth", samplers.adaptive(model, ADAPTIVE.updated(adaptive_target=0.9), max_tokens=16)
    ).verdict
    assert "safer" in verdict and "not worth it" in verdict and "more samey" in verdict
