"""Two processor instructions that Numba has no function for."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def trailing_zeros(_context: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return types.int64(types.uint64), emit


@intrinsic
def fused_multiply_add(_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded to float32 once, as a sum of double-precision squares into a float is."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float32(types.float32, types.float32, types.float32), emit
