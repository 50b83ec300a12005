"""Finds settings that do nothing, or something unexpected, on a preset's engine."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from samplers.engines.editing import with_stage
from samplers.engines.effect import active_stages, can_reorder, up_to_last_reordering
from samplers.engines.profile import PLUGIN_STAGES, WINDOWS
from samplers.engines.profiles import engine_of
from samplers.parameters import PARAMETERS, STAGES, Settings
from samplers.preset import Preset

# Front ends write these whether or not their sampler is on.
HARMLESS_DETAILS = {*WINDOWS, "rep_pen_slope", "dry_sequence_breakers"}


class Finding(NamedTuple):
    key: str
    message: str
    remedy: str = ""
    fix: Settings | None = None  # Changes to the preset; None as a value removes the key.


def _turn_off(key: str, message: str) -> Finding:
    return Finding(key, message, f"Reset {key}", {key: PARAMETERS[key].neutral})


class _Review:
    def __init__(self, preset: Preset) -> None:
        self.engine, self.values = engine_of(preset), preset.values
        self.given, self.settings = self.engine.given(preset), self.engine.settings(preset)
        self.plan, self.running = self.engine.plan(self.settings), active_stages(preset)
        self.switched_on = [key for key in PARAMETERS if key in self.values and PARAMETERS[key].is_on(self.values[key])]
        if self.values.get("adaptive_target") == 0 and self.settings["adaptive_target"] < 0:
            self.switched_on.remove("adaptive_target")  # Zero is how KoboldCpp and textgen write "off".

    def switches_of(self, stage: str) -> list[str]:
        return [key for key in self.switched_on if key in self.engine.keys and self.engine.stage_of(key) == stage]

    def missing(self) -> Iterator[Finding]:
        for key, value in self.values.items():
            if key in self.engine.keys or key == "samplers" or value == PARAMETERS[key].neutral:
                continue
            if key in self.switched_on or (not PARAMETERS[key].on and PARAMETERS[key].stage in (*self.running, "")):
                yield _turn_off(key, f"{self.engine.name} has no {key}, so it does nothing there.")

    def replaced(self) -> Iterator[Finding]:
        for key, value in self.engine.adjust(self.given).items():
            if (
                value != self.given[key]
                and key != "adaptive_target"
                and (self.engine.stage_of(key) in self.plan or key in self.switched_on)
            ):
                message = f"With these settings {self.engine.name} replaces {key} {self.given[key]:g} with {value:g}."
                yield Finding(key, message, f"Set {key} to {value:g}", {key: value})

    def not_running(self) -> Iterator[Finding]:
        engine, listed = self.engine, self.given["samplers"]
        for key in self.switched_on:
            stage = engine.stage_of(key)
            if key not in engine.keys or stage in self.plan or not PARAMETERS[key].is_on(self.settings[key]):
                continue
            if stage == "xtc" and self.given["xtc_threshold"] > 0.5:
                message = (
                    f"{key} does nothing: an xtc_threshold above 0.5 (here {self.given['xtc_threshold']:g}) turns XTC "
                    "off."
                )
                yield Finding(key, message, "Set xtc_threshold to 0.1", {"xtc_threshold": 0.1})
            elif engine.is_greedy(self.settings):
                if key != "temperature" or self.given[key]:
                    yield _turn_off(
                        key, f"{key} does nothing: with temperature 0 or sampling off, {engine.name} skips it."
                    )
            elif self.settings["mirostat"] and engine.mirostat_chain:
                yield _turn_off(key, f"{key} does nothing: on {engine.name}, mirostat replaces it.")
            elif stage not in engine.arranged(listed):
                message = f"{key} is set, but {stage} is not in the samplers list, so it does nothing."
                yield Finding(
                    key, message, f"Add {stage} to the chain", {"samplers": with_stage(engine, listed, stage)}
                )
            elif stage == "dynatemp" and "temperature" in self.plan:
                picker = STAGES[self.plan[-1]].label
                yield _turn_off(key, f"{key} only turns the plain temperature off: {picker} picks before it can act.")
            else:
                yield _turn_off(key, f"{key} does nothing: {STAGES[self.plan[-1]].label} has picked the token by then.")

    def windows(self) -> Iterator[Finding]:
        for key, size_key in WINDOWS.items():
            stages = [name for name in self.plan if STAGES[name].window == key]
            if key in self.engine.keys and self.given[key] <= 0 and stages:
                size = self.settings[size_key]
                if size <= 1:
                    effect = (
                        "means only the last token"
                        if size
                        else f"turns {'DRY' if 'dry' in stages else 'the penalties'} off"
                    )
                    message = (
                        f"{key} {self.given[key]} {effect} on {self.engine.name}; it does not mean the whole context."
                    )
                    yield Finding(key, message, f"Set {key} to 1024", {key: 1024})

    def idle_details(self) -> Iterator[Finding]:
        for key, value in self.values.items():
            if key not in self.engine.keys or key in HARMLESS_DETAILS or PARAMETERS[key].on:
                continue
            stage = self.engine.stage_of(key)
            switches = ["dynatemp_range"] if key.startswith("dynatemp") else self.engine.switches.get(stage)
            usual = (PARAMETERS[key].neutral, self.engine.defaults.get(key))
            if (
                switches
                and value not in usual
                and not any(PARAMETERS[name].is_on(self.given[name]) for name in switches)
            ):
                yield _turn_off(key, f"{key} does nothing while {switches[0]} is off.")

    def after_a_sure_winner(self) -> Iterator[Finding]:
        settings, floor = self.settings, self.settings["min_keep"] <= 1
        sure = {
            # Only ik_llama.cpp's top-k heeds min_keep.
            "top_k": settings["top_k"] == 1 and (floor or self.engine.name != "ik_llama.cpp"),
            "min_p": settings["min_p"] == 1 and floor,
            "top_p": settings["top_p"] == 0 and floor,
            "temperature": settings["temperature"] == 0 and not settings["dynatemp_range"],
            "greedy": True,
        }
        at = next((at for at, stage in enumerate(self.plan) if sure.get(stage)), None)
        if at is None:
            return
        stage = self.plan[at]
        cause = (
            f"{stage} {settings[stage]:g}"
            if stage != "greedy"
            else "temperature 0"
            if settings["do_sample"]
            else "do_sample off"
        )
        deciding = up_to_last_reordering([name for name in self.plan[:at] if name in self.running], settings)
        # A bias is meant to change the winner.
        for name in dict.fromkeys(name for name in deciding if can_reorder(name, settings) and name != "logit_bias"):
            for key in self.switches_of(name):
                yield _turn_off(
                    key, f"With {cause} this is not plain greedy decoding: {key} acts first, and can change the winner."
                )
        # Mirostat still acts where it takes the place of other stages.
        acting = {*deciding, *(["mirostat"] if self.engine.mirostat_chain else [])}
        moot = [*(name for name in self.plan[:at] if STAGES[name].cuts), *self.plan[at + 1 :]]
        for name in dict.fromkeys(name for name in moot if name not in acting):
            for key in self.switches_of(name) if not sure.get(name) else ():
                yield _turn_off(key, f"{key} does nothing: {cause} leaves only one token.")

    def order(self) -> Iterator[Finding]:
        if "samplers" not in self.values:
            return
        engine = self.engine
        listed = [engine.stage_aliases.get(name, name) for name in self.values["samplers"]]
        for name in listed:
            if name not in STAGES and name != "infill":
                guess = get_close_matches(name, engine.stages, 1, 0.6)
                fixed = [guess[0] if other == name else other for other in listed if guess or other != name]
                message = f"{engine.name} knows no sampler {name!r}, and drops it." + (
                    f" It calls it {guess[0]}." if guess else ""
                )
                yield Finding("samplers", message, f"Use {guess[0]}" if guess else "Remove it", {"samplers": fixed})
        asked = [name for name in listed if name in self.running]
        actual = [name for name in self.running if name in asked]
        if self.settings["mirostat"] and engine.mirostat_chain:
            return
        if list(dict.fromkeys(asked)) != list(dict.fromkeys(actual)):
            labels = ", ".join(STAGES[name].label for name in actual)
            usable = [
                name for name in engine.arranged(tuple(listed)) if name in (*engine.listed_by_default, *engine.opt_in)
            ]
            fix = {"samplers": usable if engine.movable else None}
            yield Finding(
                "samplers", f"{engine.name} cannot express this order. It runs: {labels}.", "Use that order", fix
            )
        elif len(actual) > len(set(actual)):
            message = "A sampler is listed twice, and so runs twice."
            yield Finding("samplers", message, "List each once", {"samplers": list(dict.fromkeys(listed))})

    def surprises(self) -> Iterator[Finding]:
        running, settings = self.running, self.settings
        if "adaptive_p" in running and not any(STAGES[name].cuts for name in running) and "greedy" not in self.plan:
            message = "Adaptive-p has no cut before it, so it lifts the whole vocabulary's tail and writes nonsense."
            others = [name for name in self.given["samplers"] if name not in ("min_p", "adaptive_p")]
            fix = {"min_p": 0.05, "samplers": (*with_stage(self.engine, others, "min_p"), "adaptive_p")}
            yield Finding("adaptive_target", message, "Add min_p 0.05", fix)
        masks = "top_n_sigma" not in self.engine.variants and {"top_n_sigma", "typ_p"} <= set(running)
        if masks and running.index("top_n_sigma") < running.index("typ_p"):
            yield _turn_off(
                "typical_p",
                "After top-n-sigma, llama.cpp's typical-p computes NaN and keeps tokens in an arbitrary order.",
            )
        for key in (key for stage in PLUGIN_STAGES for key in self.switches_of(stage)):
            yield _turn_off(key, f"{key} belongs to a plugin, which runs only here: {self.engine.name} will ignore it.")
        if "top_3000" in self.plan and settings["top_k"] > 3000:
            yield Finding("top_k", "koboldcpp always cuts to 3,000 tokens first.", "Set top_k to 3000", {"top_k": 3000})
        if "top_k" in running and 1 < settings["top_k"] <= settings["min_keep"]:
            for name in {"top_p", "min_p", "typ_p"} & set(running[running.index("top_k") :]):
                for key in self.switches_of(name):
                    yield Finding(
                        key,
                        f"{key} does nothing: min_keep holds every token that top_k leaves.",
                        "Reset min_keep",
                        {"min_keep": 0},
                    )


def check(preset: Preset) -> list[Finding]:
    review = _Review(preset)
    refused = [Finding(r.key, r.message, f"Set {r.fix_in_words}", r.fix) for r in review.engine.refused(preset)]
    return [
        *refused,
        *review.missing(),
        *review.replaced(),
        *review.not_running(),
        *review.windows(),
        *review.idle_details(),
        *review.after_a_sure_winner(),
        *review.order(),
        *review.surprises(),
    ]


def hidden_defaults(preset: Preset) -> dict[str, float]:
    """What the engine turns on by itself, for keys that the preset leaves out."""
    engine, running = engine_of(preset), active_stages(preset)
    return {
        key: value
        for key, value in engine.defaults.items()
        if key not in preset.values and PARAMETERS[key].is_on(value) and engine.stage_of(key) in running
    }
