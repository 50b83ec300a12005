"""CSV and TSV tables of tokens with logits, log-probabilities or probabilities."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from samplers.data import Floats, Ints, Row
from samplers.errors import LabError
from samplers.sources.dumps.dump import MAX_VOCABULARY, Recording
from samplers.sources.dumps.listings import PLACEHOLDER, GrowingVocabulary
from samplers.sources.dumps.table_columns import read_columns


def _select(arrays: dict[str, Floats], lines: Ints) -> None:
    """A column at a time, so that only one is ever held twice."""
    for name in arrays:
        arrays[name] = arrays[name][lines]


def _group_by_position(arrays: dict[str, Floats]) -> int:
    """Sorts the lines, numbers their positions from 0, and returns how many there are."""
    positions = arrays.setdefault("position", np.zeros(len(arrays["value"]), np.int32))
    if (positions[1:] < positions[:-1]).any():
        _select(arrays, np.argsort(positions, kind="stable"))
    positions = arrays["position"]
    arrays["position"] = np.cumsum(np.append(False, positions[1:] != positions[:-1]), dtype=np.int32)
    return int(arrays["position"][-1]) + 1


def _refuse_repeats(positions: Ints, ids: Ints) -> None:
    pairs = (positions.astype(np.int64) << 32) + ids
    pairs.sort()
    if (pairs[1:] == pairs[:-1]).any():
        raise LabError("The table lists a token id twice at one position. Give each row of logits its own position.")


def _first_lines(numbers: Ints) -> Ints:
    """Where each number first appears, in order."""
    first = np.full(int(numbers.max(initial=0)) + 1, len(numbers), np.int32)
    np.minimum.at(first, numbers, np.arange(len(numbers), dtype=np.int32))
    return np.sort(first[first < len(numbers)])


def _learn_tokens(vocabulary: GrowingVocabulary, ids: Ints | None, numbers: Ints | None, texts: Sequence[str]) -> Ints:
    """Returns each line's id. `numbers` says which of `texts` each line has."""
    if ids is None:
        assert numbers is not None
        invented = np.zeros(len(texts), np.int32)
        for number in numbers[_first_lines(numbers)].tolist():
            invented[number] = vocabulary.learn(None, texts[number].encode())
        return invented[numbers]
    for wrong in ids[(ids < 0) | (ids >= MAX_VOCABULARY)][:1].tolist():
        vocabulary.learn(wrong, None)
    ids = ids.astype(np.int32, copy=False)
    if numbers is not None:
        lines = np.union1d(_first_lines(ids), _first_lines(numbers))
        for token, number in zip(ids[lines].tolist(), numbers[lines].tolist(), strict=True):
            vocabulary.learn(token, texts[number].encode())
    return ids


def _doubtful_positions(values: Floats, starts: Ints, are_logits: bool) -> Iterator[int]:
    """Those that may be no distribution. Reading one settles it, and says why."""
    sound = starts[1:] > starts[:-1]
    if sound.any():
        with np.errstate(over="ignore"):
            sizes = values.astype(np.float32)
            if are_logits:
                sound[sound] = np.isfinite(np.maximum.reduceat(sizes, starts[:-1][sound]))
            else:
                sound[sound] = np.add.reduceat(np.exp(sizes, out=sizes), starts[:-1][sound]) < 1.019
    return map(int, np.flatnonzero(~sound))


def read(data: bytes) -> Recording:
    kind, arrays, texts = read_columns(data)
    vocabulary, positions = GrowingVocabulary(), _group_by_position(arrays) if arrays else 0
    if not positions:
        return Recording(f"table of {kind} values", 0, list[Row]().__getitem__)
    if "id" in arrays:
        _refuse_repeats(arrays["position"], arrays["id"])
    _select(arrays, arrays["value"] > PLACEHOLDER)
    starts = np.searchsorted(arrays.pop("position"), np.arange(positions + 1, dtype=np.int32))
    ids, values = _learn_tokens(vocabulary, arrays.get("id"), arrays.get("token"), texts), arrays["value"]

    def read_row(position: int) -> Row:
        lines = slice(starts[position], starts[position + 1])
        order = np.argsort(ids[lines], kind="stable")
        tokens, firsts = np.unique(ids[lines][order], return_index=True)
        merged = np.logaddexp.reduceat(values[lines][order], firsts)  # Tokens that share a text and have no id.
        if kind != "logit":
            return vocabulary.row_of(tokens, merged, values[lines].min(initial=math.inf))
        is_whole = len(tokens) and tokens[-1] == len(tokens) - 1
        with np.errstate(over="ignore"):
            return Row(merged.astype(np.float32), None if is_whole else tokens)

    for position in _doubtful_positions(values, starts, kind == "logit"):
        read_row(position)
    return Recording(f"table of {kind} values", positions, read_row, vocabulary=vocabulary)
