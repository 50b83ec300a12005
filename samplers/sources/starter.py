"""The starter model: SmolLM2 from the Hugging Face Hub, converted to a Q8_0 GGUF without PyTorch."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from samplers.paths import data_path
from samplers.sources.base import Progress, no_progress
from samplers.sources.hub import download_file

STARTER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def starter_path(repository: str = STARTER) -> Path:
    return data_path("models", f"{repository.split('/')[1]}-Q8_0.gguf")


def get_starter(progress: Progress = no_progress, repository: str = STARTER) -> Path:
    target = starter_path(repository)
    if not target.exists():
        names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
        *documents, weights = (download_file(repository, name, progress, f"Downloading {name}") for name in names)
        config, tokenizer, tokenizer_config = (json.loads(path.read_bytes()) for path in documents)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, "converting")
            _convert(draft, repository, config, tokenizer, tokenizer_config["chat_template"], weights, progress)
            draft.replace(target)
    return target


def _convert(
    path: Path,
    repository: str,
    config: dict[str, Any],
    tokenizer: dict[str, Any],
    template: str,
    weights: Path,
    progress: Progress,
) -> None:
    import gguf
    import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16.
    from safetensors import safe_open

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name(repository.split("/")[1])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    _add_shape(writer, config)
    _add_tokenizer(writer, config, tokenizer)
    writer.add_chat_template(template)
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated_heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}
    with safe_open(weights, "numpy") as tensors:
        names = tensors.keys()
        for done, name in enumerate(names):
            progress(done / len(names), "Converting to Q8_0")
            tensor = tensors.get_tensor(name).astype(np.float32)
            if projection := re.search(r"\.([qk])_proj", name):
                # transformers rotates each head's halves; llama.cpp rotates neighbouring pairs.
                heads = rotated_heads[projection[1]]
                tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
            writer.add_tensor(gguf_names.get_name(name, (".weight",)), gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: Any, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(float(config["rope_theta"]))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: Any, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    from gguf import TokenType

    vocabulary = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([TokenType.CONTROL if i in special else TokenType.NORMAL for i in range(len(vocabulary))])
    writer.add_token_merges(
        [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
