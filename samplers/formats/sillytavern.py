"""SillyTavern's text-completion presets, and the requests that it sends. One file serves several engines."""

import json
import math
from collections.abc import Callable
from typing import Any

from samplers.engines import ENGINES, engine_of
from samplers.engines.editing import with_stage
from samplers.engines.translation import values_in_effect
from samplers.errors import blaming
from samplers.formats import koboldcpp, textgen
from samplers.formats.base import Document, KeyedFormat, Reading, all_values, same_names
from samplers.formats.llama_server import LlamaServer
from samplers.parameters import PARAMETERS
from samplers.preset import Preset

LLAMA_ORDER = (*ENGINES["llama.cpp"].listed_by_default, "adaptive_p")
ADAPTIVE_OFF = -0.01
_ONLY_FOR_TEXTGEN = ("do_sample", "no_repeat_ngram_size")
_EXPECTED = (
    "name preset extensions genamt max_length min_length length_penalty early_stopping add_bos_token seed n "
    "skip_special_tokens include_reasoning streaming negative_prompt json_schema_allow_empty "
    "send_banned_tokens ignore_eos_token spaces_between_special_tokens speculative_ngram samplers_priorities "
    "rep_pen_size max_tokens_second custom_model generic_model bypass_status_check openrouter_allow_fallbacks "
    "use_default_badwordsids stopping_strings truncation_length n_predict"
)


def _targets(text: str, space: str) -> list[Any]:
    """One line of a bias or ban: [ids], {verbatim text}, or a word."""
    if text.startswith("[") and text.endswith("]"):
        return list(json.loads(text))
    return [text[1:-1] if space and text.startswith("{") and text.endswith("}") else space + text]


def _read_biases(reading: Reading, document: Document) -> None:
    sends_bans = document.get("send_banned_tokens", True)
    with blaming("logit_bias or banned_tokens cannot be read", ValueError, TypeError, LookupError, AttributeError):
        entries = [entry for entry in document.get("logit_bias") or () if entry["text"].strip()]
        biases = [(target, entry["value"]) for entry in entries for target in _targets(entry["text"].strip(), " ")]
        bans = (document.get("banned_tokens") or "").splitlines() if sends_bans else []
        biases += [(target, False) for line in bans if line and line[0] != '"' for target in _targets(line, "")]
    reading.put("logit_bias", biases)
    if any(line.startswith('"') for line in bans):
        message = "Quoted phrases in banned_tokens are not modelled here."
        reading.note_unmodelled("banned_tokens", "a quoted phrase in banned_tokens", message)
    if "global_banned_tokens" in document:
        reading.note_other("global_banned_tokens", document["global_banned_tokens"] if sends_bans else None, {})


def _is_for_kobold(document: Document) -> bool:
    """Whether it comes from the older Kobold panel."""
    return "sampler_order" in document and "samplers" not in document and "typical_p" not in document


def _llama_order(listed: tuple[str, ...]) -> list[str]:
    """SillyTavern puts every stage that a list lacks back in, at its default index."""
    names = list(listed)
    for index, name in enumerate(LLAMA_ORDER):
        if name not in names:
            names.insert(index, name)
    return [name for name in names if name in LLAMA_ORDER]


