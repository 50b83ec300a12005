"""GGUFs with random weights, of the architectures whose caches behave differently."""

import gguf
import numpy as np

WIDTH, LAYERS = 64, 2
TOKENS = [b"<unk>", b"<s>", b"</s>", *(f"<0x{byte:02X}>".encode() for byte in range(256))]
ATTENTION = {f"attn_{part}": (WIDTH, WIDTH) for part in ("q", "k", "v", "output")}
ATTENTION |= {f"ffn_{part}": (WIDTH, WIDTH) for part in ("gate", "up", "down")} | {
    "attn_norm": (WIDTH,),
    "ffn_norm": (WIDTH,),
}
BLOCKS = {
    "llama": ATTENTION,
    "gemma2": ATTENTION | {"post_attention_norm": (WIDTH,), "post_ffw_norm": (WIDTH,)},
    "mamba": {
        **{
            "attn_norm": (WIDTH,),
            "ssm_in": (4 * WIDTH, WIDTH),
            "ssm_conv1d": (2 * WIDTH, 4),
            "ssm_conv1d.bias": (2 * WIDTH,),
        },
        **{
            "ssm_x": (4 + 32, 2 * WIDTH),
            "ssm_dt": (2 * WIDTH, 4),
            "ssm_dt.bias": (2 * WIDTH,),
            "ssm_out": (WIDTH, 2 * WIDTH),
        },
        **{"ssm_a.": (2 * WIDTH, 16), "ssm_d.": (2 * WIDTH,)},
    },
}


def write_tiny_model(path, architecture="llama", extra=None, size=259, poison=False):
    writer, random = gguf.GGUFWriter(path, architecture), np.random.default_rng(0)
    facts = {
        "context_length": 2048,
        "embedding_length": WIDTH,
        "block_count": LAYERS,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    if architecture == "mamba":
        facts |= {"ssm.conv_kernel": 4, "ssm.inner_size": 2 * WIDTH, "ssm.state_size": 16, "ssm.time_step_rank": 4}
    else:
        facts |= {"feed_forward_length": WIDTH, "attention.head_count": 1, "attention.head_count_kv": 1}
    facts |= {"attention.sliding_window": 16} if architecture == "gemma2" else {}
    for key, value in ({f"{architecture}.{key}": value for key, value in facts.items()} | (extra or {})).items():
        {int: writer.add_uint32, float: writer.add_float32, str: writer.add_string}[type(value)](key, value)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS + [f"▁w{n}".encode() for n in range(size - len(TOKENS))])
    writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * (size - len(TOKENS)))
    shapes = {"token_embd": (size, WIDTH), "output_norm": (WIDTH,)}
    shapes |= {f"blk.{layer}.{name}": shape for layer in range(LAYERS) for name, shape in BLOCKS[architecture].items()}
    for name, shape in shapes.items():
        values = random.normal("norm" in name, 0.2, shape).astype(np.float32)
        values = -np.abs(values) if "ssm_a" in name else values * np.nan if poison and name == "output_norm" else values
        writer.add_tensor(name.rstrip(".") if name.endswith((".", ".bias")) else f"{name}.weight", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
