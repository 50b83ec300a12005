"""llama-server's request body, and our own preset file, which is one."""

from typing import ClassVar

from samplers.engines import ENGINES, engine_of
from samplers.engines.checks import Finding
from samplers.formats.base import Document, KeyedFormat, Reading, all_values
from samplers.formats.text_edits import as_json
from samplers.parameters import ENGINE_NAMES, PARAMETERS
from samplers.preset import REQUEST_KEYS, Preset

LLAMA_KEYS = ENGINES["llama.cpp"].keys
OPENAI_FIELDS = REQUEST_KEYS | {"logprobs", "top_logprobs", "max_completion_tokens", "stream_options", "user", "echo"}
OPENAI_FIELDS |= {"response_format", "tools", "tool_choice", "chat_template_kwargs", "reasoning_effort", "suffix"}


def sampler_names(preset: Preset) -> list[str]:
    """The `samplers` list, spelt as the preset's engine wants it."""
    engine = engine_of(preset)
    listed = engine.given(preset)["samplers"]
    if engine.name == "ik_llama.cpp":
        return ["typical_p" if name == "typ_p" else name for name in listed]
    return [name for name in listed if name != "logit_bias"]


def request_settings(preset: Preset) -> Document:
    values, engine = all_values(preset) | preset.to_dict(), engine_of(preset)
    keys = [key for key in PARAMETERS if key in LLAMA_KEYS or key in engine.keys or key in preset.values]
    settings = {key: values[key] for key in keys} | {"samplers": sampler_names(preset)}
    # The server rejects an empty list, and skips an empty breaker.
    return settings | {"dry_sequence_breakers": settings["dry_sequence_breakers"] or [""]}


class LlamaServer(KeyedFormat):
    name, label, filename = "llama-server", "llama-server request", "preset.json"
    engines: ClassVar[tuple[str, ...]] = ("llama.cpp", "ik_llama.cpp")
    names = {key: key for key in (*PARAMETERS, "samplers")}
    signature = frozenset({"n_predict", "n_probs", "cache_prompt", "repeat_last_n"})
    special = frozenset({"sampler_lab"})
    expected = OPENAI_FIELDS | {
        "n_keep",
        "id_slot",
        "return_tokens",
        "post_sampling_probs",
        "timings_per_token",
        "lora",
    }

    def fit(self, document: Document) -> tuple[bool, int]:
        known = {*LLAMA_KEYS, "samplers", "tfs_z", *self.expected}
        return bool(self.signature & document.keys()), len(known & document.keys())

    def read(self, reading: Reading) -> None:
        super().read(reading)
        if reading.document.get("dry_sequence_breakers") == [] and (reading.engine or "llama.cpp") == "llama.cpp":
            message = "llama-server rejects an empty dry_sequence_breakers."
            reading.findings.append(
                Finding("dry_sequence_breakers", message, 'Use [""]', {"dry_sequence_breakers": [""]})
            )

    def settings(self, preset: Preset) -> Document:
        return dict.fromkeys(self.names) | request_settings(preset)

    def write(self, preset: Preset) -> str:
        return as_json(request_settings(preset) | {"sampler_lab": preset.to_dict()["sampler_lab"]})


class SamplerLab(LlamaServer):
    name, label = "sampler-lab", "Sampler Lab preset"
    engines = ENGINE_NAMES
    keeps_other_fields = False  # It is made to be shared.

    def fit(self, document: Document) -> tuple[bool, int]:
        return ("sampler_lab" in document, 1000 if "sampler_lab" in document else 0)

    def read(self, reading: Reading) -> None:
        about = Preset.from_dict({"sampler_lab": reading.document["sampler_lab"]})
        reading.engine, reading.name = about.engine, about.name
        super().read(reading)
