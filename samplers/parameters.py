"""The table of stages and their parameters, which widgets, validation, formats and docs all read."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from samplers.errors import LabError
from samplers.plugins import installed_plugins

Settings = Mapping[str, Any]
EVERYTHING = 2**31 - 1


@dataclass(frozen=True)
class Parameter:
    key: str
    label: str
    stage: str
    neutral: Any  # The off value of a switch, or the usual value of a detail. Its type is the parameter's type.
    help: str
    slider: tuple[float, float, float] | None = None  # Low, high and step: the useful part of the valid range.
    low: float = 0
    high: float = math.inf
    on: Callable[[Any], bool] | None = None  # Only switches have this: whether a value turns the stage on.

    def is_on(self, value: Any) -> bool:
        return self.on is not None and self.on(value)

    def number(self, value: Any) -> Any:
        """`value` as this parameter's type, or an error that names the key, the range and the value."""
        if isinstance(self.neutral, bool):
            if value not in (True, False):
                raise LabError(f"{self.key} must be true or false, not {shown(value)}.")
            return bool(value)
        whole = isinstance(self.neutral, int)
        if isinstance(value, bool) or not hasattr(value, "__float__") or value != value:
            raise LabError(f"{self.key} must be a number, not {shown(value)}.")
        if not self.low <= value <= self.high or abs(value) > EVERYTHING:
            wanted = f"between {self.low:g} and {self.high:g}"
            if math.isinf(self.high):
                wanted = f"{self.low:g} or more" if value < self.low else f"within ±{EVERYTHING}"
            raise LabError(f"{self.key} must be {wanted}, not {shown(value)}.")
        if whole and value != int(value):
            raise LabError(f"{self.key} must be a whole number, not {value}.")
        return int(value) if whole else float(value)


@dataclass(frozen=True)
class StageKind:
    label: str
    implementation: str  # "module:name" in samplers.stages. Its arguments are filled from the settings by name.

    @property
    def word(self) -> str:
        """The label inside a sentence."""
        return self.label if self.label.isupper() else self.label.lower()


def shown(value: Any) -> str:
    """A bad value, short enough for a message."""
    if isinstance(value, list | tuple | dict):
        return "an object" if isinstance(value, dict) else "a list"
    return repr(value)[:40]


def _positive(value: float) -> bool:
    return value > 0


def _below_one(value: float) -> bool:
    return value < 1


def _not_one(value: float) -> bool:
    return value != 1


STAGES = {
    "logit_bias": StageKind("Logit bias", "bias:LogitBias"),
    "penalties": StageKind("Penalties", "penalties:Penalties"),
    "presence": StageKind("Presence penalty", "penalties:Presence"),
    "frequency": StageKind("Frequency penalty", "penalties:Frequency"),
    "no_repeat_ngram": StageKind("N-gram ban", "penalties:NgramBan"),
    "dry": StageKind("DRY", "dry:Dry"),
    "top_n_sigma": StageKind("Top-n-sigma", "sigma:masking"),
    "top_3000": StageKind("Fixed top-3000", "top_k:top_3000"),
    "top_k": StageKind("Top-k", "top_k:exactly"),
    "top_h": StageKind("Top-h", "cumulative:top_h"),
    "tfs_z": StageKind("Tail-free", "cumulative:tail_free"),
    "typ_p": StageKind("Typical-p", "typical:typical"),
    "top_p": StageKind("Top-p", "cumulative:top_p"),
    "min_p": StageKind("Min-p", "thresholds:min_p"),
    "top_a": StageKind("Top-a", "thresholds:top_a"),
    "epsilon": StageKind("Epsilon cutoff", "thresholds:epsilon"),
    "eta": StageKind("Eta cutoff", "thresholds:eta"),
    "xtc": StageKind("XTC", "xtc:Xtc"),
    "temperature": StageKind("Temperature", "temperature:scale"),
    "dynatemp": StageKind("Dynamic temperature", "temperature:dynamic"),
    "smoothing": StageKind("Smoothing", "temperature:smooth"),
    "mirostat": StageKind("Mirostat", "mirostat:Mirostat"),
    "adaptive_p": StageKind("Adaptive-p", "adaptive:AdaptiveP"),
    "greedy": StageKind("Greedy", "top_k:greedy"),
}

