"""Runs another package's sampler function as a stage."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from samplers.errors import LabError, blaming
from samplers.plugins import installed_plugins
from samplers.stages.candidates import F32, Candidates
from samplers.stages.state import Stage, State


class Plugin(Stage):
    def __init__(self, stage_name: str, own_settings: tuple[tuple[str, Any], ...]) -> None:
        self.name = stage_name
        self.function = next(plugin.function for plugin in installed_plugins() if plugin.name == stage_name)
        self.arguments: Mapping[str, Any] = dict(own_settings)

    def __call__(self, candidates: Candidates, state: State) -> Candidates:
        live = candidates.live()
        with blaming(f"The sampler plugin {self.name} failed", Exception):
            logits = np.array(self.function(live.logits, **self.arguments), F32)
        if logits.shape != live.logits.shape or not np.isfinite(logits.max()):
            raise LabError(f"The sampler plugin {self.name} must return one logit a token, no NaN, and keep one.")
        return live.with_logits(logits).live()
