"""Presets to start from."""

from typing import Any

from samplers.engines.editing import with_values
from samplers.preset import Preset


def _starter(name: str, **values: Any) -> Preset:
    preset = Preset(values={"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}, name=name)
    return with_values(preset, values)


DEFAULTS = _starter("llama.cpp defaults", temperature=0.8, top_k=40, top_p=0.95, min_p=0.05)
ADAPTIVE = _starter("Adaptive-p", min_p=0.08, adaptive_target=0.45, adaptive_decay=0.8)
STARTERS = {
    preset.name: (preset, purpose)
    for preset, purpose in (
        (DEFAULTS, "What llama.cpp does when you set nothing: a baseline."),
        (_starter("Min-p", min_p=0.05), "The model's own odds with the unlikely tail removed: a plain start for chat."),
        (ADAPTIVE, "Varied prose. The usual advice: a firm min-p before it, and a decay of 0.75 to 0.85."),
        (
            _starter("XTC and DRY", min_p=0.03, xtc_probability=0.5, dry_multiplier=0.8, dry_penalty_last_n=2048),
            "For long stories that fall into stock phrases and loops. Not for facts or code.",
        ),
        (_starter("Top-n-sigma", temperature=1.5, top_n_sigma=1.0), "A high temperature behind a cut that ignores it."),
        (
            _starter("Focused", temperature=0.3, min_p=0.1),
            "For facts and code, where the likeliest token is usually right.",
        ),
        (_starter("Greedy", temperature=0.0), "Always the likeliest token: the same reply every time."),
        (_starter("Untouched"), "No sampler at all: the model's raw distribution."),
    )
}
