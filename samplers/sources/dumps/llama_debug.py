"""The files of `llama-debug --save-logits`: one row, for the prompt's last position."""

import re
from pathlib import Path

import numpy as np

from samplers.data import Row
from samplers.errors import LabError
from samplers.sources.dumps.dump import Passage, Recording, checked_size

_ENDING = re.compile(r"(-tokens\.bin|-prompt\.txt|\.bin|\.txt)$")


def owns(path: Path) -> bool:
    return path.is_dir() or bool(path.name.startswith("llamacpp-") and _ENDING.search(path.name))


def _stem_in(folder: Path) -> Path:
    stems = {_ENDING.sub("", path.name) for path in folder.glob("llamacpp-*") if "-embeddings" not in path.name}
    if not stems:
        raise LabError(f"{folder} is a folder. Give a GGUF or a dump inside it.")
    if len(stems) > 1:
        raise LabError(f"{folder} is a folder with {len(stems)} sets of llama-debug logits. Give one file.")
    return folder / stems.pop()


def files(path: Path) -> tuple[Path, Path]:
    """The file of logits and that of the prompt's ids, from any file of the set or from their folder."""
    stem = str(_stem_in(path) if path.is_dir() else path.with_name(_ENDING.sub("", path.name)))
    if "-embeddings" in Path(stem).name:
        raise LabError(f"{path.name} holds embeddings, not logits. Run llama-debug without --embedding.")
    binary, listing = Path(f"{stem}.bin"), Path(f"{stem}.txt")
    if not binary.exists() and not listing.exists():
        raise LabError(f"{path.name} holds only the prompt. The logits are in {binary.name}.")
    return binary if binary.exists() else listing, Path(f"{stem}-tokens.bin")


def _listed_logits(listing: Path) -> np.ndarray:
    lines = [line for line in listing.read_text("utf-8-sig").splitlines() if line.strip()]
    if not lines:
        raise LabError(f"{listing.name} is empty.")
    ids, logits = np.loadtxt(lines, np.float32, delimiter=":", usecols=(0, 1), ndmin=2, unpack=True)
    if not np.array_equal(ids, np.arange(len(ids))):
        raise LabError(f"{listing.name} must list every token id once, in order from 0.")
    return np.ascontiguousarray(logits)


def read(path: Path) -> Recording:
    logits_file, prompt_file = files(path)
    if logits_file.suffix == ".bin":
        size, spare = divmod(logits_file.stat().st_size, 4)
        if spare:
            raise LabError(f"{logits_file.name} is cut short: it ends inside a number.")
        logits = np.fromfile(logits_file, "<f4", checked_size(size))
    else:
        logits = _listed_logits(logits_file)
    prompt = np.fromfile(prompt_file, "<i4") if prompt_file.exists() else np.empty(0, np.int32)
    passage = Passage(0, 1, tuple(prompt[(prompt >= 0) & (prompt < len(logits))].tolist()))
    return Recording("llama-debug", 1, lambda _: Row(logits), vocabulary_size=len(logits), passage_at=lambda _: passage)
