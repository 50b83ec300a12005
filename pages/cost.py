"""Logit buckets, and what a preset costs."""

from samplers.ui.panels.cost import Costs
from samplers.ui.shell import show

show(Costs)
