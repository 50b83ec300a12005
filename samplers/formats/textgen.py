"""text-generation-webui's YAML presets."""

import json
import re
from contextlib import suppress
from typing import Any

import yaml

from samplers.engines import ENGINES, engine_of
from samplers.engines.checks import Finding
from samplers.errors import LabError
from samplers.formats.base import Document, KeyedFormat, Reading, all_values, same_names, with_changes
from samplers.formats.text_edits import Edit, lines_added, with_edits
from samplers.formats.yaml_text import end_of, on_one_line, parse_yaml, root_node
from samplers.parameters import PARAMETERS, shown
from samplers.preset import Preset
from samplers.text_files import parse_json

CUTOFF_UNIT = 1e-4  # Its epsilon and eta cutoffs are counted in these.
STAGE_OF = {
    **{"repetition_penalty": "penalties", "presence_penalty": "presence", "frequency_penalty": "frequency"},
    **{"dynamic_temperature": "dynatemp", "quadratic_sampling": "smoothing", "typical_p": "typ_p", "tfs": "tfs_z"},
    **{"epsilon_cutoff": "epsilon", "eta_cutoff": "eta"},
}
_NAME_OF = {ours: theirs for theirs, ours in STAGE_OF.items()}
_UNMODELLED_STAGE = "encoder_repetition_penalty"


def _number(document: Document, key: str, default: float) -> float:
    value = default if document.get(key) is None else document[key]
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise LabError(f"{key} must be a number, not {shown(value)}.")
    return value


def read_priority(reading: Reading, document: Document) -> None:
    names: Any = document.get("sampler_priority")
    if names is None and not document.get("temperature_last"):
        return
    if isinstance(names, str):
        names = re.split(r"[\s,]+", names.strip())
    reading.put("samplers", ENGINES["textgen"].listed_by_default if names is None else names, "sampler_priority")
    stages = [STAGE_OF.get(name, name) for name in reading.values["samplers"] if name != _UNMODELLED_STAGE]
    last = ["temperature", "dynatemp", "smoothing"] if document.get("temperature_last") else []
    reading.values["samplers"] = [stage for stage in stages if stage not in last] + last


def priority(preset: Preset) -> list[str]:
    engine = engine_of(preset)
    stages = engine.arranged(engine.given(preset)["samplers"])
    return [*(_NAME_OF.get(stage, stage) for stage in stages if stage != "logit_bias"), _UNMODELLED_STAGE]


def read_dynamic_range(reading: Reading, document: Document, low_key: str, high_key: str, high_default: float) -> None:
    low, high = _number(document, low_key, 2 - high_default), _number(document, high_key, high_default)
    if low > high:
        raise LabError(f"{low_key} must not be above {high_key}.")
    reading.put("temperature", round((low + high) / 2, 9), low_key)
    reading.put("dynatemp_range", round((high - low) / 2, 9), high_key)


def dynamic_bounds(values: Document) -> tuple[float, float]:
    return round(max(0, values["temperature"] - values["dynatemp_range"]), 9), round(
        values["temperature"] + values["dynatemp_range"], 9
    )


def read_cutoffs(reading: Reading, document: Document) -> None:
    for key in ("epsilon_cutoff", "eta_cutoff"):
        reading.put(key, round(_number(document, key, 0) * CUTOFF_UNIT, 12))


def cutoffs(values: Document) -> Document:
    return {key: round(values[key] / CUTOFF_UNIT, 8) for key in ("epsilon_cutoff", "eta_cutoff")}


def read_breakers(reading: Reading, value: Any) -> None:
    """Breakers as a JSON list inside a string, with or without its brackets."""
    if isinstance(value, str):
        try:
            value = parse_json(value if value.lstrip().startswith("[") else f"[{value}]")
        except LabError as error:
            raise LabError(f"dry_sequence_breakers must be quoted texts between commas. {error}") from error
    reading.put("dry_sequence_breakers", value)


class Textgen(KeyedFormat):
    name, label, filename = "textgen", "text-generation-webui YAML", "preset.yaml"
    engines = ("textgen",)
    names = same_names(
        "temperature dynatemp_exponent smoothing_factor smoothing_curve top_p top_k min_p top_n_sigma typical_p "
        "xtc_threshold xtc_probability top_a adaptive_target adaptive_decay dry_multiplier dry_allowed_length "
        "dry_base frequency_penalty presence_penalty no_repeat_ngram_size mirostat_tau mirostat_eta do_sample"
    ) | {
        "tfs": "tfs_z",
        "repetition_penalty": "repeat_penalty",
        "repetition_penalty_range": "repeat_last_n",
        "mirostat_mode": "mirostat",
    }
    signature = frozenset({"sampler_priority", "repetition_penalty_range", "dynamic_temperature", "dynatemp_low"})
    special = signature | {"dynatemp_high", "temperature_last", "epsilon_cutoff", "eta_cutoff", "dry_sequence_breakers"}

    def read(self, reading: Reading) -> None:
        super().read(reading)
        document = reading.document
        read_priority(reading, document)
        read_cutoffs(reading, document)
        read_breakers(reading, document.get("dry_sequence_breakers"))
        if document.get("dynamic_temperature"):
            plain = reading.values.get("temperature", 1.0)
            read_dynamic_range(reading, document, "dynatemp_low", "dynatemp_high", 1)
            if reading.values["dynatemp_range"]:
                reading.put("dynatemp_prescale", plain, "temperature")
            else:
                reading.put("temperature", plain * reading.values["temperature"])
        elif _number(document, "dynatemp_low", 1) != _number(document, "dynatemp_high", 1):
            reading.findings.append(
                Finding("dynatemp_low", "dynatemp_low and dynatemp_high do nothing without dynamic_temperature: true.")
            )

    def settings(self, preset: Preset) -> Document:
        values = all_values(preset)
        dynamic = values["dynatemp_range"] > 0
        low, high = dynamic_bounds(values) if dynamic else (1, 1)
        return (
            super().settings(preset)
            | cutoffs(values)
            | {
                "temperature": values["dynatemp_prescale"]
                if dynamic
                else values["temperature"] or PARAMETERS["temperature"].neutral,
                "do_sample": values["do_sample"] and (dynamic or values["temperature"] > 0),
                "adaptive_target": max(values["adaptive_target"], 0),
                "top_n_sigma": max(values["top_n_sigma"], 0),
                "dynamic_temperature": dynamic,
                "dynatemp_low": low,
                "dynatemp_high": high,
                "temperature_last": False,
                "sampler_priority": "\n".join(priority(preset)),
                "dry_sequence_breakers": json.dumps(values["dry_sequence_breakers"])[1:-1],
            }
        )

    def write(self, preset: Preset) -> str:
        return yaml.safe_dump(self.settings(preset), sort_keys=False)

    def edit(self, reading: Reading, changes: Document) -> str:
        text, wanted = reading.text, with_changes(reading.document, changes)
        if text.lstrip().startswith("{"):
            return super().edit(reading, changes)
        root = root_node(text)
        places = {key.value: (key.end_mark.index, end_of(value, text)) for key, value in root.value}
        edits = [Edit(*places[key], f": {on_one_line(value)}") for key, value in changes.items() if key in places]
        indent = " " * root.start_mark.column
        added = [f"{indent}{key}: {on_one_line(value)}" for key, value in changes.items() if key not in places]
        edited = with_edits(text, [*edits, lines_added(text, len(text.rstrip()), added)])
        with suppress(LabError):
            if parse_yaml(edited) == wanted:
                return edited
        return yaml.safe_dump(wanted, sort_keys=False)  # Anchors and the like: the fields stay, but not the layout.
