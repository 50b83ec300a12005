"""Two presets, live, over one position and a few rerolls."""

from samplers.ui.panels.tune import Tune
from samplers.ui.shell import show

show(Tune)
