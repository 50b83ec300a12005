"""Files of recorded logits, one family of formats a module, recognised by their content."""

import zipfile
import zlib
from pathlib import Path

from samplers.errors import LabError, blaming
from samplers.paths import typed_path
from samplers.sources.dumps import arrays, llama_debug, perplexity, responses, tables
from samplers.sources.dumps.dump import Dump, Recording
from samplers.sources.dumps.opened_files import OpenedFiles
from samplers.sources.dumps.table_columns import OPENING_BYTES
from samplers.sources.dumps.token_texts import attach_vocabulary
from samplers.sources.spec import SourceSpec
from samplers.text_files import MEGABYTE, decoded, read_limited, unwrapped

MAX_TEXT_BYTES = 256 * MEGABYTE
# What parsing a damaged file can raise, in NumPy, zipfile, csv or on JSON of the wrong shape.
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OSError, EOFError, ArithmeticError, NotImplementedError)


def _read(path: Path) -> Recording:
    if llama_debug.owns(path):
        return llama_debug.read(path)
    with path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise LabError(f"{path.name} is empty.")
    if start.startswith(b"\x93NUMPY"):
        return arrays.read_npy(path)
    if start.startswith(b"PK"):
        return arrays.read_npz(path)
    if start.startswith(perplexity.MAGIC):
        return perplexity.read(path)
    if start[5:9] == b"\0\0\0{" or path.suffix == ".safetensors":
        return arrays.read_safetensors(path)
    if path.suffix in (".npy", ".npz") or (b"\0" in start and not start.startswith((b"\xff\xfe", b"\xfe\xff"))):
        raise LabError(f"{path.name} is not a GGUF or a logit dump in a known format. Pickled files are never opened.")
    data = read_limited(path, MAX_TEXT_BYTES)
    opening = data[:OPENING_BYTES].decode("utf-8-sig", errors="ignore")
    # A plain table stays in bytes: as one string it takes four times the memory once it holds an emoji.
    if opening.lstrip().startswith("```") or responses.owns(unwrapped(opening)):
        if responses.owns(text := unwrapped(decoded(data))):
            return responses.read(text)
        data = text.encode()
    return tables.read(data)


def open_dump(path: Path, spec: SourceSpec) -> Dump:
    with blaming(f"Cannot read {path.name}", *DAMAGE, zipfile.BadZipFile, zlib.error, RuntimeError):
        files = OpenedFiles(llama_debug.files(path) if llama_debug.owns(path) else [path])
        recording = _read(path)
    if spec.vocabulary:
        attach_vocabulary(recording, typed_path(spec.vocabulary))
    return Dump(path, spec, recording, files)
