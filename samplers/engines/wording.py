"""Phrases for what engines do differently."""

from collections.abc import Callable
from typing import Any

from samplers.parameters import EVERYTHING

# A clause for each of `USUAL_QUIRKS`, given its value.
QUIRK_MANNERS: dict[str, Callable[[Any], str]] = {
    "repetition_sees_prompt": lambda sees: f"the repetition penalty {'sees' if sees else 'does not see'} the prompt",
    "counts_see_prompt": lambda see: f"presence and frequency penalties {'see' if see else 'do not see'} the prompt",
    "spares_newline": lambda spares: f"newlines {'are not' if spares else 'are'} penalised",
    "bias_limit": lambda limit: f"a bias is capped at ±{limit:g}" if limit < EVERYTHING else "a bias has no cap",
    "obeys_suppress_list": lambda obeys: f"the model's suppressed tokens {'are' if obeys else 'are not'} banned",
}


def _span(size: int) -> str:
    return {0: "no tokens", 1: "the last token", EVERYTHING: "the whole context"}.get(size, f"the last {size:,} tokens")


def window_change(window: str, before: int, after: int) -> str:
    return f"{'DRY looks' if window == 'dry_window' else 'penalties look'} at {_span(after)}, not {_span(before)}"
