"""Carries a preset to another engine, keeping its behaviour where mathematics can, and saying what is lost."""

from itertools import combinations
from typing import Any, NamedTuple

from samplers.engines.editing import with_stage
from samplers.engines.profile import Engine
from samplers.engines.profiles import ENGINES, engine_of
from samplers.parameters import EVERYTHING, PARAMETERS, STAGES, Settings
from samplers.preset import Preset

WHOLE_CONTEXT = 32768  # For engines that have no way to say "everything".


class Translation(NamedTuple):
    preset: Preset
    changed: list[str]  # Numbers that were altered to keep the behaviour.
    lost: list[str]


def active_stages(preset: Preset) -> list[str]:
    engine = engine_of(preset)
    settings = engine.settings(preset)
    idle = {"penalties", "presence", "frequency"} if settings["penalty_window"] == 0 else set()
    idle |= {"dry"} if settings["dry_window"] == 0 else set()
    return [stage for stage in engine.plan(settings) if engine.is_on(stage, settings) and stage not in idle]


def values_in_effect(preset: Preset) -> dict[str, Any]:
    """Every parameter as it acts: those of stages that do not run are neutral."""
    engine, running = engine_of(preset), active_stages(preset)
    settings = engine.settings(preset)
    values = {
        key: settings[key] if engine.stage_of(key) in (*running, "") else parameter.neutral
        for key, parameter in PARAMETERS.items()
    }
    return (
        values
        | {"top_k": max(values["top_k"], 0), "do_sample": True}
        | ({"temperature": 0.0} if engine.is_greedy(settings) else {})
    )


def _window(size: int, specials: Any) -> int:
    return next(
        (value for value, meant in specials.items() if meant == size == EVERYTHING),
        WHOLE_CONTEXT if size == EVERYTHING else size,
    )


def _listed(target: Engine, running: list[str]) -> tuple[str, ...]:
    """The running stages in their old order, with the target's idle ones in their usual places."""
    split = {"penalties": ("penalties", "presence", "frequency"), "temperature": ("temperature", "dynatemp")}
    joined = {part: whole for whole, parts in split.items() for part in parts if part not in target.stages}
    names = [
        part for stage in running for part in (split.get(stage, (stage,)) if "presence" not in running else (stage,))
    ]
    listable = (*target.listed_by_default, *target.opt_in)
    listed = tuple(dict.fromkeys(name for name in (joined.get(name, name) for name in names) if name in listable))
    for stage in target.listed_by_default:
        # A stage that shares its place with a running one must not drag that one forward.
        group = next((group for group in target.movable if stage in group), (stage,))
        if partner := next((name for name in group if name in listed and name != stage), None):
            at = listed.index(partner) + (group.index(stage) > group.index(partner))
            listed = listed if stage in listed else (*listed[:at], stage, *listed[at:])
        listed = with_stage(target, listed, stage)
    return listed


def _sees_temperature(stages: list[str]) -> bool:
    return "temperature" in stages[: stages.index("min_p")]