_UNIT = (0, 1, 0.01)
# fmt: off
_TABLE = [
    Parameter("temperature", "Temperature", "temperature", 1.0,
              "Higher evens out the odds; lower favours the likeliest.", (0, 3, 0.01), on=_not_one),
    Parameter("min_p", "Min-p", "min_p", 0.0,
              "Cuts tokens below this share of the likeliest one's odds.", (0, 1, 0.005), high=1, on=_positive),
    Parameter("top_k", "Top-k", "top_k", 0,
              "Keeps only this many of the likeliest tokens. 0 is off.", (0, 200, 1), low=-1, on=_positive),
    Parameter("top_p", "Top-p", "top_p", 1.0,
              "Keeps the likeliest tokens that add up to this. 1 is off.", _UNIT, high=1, on=_below_one),
    Parameter("adaptive_target", "Adaptive-p target", "adaptive_p", -1.0,
              "Favours tokens near this probability. Far left is off.", (-0.01, 1, 0.01), low=-1, high=1,
              on=lambda target: target >= 0),
    Parameter("adaptive_decay", "Decay", "adaptive_p", 0.9,
              "How long adaptive-p remembers its past picks.", (0, 0.99, 0.01), high=0.99),
    Parameter("adaptive_tail", "Adaptive-p tail threshold", "adaptive_p", 30.0,
              "Tokens this many logits below the best count as zero.", (5, 30, 0.1)),
    Parameter("adaptive_updt_w_cur", "Average after cuts", "adaptive_p", False,
              "Feeds the average the probability after cuts, as llama.cpp does."),
    Parameter("typical_p", "Typical-p", "typ_p", 1.0,
              "Keeps tokens of typical surprise, up to this mass. 1 is off.", _UNIT, high=1, on=_below_one),
    Parameter("top_n_sigma", "Top-n-sigma", "top_n_sigma", 0.0,
              "Keeps logits within this many deviations of the best. 0 is off.", (0, 4, 0.05), low=-1, on=_positive),
    Parameter("xtc_probability", "XTC chance", "xtc", 0.0,
              "How often the top choices are removed. 0 is off.", _UNIT, high=1, on=_positive),
    Parameter("xtc_threshold", "XTC threshold", "xtc", 0.1,
              "Of the tokens above this, only the least likely stays.", (0, 0.5, 0.01), high=1),
    Parameter("repeat_penalty", "Repetition penalty", "penalties", 1.0,
              "Shrinks the logits of recent tokens. 1 is off.", (1, 2, 0.01), low=0.01, on=_not_one),
    Parameter("presence_penalty", "Presence penalty", "penalties", 0.0,
              "Taken once from each recent token's logit.", (-2, 2, 0.05), low=-math.inf, on=bool),
    Parameter("frequency_penalty", "Frequency penalty", "penalties", 0.0,
              "Taken from a token's logit for each recent use.", (-2, 2, 0.05), low=-math.inf, on=bool),
    Parameter("repeat_last_n", "Penalty window", "penalties", 64,
              "How many recent tokens the penalties look at.", (0, 2048, 16), low=-1),
    Parameter("rep_pen_slope", "Penalty slope", "penalties", 1.0,
              "The share of the penalty for the window's older half.", _UNIT),
    Parameter("no_repeat_ngram_size", "N-gram ban", "no_repeat_ngram", 0,
              "Bans any repeat of this many tokens. 0 is off.", (0, 10, 1), on=_positive),
    Parameter("dry_multiplier", "DRY strength", "dry", 0.0,
              "Penalises tokens that extend a repeated phrase. 0 is off.", (0, 3, 0.05), on=_positive),
    Parameter("dry_base", "DRY base", "dry", 1.75,
              "How fast the penalty grows with the repeat's length.", (1, 4, 0.05)),
    Parameter("dry_allowed_length", "DRY allowed length", "dry", 2,
              "Repeats up to this many tokens go unpunished.", (1, 10, 1)),
    Parameter("dry_penalty_last_n", "DRY window", "dry", 64,
              "How many recent tokens DRY searches.", (0, 4096, 16), low=-1),
    Parameter("dry_sequence_breakers", "DRY breakers", "dry", ("\n", ":", '"', "*"),
              'Texts that end a phrase, as a JSON list: ["\\n", ":"].'),
    Parameter("dynatemp_range", "Dynamic temperature", "temperature", 0.0,
              "Temperature moves this far each way with uncertainty.", (0, 2, 0.05), on=_positive),
    Parameter("dynatemp_exponent", "Dynamic exponent", "temperature", 1.0,
              "Higher keeps a dynamic temperature low for longer.", (0.1, 4, 0.05)),
    Parameter("dynatemp_prescale", "Temperature before dynamic", "temperature", 1.0,
              "textgen applies this plain temperature as well.", (0.05, 3, 0.05), low=0.01),
    Parameter("mirostat", "Mirostat version", "mirostat", 0,
              "Steers surprise to a target, replacing most stages. 0 is off.", (0, 2, 1), high=2, on=_positive),
    Parameter("mirostat_tau", "Mirostat target", "mirostat", 5.0,
              "The surprise to aim for, in bits a token.", (0, 10, 0.1)),
    Parameter("mirostat_eta", "Mirostat rate", "mirostat", 0.1,
              "How quickly mirostat corrects itself.", _UNIT),
    Parameter("tfs_z", "Tail-free", "tfs_z", 1.0,
              "Cuts where the probabilities flatten out. 1 is off.", _UNIT, high=1, on=_below_one),
    Parameter("top_a", "Top-a", "top_a", 0.0,
              "Cuts below this times the top probability squared.", _UNIT, high=1, on=_positive),
    Parameter("top_h", "Top-h", "top_h", 0.0,
              "Keeps tokens up to this share of the entropy. 0 is off.", _UNIT, high=1, on=_positive),
    Parameter("epsilon_cutoff", "Epsilon cutoff", "epsilon", 0.0,
              "Cuts tokens below this probability. 0 is off.", (0, 0.01, 0.0001), high=0.999, on=_positive),
    Parameter("eta_cutoff", "Eta cutoff", "eta", 0.0,
              "Like epsilon, but lower when the model is unsure.", (0, 0.01, 0.0001), high=0.999, on=_positive),
    Parameter("smoothing_factor", "Smoothing", "smoothing", 0.0,
              "Evens out the top tokens and sinks the tail. 0 is off.", (0, 2, 0.01), on=_positive),
    Parameter("smoothing_curve", "Smoothing curve", "smoothing", 1.0,
              "Above 1, the tail sinks faster still.", (1, 5, 0.05)),
    Parameter("logit_bias", "Logit bias", "logit_bias", (),
              'JSON pairs of token and bias; false bans: [[" the", -2], [13, false]].', on=bool),
    Parameter("ignore_eos", "Ban the end token", "logit_bias", False,
              "The reply runs on to its full length.", on=bool),
    Parameter("min_keep", "Keep at least", "", 0,
              "A floor for top-p, min-p, typical-p and XTC.", (0, 20, 1)),
    Parameter("do_sample", "Sample at all", "", True,
              "When off, the likeliest token always wins."),
]
# fmt: on

for _plugin in installed_plugins():
    STAGES[_plugin.name] = StageKind(_plugin.label, "plugin:Plugin")
    for _index, (_key, _default, _slider) in enumerate(_plugin.parameters):
        _label = _key.replace("_", " ").capitalize()
        _range = (_slider.low, _slider.high, _slider.step)
        _switch = None if _index else _default.__ne__
        _TABLE.append(Parameter(_key, _label, _plugin.name, _default, _slider.help, _range, *_range[:2], _switch))

PARAMETERS = {parameter.key: parameter for parameter in _TABLE}
MAIN_KEYS = ("temperature", "min_p", "top_k", "top_p", "adaptive_target", "adaptive_decay")
ENGINE_NAMES = (
    *("llama.cpp", "ik_llama.cpp", "llama-cpp-python", "transformers", "vllm", "vllm-2023"),
    *("ollama", "koboldcpp", "textgen"),
)
