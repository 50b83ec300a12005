"""Processor instructions that Numba has no function for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

BLOCK = 64


@intrinsic
def block_above(_context: Any, logits: Any, start: Any, floor: Any) -> Any:
    """A bit for each of the 64 logits from `start` that is above `floor`: a few vector comparisons."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, at, limit = arguments
        vector = ir.VectorType(ir.FloatType(), BLOCK)
        data = context.make_array(signature.args[0])(context, builder, array).data
        block = builder.load(builder.bitcast(builder.gep(data, [at]), vector.as_pointer()), align=4)
        first = builder.insert_element(vector(None), limit, ir.IntType(32)(0))
        limits = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), BLOCK)(None))
        return builder.bitcast(builder.fcmp_ordered(">", block, limits), ir.IntType(BLOCK))

    contiguous = logits.dtype == types.float32 and logits.layout == "C"
    return (types.uint64(logits, types.intp, types.float32), emit) if contiguous else None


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
