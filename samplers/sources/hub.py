"""Downloads from the Hugging Face Hub, with progress."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from samplers.errors import LabError, blaming
from samplers.sources.base import Progress, no_progress
from samplers.sources.discovery import is_model_file
from samplers.sources.model import SPLIT_PART
from samplers.words import size_text

RECOMMENDED = {
    "unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M": "Writes well for its size, and runs on a laptop",
    "ggml-org/gemma-3-4b-it-GGUF:Q4_K_M": "Very peaked logits and a 262k vocabulary: a hard case for samplers",
    "bartowski/Mistral-Nemo-Instruct-2407-GGUF:Q4_K_M": "The base of many story models; wants a GPU",
    "unsloth/Qwen3-0.6B-GGUF:Q8_0": "The smallest model here that thinks",
}


class HubModel(NamedTuple):
    repository: str
    files: dict[str, int]  # Each part's size, the first part first.

    @property
    def name(self) -> str:
        return SPLIT_PART.sub("", Path(next(iter(self.files))).name).removesuffix(".gguf")

    @property
    def size_text(self) -> str:
        return size_text(sum(self.files.values()))


@contextmanager
def _reaching(repository: str) -> Iterator[None]:
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    with blaming(f"Cannot get {repository} from the Hugging Face Hub", Exception):
        try:
            yield
        except GatedRepoError:
            raise LabError(f"{repository} is gated: accept its terms on the Hub, and run `hf auth login`.") from None
        except RepositoryNotFoundError:
            raise LabError(f"The Hugging Face Hub has no public repository {repository}.") from None


def download_file(repository: str, name: str, progress: Progress, activity: str) -> Path:
    from huggingface_hub import hf_hub_download

    class Reporter(tqdm):
        def __init__(self, *_: Any, total: float | None = None, initial: float = 0, **__: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            progress(min(self.n / self.total, 1) if self.total else 0, activity)

    with _reaching(repository):
        return Path(hf_hub_download(repository, name, tqdm_class=Reporter))


def list_models(repository: str) -> list[HubModel]:
    from huggingface_hub import HfApi

    with _reaching(repository):
        sizes = {entry.path: getattr(entry, "size", 0) for entry in HfApi().list_repo_tree(repository, recursive=True)}
    models = [
        HubModel(
            repository,
            {part: sizes[part] for part in sorted(sizes) if SPLIT_PART.sub("", part) == SPLIT_PART.sub("", name)},
        )
        for name in sizes
        if is_model_file(name)
    ]
    if not models:
        raise LabError(f"{repository} holds no GGUF model. Look for a repository whose name ends in -GGUF.")
    return sorted(models, key=lambda model: sum(model.files.values()))


def matching_models(address: str) -> list[HubModel]:
    """The models at `owner/name`, or those of one quantisation at `owner/name:Q4_K_M`."""
    repository, _, quantisation = address.strip().partition(":")
    models = list_models(repository)
    wanted = re.compile(rf"(^|[-._]){re.escape(quantisation)}$", re.IGNORECASE)
    if matches := [model for model in models if not quantisation or wanted.search(model.name)]:
        return matches
    raise LabError(f"{repository} has no {quantisation}. It has: {', '.join(model.name for model in models)}.")


def download_model(model: HubModel, progress: Progress = no_progress) -> Path:
    paths = [
        download_file(model.repository, name, progress, f"Downloading {Path(name).name} ({model.size_text} in all)")
        for name in model.files
    ]
    return paths[0]
