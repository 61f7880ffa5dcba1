"""Explicit vector instructions for kernels.

A vector is 64 bytes: 16 lanes of float32 or int32, or 8 of float64. LLVM maps each operation
to AVX-512, AVX2, SSE or NEON. Arithmetic and comparisons use Python's operators, with a vector
on the left and a vector or a scalar on the right. Indices are neither checked nor wrapped.
The operators are defined for `VectorType` only, so other numba code in the process is unaffected.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from kentron.algorithms.runtime.compiler import inlined

Vector: TypeAlias = Any

LANES = 16  # 32-bit lanes in a vector
WIDE_LANES = 8  # 64-bit lanes in a vector
TAGS = 64  # distinct values that `tag_lanes` can store; they replace six mantissa bits

INT32, INT64 = ir.IntType(32), ir.IntType(64)

_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define a kernel function from one that maps argument types to (signature, IR emitter)."""
    return cast(Callable[..., Any], extending.intrinsic(prefer_literal=True)(definition))


class VectorType(types.Type):
    def __init__(self, element: Any, lanes: int | None = None) -> None:
        self.element = element
        self.lanes = lanes or 512 // element.bitwidth
        super().__init__(f"Vector({element}, {self.lanes})")


@extending.register_model(VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, models: Any, vector: VectorType) -> None:
        element = models.lookup(vector.element).get_value_type()
        super().__init__(models, vector, ir.VectorType(element, vector.lanes))


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    # LLVM completes the names of overloaded intrinsics. The suffix only keeps overloads distinct.
    type_ = ir.FunctionType(result, [argument.type for argument in arguments])
    suffix = "".join(filter(str.isalnum, str(type_)))
    function = cgutils.get_or_insert_function(builder.module, type_, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments, **flags)


def integers(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(INT32, len(values)), values)


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    first = builder.insert_element(empty, scalar, INT32(0))
    return builder.shuffle_vector(first, empty, integers([0] * lanes))


def _as_vector(context: Any, builder: Any, value: Any, type_: Any, vector: VectorType) -> Any:
    if isinstance(type_, VectorType):
        return value
    return splat(builder, context.cast(builder, value, type_, vector.element), vector.lanes)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: int = 0) -> Any:
    """Return a pointer to `array[index]`, given the intrinsic's first two arguments."""
    array, index = signature.args[:2]
    if isinstance(index, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index, strict=True)
    else:
        parts = zip([arguments[1]], [index], strict=True)
    indices = [context.cast(builder, value, type_, types.intp) for value, type_ in parts]
    view = context.make_array(array)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, array, view, indices)
    if not lanes:
        return pointer
    vector = ir.VectorType(context.get_data_type(array.dtype), lanes)
    return builder.bitcast(pointer, vector.as_pointer())


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    limit = splat(builder, builder.trunc(count, INT32), lanes)
    return builder.icmp_signed("<", integers(range(lanes)), limit)


