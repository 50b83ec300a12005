"""What each engine does with a preset. Only `sampler` and `chain` import the compiled stages."""

from samplers.engines.profile import Engine
from samplers.engines.profiles import ENGINES, engine_of

__all__ = ["ENGINES", "Engine", "engine_of"]
