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
    if len(stems) != 1:
        raise LabError(f"{folder} is a folder with {len(stems)} sets of llama-debug logits. Give one file.")
    return folder / stems.pop()


def read(path: Path) -> Recording:
    stem = str(_stem_in(path) if path.is_dir() else path.with_name(_ENDING.sub("", path.name)))
    if "-embeddings" in Path(stem).name:
        raise LabError(f"{path.name} holds embeddings, not logits. Run llama-debug without --embedding.")
    binary, listing, prompt_file = Path(f"{stem}.bin"), Path(f"{stem}.txt"), Path(f"{stem}-tokens.bin")
    if binary.exists():
        size, spare = divmod(binary.stat().st_size, 4)
        if spare:
            raise LabError(f"{binary.name} is cut short: it ends inside a number.")
        logits = np.fromfile(binary, "<f4", checked_size(size))
    elif listing.exists():
        logits = np.loadtxt(listing, np.float32, delimiter=":", usecols=1, encoding="utf-8-sig", ndmin=1)
    else:
        raise LabError(f"{path.name} holds only the prompt. The logits are in {binary.name}.")
    prompt = np.fromfile(prompt_file, "<i4") if prompt_file.exists() else np.empty(0, np.int32)
    passage = Passage(0, 1, tuple(prompt[(prompt >= 0) & (prompt < len(logits))].tolist()))
    return Recording("llama-debug", 1, lambda _: Row(logits), vocabulary_size=len(logits), passage_at=lambda _: passage)
