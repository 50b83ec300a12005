"""The few calls of ggml, the library under llama.cpp, that llama-cpp-python does not bind."""

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

from llama_cpp import llama_cpp
from llama_cpp._ctypes_extensions import load_shared_library

_GPU_TYPES = (1, 2)  # With memory of its own, and integrated.
_EXPERT_TENSORS = rb"\.ffn_(up|down|gate|gate_up)_(ch|)exps"
_registry, _base = (load_shared_library(name, llama_cpp._base_path) for name in ("ggml", "ggml-base"))


def _bound(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((f"ggml_{name}", library))


_device_count = _bound(_registry, "backend_dev_count", c_size_t)
_device = _bound(_registry, "backend_dev_get", c_void_p, c_size_t)
_device_type = _bound(_base, "backend_dev_type", c_int, c_void_p)
_device_memory = _bound(_base, "backend_dev_memory", None, c_void_p, c_void_p, c_void_p)
_cpu_buffer_type = _bound(_base, "backend_cpu_buffer_type", c_void_p)
_tensor_size = _bound(_base, "nbytes", c_size_t, c_void_p)
_read_tensor = _bound(_base, "backend_tensor_get", None, c_void_p, c_void_p, c_size_t, c_size_t)
tensor_name = _bound(_base, "get_name", c_char_p, c_void_p)


class Memory(NamedTuple):
    free: int
    total: int


def gpu_memory() -> Memory:
    """Of all GPUs together, since llama.cpp spreads a model over them."""
    free = total = 0
    for device in map(_device, range(_device_count())):
        if _device_type(device) in _GPU_TYPES:
            sizes = c_size_t(), c_size_t()
            _device_memory(device, *map(ctypes.byref, sizes))
            free, total = free + sizes[0].value, total + sizes[1].value
    return Memory(free, total)


def tensor_bytes(tensor: int) -> bytes:
    data = ctypes.create_string_buffer(_tensor_size(tensor))
    _read_tensor(tensor, data, 0, len(data))
    return data.raw


class _Placement(ctypes.Structure):
    _fields_ = (("pattern", c_char_p), ("buffer_type", c_void_p))


EXPERTS_ON_THE_CPU = (_Placement * 2)(_Placement(_EXPERT_TENSORS, _cpu_buffer_type()))  # An empty one ends the list.
