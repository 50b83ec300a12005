"""KoboldCpp's generate request."""

from typing import Any

from samplers.engines import ENGINES
from samplers.engines.editing import groups_in_order
from samplers.errors import LabError
from samplers.formats.base import Document, KeyedFormat, Reading, bias_by_id, same_names
from samplers.formats.llama_server import OPENAI_FIELDS
from samplers.preset import Preset

_FIRST_STAGES = ("top_k", "top_a", "top_p", "tfs_z", "typ_p", "temperature", "penalties")  # By sampler id.
_GROUPS = {_FIRST_STAGES.index(group[0]): group for group in ENGINES["koboldcpp"].movable}


def read_order(reading: Reading, ids: Any) -> None:
    if ids is None:
        return
    if not isinstance(ids, list) or not all(isinstance(id_, int) and id_ in _GROUPS for id_ in ids):
        raise LabError("sampler_order must be a list of numbers from 0 to 6.")
    reading.put("samplers", [stage for id_ in ids for stage in _GROUPS[id_]], "sampler_order")


def order_ids(preset: Preset) -> list[int]:
    return [_FIRST_STAGES.index(group[0]) for group in groups_in_order(preset)]


class KoboldCpp(KeyedFormat):
    name, label, filename = "koboldcpp", "KoboldCpp request", "koboldcpp.json"
    engines = ("koboldcpp",)
    names = same_names(
        "temperature top_k top_a top_p min_p rep_pen_slope presence_penalty frequency_penalty mirostat mirostat_tau "
        "mirostat_eta dry_multiplier dry_base dry_allowed_length dry_penalty_last_n dry_sequence_breakers "
        "xtc_threshold xtc_probability dynatemp_range dynatemp_exponent smoothing_factor smoothing_curve "
        "adaptive_target adaptive_decay logit_bias"
    ) | {
        **{"typical": "typical_p", "tfs": "tfs_z", "nsigma": "top_n_sigma", "rep_pen": "repeat_penalty"},
        **{"rep_pen_range": "repeat_last_n", "ban_eos_token": "ignore_eos"},
    }
    signature = frozenset({"sampler_order", "sampler_seed", "stop_sequence", "max_context_length"})
    special = frozenset({"sampler_order"})
    expected = (
        OPENAI_FIELDS | signature | {"max_length", "memory", "trim_stop", "quiet", "genkey", "use_default_badwordsids"}
    )

    def read(self, reading: Reading) -> None:
        super().read(reading)
        read_order(reading, reading.document.get("sampler_order"))

    def settings(self, preset: Preset) -> Document:
        return super().settings(preset) | {"logit_bias": bias_by_id(preset, -100), "sampler_order": order_ids(preset)}
