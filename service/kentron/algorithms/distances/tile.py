"""The register tile: dot products of a few rows with a panel of centers, emitted as LLVM IR.

Operands are 32-bit words, each holding one float32 or two int16. The integer form computes twice as
many products per instruction (`vpmaddwd`, `vpdpwssd`) and reads half the memory.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config

from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.simd import INT32, INT64, LANES, Operand, call_llvm, integers, splat

# Each maps a panel's width in vectors to the (rows, vectors) of sums that fit in the registers.
_AVX512_PASSES = {1: (8, 1), 2: (8, 2), 4: (4, 4)}
_OTHER_PASSES = {1: (4, 1), 2: (4, 1), 4: (4, 1)}

_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(INT32, LANES)
_Cell = tuple[int, int]  # a row of the tile, and a vector's position in the panel


def has_avx512() -> bool:
    features = getattr(config, "CPU_FEATURES", None)
    return "+avx512f" in (codegen.get_host_cpu_features() if features is None else features)


@simd.intrinsic(returns=types.void)
def dot_tile(
    builder: Any, rows: Operand, listed: Operand, count: Operand, panel: Operand, products: Operand
) -> None:
    """Multiply `rows[listed[:count]]` by a panel of shape (words, 16, 32 or 64).

    `products` gets float32, one panel's width to a row. `count` is rounded up to a multiple of 8
    at most, and `listed` and `products` must reach that far.
    """
    arrays = [operand.as_array() for operand in (rows, listed, panel, products)]
    lanes, stop = builder.extract_value(arrays[2].shape, 1), count.cast(types.int64)
    for span, (height, vectors) in (_AVX512_PASSES if has_avx512() else _OTHER_PASSES).items():
        with (
            builder.if_then(builder.icmp_signed("==", lanes, INT64(span * LANES))),
            cgutils.for_range_slice(builder, INT64(0), stop, INT64(height)) as (top, _),
        ):
            for left in range(0, span, vectors):
                cells = [(r, v) for r in range(height) for v in range(left, left + vectors)]
                _emit_pass(builder, arrays, top, span, cells, rows.type.dtype == types.int16)


def _emit_pass(
    builder: Any, arrays: list[Any], top: Any, span: int, cells: list[_Cell], is_int16: bool
) -> None:
    rows, listed, panel, products = arrays
    vector = _WORDS if is_int16 else _FLOATS
    words = builder.extract_value(panel.shape, 0)

    def vector_at(array: Any, row_index: Any, position: int, kind: Any) -> Any:
        index = builder.add(builder.mul(row_index, INT64(span)), INT64(position))
        return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [index])

    def start_of(row: int) -> Any:
        index = builder.load(builder.gep(listed.data, [builder.add(top, INT64(row))]))
        data = builder.bitcast(rows.data, vector.element.as_pointer())
        return builder.gep(data, [builder.mul(builder.zext(index, INT64), words)])

    starts = {row: start_of(row) for row in dict(cells)}
    sums = {cell: cgutils.alloca_once_value(builder, vector(None)) for cell in cells}
    with cgutils.for_range(builder, words) as loop:
        for (row, position), total in sums.items():
            word = splat(builder, builder.load(builder.gep(starts[row], [loop.index])), LANES)
            centers = builder.load(vector_at(panel, loop.index, position, vector), align=4)
            builder.store(accumulate(builder, builder.load(total), word, centers), total)
    for (row, position), total in sums.items():
        result = builder.sitofp(builder.load(total), _FLOATS) if is_int16 else builder.load(total)
        row_index = builder.add(top, INT64(row))
        builder.store(result, vector_at(products, row_index, position, _FLOATS), align=4)


def accumulate(builder: Any, total: Any, left: Any, right: Any) -> Any:
    """Emit total + left · right. In the integer form, each word adds both of its int16 products."""
    if total.type != _WORDS:
        return call_llvm(builder, "fmuladd", total.type, left, right, total)
    shorts, widened = (ir.VectorType(kind, 2 * LANES) for kind in (ir.IntType(16), INT32))
    left, right = (builder.sext(builder.bitcast(words, shorts), widened) for words in (left, right))
    products = builder.mul(left, right)
    even, odd = (
        builder.shuffle_vector(products, products, integers(range(first, 2 * LANES, 2)))
        for first in (0, 1)
    )
    return builder.add(total, builder.add(even, odd))
