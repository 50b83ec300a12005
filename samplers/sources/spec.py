"""Which source to open, and how."""

import msgspec

from samplers.errors import LabError

CACHE_TYPES = ("f16", "q8_0", "q4_0")
MAX_WIDTH = 256  # llama.cpp's most sequences. On a server, each reply in flight takes a thread and a socket.


class SourceSpec(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where logits come from, and every setting that can change them. 0 leaves a number to the program."""

    location: str = "story"
    context: int = 0
    threads: int = 0
    gpu_layers: int = -1
    width: int = 0
    vocabulary: str = ""  # A GGUF or tokenizer.json, for a dump that has only ids.
    model: str = ""  # Which of a server's models to use.
    cache_type: str = "f16"
    cpu_experts: bool = False

    def __post_init__(self) -> None:
        limits = {"context": (0, 1 << 22), "threads": (0, 512), "gpu_layers": (-1, 9999), "width": (0, MAX_WIDTH)}
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise LabError(f"{name} must be between {low} and {high}, not {getattr(self, name)}.")
        if self.cache_type not in CACHE_TYPES:
            raise LabError(f"cache_type must be one of {', '.join(CACHE_TYPES)}, not {self.cache_type[:20]!r}.")

    @property
    def is_server(self) -> bool:
        return self.location.strip().lower().startswith(("http://", "https://"))
