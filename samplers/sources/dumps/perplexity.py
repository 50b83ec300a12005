"""`llama-perplexity --kl-divergence-base` files, from llama.cpp and ik_llama.cpp."""

import struct
from pathlib import Path

import numpy as np

from samplers.data import Row
from samplers.errors import LabError
from samplers.sources.dumps.dump import Passage, Recording, checked_size
from samplers.sources.dumps.stored_array import StoredArray

MAGIC = b"_logits_"
HEADER = struct.Struct("<8s3i")
MAINLINE_DEPTH = 16  # Logits this far below the best are clamped; ik_llama.cpp goes down to 24.
STEPS = 65535


def read(path: Path) -> Recording:
    file_size = path.stat().st_size
    if file_size < HEADER.size:
        raise LabError(f"{path.name} is cut short inside its header.")
    with path.open("rb") as file:
        _, context, size, chunks = HEADER.unpack(file.read(HEADER.size))
    first, rows_in_chunk = context // 2 + 1, context - 1 - context // 2
    if rows_in_chunk < 1 or chunks < 1:
        raise LabError(f"{path.name} has a damaged header: {chunks} chunks of {context} tokens.")
    row_bytes, rows_start = 8 + 2 * (checked_size(size) + size % 2), HEADER.size + 4 * chunks * context
    promised = rows_start + chunks * rows_in_chunk * row_bytes
    if file_size != promised:
        state = "is cut short" if file_size < promised else "does not match its header"
        raise LabError(f"{path.name} {state}: the header promises {promised:,} bytes, and there are {file_size:,}.")
    tokens = np.fromfile(path, "<i4", chunks * context, offset=HEADER.size).reshape(chunks, context)
    if tokens.min() < 0 or tokens.max() >= size:
        raise LabError(f"{path.name} is damaged: it holds token ids outside its vocabulary.")

    rows = StoredArray(path, rows_start, (chunks * rows_in_chunk, row_bytes // 2), np.dtype("<u2"))

    def stored(position: int) -> tuple[float, float, np.ndarray]:
        steps = rows[position]
        scale, base = steps[:4].view("<f4").tolist()
        if not (0 <= scale * STEPS < 100 and -200 < base <= 0):
            raise LabError(f"{path.name} is damaged: a row's scale is impossible.")
        return scale, base, steps[4 : 4 + size]

    def read_row(position: int) -> Row:
        scale, base, steps = stored(position)
        if scale * STEPS < MAINLINE_DEPTH - 0.01:  # The whole row fitted above the floor.
            return Row(base + scale * steps.astype(np.float32), offset_known=False)
        ids = np.flatnonzero(steps)
        row = Row.from_log_probabilities(ids, base + scale * steps[ids].astype(np.float32), floored=size - len(ids))
        # Rounding blurs the floored tokens' mass, which is above 0 and at most the floor for each.
        unseen = min(max(row.unseen_mass, 1e-9), row.floored * float(np.exp(base)))
        return Row(
            row.logits, row.listed_ids, unseen, offset_known=False, floored=row.floored, ceiling=base + scale / 2
        )

    def passage_at(position: int) -> Passage:
        chunk = position // rows_in_chunk
        return Passage(chunk * rows_in_chunk, (chunk + 1) * rows_in_chunk, tuple(tokens[chunk, :first].tolist()))

    writer = "ik_llama.cpp" if stored(0)[0] * STEPS > MAINLINE_DEPTH + 0.01 else "llama.cpp"
    following = tokens[:, first:].reshape(-1)
    return Recording(
        f"{writer} perplexity file", len(following), read_row, following, vocabulary_size=size, passage_at=passage_at
    )