class SillyTavern(KeyedFormat):
    name, label, filename = "sillytavern", "SillyTavern preset", "sillytavern.json"
    engines = ("llama.cpp", "koboldcpp", "textgen")
    shared_by_engines = True
    names = {
        **{"temp": "temperature", "rep_pen": "repeat_penalty", "rep_pen_range": "repeat_last_n", "tfs": "tfs_z"},
        **{"freq_pen": "frequency_penalty", "presence_pen": "presence_penalty", "nsigma": "top_n_sigma"},
        **{"mirostat_mode": "mirostat", "ban_eos_token": "ignore_eos"},
        **same_names(
            "top_p top_k top_a typical_p min_p rep_pen_slope no_repeat_ngram_size do_sample dynatemp_exponent "
            "smoothing_factor smoothing_curve dry_allowed_length dry_multiplier dry_base dry_penalty_last_n "
            "mirostat_tau mirostat_eta xtc_threshold xtc_probability min_keep adaptive_target adaptive_decay mirostat"
        ),
        "typical": "typical_p",
    }
    signature = frozenset({"freq_pen", "presence_pen", "min_temp", "dynatemp", "genamt", "samplers_priorities"})
    special = frozenset(
        {"dynatemp", "min_temp", "max_temp", "temperature_last", "epsilon_cutoff", "eta_cutoff", "banned_tokens"}
        | {
            "dry_sequence_breakers",
            "samplers",
            "sampler_order",
            "sampler_priority",
            "logit_bias",
            "global_banned_tokens",
        }
    )
    expected = frozenset(_EXPECTED.split())

    def fit(self, document: Document) -> tuple[bool, int]:
        marked, known = super().fit(document)
        # A lone "temp" in a llama-server request is a slip, not a preset of SillyTavern's.
        own = document.keys() & {"rep_pen", "rep_pen_range", "sampler_order", "nsigma", "mirostat_mode", "tfs"}
        return marked or ("temp" in document and bool(own)), known

    def read(self, reading: Reading) -> None:
        document = reading.document
        reading.engine = reading.engine or ("koboldcpp" if _is_for_kobold(document) else "llama.cpp")
        reading.name = str(document.get("name") or "")
        super().read(reading)
        # It sends every key, so no default of the engine's ever applies.
        defaults = ENGINES[reading.engine].defaults
        reading.values = {key: PARAMETERS[key].neutral for key in defaults if PARAMETERS[key].on} | reading.values
        textgen.read_breakers(reading, document.get("dry_sequence_breakers"))
        _read_biases(reading, document)
        if document.get("dynatemp"):
            textgen.read_dynamic_range(reading, document, "min_temp", "max_temp", 2)
        if reading.engine == "textgen":
            textgen.read_priority(reading, document)
            textgen.read_cutoffs(reading, document)
            if reading.values.get("dynatemp_range"):
                reading.put("dynatemp_prescale", reading.values["temperature"], "min_temp")
            return
        for key in _ONLY_FOR_TEXTGEN:
            reading.values.pop(key, None)
        if reading.engine == "koboldcpp":
            koboldcpp.read_order(reading, document.get("sampler_order"))
        elif ENGINES[reading.engine].movable:
            reading.put("samplers", document.get("samplers") or LLAMA_ORDER)
            reading.values["samplers"] = _llama_order(reading.values["samplers"])

    def settings(self, preset: Preset) -> Document:
        engine, values, acting = engine_of(preset), all_values(preset), values_in_effect(preset)
        # It cannot leave a stage out of the chain, so one that is left out is written as off.
        arranged = (*engine.arranged(tuple(values["samplers"])), "mirostat")
        off = {key: acting[key] for key in engine.keys if PARAMETERS[key].on and engine.stage_of(key) not in arranged}
        preset = preset.updated(**off)
        values, listed = all_values(preset), tuple(values["samplers"])
        for stage in (*engine.listed_by_default, *engine.opt_in):
            listed = with_stage(engine, listed, stage)
        preset, biases = preset.updated(samplers=listed), preset.values.get("logit_bias", ())
        low, high = textgen.dynamic_bounds(values)
        if engine.name == "llama.cpp":  # It clamps for itself, and the midpoint must stay the temperature.
            low = round(values["temperature"] - values["dynatemp_range"], 9)
        orders: dict[str, Callable[[], Document]] = {
            "llama.cpp": lambda: {"samplers": [name for name in listed if name in LLAMA_ORDER]},
            "koboldcpp": lambda: {"sampler_order": koboldcpp.order_ids(preset)},
            "textgen": lambda: {"sampler_priority": textgen.priority(preset), "temperature_last": False},
        }
        bans = [f"[{token}]" if isinstance(token, int) else token for token, bias in biases if bias == -math.inf]
        return {
            **super().settings(preset),
            **textgen.cutoffs(values),
            **orders[engine.name](),
            "adaptive_target": max(values["adaptive_target"], ADAPTIVE_OFF),
            "dynatemp": values["dynatemp_range"] > 0,
            "min_temp": low if values["dynatemp_range"] else None,
            "max_temp": high if values["dynatemp_range"] else None,
            "dry_sequence_breakers": json.dumps(values["dry_sequence_breakers"] or [""]),
            # SillyTavern keeps the lists that a file leaves out, so an empty one would wipe the person's own.
            "logit_bias": [
                {
                    "id": f"sampler-lab-{index}",
                    "text": f"[{token}]" if isinstance(token, int) else f"{{{token}}}",
                    "value": bias,
                }
                for index, (token, bias) in enumerate(biases)
                if bias != -math.inf
            ]
            or None,
            "banned_tokens": "\n".join(bans) or None,
            "send_banned_tokens": True if bans else None,
        }

    def edited(self, document: Document, changes: Document) -> Document:
        changes = dict(changes)
        if "logit_bias" in changes:
            changes["logit_bias"] = changes["logit_bias"] or []
        if "banned_tokens" in changes:
            phrases = [line for line in str(document.get("banned_tokens")).splitlines() if line.startswith('"')]
            changes["banned_tokens"] = "\n".join([*(changes["banned_tokens"] or "").splitlines(), *phrases])
        for older, newer in (("typical", "typical_p"), ("mirostat", "mirostat_mode")):
            if newer in changes and (older in document or (_is_for_kobold(document) and newer not in document)):
                changes[older] = changes[newer] if newer in document else changes.pop(newer)
        # Without its field, SillyTavern would keep the current value rather than turn it off.
        return document | {key: value for key, value in changes.items() if value is not None}


class SillyTavernRequest(LlamaServer):
    """It sends each setting under every engine's name for it, so only one set is read."""

    name, label, filename = "sillytavern-request", "SillyTavern request", ""

    def fit(self, document: Document) -> tuple[bool, int]:
        sent = {"rep_pen", "repeat_penalty", "repetition_penalty"} <= document.keys()
        return sent, 500 if sent else 0

    def read(self, reading: Reading) -> None:
        document = reading.document
        backend = {"koboldcpp": "koboldcpp", "ooba": "textgen", "ollama": "ollama"}.get(str(document.get("api_type")))
        reading.engine = reading.engine or backend or "llama.cpp"
        keys = ENGINES[reading.engine].keys
        sent = document | {"tfs_z": document.get("tfs"), "epsilon_cutoff": None, "eta_cutoff": None}
        for key in keys:
            if key != "dry_sequence_breakers":
                reading.put(key, sent.get(key))
        textgen.read_breakers(reading, document.get("dry_sequence_breakers"))
        reading.put(
            "samplers",
            [name for name in document["samplers"] if name in LLAMA_ORDER]
            if isinstance(document.get("samplers"), list)
            else None,
        )
        koboldcpp.read_order(reading, document.get("sampler_order"))
        if reading.engine == "textgen":
            textgen.read_priority(reading, document)
            textgen.read_cutoffs(reading, document)
        for key, value in document.items():
            if key not in reading.values:
                reading.note_other(key, value, self.names, expected=True)
