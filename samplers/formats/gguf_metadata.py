"""The sampling defaults that a GGUF carries."""

from samplers.errors import LabError
from samplers.formats.base import KeyedFormat, Reading, same_names

PREFIX = "general.sampling."
_NAMES = {
    "sequence": "samplers",
    "temp": "temperature",
    "penalty_last_n": "repeat_last_n",
    "penalty_repeat": "repeat_penalty",
}
_NAMES |= same_names("top_k top_p min_p xtc_probability xtc_threshold mirostat mirostat_tau mirostat_eta")


class GgufMetadata(KeyedFormat):
    name, label = "gguf", "GGUF sampling metadata"
    engines = ("llama.cpp",)
    names = {PREFIX + theirs: ours for theirs, ours in _NAMES.items()}

    def read(self, reading: Reading) -> None:
        sampling = {
            key: float(f"{value:.7g}") if isinstance(value, float) else value  # Stored as float32.
            for key, value in reading.document.items()
            if key.startswith(PREFIX)
        }
        if not sampling:
            raise LabError("This GGUF carries no sampling metadata, so llama.cpp uses its own defaults for it.")
        reading.name = str(reading.document.get("general.name", ""))
        self.read_keys(reading, sampling)
