"""Why a wrong token was drawn. A setting is to blame if the token would be under half as likely without it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from samplers.analysis.overruling import stage_in_words
from samplers.analysis.reply_position import ReplyPosition, Standing, remembered_standing
from samplers.engines import engine_of
from samplers.engines.editing import set_value
from samplers.engines.exactness import settled
from samplers.errors import LabError
from samplers.parameters import PARAMETERS, STAGES
from samplers.preset import Preset
from samplers.runners.reroll import Reroll
from samplers.sources.base import LiveSource, Progress
from samplers.sources.prefix import Prefix
from samplers.words import percent

RIVALS = 20


class Blame(NamedTuple):
    sentence: str
    stage: str = ""  # Empty if none is to blame.
    culprit: str = ""  # The same in words.
    model_was_right: bool = False  # Its own favourite would have kept the answer right.


def _suspects(preset: Preset) -> dict[str, Preset]:
    """The preset without each setting that can lift an unlikely token. A plain cut cannot."""
    engine = engine_of(preset)
    given, stages = engine.given(preset), {key: STAGES.get(engine.stage_of(key)) for key in engine.keys}
    keys = (key for key, stage in stages.items() if stage and (stage.reorders or not stage.cuts))
    without = {
        key: set_value(preset, key, PARAMETERS[key].neutral) for key in keys if PARAMETERS[key].is_on(given[key])
    }
    return {key: other for key, other in without.items() if not engine.refused(other)}


def _chances(source: LiveSource, at: Prefix, standing: Standing, token: int) -> dict[str, float | None]:
    """The token's, under the preset (the key "") and without each suspect. None where the row does not settle it."""
    sampler, found = standing.sampler, dict[str, float | None]()
    for key, preset in ({"": sampler.preset} | _suspects(sampler.preset)).items():
        row, doubt = settled(
            other := sampler.with_preset(preset), standing.row, partial(source.deeper, at.context, at.reply)
        )
        found[key] = None if doubt else float(other.trace(row).distribution.of(np.array([token]))[0])
    return found


def blame(
    source: LiveSource, reroll: Reroll, index: int, is_right: Callable[[int], bool] | None, progress: Progress
) -> Blame | None:
    """None where the source does not settle the odds there."""
    request, token = reroll.request, reroll.tokens[index]
    at = Prefix(request.context, reroll.tokens[:index])
    if not reroll.has_odds:
        return None
    try:
        standing = remembered_standing(source, at, request.preset, request.seed)
        chances: dict[str, float | None] = _chances(source, at, standing, token) if standing else {"": None}
        if standing is None or None in chances.values():
            standing = ReplyPosition.at(source, at.context, at.reply, request.seed, progress).standing(
                request.preset, progress
            )
            chances = _chances(source, at, standing, token)
    except LabError:
        return None
    return None if standing.doubt else _explained(standing, reroll.picks[index].p_original, token, chances, is_right)


def _explained(
    standing: Standing,
    original: float,
    token: int,
    chances: dict[str, float | None],
    is_right: Callable[[int], bool] | None,
) -> Blame:
    row, vocabulary, preset = standing.row, standing.sampler.vocabulary, standing.sampler.preset

    def quoted(one: int) -> str:
        return "the end of the reply" if one in vocabulary.end_tokens else repr(vocabulary.text(one))

    rivals, drawn = row.ids[np.argsort(-row.logits, kind="stable")[:RIVALS]].tolist(), quoted(token)
    if token == rivals[0]:
        return Blame(f"The model itself liked {drawn} best ({percent(original)}), so no stage is to blame.")
    right = next((one for one in rivals if one != token and is_right(one)), None) if is_right else None
    better = rivals[0] if right is None else right
    name = quoted(better) if right is None else f"the right token, {quoted(better)},"
    chance, was_right = chances.pop("") or 0.0, right == rivals[0]
    facts = (
        f"The model gave {name} {percent(float(row.probabilities_of(np.array([better]))[0]))}, and {drawn} "
        f"{percent(original)}. This preset gave {drawn} {percent(chance)}"
    )
    without, key = min(((p, key) for key, p in chances.items() if p is not None), default=(chance, ""))
    if 2 * without >= chance:
        why = "Its cause is unknown" if None in chances.values() else "No setting doubled that, so it was a chance draw"
        return Blame(f"{facts}. {why}.", model_was_right=was_right)
    stage, setting = engine_of(preset).stage_of(key), PARAMETERS[key].label.lower()
    culprit = f"the {setting}" if key.endswith("_penalty") else stage_in_words(stage, preset)
    otherwise = "at temperature 1" if key == "temperature" else f"without {culprit}"
    return Blame(f"{facts}, and {otherwise} it would have had {percent(without)}.", stage, culprit, was_right)
