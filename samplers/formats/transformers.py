"""transformers' generation_config.json."""

import math

from samplers.engines.checks import Finding
from samplers.errors import blaming
from samplers.formats.base import Document, KeyedFormat, Reading, all_values, bias_by_id, same_names
from samplers.preset import Preset

_EXPECTED = (
    "bos_token_id eos_token_id pad_token_id transformers_version _from_model_config max_new_tokens max_length "
    "min_length min_new_tokens use_cache cache_implementation length_penalty early_stopping stop_strings chat_format"
)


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
            reading.findings.append(
                Finding("sequence_bias", "Biases on sequences of several tokens are not modelled here.")
            )

    def merged(self, preset: Preset, original: Document | None) -> Document:
        values, biases = all_values(preset), bias_by_id(preset, -math.inf)
        longer = [pair for pair in (original or {}).get("sequence_bias") or () if len(pair[0]) > 1]
        document = super().merged(preset, original) | {
            "top_h": values["top_h"] or None,
            "min_p": values["min_p"] or None,
            "sequence_bias": [[[int(token)], bias] for token, bias in biases.items() if bias != -math.inf] + longer
            or None,
            "suppress_tokens": [int(token) for token, bias in biases.items() if bias == -math.inf] or None,
        }
        # Null is off for these four, and transformers refuses to save sampling values beside do_sample: false.
        moot = (
            ()
            if values["do_sample"]
            else ("temperature", "top_k", "top_p", "min_p", "typical_p", "top_h", "epsilon_cutoff", "eta_cutoff")
        )
        return {
            key: value
            for key, value in document.items()
            if key not in moot and (value is not None or key in (original or {}))
        }
