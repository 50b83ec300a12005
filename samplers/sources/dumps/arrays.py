"""NumPy and safetensors files, memory-mapped; and the writer of our own .npz dumps."""

import json
import math
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from samplers.data import Row, Tokens, Vocabulary, empty_row
from samplers.errors import LabError, blaming
from samplers.sources.dumps.dump import MAX_VOCABULARY, Passage, Recording, checked_size
from samplers.text_files import MEGABYTE, within

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 2048 * MEGABYTE
_SAFETENSORS_TYPES = {"F64": "f8", "F32": "f4", "F16": "f2", "BF16": "bfloat16", "U8": "u1"}
_SAFETENSORS_TYPES |= {"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "I64": "i8", "I32": "i4"}
Arrays = Mapping[str, Callable[[], np.ndarray]]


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


def _mapped(path: Path, start: int, size: int) -> np.ndarray:
    with path.open("rb") as file:
        file.seek(start)
        shape, order, dtype = _header(file, size)
        if not math.prod(shape):
            return np.empty(shape, dtype)
        return np.memmap(path, dtype, "r", file.tell(), shape, order)


def _member(path: Path, member: zipfile.ZipInfo) -> np.ndarray:
    if member.compress_type == zipfile.ZIP_STORED:
        with path.open("rb") as file:
            file.seek(member.header_offset + 26)
            return _mapped(path, file.tell() + 4 + sum(struct.unpack("<HH", file.read(4).ljust(4))), member.file_size)
    with zipfile.ZipFile(path) as archive, archive.open(member) as packed:
        shape, order, dtype = _header(packed, member.file_size)
        return np.frombuffer(packed.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape, order=order)


def read_npy(path: Path) -> Recording:
    return _recording("NumPy array", {"logits": partial(_mapped, path, 0, path.stat().st_size)})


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

    # The library checks the header against the file; it cannot hand NumPy a map, or an 8-bit float.
    with (
        blaming(f"{path.name} is cut short or damaged", SafetensorError),
        safe_open(path, "numpy"),
        path.open("rb") as file,
    ):
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    arrays: Any = {
        name: partial(
            np.memmap,
            path,
            _dtype(_SAFETENSORS_TYPES[about["dtype"]]),
            "r",
            start + about["data_offsets"][0],
            tuple(about["shape"]),
        )
        for name, about in header.items()
        if name != "__metadata__" and about["dtype"] in _SAFETENSORS_TYPES and math.prod(about["shape"])
    }
    return _recording("safetensors", arrays)


def _ids(arrays: Arrays, name: str) -> np.ndarray | None:
    if name not in arrays:
        return None
    ids = arrays[name]().reshape(-1)
    if ids.size and (ids.dtype.kind not in "iu" or not 0 <= ids.min() <= ids.max() < MAX_VOCABULARY):
        raise LabError(f"'{name}' must hold token ids.")
    return ids


def _vocabulary(arrays: Arrays) -> Vocabulary:
    pieces: Iterable[Any] = ()
    if "token_bytes" in arrays:
        data, ends = arrays["token_bytes"]().tobytes(), arrays["token_lengths"]().cumsum().tolist()
        pieces = (data[start:end] for start, end in zip([0, *ends], ends, strict=False))
    else:
        named = (arrays[name]() for name in ("token_texts", "vocab", "vocabulary", "tokens", "texts") if name in arrays)
        pieces = next((texts.reshape(-1).tolist() for texts in named if texts.dtype.kind in "US"), ())
    end_tokens = _ids(arrays, "end_tokens")
    return Vocabulary(pieces, end_tokens=() if end_tokens is None else end_tokens.tolist())


def _values(arrays: Arrays) -> tuple[str, np.ndarray]:
    name = next((name for name in ("logits", "logprobs", "probs", "scores") if name in arrays), None)
    if name is None and len(arrays) != 1:
        raise LabError(f"No array is named 'logits'. The file holds: {', '.join(list(arrays)[:20]) or 'none'}.")
    values = arrays[name or next(iter(arrays))]()
    if not np.can_cast(values.dtype, np.longdouble) or values.dtype.kind == "b":
        raise LabError(f"Logits must be numbers, not {values.dtype}.")
    if values.ndim == 3 and 1 in values.shape[:2]:
        values = values[0] if len(values) == 1 else values[:, 0]
    if values.ndim not in (1, 2):
        raise LabError(f"Logits must be shaped (vocabulary) or (positions, vocabulary), not {values.shape}.")
    return name or "logits", np.atleast_2d(values)


def _recording(kind: str, arrays: Arrays) -> Recording:
    arrays = {name.lower(): load for name, load in arrays.items()}
    about = json.loads(str(arrays["about"]()[()])) if "about" in arrays else {}
    if about.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise LabError(f"This dump has format version {about['version']}; update Sampler Lab to read it.")
    name, values = _values(arrays)
    size, vocabulary = checked_size(values.shape[1]), _vocabulary(arrays)
    listed = arrays["row_ids"]() if "row_ids" in arrays else None
    if listed is not None and (
        listed.shape != values.shape or listed.dtype.kind not in "iu" or listed.max() >= MAX_VOCABULARY
    ):
        raise LabError("'row_ids' must hold a token id for each log-probability.")
    if listed is None and len(vocabulary) > size:
        raise LabError(f"The file has {len(vocabulary):,} token texts for rows of {size:,} logits.")

    def read_row(position: int) -> Row:
        with np.errstate(all="ignore"):
            row = empty_row(size)
            row[:] = np.log(values[position].astype(np.float64)) if name == "probs" else values[position]
        if listed is not None:
            return Row.from_log_probabilities(listed[position][listed[position] >= 0], row[listed[position] >= 0])
        return Row(row, offset_known=name not in ("logprobs", "probs"))

    tokens, prompt = _ids(arrays, "next_tokens"), _ids(arrays, "prompt_tokens")
    if tokens is not None and len(tokens) != len(values):
        raise LabError(f"'next_tokens' has {len(tokens)} ids for {len(values)} rows; it needs one a row.")
    passage = Passage(0, len(values), () if prompt is None else tuple(prompt.tolist()))
    return Recording(
        kind, len(values), read_row, tokens, vocabulary, size if listed is None else None, lambda _: passage, about
    )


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


def _write_rows(archive: zipfile.ZipFile, rows: Any, count: int, dtype: np.dtype) -> dict[str, np.ndarray]:
    """Whole rows go straight into the archive. Partial rows are small, and come back as padded arrays."""
    first = next(rows)
    if first.partial:
        listed = [first, *rows]
        ids = np.full((count, max(len(row.ids) for row in listed)), -1, np.int32)
        logprobs = np.full(ids.shape, -np.inf, np.float32)
        for index, row in enumerate(listed):
            ids[index, : len(row.ids)], logprobs[index, : len(row.ids)] = row.ids, row.logits
        return {"row_ids": ids, "logprobs": logprobs}
    with archive.open("logits.npy" if first.offset_known else "logprobs.npy", "w", force_zip64=True) as member:
        header = {"descr": dtype.str, "fortran_order": False, "shape": (count, len(first.logits))}
        np.lib.format.write_array_header_1_0(member, header)
        member.write(first.logits.astype(dtype).tobytes())
        for row in rows:
            member.write(row.logits.astype(dtype).tobytes())
    return {}