def translate(preset: Preset, engine: str, may_reorder: bool = True) -> Translation:
    """Without `may_reorder`, the result runs in the engine's usual order."""
    if engine == preset.engine and may_reorder:
        return Translation(preset, [], [])
    source, target = engine_of(preset), ENGINES[engine]
    before, wanted, running = source.settings(preset), values_in_effect(preset), active_stages(preset)
    values = {key: wanted[key] for key in target.keys}
    if "repeat_last_n" in values:
        needs_penalties = {"penalties", "presence", "frequency"} & set(running)
        shared = "dry" in running and "dry_penalty_last_n" not in values and not needs_penalties
        if shared or needs_penalties:
            values["repeat_last_n"] = _window(
                before["dry_window" if shared else "penalty_window"], target.penalty_windows
            )
    if "dry_penalty_last_n" in values and "dry" in running:
        values["dry_penalty_last_n"] = _window(before["dry_window"], target.dry_windows)
    if wanted["temperature"] == 0 and not wanted["dynatemp_range"] and "do_sample" in values:
        values |= {"temperature": 1.0, "do_sample": False}
    if target.movable and may_reorder:
        values["samplers"] = _listed(target, running)
    moved, changed, lost = Preset(engine, values, preset.name), [], []
    for refusal in target.refused(moved):
        moved = moved.updated(**refusal.fix)
        lost.append(refusal.message)
    now_running = active_stages(moved)
    temperature = wanted["temperature"]
    if "min_p" in running and "min_p" in now_running and temperature > 0 and not wanted["dynatemp_range"]:
        exponent = (temperature if _sees_temperature(running) else 1) / (
            moved.values["temperature"] if _sees_temperature(now_running) else 1
        )
        if exponent != 1:
            moved = moved.updated(min_p=float(f"{wanted['min_p'] ** exponent:.9g}"))
            side = "after" if _sees_temperature(now_running) else "before"
            changed.append(
                f"min_p {wanted['min_p']:g} becomes {moved.values['min_p']:.4g}, "
                f"because {engine} applies it {side} temperature."
            )
    if wanted["temperature"] == 0 and not wanted["dynatemp_range"] and not {"xtc", "typ_p"} & set(running):
        running = [stage for stage in running if stage in ("logit_bias", "penalties", "presence", "frequency", "dry")]
    return Translation(moved, changed, lost + _losses(preset, moved, running, wanted))


def _losses(preset: Preset, moved: Preset, running: list[str], wanted: Settings) -> list[str]:
    source, target = engine_of(preset), engine_of(moved)
    before, after, kept = source.settings(preset), target.settings(moved), values_in_effect(moved)
    now_running, lost = active_stages(moved), []
    for key, parameter in PARAMETERS.items():
        stage = source.stage_of(key)
        if (
            stage in (*running, "")
            and wanted[key] != parameter.neutral
            and key not in ("repeat_last_n", "dry_penalty_last_n")
        ):
            gone = kept[key] == parameter.neutral
            if gone and (parameter.on or target.stage_of(key) in (*now_running, "")):
                lost.append(f"{target.name} {'would not apply' if key in target.keys else 'has no'} {key}.")
    common = [stage for stage in running if stage in now_running]
    for first, second in combinations(common, 2):
        commutes = (STAGES[first].commutes(STAGES[second]) or {first, second} == {"min_p", "temperature"}) and not (
            wanted["dynatemp_range"] and "temperature" in (first, second)
        )
        if now_running.index(first) > now_running.index(second) and not commutes:
            lost.append(f"{target.name} runs {STAGES[second].label} before {STAGES[first].label}, not after it.")
    for stage in common:
        old, new = source.implementation(stage), target.implementation(stage)
        if old is not new and not (old.usual_odds and new.usual_odds):
            lost.append(f"On {target.name}, {STAGES[stage].word} {new.manner}.")
    penalised = {"penalties", "presence", "frequency"}
    for stages, window, label in (
        (penalised, "penalty_window", "penalties look"),
        ({"dry"}, "dry_window", "DRY looks"),
    ):
        if stages & set(running) and stages & set(now_running) and before[window] != after[window]:
            sizes = (
                "the whole context" if s[window] == EVERYTHING else f"{s[window]:,} tokens" for s in (after, before)
            )
            lost.append(f"On {target.name}, {label} at {', not '.join(sizes)}.")
    counts = wanted["presence_penalty"] or wanted["frequency_penalty"]
    for quirk, matters, default, difference in (
        (
            "repetition_sees_prompt",
            wanted["repeat_penalty"] != 1,
            True,
            "whether the repetition penalty sees the prompt",
        ),
        ("counts_see_prompt", counts, True, "whether presence and frequency penalties see the prompt"),
        ("spares_newline", counts or wanted["repeat_penalty"] != 1, False, "whether newlines are penalised"),
    ):
        if matters and penalised & set(now_running) and before.get(quirk, default) != after.get(quirk, default):
            lost.append(f"{source.name} and {target.name} differ on {difference}.")
    capped = ["top_3000" in engine.order for engine in (source, target)]
    if (
        capped[0] != capped[1]
        and running
        and not (0 < wanted["top_k"] <= 3000 or wanted["min_p"] >= 0.01 or not wanted["temperature"])
    ):
        lost.append("koboldcpp always cuts to 3,000 tokens first.")
    return lost
