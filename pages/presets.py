"""What a preset really does, and what the same numbers do on other engines."""

from samplers.ui.panels.presets import Presets
from samplers.ui.shell import show

show(Presets)
