"""NumPy and safetensors files, read a row at a time; and the writer of our own .npz dumps."""

import json
import math
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from samplers.data import Row, Tokens, Vocabulary
from samplers.errors import LabError, blaming
from samplers.sources.dumps.array_values import MEANINGS, Array, as_logits, dense_row, guess_meaning
from samplers.sources.dumps.dump import MAX_VOCABULARY, Passage, Recording, checked_size
from samplers.sources.dumps.stored_array import StoredArray
from samplers.text_files import MEGABYTE, within

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 2048 * MEGABYTE
MOST_LISTED = 1600  # Partial rows are padded to the longest, so one very deep row would swell the whole file.
_SAFETENSORS_TYPES = {"F64": "f8", "F32": "f4", "F16": "f2", "BF16": "bfloat16", "U8": "u1"}
_SAFETENSORS_TYPES |= {"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "I64": "i8", "I32": "i4"}
Arrays = Mapping[str, Callable[[], Array]]


def _dtype(name: str) -> np.dtype:
    if "float" in name:
        import ml_dtypes  # noqa: F401  Teaches NumPy these types. It is slow to import, so only where needed.
    return np.dtype(name)


def _header(file: IO[bytes], size: int) -> tuple[tuple[int, ...], Any, np.dtype]:
    start = file.tell()
    version = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    with blaming("The array's header is damaged", TokenError, SyntaxError):
        shape, fortran, dtype = read(file)
    if dtype.hasobject:
        raise LabError("This file holds pickled Python objects, which are never opened. Save plain arrays instead.")
    needed, present = math.prod(shape) * dtype.itemsize, size - (file.tell() - start)
    if needed > present:
        raise LabError(f"The file is cut short: its header promises {needed:,} bytes, and {present:,} follow.")
    return shape, "F" if fortran else "C", _dtype("bfloat16") if dtype == "V2" else dtype


def _stored(path: Path, start: int, size: int) -> Array:
    with path.open("rb") as file:
        file.seek(start)
        shape, order, dtype = _header(file, size)
        if not math.prod(shape):
            return np.empty(shape, dtype)
        return StoredArray(path, file.tell(), shape, dtype, order)


def _member(path: Path, member: zipfile.ZipInfo) -> Array:
    if member.compress_type == zipfile.ZIP_STORED:
        with path.open("rb") as file:
            file.seek(member.header_offset + 26)
            return _stored(path, file.tell() + 4 + sum(struct.unpack("<HH", file.read(4).ljust(4))), member.file_size)
    with zipfile.ZipFile(path) as archive, archive.open(member) as packed:
        shape, order, dtype = _header(packed, member.file_size)
        return np.frombuffer(packed.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape, order=order)


def read_npy(path: Path) -> Recording:
    """The file's name can say that it holds probabilities or their logarithms. People call anything logits."""
    name = path.stem if MEANINGS.get(path.stem.lower(), "logits") != "logits" else "array"
    return _recording("NumPy array", {name: partial(_stored, path, 0, path.stat().st_size)})


def read_npz(path: Path) -> Recording:
    with blaming(f"{path.name} is cut short or damaged", zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    if not members:
        raise LabError(f"{path.name} holds no NumPy arrays. Pickled files, such as PyTorch's, are never opened.")
    unpacked = sum(member.file_size for member in members if member.compress_type != zipfile.ZIP_STORED)
    within(unpacked, MAX_UNPACKED_BYTES, "Unpacked, this compressed archive")
    return _recording("NumPy archive", {member.filename[:-4]: partial(_member, path, member) for member in members})


def read_safetensors(path: Path) -> Recording:
    from safetensors import SafetensorError, safe_open

    # The library checks the header against the file; it cannot hand NumPy an 8-bit float.
    with (
        blaming(f"{path.name} is cut short or damaged", SafetensorError),
        safe_open(path, "numpy"),
        path.open("rb") as file,
    ):
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    arrays: Any = {
        name: partial(
            StoredArray,
            path,
            start + about["data_offsets"][0],
            tuple(about["shape"]),
            _dtype(_SAFETENSORS_TYPES[about["dtype"]]),
        )
        for name, about in header.items()
        if name != "__metadata__" and about["dtype"] in _SAFETENSORS_TYPES and math.prod(about["shape"])
    }
    return _recording("safetensors", arrays)


def _flat(arrays: Arrays, name: str) -> np.ndarray:
    return np.asarray(arrays[name]()).reshape(-1)


def _ids(arrays: Arrays, name: str) -> np.ndarray | None:
    if name not in arrays:
        return None
    ids = _flat(arrays, name)
    if ids.size and (ids.dtype.kind not in "iu" or not 0 <= ids.min() <= ids.max() < MAX_VOCABULARY):
        raise LabError(f"'{name}' must hold token ids.")
    return ids


def _vocabulary(arrays: Arrays) -> Vocabulary:
    pieces: Iterable[Any] = ()
    if "token_bytes" in arrays:
        data, ends = _flat(arrays, "token_bytes").tobytes(), _flat(arrays, "token_lengths").cumsum().tolist()
        pieces = (data[start:end] for start, end in zip([0, *ends], ends, strict=False))
    else:
        names = (name for name in ("token_texts", "vocab", "vocabulary", "tokens", "texts") if name in arrays)
        pieces = next((_flat(arrays, name).tolist() for name in names if arrays[name]().dtype.kind in "US"), ())
    end_tokens = _ids(arrays, "end_tokens")
    return Vocabulary(pieces, end_tokens=() if end_tokens is None else end_tokens.tolist())


def _values(arrays: Arrays) -> tuple[str, Array]:
    name = next((name for name in MEANINGS if name in arrays), None)
    if name is None and len(arrays) != 1:
        raise LabError(f"No array is named 'logits'. The file holds: {', '.join(list(arrays)[:20]) or 'none'}.")
    name = name or next(iter(arrays))
    values = arrays[name]()
    if not np.can_cast(values.dtype, np.longdouble) or values.dtype.kind == "b":
        raise LabError(f"Logits must be numbers, not {values.dtype}.")
    shape = values.shape
    if len(shape) == 3 and 1 in shape[:2]:
        shape = (shape[0] * shape[1], shape[2])
    if len(shape) not in (1, 2):
        raise LabError(f"Logits must be shaped (vocabulary) or (positions, vocabulary), not {shape}.")
    return name, values.reshape((1, *shape)[-2:])


def _partial_rows(
    arrays: Arrays, logprobs: Callable[[int], np.ndarray], shape: tuple[int, ...]
) -> Callable[[int], Row]:
    row_ids, tokens, prompt = arrays["row_ids"](), _ids(arrays, "next_tokens"), _ids(arrays, "prompt_tokens")
    ceilings = _flat(arrays, "row_ceilings") if "row_ceilings" in arrays else None
    bad_ids = "'row_ids' must hold a different token id for each log-probability."
    if row_ids.shape != shape or row_ids.dtype.kind not in "iu":
        raise LabError(bad_ids)
    if ceilings is not None and (len(ceilings) != shape[0] or not np.isfinite(ceilings).all()):
        raise LabError("'row_ceilings' must hold a log-probability for each row.")

    def read_row(position: int) -> Row:
        padded = row_ids[position]
        ids, values = padded[padded >= 0], logprobs(position)[padded >= 0]
        if padded.max() >= MAX_VOCABULARY or len(np.unique(ids)) < len(ids):
            raise LabError(bad_ids)
        row = Row.from_log_probabilities(ids, values, cut_short=True, prompt_known=prompt is None or bool(prompt.size))
        if ceilings is not None:
            return replace(row, ceiling=float(ceilings[position]))
        # The token that followed may be listed from far below the others.
        others = values[np.isfinite(values) & (ids != (-1 if tokens is None else tokens[position]))]
        return replace(row, ceiling=float(others.min()) if others.size else math.log(row.unseen_mass))

    return read_row


def _recording(kind: str, arrays: Arrays) -> Recording:
    arrays = {name.lower(): load for name, load in arrays.items()}
    about = json.loads(str(_flat(arrays, "about")[0])) if "about" in arrays else {}
    if about.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise LabError(f"This dump has format version {about['version']}; update Sampler Lab to read it.")
    name, values = _values(arrays)
    count, size, vocabulary = values.shape[0], checked_size(values.shape[1]), _vocabulary(arrays)
    vocabulary.invented = bool(about.get("invented_ids"))
    meaning, read_as = (MEANINGS[name], str(MEANINGS[name])) if name in MEANINGS else guess_meaning(values)
    is_partial = "row_ids" in arrays
    if not is_partial and len(vocabulary) > size:
        raise LabError(f"The file has {len(vocabulary):,} token texts for rows of {size:,} logits.")
    tokens, prompt = _ids(arrays, "next_tokens"), _ids(arrays, "prompt_tokens")
    if tokens is not None and len(tokens) != count:
        raise LabError(f"'next_tokens' has {len(tokens)} ids for {count} rows; it needs one a row.")
    passage = Passage(0, count, () if prompt is None else tuple(prompt.tolist()))
    read_row = (
        _partial_rows(arrays, lambda position: as_logits(values[position], meaning), values.shape)
        if is_partial
        else lambda position: dense_row(values[position], meaning)
    )
    kind = f"{kind}, read as {read_as}"
    return Recording(kind, count, read_row, tokens, vocabulary, None if is_partial else size, lambda _: passage, about)


def write_dump(
    path: Path,
    rows: Iterable[Row],
    prompt: Tokens,
    tokens: Tokens,
    vocabulary: Vocabulary,
    about: Mapping[str, Any],
    dtype: Any = np.float32,
) -> None:
    """Write one row for each of `tokens`. Whole rows stream to disk; `path` appears only once it is complete."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "dump")
        with zipfile.ZipFile(draft, "w") as archive:
            arrays = _write_rows(archive, iter(rows), len(tokens), np.dtype(dtype))
            about = {**about, "invented_ids": True} if vocabulary.invented else about
            pieces = [vocabulary.piece(token) for token in range(max(vocabulary.pieces, default=-1) + 1)]
            arrays |= {
                "prompt_tokens": np.array(prompt, np.int32),
                "next_tokens": np.array(tokens, np.int32),
                "token_bytes": np.frombuffer(b"".join(pieces), np.uint8),
                "token_lengths": np.array([len(piece) for piece in pieces], np.int32),
                "end_tokens": np.array(sorted(vocabulary.end_tokens), np.int32),
                "about": np.array(json.dumps({"version": FORMAT_VERSION, **about})),
            }
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        draft.replace(path)


def _padded(rows: list[Row]) -> dict[str, np.ndarray]:
    """Each row's likeliest tokens, without any that was listed from further down."""
    width = min(max(len(row.ids) for row in rows), MOST_LISTED)
    ids, logprobs = np.full((len(rows), width), -1, np.int32), np.full((len(rows), width), -np.inf, np.float32)
    ceilings = np.empty(len(rows), np.float32)
    for index, row in enumerate(rows):
        last_that_fits = float(np.sort(row.logits)[-width]) if len(row.ids) > width else -math.inf
        ceilings[index] = max(row.unseen_ceiling, last_that_fits)
        kept = np.sort(np.argsort(-row.logits)[: int(max(1, min(row.depth, width)))])
        ids[index, : len(kept)], logprobs[index, : len(kept)] = row.ids[kept], row.logits[kept]
    return {"row_ids": ids, "logprobs": logprobs, "row_ceilings": ceilings}


def _write_rows(archive: zipfile.ZipFile, rows: Iterator[Row], count: int, dtype: np.dtype) -> dict[str, np.ndarray]:
    """Whole rows go straight into the archive. Partial rows are small, and come back as padded arrays."""
    first = next(rows)
    if first.partial or not first.offset_known:  # A server's, of which any may be whole and any partial.
        others = list(rows)
        if any(row.partial for row in (first, *others)):
            return _padded([first, *others])
        rows = iter(others)
    with archive.open("logits.npy" if first.offset_known else "logprobs.npy", "w", force_zip64=True) as member:
        header = {"descr": dtype.str, "fortran_order": False, "shape": (count, len(first.logits))}
        np.lib.format.write_array_header_1_0(member, header)
        for row in chain([first], rows):
            member.write(row.logits.astype(dtype).tobytes())
    return {}
