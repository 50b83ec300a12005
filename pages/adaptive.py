"""Adaptive-p's state along a text."""

from samplers.ui.panels.adaptive import Adaptive
from samplers.ui.shell import show

show(Adaptive)