def _define_operator(symbol: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    @extending.type_callable(symbol)
    def _(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            if not isinstance(left, VectorType):
                return None
            return VectorType(types.boolean, left.lanes) if compares else left

        return typer

    @extending.lower_builtin(symbol, VectorType, types.Any)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, right = signature.args
        operand = _as_vector(context, builder, arguments[1], right, vector)
        return emit(builder, arguments[0], operand)


def _is_integral(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        compare = builder.icmp_signed if _is_integral(left) else builder.fcmp_ordered
        return compare(symbol, left, right)

    return emit


def _add(builder: Any, left: Any, right: Any) -> Any:
    return (builder.add if _is_integral(left) else builder.fadd)(left, right)


_define_operator(operator.add, _add)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(operator.or_, ir.IRBuilder.or_)
_define_operator(operator.xor, ir.IRBuilder.xor)
for _name, _symbol in _COMPARISONS.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), compares=True)


@intrinsic
def broadcast(typing: Any, scalar: Any) -> Any:
    vector = VectorType(scalar)
    return vector(scalar), lambda _, builder, __, values: splat(builder, values[0], vector.lanes)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    vector = VectorType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _address(context, builder, signature, arguments, vector.lanes)
        return builder.load(pointer, align=1)

    return vector(array, index), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _address(context, builder, signature, arguments, vector.lanes)
        builder.store(arguments[2], pointer, align=1)

    return (types.void(array, index, vector), emit) if vector.element == array.dtype else None


@intrinsic
def load_wide(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """Load up to `count` floats as float64. The other lanes are 0; their memory is not read."""
    vector = VectorType(types.float64)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _address(context, builder, signature, arguments, WIDE_LANES)
        zeros = ir.Constant(ir.VectorType(context.get_data_type(array.dtype), WIDE_LANES), None)
        mask = _first_lanes(builder, arguments[2], WIDE_LANES)
        values = call_llvm(builder, "masked.load", zeros.type, pointer, INT32(1), mask, zeros)
        return builder.fpext(values, context.get_value_type(vector))

    return vector(array, index, types.int64), emit


@intrinsic
def store_wide(typing: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    """Store up to `count` lanes of a float64 vector, converted to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _address(context, builder, signature, arguments, WIDE_LANES)
        stored = ir.VectorType(context.get_data_type(array.dtype), WIDE_LANES)
        convert = builder.fptosi if isinstance(array.dtype, types.Integer) else builder.fptrunc
        values = convert(arguments[2], stored)
        mask = _first_lanes(builder, arguments[3], WIDE_LANES)
        call_llvm(builder, "masked.store", ir.VoidType(), values, pointer, INT32(1), mask)

    return types.void(array, index, vector, types.int64), emit


@intrinsic
def gather(typing: Any, array: Any, indices: Any) -> Any:
    vector = VectorType(array.dtype, indices.lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        result = ir.Constant(context.get_value_type(vector), None)
        for lane in map(INT32, range(vector.lanes)):
            index = builder.zext(builder.extract_element(arguments[1], lane), INT64)
            result = builder.insert_element(result, builder.load(builder.gep(data, [index])), lane)
        return result

    return vector(array, indices), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _address(context, builder, signature, arguments)
        call_llvm(builder, "prefetch", ir.VoidType(), pointer, INT32(0), INT32(3), INT32(1))

    return types.void(array, index), emit


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factor = _as_vector(context, builder, arguments[1], right, left)
        return call_llvm(builder, "fmuladd", factor.type, arguments[0], factor, arguments[2])

    return left(left, right, addend), emit


def _min_or_max(name: str) -> Callable[..., Any]:
    """Define a lane-wise minimum or maximum. Assuming no NaN makes it a single instruction."""

    def choose(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            other = _as_vector(context, builder, arguments[1], right, left)
            flags = ("nnan", "nsz")
            return call_llvm(builder, name, other.type, arguments[0], other, fastmath=flags)

        return left(left, right), emit

    return intrinsic(choose)


minimum, maximum = _min_or_max("minnum"), _min_or_max("maxnum")


def _elementwise(name: str) -> Callable[..., Any]:
    def apply(typing: Any, vector: Any) -> Any:
        return vector(vector), lambda _, builder, __, v: call_llvm(builder, name, v[0].type, v[0])

    return intrinsic(apply)


square_root, absolute, rounded = _elementwise("sqrt"), _elementwise("fabs"), _elementwise("rint")


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        other = _as_vector(context, builder, arguments[2], otherwise, chosen)
        return builder.select(arguments[0], arguments[1], other)

    return chosen(mask, chosen, otherwise), emit


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value, lanes = arguments[0], vector.lanes
            while lanes := lanes // 2:
                low = builder.shuffle_vector(value, value, integers(range(lanes)))
                high = builder.shuffle_vector(value, value, integers(range(lanes, 2 * lanes)))
                value = combine(builder, low, high)
            return builder.extract_element(value, INT32(0))

        return vector.element(vector), emit

    return intrinsic(reduce)


lane_sum = _reduction(ir.IRBuilder.fadd)
lane_minimum = _reduction(lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), a, b))


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """Return the lane indices 0 to 7 as float64."""
    vector, numbers = VectorType(types.float64), [float(lane) for lane in range(WIDE_LANES)]
    return vector(), lambda context, *_: context.get_value_type(vector)(numbers)


@inlined
def lane_argmin(values: Vector, numbers: Vector) -> tuple[float, int]:
    """Return the minimum of `values`, and the smallest of `numbers` among the lanes with it."""
    least = lane_minimum(values)
    return least, int(lane_minimum(where(values == least, numbers, np.inf)))


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """Pack the result of a comparison into an integer, with lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.lanes)), INT64)

    return types.int64(mask), emit


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """Return the position of the lowest set bit. The word must not be zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


@intrinsic
def count_ones(typing: Any, words: Any) -> Any:
    """Count the set bits of a word, or of each lane of a vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_llvm(builder, "ctpop", arguments[0].type, arguments[0])

    return words(words), emit


