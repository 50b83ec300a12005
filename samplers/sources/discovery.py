"""GGUF files that are already on this machine, in the folders where the usual tools keep them."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from samplers.paths import data_path
from samplers.sources.model import SPLIT_PART


def _folders() -> Iterator[tuple[str, Path]]:
    from huggingface_hub.constants import HF_HUB_CACHE

    yield "Sampler Lab", data_path("models")
    yield "Hugging Face", Path(HF_HUB_CACHE)
    yield "LM Studio", Path.home() / ".lmstudio" / "models"
    yield "LM Studio", Path.home() / ".cache" / "lm-studio" / "models"
    yield "llama.cpp", Path(os.environ.get("LLAMA_CACHE") or Path.home() / ".cache" / "llama.cpp")


def is_model_file(name: str) -> bool:
    """False for a vision projector, and for all but the first part of a split model."""
    split = SPLIT_PART.search(name)
    return name.endswith(".gguf") and "mmproj" not in name.lower() and (not split or int(split[1]) == 1)


def _ollama_models() -> Iterator[tuple[str, Path]]:
    folder = Path(os.environ.get("OLLAMA_MODELS") or Path.home() / ".ollama" / "models")
    for manifest in sorted(folder.glob("manifests/*/*/*/*")):
        with suppress(OSError, ValueError, KeyError, TypeError):
            for layer in json.loads(manifest.read_bytes())["layers"]:
                if layer["mediaType"] == "application/vnd.ollama.image.model":
                    yield (
                        f"{manifest.parent.name}:{manifest.name}",
                        folder / "blobs" / layer["digest"].replace(":", "-"),
                    )


def local_models() -> dict[Path, str]:
    """Each model's path, and a label for it."""
    found = [
        (tool, path.name, path)
        for tool, folder in _folders()
        for path in sorted(folder.rglob("*.gguf"))
        if is_model_file(path.name)
    ]
    found += [("Ollama", name, path) for name, path in _ollama_models()]
    return {path: f"{name} ({tool})" for tool, name, path in found if path.is_file()}
