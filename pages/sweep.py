"""Sweeps over recorded logits, and tuning to a goal."""

from samplers.ui.panels.sweep import Sweeps
from samplers.ui.shell import show

show(Sweeps)
