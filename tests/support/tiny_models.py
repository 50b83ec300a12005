"""GGUFs with random weights, of the architectures whose caches behave differently, in any shape."""

import ctypes
import os
from typing import NamedTuple

import gguf
import numpy as np

TOKENS = [b"<unk>", b"<s>", b"</s>", *(f"<0x{byte:02X}>".encode() for byte in range(256))]
PLAIN_TEMPLATE = {"tokenizer.chat_template": "{% for m in messages %}{{ m.content }}\n{% endfor %}"}
STATE, RANK = 16, 4  # Of a recurrent layer.


class Shape(NamedTuple):
    width: int = 64
    layers: int = 2
    heads: int = 1
    kv_heads: int = 1
    head: int = 64
    inner: int = 64
    context: int = 2048
    window: int = 16  # Only gemma2 and gemma3 use it.
    experts: int = 0


TINY = Shape()
QUANTISABLE = Shape(width=256, heads=4, kv_heads=2, inner=256, context=16384)
LAYER_OF_AN_8B = Shape(width=4096, layers=1, heads=32, kv_heads=8, head=128, inner=14_336, context=131_072)
# Thin layers with the real models' caches.
CACHE_OF_AN_8B = Shape(layers=32, heads=8, kv_heads=8, head=128, context=131_072)
CACHE_OF_GEMMA_27B = Shape(layers=62, heads=16, kv_heads=16, head=128, context=131_072, window=1024)


def _attention(shape):
    queries, keys = shape.heads * shape.head, shape.kv_heads * shape.head
    tensors = {"attn_q": (queries, shape.width), "attn_output": (shape.width, queries)}
    return tensors | {"attn_k": (keys, shape.width), "attn_v": (keys, shape.width)}


def _feed_forward(shape):
    up, down = (shape.inner, shape.width), (shape.width, shape.inner)
    tensors = {"ffn_gate": up, "ffn_up": up, "ffn_down": down}
    if shape.experts:
        tensors = {f"{name}_exps": (shape.experts, *size) for name, size in tensors.items()}
        tensors["ffn_gate_inp"] = (shape.experts, shape.width)
    return tensors | {"ffn_norm": (shape.width,)}


def _recurrence(shape):
    inner = 2 * shape.width
    tensors = {"ssm_in": (2 * inner, shape.width), "ssm_conv1d": (inner, 4), "ssm_conv1d.bias": (inner,)}
    tensors |= {"ssm_x": (RANK + 2 * STATE, inner), "ssm_dt": (inner, RANK), "ssm_dt.bias": (inner,)}
    return tensors | {"ssm_out": (shape.width, inner), "ssm_a.": (inner, STATE), "ssm_d.": (inner,)}


def _layer(architecture, shape, number):
    if architecture == "mamba":
        return _recurrence(shape)
    if architecture == "jamba" and number % 2 == 0:
        norms = {"ssm_dt_norm": (RANK,), "ssm_b_norm": (STATE,), "ssm_c_norm": (STATE,)}
        return _recurrence(shape) | norms | _feed_forward(shape)
    tensors = _attention(shape) | _feed_forward(shape)
    if architecture.startswith("gemma"):
        tensors |= {"post_attention_norm": (shape.width,), "post_ffw_norm": (shape.width,)}
    if architecture == "gemma3":
        tensors |= {"attn_q_norm": (shape.head,), "attn_k_norm": (shape.head,)}
    return tensors


def _facts(architecture, shape):
    facts = {"context_length": shape.context, "embedding_length": shape.width, "block_count": shape.layers}
    facts["attention.layer_norm_rms_epsilon"] = 1e-5
    if architecture in ("mamba", "jamba"):
        facts |= {"ssm.conv_kernel": 4, "ssm.inner_size": 2 * shape.width}
        facts |= {"ssm.state_size": STATE, "ssm.time_step_rank": RANK}
    if architecture != "mamba":
        kv_heads = (
            [shape.kv_heads * (n % 2) for n in range(shape.layers)] if architecture == "jamba" else shape.kv_heads
        )
        facts |= {"attention.head_count": shape.heads, "attention.head_count_kv": kv_heads}
        facts |= {"attention.key_length": shape.head, "attention.value_length": shape.head}
        facts["feed_forward_length"] = shape.inner
    facts |= {"attention.sliding_window": shape.window} if architecture.startswith("gemma") else {}
    return facts | ({"expert_count": shape.experts, "expert_used_count": 2} if shape.experts else {})


def write_tiny_model(path, architecture="llama", extra=None, size=259, poison=False, shape=TINY, tensors=None):
    writer, random = gguf.GGUFWriter(path, architecture), np.random.default_rng(0)
    facts = {f"{architecture}.{key}": value for key, value in _facts(architecture, shape).items()}
    adders = {int: writer.add_uint32, float: writer.add_float32, str: writer.add_string, list: writer.add_array}
    for key, value in (facts | (extra or {})).items():
        adders[type(value)](key, value)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS + [f"▁w{n}".encode() for n in range(size - len(TOKENS))])
    writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * (size - len(TOKENS)))
    sizes = {"token_embd": (size, shape.width), "output_norm": (shape.width,)} | (tensors or {})
    for layer in range(shape.layers):
        own = {"attn_norm": (shape.width,)} | _layer(architecture, shape, layer)
        sizes |= {f"blk.{layer}.{name}": dimensions for name, dimensions in own.items()}
    for name, dimensions in sizes.items():
        spread = np.float32(1.6 / shape.width**0.5 if len(dimensions) > 1 else 0.2)
        values = random.standard_normal(dimensions, np.float32) * spread + (len(dimensions) == 1 and "ssm" not in name)
        values = -np.abs(values) if "ssm_a" in name else values * np.nan if poison and name == "output_norm" else values
        writer.add_tensor(name.rstrip(".") if name.endswith((".", ".bias")) else f"{name}.weight", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def quantised(source, target, kind):
    """`kind` is a name such as Q4_K_M."""
    import llama_cpp

    from samplers.sources.worker import log

    log.listen()
    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype, params.allow_requantize = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}"), True
    draft = target.with_suffix(".draft")
    assert llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(draft), ctypes.byref(params)) == 0
    return draft.replace(target)
