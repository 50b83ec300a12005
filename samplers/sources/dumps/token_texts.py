"""Token texts from a GGUF or a tokenizer.json, for dumps that have only ids."""

import json
import re
from pathlib import Path

from samplers.data import Vocabulary
from samplers.errors import LabError, blaming
from samplers.sources.dumps.dump import Recording, checked_size
from samplers.sources.gguf_header import is_gguf
from samplers.sources.model import gguf_vocabulary
from samplers.text_files import MEGABYTE, decoded, parse_json, read_limited

MAX_PADDING = 1024  # Models round their output up past the tokenizer's last id.


def _tokenizer_vocabulary(path: Path) -> Vocabulary:
    """Read from the file's own tables: decoding a token at a time loses split characters and leading spaces."""
    from gguf.vocab import bytes_to_unicode

    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}

    def piece(name: str, byte_level: bool) -> bytes:
        if byte_level:
            return bytes(byte_of.get(character, ord("?")) for character in name)
        return bytes.fromhex(name[3:5]) if re.fullmatch("<0x[0-9A-F]{2}>", name) else name.replace("▁", " ").encode()

    data = read_limited(path, 128 * MEGABYTE)
    with blaming(
        f"{path.name} is neither a GGUF nor a tokenizer.json", ValueError, TypeError, LookupError, AttributeError
    ):
        document = parse_json(decoded(data))
        listed, byte_level = document["model"]["vocab"], "ByteLevel" in json.dumps(document.get("decoder"))
        names = listed.items() if isinstance(listed, dict) else ((name, at) for at, (name, _) in enumerate(listed))
        pieces = {token: piece(name, byte_level) for name, token in names}
        pieces |= {token["id"]: token["content"].encode() for token in document.get("added_tokens", ())}
        return Vocabulary(pieces.get(token, b"") for token in range(checked_size(max(pieces) + 1)))


def attach_vocabulary(recording: Recording, path: Path) -> None:
    if getattr(recording.vocabulary, "invented", False):
        raise LabError("This dump has token texts but no ids, so a vocabulary file cannot apply to it.")
    vocabulary = gguf_vocabulary(path) if is_gguf(path) else _tokenizer_vocabulary(path)
    size = recording.vocabulary_size
    if size is None:
        highest = max(int(recording.read_row(position).ids[-1]) for position in range(recording.count))
        if highest >= len(vocabulary) + MAX_PADDING:
            raise LabError(
                f"The vocabulary does not match: {path.name} has {len(vocabulary):,} tokens, "
                f"and the dump uses id {highest:,}."
            )
    elif not 0 <= size - len(vocabulary) <= MAX_PADDING:
        raise LabError(
            f"The vocabulary does not match: {path.name} has {len(vocabulary):,} tokens, "
            f"and the dump's rows have {size:,}."
        )
    recording.vocabulary = vocabulary
