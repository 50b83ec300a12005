"""transformers' generation_config.json."""

import math

from samplers.engines.checks import Finding
from samplers.errors import blaming
from samplers.formats.base import Document, KeyedFormat, Reading, all_values, bias_by_id, same_names, with_changes
from samplers.formats.text_edits import as_json
from samplers.preset import Preset

_EXPECTED = (
    "bos_token_id eos_token_id pad_token_id transformers_version _from_model_config max_new_tokens max_length "
    "min_length min_new_tokens use_cache cache_implementation length_penalty early_stopping stop_strings chat_format"
)
_ONLY_WHEN_SAMPLING = "temperature top_k top_p min_p typical_p top_h epsilon_cutoff eta_cutoff"


class GenerationConfig(KeyedFormat):
    name, label, filename = "transformers", "generation_config.json", "generation_config.json"
    engines = ("transformers",)
    names = same_names(
        "do_sample temperature top_k top_p min_p typical_p top_h epsilon_cutoff eta_cutoff no_repeat_ngram_size"
    ) | {"repetition_penalty": "repeat_penalty"}
    signature = frozenset({"do_sample", "transformers_version", "eos_token_id", "bos_token_id", "sequence_bias"})
    special = frozenset({"sequence_bias", "suppress_tokens"})
    expected = frozenset(_EXPECTED.split())

    def read(self, reading: Reading) -> None:
        super().read(reading)
        document = reading.document
        if "do_sample" not in reading.values and reading.engine in ("", "transformers") and self.fit(document)[0]:
            reading.values["do_sample"] = False
            if len(reading.values) > 1:
                message = "Without do_sample, transformers is greedy and ignores the sampler settings."
                reading.findings.append(Finding("do_sample", message, "Turn do_sample on", {"do_sample": True}))
        with blaming("sequence_bias must hold pairs of token ids and a number", TypeError, ValueError):
            sequences = [(list(tokens), bias) for tokens, bias in document.get("sequence_bias") or ()]
            bans = [(token, False) for token in document.get("suppress_tokens") or ()]
        reading.put(
            "logit_bias", [(tokens[0], bias) for tokens, bias in sequences if len(tokens) == 1] + bans, "sequence_bias"
        )
        if any(len(tokens) > 1 for tokens, _ in sequences):
            message = "Biases on sequences of several tokens are not modelled here."
            reading.note_unmodelled("sequence_bias", "a sequence_bias on several tokens", message)

    def settings(self, preset: Preset) -> Document:
        values, biases = all_values(preset), bias_by_id(preset, -math.inf)
        # These four are off when they are left out.
        return super().settings(preset) | {
            "top_h": values["top_h"] or None,
            "min_p": values["min_p"] or None,
            "sequence_bias": [[[int(token)], bias] for token, bias in biases.items() if bias != -math.inf] or None,
            "suppress_tokens": [int(token) for token, bias in biases.items() if bias == -math.inf] or None,
        }

    def write(self, preset: Preset) -> str:
        settings = self.settings(preset)
        # transformers refuses to save sampling values beside do_sample: false.
        moot = {} if settings["do_sample"] else dict.fromkeys(_ONLY_WHEN_SAMPLING.split())
        return as_json(with_changes({}, settings | moot))

    def edited(self, document: Document, changes: Document) -> Document:
        longer = [pair for pair in document.get("sequence_bias") or () if len(pair[0]) > 1]
        if longer and "sequence_bias" in changes:
            changes = changes | {"sequence_bias": (changes["sequence_bias"] or []) + longer}
        return with_changes(document, changes)
