"""Up to six presets on shared seeds: texts, measures, openings and a blind test."""

from samplers.ui.panels.compare import Compare
from samplers.ui.shell import show

show(Compare)
