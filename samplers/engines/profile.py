"""The shape of an engine's profile, and the rules that turn a preset into its list of stages."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from samplers.parameters import EVERYTHING, PARAMETERS, STAGES, Implementation, Settings
from samplers.plugins import installed_plugins
from samplers.preset import Preset

# Keys that belong to one engine or two, although their stage is common.
RARE_KEYS = {"adaptive_tail", "adaptive_updt_w_cur", "rep_pen_slope", "dynatemp_prescale", "min_keep", "do_sample"}
PLUGIN_STAGES = tuple(plugin.name for plugin in installed_plugins())
# The three penalties, under the names of their stages on an engine that runs them apart.
PENALTY_SWITCHES = {"penalties": "repeat_penalty", "presence": "presence_penalty", "frequency": "frequency_penalty"}
LONG_WINDOW = 32768  # Stands for the whole context on engines that have no way to say it.
# Each window's parameter, and the setting that holds its size in tokens once 0 and −1 are resolved.
WINDOWS = {"repeat_last_n": "penalty_window", "dry_penalty_last_n": "dry_window"}
# Arguments of the stages that an engine fixes, and no preset can set.
USUAL_QUIRKS = {
    "repetition_sees_prompt": True,
    "counts_see_prompt": True,
    "spares_newline": False,
    "bias_limit": math.inf,
    "obeys_suppress_list": False,
}


class Refusal(NamedTuple):
    """A value that the engine answers with an error."""

    key: str
    message: str
    fix: Settings  # The nearest settings that it accepts.

    @property
    def fix_in_words(self) -> str:
        return ", ".join(f"{key} to {str(value).lower().removesuffix('.0')}" for key, value in self.fix.items())


Limit = Callable[[Settings], Refusal | None]


@dataclass(frozen=True, eq=False)
class Engine:
    name: str
    version: str
    evidence: str  # Whether the profile was run against the engine, or only read from its source.
    seeds_carry: bool  # Otherwise only distributions do.
    ties: str
    order: tuple[str, ...]  # The default chain.
    defaults: Settings
    # Groups of stages that `samplers` may move. Stages of `order` before or after all of them stay put.
    movable: tuple[tuple[str, ...], ...] = ()
    unlisted: Literal["off", "first"] = "off"
    opt_in: tuple[str, ...] = ()  # Stages at the end that run only when `samplers` names them.
    mirostat_chain: tuple[str, ...] = ()  # What runs in place of the chain under mirostat.
    greedy_chain: tuple[str, ...] = ()  # What runs at temperature 0, if not simply the chain.
    extra_keys: frozenset[str] = frozenset()
    missing_keys: frozenset[str] = frozenset()
    stage_of_key: Mapping[str, str] = field(default_factory=dict)
    stage_aliases: Mapping[str, str] = field(default_factory=dict)
    variants: Mapping[str, Implementation] = field(default_factory=dict)  # Those that differ from the usual one.
    quirks: Settings = field(default_factory=dict)  # Where it departs from USUAL_QUIRKS.
    penalty_windows: Mapping[int, int] = field(default_factory=dict)  # What 0 and −1 stand for.
    dry_windows: Mapping[int, int] = field(default_factory=dict)
    safe_negative_window: bool = True  # False where −1 means the whole context only in some versions.
    adjust: Callable[[Settings], Settings] = lambda _: {}  # Values that the engine replaces without a word.
    limits: tuple[Limit, ...] = ()
    notes: str = ""

    @cached_property
    def stages(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.order, *self.opt_in, *self.mirostat_chain, *PLUGIN_STAGES)))

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The parameters that this engine reads."""
        common = {key for key in PARAMETERS if self.stage_of(key) in self.stages} - RARE_KEYS - self.missing_keys
        return tuple(key for key in PARAMETERS if key in common or key in self.extra_keys)

    @cached_property
    def switches(self) -> dict[str, list[str]]:
        return {
            stage: [key for key in self.keys if PARAMETERS[key].on and self.stage_of(key) == stage] for stage in STAGES
        }

    def stage_of(self, key: str) -> str:
        return self.stage_of_key.get(key, PARAMETERS[key].stage)

    def implementation(self, stage: str) -> Implementation:
        return self.variants.get(stage, STAGES[stage].implementation)

    def given(self, preset: Preset) -> dict[str, Any]:
        """Every setting: the preset's where this engine reads it, else the engine's default, else off."""
        values = {key: parameter.neutral for key, parameter in PARAMETERS.items()} | dict(self.defaults)
        values |= {key: preset.values[key] for key in self.keys if key in preset.values}
        listed = preset.values.get("samplers", self.listed_by_default) if self.movable else self.listed_by_default
        return values | {"samplers": tuple(self.stage_aliases.get(name, name) for name in listed)}

    def settings(self, preset: Preset) -> dict[str, Any]:
        """The settings as the stages receive them."""
        values = self.given(preset)
        values |= self.adjust(values)
        window = values["repeat_last_n"] if "repeat_last_n" in self.keys else EVERYTHING
        values["penalty_window"] = self.penalty_windows.get(window, max(window, 0))
        window = values["dry_penalty_last_n"] if "dry_penalty_last_n" in self.keys else values["penalty_window"]
        values["dry_window"] = self.dry_windows.get(window, max(window, 0))
        return values | USUAL_QUIRKS | dict(self.quirks)

    @cached_property
    def listed_by_default(self) -> tuple[str, ...]:
        listable = {stage for group in self.movable for stage in group} | set(self.opt_in) or set(self.order)
        return tuple(stage for stage in self.order if stage in listable)

    def is_on(self, stage: str, settings: Settings) -> bool:
        if stage == "xtc" and settings["xtc_threshold"] > 0.5:
            return False
        if stage == "temperature" and settings["dynatemp_range"] > 0:
            return True
        return any(PARAMETERS[key].is_on(settings[key]) for key in self.switches[stage])

    def is_greedy(self, settings: Settings) -> bool:
        return bool(self.greedy_chain) and (settings["temperature"] == 0 or not settings["do_sample"])

    def arranged(self, listed: tuple[str, ...]) -> list[str]:
        """Every stage that would run if it were on, given the `samplers` list."""
        if not self.movable:
            return list(self.order)
        group_of = {stage: group for group in self.movable for stage in group}
        groups = [group_of[name] for name in listed if name in group_of]
        # llama.cpp runs a stage as often as it is listed, but two names of one group mean it once.
        groups = [group for at, group in enumerate(groups) if len(group) == 1 or group not in groups[:at]]
        if self.unlisted == "first":
            groups = [group for group in self.movable if group not in groups] + groups
        places = [at for at, stage in enumerate(self.order) if stage in group_of]
        end = [stage for stage in self.order[places[-1] + 1 :] if stage not in self.opt_in]
        middle = [stage for group in groups for stage in group]
        return [*self.order[: places[0]], *middle, *end, *(stage for stage in self.opt_in if stage in listed)]

    def plan(self, settings: Settings) -> list[str]:
        """The stages that run, in order."""
        names = self.arranged(settings["samplers"])
        if self.is_greedy(settings):
            names = [*(name for name in names if name in self.greedy_chain), "greedy"]
        elif settings["mirostat"] and self.mirostat_chain:
            names = list(self.mirostat_chain)
        else:
            # No engine has a plugin's sampler: it runs after the last cut.
            at = next((at for at, name in enumerate(names) if name in ("mirostat", "adaptive_p")), len(names))
            names[at:at] = PLUGIN_STAGES
        # llama.cpp draws through adaptive-p whenever it is listed, which uses random numbers differently.
        always = {"greedy", "top_3000", "logit_bias", *(stage for stage in self.opt_in if stage not in self.order)}
        names = [name for name in names if name in always or self.is_on(name, settings)]
        last = next((at for at, name in enumerate(names) if name in ("mirostat", "adaptive_p")), len(names))
        return names[: last + 1]

    def refused(self, preset: Preset) -> list[Refusal]:
        given = self.given(preset)
        return [refusal for limit in self.limits if (refusal := limit(given))]