@intrinsic
def as_floats(typing: Any, integers: Any) -> Any:
    vector = VectorType(types.float64)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], context.get_value_type(vector))

    return vector(integers), emit


@intrinsic
def deinterleave(typing: Any, first: Any, second: Any) -> Any:
    """Concatenate two vectors, and return the even lanes and the odd lanes of the result."""
    pair = types.UniTuple(first, 2)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        picks = (integers(range(start, 2 * first.lanes, 2)) for start in (0, 1))
        halves = [builder.shuffle_vector(*arguments, pick) for pick in picks]
        return context.make_tuple(builder, pair, halves)

    return pair(first, second), emit


@intrinsic
def tag_lanes(typing: Any, vector: Any, first: Any) -> Any:
    """Write `first` + lane into the low bits of each float32, so a minimum carries its index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tags = builder.or_(integers(range(LANES)), splat(builder, arguments[1], LANES))
        words = builder.and_(builder.bitcast(arguments[0], tags.type), integers([-TAGS] * LANES))
        return builder.bitcast(builder.or_(words, tags), arguments[0].type)

    return vector(vector, types.int32), emit


@intrinsic
def lane_tags(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = integers([TAGS - 1] * LANES)
        return builder.and_(builder.bitcast(arguments[0], mask.type), mask)

    return VectorType(types.int32)(vector), emit


@intrinsic
def scratch(typing: Any, length: Any, dtype: Any) -> Any:
    """Return an uninitialized stack array of constant length, valid until the caller returns."""
    array = types.Array(dtype.instance_type, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_data_type(array.dtype)
        data = cgutils.alloca_once(builder, element, size=length.literal_value)
        data.align = 64
        size = INT64(context.get_abi_sizeof(element))
        view = context.make_array(array)(context, builder)
        populate_array(view, data, [INT64(length.literal_value)], [size], size, meminfo=None)
        return view._getvalue()

    return array(length, dtype), emit


@intrinsic
def shifted_down(typing: Any, vector: Any, following: Any) -> Any:
    """Move each value down one lane, and fill the last lane with the first of `following`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.shuffle_vector(*arguments, integers(range(1, vector.lanes + 1)))

    return vector(vector, following), emit


@intrinsic
def as_mask(typing: Any, word: Any) -> Any:
    """Unpack the lowest eight bits of a word into a mask. This is the inverse of `bits`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lowest = builder.trunc(arguments[0], ir.IntType(WIDE_LANES))
        return builder.bitcast(lowest, ir.VectorType(ir.IntType(1), WIDE_LANES))

    return VectorType(types.boolean, WIDE_LANES)(types.int64), emit


@intrinsic
def load_lanes(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Load a vector of any constant length, which LLVM spreads over enough registers."""
    vector = VectorType(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _address(context, builder, signature, arguments, vector.lanes)
        return builder.load(pointer, align=1)

    return vector(array, index, lanes), emit
