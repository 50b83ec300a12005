"""Kept experiments, presets and prompt sets."""

from samplers.ui.panels.notebook import Entries
from samplers.ui.shell import show

show(Entries)
