"""What an array's numbers are: logits, log-probabilities or probabilities."""

from typing import Literal

import numpy as np

from samplers.data import Row, empty_row
from samplers.errors import LabError
from samplers.sources.dumps.stored_array import StoredArray

Array = np.ndarray | StoredArray
Meaning = Literal["logits", "log-probabilities", "probabilities"]
MEANINGS: dict[str, Meaning] = {
    "logits": "logits",
    **dict.fromkeys(("logprobs", "log_probs"), "log-probabilities"),
    **dict.fromkeys(("probs", "probabilities"), "probabilities"),
    "scores": "logits",
}
SAMPLED_ROWS = 8
ROUNDED_SUM, FLOAT32_SUM = 0.02, 1e-3  # How far a whole row can miss 1: in half precision or as typed, and in single.


def guess_meaning(values: Array) -> tuple[Meaning, str]:
    """For an array whose name does not say: what its numbers are taken for, and words that tell the user."""
    positions = np.unique(np.linspace(0, values.shape[0] - 1, min(values.shape[0], SAMPLED_ROWS), dtype=int))
    rows = (values[position].astype(np.float64) for position in positions.tolist())
    with np.errstate(all="ignore"):
        sums = [(row.sum() if row.min() >= 0 else np.nan, np.exp(row).sum()) for row in rows if row.any()]
    if sums and all(abs(plain - 1) <= ROUNDED_SUM for plain, _ in sums):
        return "probabilities", "probabilities, since its rows add up to 1"
    if sums and all(abs(exponentials - 1) <= ROUNDED_SUM for _, exponentials in sums):
        return "logits", "logits; if they are log-probabilities, as they may be, name the array or the file logprobs"
    return "logits", "logits"


def as_logits(values: np.ndarray, meaning: Meaning) -> np.ndarray:
    if meaning == "probabilities" and (values < 0).any():
        raise LabError(f"A probability must be between 0 and 1, not {float(values.min()):g}.")
    logits = empty_row(len(values))
    with np.errstate(all="ignore"):
        logits[:] = np.log(values.astype(np.float64)) if meaning == "probabilities" else values
    return logits


def dense_row(values: np.ndarray, meaning: Meaning) -> Row:
    """A row with a value for every id. Probabilities that fall short of 1 are the top of a longer list."""
    row = Row(as_logits(values, meaning), offset_known=meaning == "logits")
    if meaning == "logits":
        return row
    is_short = row.log_total < -(FLOAT32_SUM if values.dtype.itemsize >= 4 else ROUNDED_SUM)
    if is_short or (meaning == "probabilities" and row.log_total > ROUNDED_SUM):  # Too much is refused there.
        ids = np.flatnonzero(np.isfinite(row.logits))
        return Row.from_log_probabilities(ids, row.logits[ids], cut_short=True)
    return row
