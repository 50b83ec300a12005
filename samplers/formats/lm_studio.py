"""LM Studio's presets, current and old. It runs llama.cpp, with a repetition penalty of its own by default."""

import re

from samplers.errors import blaming
from samplers.formats.base import Document, KeyedFormat, Reading, all_values, same_names
from samplers.formats.text_edits import as_json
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
        return (True, 501) if "operation" in document else (False, 0)

    def fields_in(self, document: Document) -> Document:
        return {field["key"]: field["value"] for field in document["operation"]["fields"]}

    def read(self, reading: Reading) -> None:
        reading.name, reading.values["repeat_penalty"] = str(reading.document.get("name") or ""), 1.1
        with blaming("This LM Studio preset cannot be read", TypeError, LookupError, AttributeError):
            for key, value in self.fields_in(reading.document).items():
                if key == _MIROSTAT_FIELD:
                    for theirs, ours in _MIROSTAT.items():
                        reading.put(ours, value.get(theirs), f"{key}.{theirs}")
                elif (name := self.names.get(key)) is None:
                    reading.note_other(key, value, self.names, expected=not key.endswith("Sampling"))
                elif isinstance(value, dict) and key.startswith(PREFIX):
                    reading.put(name, value["value"] if value["checked"] else PARAMETERS[name].neutral, key)
                else:
                    reading.put(name, value, key)

    def settings(self, preset: Preset) -> Document:
        values = all_values(preset)
        values["top_k"] = values["top_k"] if 0 < values["top_k"] <= MAX_TOP_K else 0
        fields: Document = {_MIROSTAT_FIELD: {theirs: values[ours] for theirs, ours in _MIROSTAT.items()}}
        fields |= {PREFIX + theirs: values[ours] for theirs, ours in _NUMBERS.items()}
        for theirs, ours in _CHECKBOXES.items():
            checked = values[ours] != PARAMETERS[ours].neutral or (
                ours == "xtc_threshold" and values["xtc_probability"] > 0
            )
            fields[PREFIX + theirs] = {"checked": checked, "value": values[ours]}
        return fields

    def write(self, preset: Preset) -> str:
        name = preset.name or "Sampler Lab"
        identifier = "@local:" + (re.sub("[^a-z0-9]+", "-", name.lower()).strip("-") or "preset")
        empty = {"identifier": identifier, "name": name, "operation": {"fields": []}, "load": {"fields": []}}
        return as_json(self.edited(empty, self.settings(preset)))

    def edited(self, document: Document, changes: Document) -> Document:
        fields = {field["key"]: field for field in document["operation"]["fields"]}
        fields |= {key: fields.get(key, {"key": key}) | {"value": value} for key, value in changes.items()}
        return document | {"operation": document["operation"] | {"fields": list(fields.values())}}


class OldLmStudio(LmStudio):
    """Read and edited, but a new file is always of the current kind."""

    names = _OLD_NAMES

    def fit(self, document: Document) -> tuple[bool, int]:
        return (True, 500) if "inference_params" in document else (False, 0)

    def fields_in(self, document: Document) -> Document:
        return document["inference_params"]

    def settings(self, preset: Preset) -> Document:
        values = all_values(preset)
        return {theirs: values[ours] for theirs, ours in self.names.items() if ours != "logit_bias"}

    def edited(self, document: Document, changes: Document) -> Document:
        return document | {"inference_params": document["inference_params"] | changes}
