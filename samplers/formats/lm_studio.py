"""LM Studio's presets, current and old. It runs llama.cpp, with a repetition penalty of its own by default."""

import re

from samplers.engines.translation import values_in_effect
from samplers.errors import blaming
from samplers.formats.base import Document, KeyedFormat, Reading, as_json, same_names
from samplers.parameters import PARAMETERS
from samplers.preset import Preset

PREFIX = "llm.prediction."
_NUMBERS = {"temperature": "temperature", "topKSampling": "top_k"}
_CHECKBOXES = {
    **{"topPSampling": "top_p", "minPSampling": "min_p", "repeatPenalty": "repeat_penalty"},
    **{"llama.xtcProbability": "xtc_probability", "llama.xtcThreshold": "xtc_threshold"},
    **{"llama.presencePenalty": "presence_penalty", "llama.frequencyPenalty": "frequency_penalty"},
    **{"llama.locallyTypicalSampling": "typical_p", "llama.tailFreeSampling": "tfs_z"},
}
_MIROSTAT_FIELD = f"{PREFIX}llama.mirostatSampling"
_MIROSTAT = {"version": "mirostat", "learningRate": "mirostat_eta", "targetEntropy": "mirostat_tau"}
MAX_TOP_K = 500
_OLD_NAMES = {"temp": "temperature"} | same_names(
    "top_k top_p min_p typical_p tfs_z repeat_penalty repeat_last_n presence_penalty frequency_penalty mirostat "
    "mirostat_tau mirostat_eta logit_bias ignore_eos"
)


class LmStudio(KeyedFormat):
    name, label, filename = "lmstudio", "LM Studio preset", "sampler-lab.preset.json"
    engines, holds_order = ("llama.cpp",), False
    names = {PREFIX + theirs: ours for theirs, ours in (_NUMBERS | _CHECKBOXES).items()}

    def fit(self, document: Document) -> tuple[bool, int]:
        return (True, 500) if document.keys() & {"operation", "inference_params"} else (False, 0)

    def read(self, reading: Reading) -> None:
        document = reading.document
        reading.name, reading.values["repeat_penalty"] = str(document.get("name") or ""), 1.1
        with blaming("This LM Studio preset cannot be read", TypeError, LookupError, AttributeError):
            old = "operation" not in document
            names = _OLD_NAMES if old else self.names
            fields = (
                document["inference_params"]
                if old
                else {field["key"]: field["value"] for field in document["operation"]["fields"]}
            )
            for key, value in fields.items():
                if key == _MIROSTAT_FIELD:
                    for theirs, ours in _MIROSTAT.items():
                        reading.put(ours, value.get(theirs), f"{key}.{theirs}")
                elif key not in names:
                    reading.note_other(key, value, names, expected=not key.endswith("Sampling"))
                elif isinstance(value, dict) and not old:
                    reading.put(names[key], value["value"] if value["checked"] else PARAMETERS[names[key]].neutral, key)
                else:
                    reading.put(names[key], value, key)

    def write(self, preset: Preset, original: Reading | None) -> str:
        values, name = values_in_effect(preset), preset.name or "Sampler Lab"
        before = original.document if original else {}
        if "inference_params" in before and "operation" not in before:
            settings = {theirs: values[ours] for theirs, ours in _OLD_NAMES.items() if ours != "logit_bias"}
            return as_json(before | {"inference_params": before["inference_params"] | settings})
        fields = [
            field
            for field in before.get("operation", {}).get("fields", ())
            if field["key"] not in (*self.names, _MIROSTAT_FIELD)
        ]
        values["top_k"] = values["top_k"] if values["top_k"] <= MAX_TOP_K else 0
        fields.append({"key": _MIROSTAT_FIELD, "value": {theirs: values[ours] for theirs, ours in _MIROSTAT.items()}})
        fields += [{"key": PREFIX + theirs, "value": values[ours]} for theirs, ours in _NUMBERS.items()]
        for theirs, ours in _CHECKBOXES.items():
            checked = PARAMETERS[ours].is_on(values[ours]) or (
                ours == "xtc_threshold" and values["xtc_probability"] > 0
            )
            fields.append({"key": PREFIX + theirs, "value": {"checked": checked, "value": values[ours]}})
        identifier = "@local:" + (re.sub("[^a-z0-9]+", "-", name.lower()).strip("-") or "preset")
        envelope = {"identifier": identifier, "name": name, "operation": {}, "load": {"fields": []}} | before
        return as_json(envelope | {"operation": {**before.get("operation", {}), "fields": fields}})
