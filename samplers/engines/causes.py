"""Why two samplers give different distributions on a row. Each cause is found by undoing it and measuring."""

from itertools import pairwise
from typing import Any

from samplers.data import Row
from samplers.engines.hybrids import EXISTENCE, STATE, VARIANT, Difference, Hybrids, Slot
from samplers.engines.profile import PENALTY_SWITCHES, WINDOWS
from samplers.engines.profiles import engine_of
from samplers.engines.sampler import Sampler
from samplers.engines.wording import QUIRK_MANNERS, window_change
from samplers.parameters import PARAMETERS, STAGES
from samplers.preset import Preset

NEGLIGIBLE = 1e-5  # A share of draws that float32 rounding can account for.


def _value(value: Any) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else f"{value:g}"


def _setting(key: str, reference: Preset, other: Preset) -> str | None:
    """How a setting comes to differ, or None if it does not."""
    ours, theirs = engine_of(reference), engine_of(other)
    before, after = ours.settings(reference)[key], theirs.settings(other)[key]
    if key not in theirs.keys:
        parameter = PARAMETERS[key]  # Only a main slider's label reads as the name of a thing.
        return f"It has no {parameter.label if parameter.on and parameter.slider else key}."
    if key not in ours.keys:
        return f"It applies {key}, which {ours.name} lacks."
    if before == after:
        return None
    origin = "Its" if key in other.values else "Its default"
    if isinstance(after, tuple):
        return f"{origin} value of {key} is different."
    if after != theirs.given(other)[key] or before != ours.given(reference)[key]:
        origin = "With these settings its"
    return f"{origin} {key} is {_value(after)}, not {_value(before)}."


def _existence(slot: Slot, has_it: bool, reference: Preset, other: Preset) -> str:
    """Why only one of the two runs a step."""
    stage, kind = slot.stage, STAGES[slot.stage]
    if slot.turn:
        return f"It runs {kind.word} {'more' if has_it else 'fewer'} times."
    if stage == "greedy":
        return "It always takes the likeliest token." if has_it else "It does not skip straight to the likeliest token."
    runner, lacker = (other, reference) if has_it else (reference, other)
    lacking = engine_of(lacker)
    if stage not in lacking.stages and kind.part_of not in lacking.stages:
        return f"It runs {kind.word}, which {lacking.name} lacks." if has_it else f"It has no {kind.label}."
    engine, settings = engine_of(runner), engine_of(runner).settings(runner)
    switches = [PENALTY_SWITCHES[stage]] if stage in PENALTY_SWITCHES else engine.switches[stage]
    switches = switches or [parameter.key for parameter in kind.parameters if parameter.on]
    for key in switches:
        if PARAMETERS[key].is_on(settings[key]) and (sentence := _setting(key, reference, other)):
            return sentence
    if stage == "xtc" and lacking.settings(lacker)["xtc_threshold"] > 0.5:
        return f"{_setting('xtc_threshold', reference, other)} Above 0.5, XTC is off."
    if has_it:
        return f"It runs {kind.word}, which {lacking.name} skips with these settings."
    return f"It skips {kind.word} with these settings."


def _sentence(difference: Difference, hybrids: Hybrids, reference: Preset, other: Preset) -> str:
    slot, aspect = difference
    if aspect == EXISTENCE:
        return _existence(slot, slot in hybrids.theirs, reference, other)
    kind, ours, theirs = STAGES[slot.stage], hybrids.ours[slot], hybrids.theirs[slot]
    if aspect == VARIANT:
        return f"Its {kind.word} {theirs.implementation.manner}."
    if aspect == STATE:
        return "It has seen other tokens." if kind.reads_history else f"Its {kind.word} is in another state by now."
    before, after = ours.inputs[aspect], theirs.inputs[aspect]
    if aspect in WINDOWS.values():
        return f"Its {window_change(aspect, before, after)}."
    if aspect in QUIRK_MANNERS:
        return f"On {other.engine}, {QUIRK_MANNERS[aspect](after)}."
    if aspect in PARAMETERS and (sentence := _setting(aspect, reference, other)):
        return sentence
    return "It has another vocabulary." if "vocabulary" in aspect else f"Its {kind.word} has other settings."


def _swaps_that_matter(hybrids: Hybrids, applied: set[Difference]) -> list[tuple[Slot, Slot]]:
    """Restores the reference's order by swapping neighbours, harmless swaps first. Returns the others."""
    order, rank = hybrids.their_order, hybrids.our_order.index
    current, swaps = hybrids.distribution(applied, order), []
    while order != hybrids.our_order:
        trials = []
        for at, (early, late) in enumerate(pairwise(order)):
            if rank(early) > rank(late):
                swapped = [*order[:at], late, early, *order[at + 2 :]]
                result = hybrids.distribution(applied, swapped)
                trials.append((result.distance(current), (early, late), swapped, result))
                if trials[-1][0] <= NEGLIGIBLE:
                    break
        moved, pair, order, current = min(trials, key=lambda trial: trial[0])
        swaps.append((moved, pair))
    # Swaps that are each negligible can add up to something that is not.
    return [pair for moved, pair in swaps if moved > NEGLIGIBLE] or [max(swaps)[1]]


def _order_sentences(hybrids: Hybrids, applied: set[Difference]) -> list[str]:
    overtaken: dict[str, list[str]] = {}
    for early, late in _swaps_that_matter(hybrids, applied):
        overtaken.setdefault(STAGES[early.stage].word, []).append(STAGES[late.stage].word)
    return [f"It runs {early} before {', '.join(dict.fromkeys(later))}." for early, later in overtaken.items()]


def causes(reference: Sampler, other: Sampler, row: Row) -> list[str]:
    """Sentences about `other`, or none if the two agree. Changes no state.

    Together the causes turn the reference's distribution into the other's, and without any one of them they do not.
    """
    target = other.trace(row).distribution
    if target.distance(reference.trace(row).distribution) <= NEGLIGIBLE:
        return []
    hybrids = Hybrids(reference, other, row)
    # Differences that one sentence describes, such as a window that three penalties share, are undone together.
    suspects: dict[str, set[Difference]] = {}
    for difference in hybrids.differences:
        suspects.setdefault(_sentence(difference, hybrids, reference.preset, other.preset), set()).add(difference)
    applied, order = set(hybrids.differences), hybrids.their_order

    def still_the_other(differences: set[Difference], slots: list[Slot]) -> bool:
        return hybrids.distribution(differences, slots).distance(target) <= NEGLIGIBLE

    # Clearing one suspect can clear another that only made up for it.
    cleared = True
    while cleared:
        cleared = order != hybrids.our_order and still_the_other(applied, hybrids.our_order)
        order = hybrids.our_order if cleared else order
        for sentence, differences in list(suspects.items()):
            if still_the_other(applied - differences, order):
                applied, cleared = applied - suspects.pop(sentence), True
    found = [*suspects, *(_order_sentences(hybrids, applied) if order != hybrids.our_order else ())]
    # Hybrids apply the penalties one at a time, which can round otherwise than all at once.
    return found or ["It rounds the logits differently."]
