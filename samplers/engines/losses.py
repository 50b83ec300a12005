"""Where a translated preset behaves otherwise than its original, whatever the row."""

from collections.abc import Iterator
from itertools import combinations

from samplers.engines.effect import active_stages, can_reorder, deciding_stages, greedy_stage, values_in_effect
from samplers.engines.profile import PENALTY_SWITCHES, WINDOWS
from samplers.engines.profiles import engine_of
from samplers.engines.wording import QUIRK_MANNERS, window_change
from samplers.parameters import PARAMETERS, STAGES
from samplers.preset import Preset

_SMALLEST_SAFE_MIN_P = 0.01  # From here up, only a nearly flat row keeps 3,000 tokens.


class _Side:
    def __init__(self, preset: Preset) -> None:
        self.engine = engine_of(preset)
        self.settings, self.values = self.engine.settings(preset), values_in_effect(preset)
        greedy = greedy_stage(preset)
        self.greedy = greedy is not None
        self.running = deciding_stages(preset)
        self.keys = [key for key in self.engine.keys if self.engine.stage_of(key) in self.running]
        self.steps = [part for stage in self.running for part in self._parts(stage)]
        # With the stages that decide nothing here, since they may on an engine that runs them earlier.
        chain = ["greedy" if stage == greedy else stage for stage in active_stages(preset)]
        self.chain = [part for stage in chain for part in self._parts(stage)] + ["greedy"] * (greedy == "greedy")
        self.wholes = {STAGES[stage].part_of or stage for stage in self.running}

    def _parts(self, stage: str) -> list[str]:
        """The stage under the names that textgen gives its parts, so that any two engines can be compared."""
        if stage == "penalties" and "presence" not in self.engine.stages:
            return [part for part, key in PENALTY_SWITCHES.items() if PARAMETERS[key].is_on(self.values[key])]
        if stage == "temperature" and self.settings["dynatemp_range"]:
            if "dynatemp" not in self.engine.stages:
                return ["dynatemp"]
            return [stage] if self.settings["dynatemp_prescale"] != 1 else []
        return [stage]

    def masks_before(self, stage: str) -> bool:
        """Whether a token may reach this stage with a probability of exactly 0."""
        earlier = set(self.steps[: self.steps.index(stage)])
        too_cold = "dynatemp" in earlier or ("temperature" in earlier and self.values["temperature"] < 1)
        sunk = not earlier.isdisjoint({"logit_bias", "no_repeat_ngram", "top_n_sigma", "smoothing", "dry"})
        return too_cold or sunk


def _settings(old: _Side, new: _Side, explained: set[str]) -> Iterator[str]:
    name = new.engine.name
    if old.greedy != new.greedy:
        yield f"With these settings {name} {'is' if new.greedy else 'is not'} greedy."
    floors = {"min_keep"} if any(STAGES[stage].cuts or stage == "xtc" for stage in old.running) else set()
    for key, parameter in PARAMETERS.items():
        wanted, kept = old.values[key], new.values[key]
        if wanted == kept or key in {*WINDOWS, *explained} or key not in {*old.keys, *new.keys, *floors}:
            continue
        if not parameter.on and key not in floors and parameter.stage not in old.wholes & new.wholes:
            continue  # A detail of a stage whose loss is named already.
        if key not in new.engine.keys:
            yield f"{name} has no {key}."
        elif kept == parameter.neutral:
            yield f"{name} would not apply {key}."
        else:
            yield f"With these settings {name} uses {key} {kept:g}, not {wanted:g}."


def _order(old: _Side, new: _Side) -> Iterator[str]:
    name, common = new.engine.name, [stage for stage in dict.fromkeys(old.chain) if stage in new.chain]
    deciding = {*old.steps, *new.steps}
    for stage in common:
        if stage in deciding and (times := new.chain.count(stage)) != (wanted := old.chain.count(stage)):
            yield f"On {name}, {STAGES[stage].word} runs {times}×, not {wanted}×."
    for first, second in combinations(common, 2):
        pair = {first, second}
        # Min-p is adjusted when it crosses a temperature.
        harmless = STAGES[first].commutes(STAGES[second]) or pair == {"min_p", "temperature"}
        if "greedy" in pair:
            harmless = not any(can_reorder(stage, old.settings) for stage in pair)
        if new.chain.index(first) > new.chain.index(second) and pair & deciding and not harmless:
            yield f"{name} runs {STAGES[second].label} before {STAGES[first].label}, not after it."


def _variants(old: _Side, new: _Side) -> Iterator[str]:
    for stage in dict.fromkeys(stage for stage in old.steps if stage in new.steps):
        before, after = old.engine.implementation(stage), new.engine.implementation(stage)
        differs = not (before.usual_odds and after.usual_odds)
        if stage in ("typ_p", "dynatemp"):  # llama.cpp's count masked tokens.
            differs = old.masks_before(stage) or new.masks_before(stage)
        elif stage == "top_n_sigma":
            later = old.steps[old.steps.index(stage) + 1 :]
            differs |= any(STAGES[other].reads_tail for other in later) or old.values["min_keep"] > 1
        elif stage == "top_k":
            differs = old.values["min_keep"] > old.values["top_k"]
        if differs and before is not after:
            yield f"On {new.engine.name}, {STAGES[stage].word} {after.manner}."


def _windows(old: _Side, new: _Side) -> Iterator[str]:
    for key, size in WINDOWS.items():
        used = all(any(STAGES[stage].window == key for stage in side.running) for side in (old, new))
        if used and old.settings[size] != new.settings[size]:
            yield f"On {new.engine.name}, {window_change(size, old.settings[size], new.settings[size])}."


def _quirks(old: _Side, new: _Side) -> Iterator[str]:
    common, limit = set(old.steps) & set(new.steps), min(side.settings["bias_limit"] for side in (old, new))
    counts = bool(common & {"presence", "frequency"})
    relevant = {
        "repetition_sees_prompt": "penalties" in common,
        "counts_see_prompt": counts,
        "spares_newline": counts or "penalties" in common,
        # At −100 a token is as good as banned, but two large biases capped alike become a tie.
        "bias_limit": "logit_bias" in common and any(bias > limit for _, bias in old.values["logit_bias"]),
    }
    for quirk, matters in relevant.items():
        if matters and old.settings[quirk] != new.settings[quirk]:
            yield f"On {new.engine.name}, {QUIRK_MANNERS[quirk](new.settings[quirk])}."


def _fixed_cut(old: _Side, new: _Side) -> Iterator[str]:
    if ("top_3000" in old.engine.order) == ("top_3000" in new.engine.order) or old.greedy:
        return
    # It changes nothing where a tighter cut comes before any stage that sees the tail.
    harmless = ("logit_bias", "penalties", "presence", "frequency", "dry", "temperature")
    first = next((stage for stage in old.steps if stage not in harmless), None)
    hot = first == "min_p" and "temperature" in old.steps[: old.steps.index(first)] and old.values["temperature"] > 1
    tighter = {"top_k": old.values["top_k"] <= 3000, "min_p": old.values["min_p"] >= _SMALLEST_SAFE_MIN_P and not hot}
    if not tighter.get(first or ""):
        yield "koboldcpp always cuts to 3,000 tokens first."


def losses(original: Preset, moved: Preset, explained: set[str]) -> list[str]:
    """`explained` holds the keys whose change has been accounted for."""
    old, new = _Side(original), _Side(moved)
    found = [*_settings(old, new, explained)]
    for compare in (_order, _variants, _windows, _quirks, _fixed_cut):
        found += compare(old, new)
    return found
