"""Explicit vector instructions for kernels.

A vector is 64 bytes: 16 lanes of float32 or int32, or 8 of float64. LLVM maps each operation
to AVX-512, AVX2, SSE or NEON. Arithmetic and comparisons use Python's operators, with a vector
on the left and a vector or a scalar on the right. Indices are neither checked nor wrapped.
The operators are defined for `VectorType` only, so other numba code in the process is unaffected.
"""

import operator
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from kentron.algorithms.runtime.compiler import inlined

type Vector = Any
type Function = Callable[..., Any]

LANES = 16  # 32-bit lanes in a vector
WIDE_LANES = 8  # 64-bit lanes in a vector
TAGS = 64  # distinct values that `tag_lanes` can store; they replace six mantissa bits

INT32, INT64 = ir.IntType(32), ir.IntType(64)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDE_LANES)
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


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


class Operand(NamedTuple):
    """An argument of an intrinsic, as the code that emits the instructions sees it."""

    context: Any
    builder: Any
    value: Any  # an LLVM value
    type: Any  # its numba type

    def cast(self, type_: Any) -> Any:
        return self.context.cast(self.builder, self.value, self.type, type_)

    def as_vector(self, vector: VectorType) -> Any:
        if isinstance(self.type, VectorType):
            return self.value
        return splat(self.builder, self.cast(vector.element), vector.lanes)

    def as_array(self) -> Any:
        return self.context.make_array(self.type)(self.context, self.builder, self.value)

    def vector_of(self, lanes: int) -> Any:
        """Return the LLVM type of a vector of this array's elements."""
        return ir.VectorType(self.context.get_data_type(self.type.dtype), lanes)

    def address(self, index: Operand, lanes: int = 0) -> Any:
        """Return a pointer to this array's element at `index`, or to `lanes` elements there."""
        context, builder = self.context, self.builder
        parts = [(index.value, index.type)]
        if isinstance(index.type, types.BaseTuple):
            parts = list(zip(cgutils.unpack_tuple(builder, index.value), index.type, strict=True))
        indices = [context.cast(builder, value, type_, types.intp) for value, type_ in parts]
        pointer = cgutils.get_item_pointer(context, builder, self.type, self.as_array(), indices)
        return builder.bitcast(pointer, self.vector_of(lanes).as_pointer()) if lanes else pointer


def intrinsic(returns: Any) -> Callable[[Function], Function]:
    """Turn `emit(builder, *operands)`, which emits LLVM IR, into a function for kernels.

    `returns` is the result's numba type, or a function that derives it from the arguments' types.
    """

    def define(emit: Function) -> Function:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = zip(values, signature.args, strict=True)
            return emit(builder, *(Operand(context, builder, *each) for each in arguments))

        @wraps(emit)  # numba reads the parameters from `emit`, and skips the first
        def resolve(typing: Any, *arguments: Any) -> Any:
            result = returns if isinstance(returns, types.Type) else returns(*arguments)
            return None if result is None else (result(*arguments), lower)

        return cast(Function, extending.intrinsic(prefer_literal=True)(resolve))

    return define


def like_first(first: Any, *others: Any) -> Any:
    return first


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


def _first_lanes(builder: Any, count: Operand) -> Any:
    limit = splat(builder, builder.trunc(count.cast(types.int64), INT32), WIDE_LANES)
    return builder.icmp_signed("<", integers(range(WIDE_LANES)), limit)


def _define_operator(symbol: Any, emit: Function, compares: bool = False) -> None:
    @extending.type_callable(symbol)
    def _(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            if not isinstance(left, VectorType):
                return None
            return VectorType(types.boolean, left.lanes) if compares else left

        return typer

    @extending.lower_builtin(symbol, VectorType, types.Any)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        right = Operand(context, builder, arguments[1], signature.args[1])
        return emit(builder, arguments[0], right.as_vector(signature.args[0]))


def _is_integral(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _comparison(symbol: str) -> Function:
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


@intrinsic(returns=VectorType)
def broadcast(builder: Any, scalar: Operand) -> Any:
    return splat(builder, scalar.value, VectorType(scalar.type).lanes)


@intrinsic(returns=lambda scalar, lanes: VectorType(scalar, lanes.literal_value))
def repeat(builder: Any, scalar: Operand, lanes: Operand) -> Any:
    """Broadcast to a vector of any constant length."""
    return splat(builder, scalar.value, lanes.type.literal_value)


@intrinsic(returns=lambda array, index: VectorType(array.dtype))
def load(builder: Any, array: Operand, index: Operand) -> Any:
    return builder.load(array.address(index, VectorType(array.type.dtype).lanes), align=1)


@intrinsic(returns=lambda array, index, lanes: VectorType(array.dtype, lanes.literal_value))
def load_lanes(builder: Any, array: Operand, index: Operand, lanes: Operand) -> Any:
    """Load a vector of any constant length, which LLVM spreads over enough registers."""
    return builder.load(array.address(index, lanes.type.literal_value), align=1)


@intrinsic(returns=lambda array, _, vector: types.void if vector.element == array.dtype else None)
def store(builder: Any, array: Operand, index: Operand, vector: Operand) -> None:
    builder.store(vector.value, array.address(index, vector.type.lanes), align=1)


@intrinsic(returns=VectorType(types.float64))
def load_wide(builder: Any, array: Operand, index: Operand, count: Operand) -> Any:
    """Load up to `count` floats as float64. The other lanes are 0; their memory is not read."""
    pointer, mask = array.address(index, WIDE_LANES), _first_lanes(builder, count)
    zeros = ir.Constant(array.vector_of(WIDE_LANES), None)
    values = call_llvm(builder, "masked.load", zeros.type, pointer, INT32(1), mask, zeros)
    return builder.fpext(values, _DOUBLES)


@intrinsic(returns=types.void)
def store_wide(
    builder: Any, array: Operand, index: Operand, vector: Operand, count: Operand
) -> None:
    """Store up to `count` lanes of a float64 vector, converted to the array's type."""
    pointer = array.address(index, WIDE_LANES)
    convert = builder.fptosi if isinstance(array.type.dtype, types.Integer) else builder.fptrunc
    values, mask = convert(vector.value, array.vector_of(WIDE_LANES)), _first_lanes(builder, count)
    call_llvm(builder, "masked.store", ir.VoidType(), values, pointer, INT32(1), mask)


@intrinsic(returns=lambda array, indices: VectorType(array.dtype, indices.lanes))
def gather(builder: Any, array: Operand, indices: Operand) -> Any:
    data, result = array.as_array().data, ir.Constant(array.vector_of(indices.type.lanes), None)
    for lane in map(INT32, range(indices.type.lanes)):
        index = builder.zext(builder.extract_element(indices.value, lane), INT64)
        result = builder.insert_element(result, builder.load(builder.gep(data, [index])), lane)
    return result


@intrinsic(returns=types.void)
def prefetch(builder: Any, array: Operand, index: Operand) -> None:
    hints = INT32(0), INT32(3), INT32(1)  # for reading, into every cache level, as data
    call_llvm(builder, "prefetch", ir.VoidType(), array.address(index), *hints)


@intrinsic(returns=like_first)
def multiply_add(builder: Any, left: Operand, right: Operand, addend: Operand) -> Any:
    factor = right.as_vector(left.type)
    return call_llvm(builder, "fmuladd", factor.type, left.value, factor, addend.value)


def _min_or_max(name: str) -> Function:
    """Define a lane-wise minimum or maximum. Assuming no NaN makes it a single instruction."""

    def choose(builder: Any, left: Operand, right: Operand) -> Any:
        other = right.as_vector(left.type)
        return call_llvm(builder, name, other.type, left.value, other, fastmath=("nnan", "nsz"))

    return intrinsic(returns=like_first)(choose)


def _elementwise(name: str) -> Function:
    def apply(builder: Any, operand: Operand) -> Any:
        return call_llvm(builder, name, operand.value.type, operand.value)

    return intrinsic(returns=like_first)(apply)


def _reduction(combine: Function) -> Function:
    def reduce(builder: Any, vector: Operand) -> Any:
        value, lanes = vector.value, vector.type.lanes
        while lanes := lanes // 2:
            low = builder.shuffle_vector(value, value, integers(range(lanes)))
            high = builder.shuffle_vector(value, value, integers(range(lanes, 2 * lanes)))
            value = combine(builder, low, high)
        return builder.extract_element(value, INT32(0))

    return intrinsic(returns=lambda vector: vector.element)(reduce)


minimum, maximum = _min_or_max("minnum"), _min_or_max("maxnum")
square_root, absolute, rounded = _elementwise("sqrt"), _elementwise("fabs"), _elementwise("rint")
count_ones = _elementwise("ctpop")  # counts the set bits of a word, or of each lane of a vector
lane_sum = _reduction(ir.IRBuilder.fadd)
lane_minimum = _reduction(lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), a, b))


@intrinsic(returns=lambda mask, chosen, otherwise: chosen)
def where(builder: Any, mask: Operand, chosen: Operand, otherwise: Operand) -> Any:
    return builder.select(mask.value, chosen.value, otherwise.as_vector(chosen.type))


@intrinsic(returns=VectorType(types.float64))
def lane_numbers(builder: Any) -> Any:
    """Return the lane indices 0 to 7 as float64."""
    return _DOUBLES([float(lane) for lane in range(WIDE_LANES)])


@inlined
def lane_argmin(values: Vector, numbers: Vector) -> tuple[float, int]:
    """Return the minimum of `values`, and the smallest of `numbers` among the lanes with it."""
    least = lane_minimum(values)
    return least, int(lane_minimum(where(values == least, numbers, np.inf)))


@intrinsic(returns=types.int64)
def bits(builder: Any, mask: Operand) -> Any:
    """Pack the result of a comparison into an integer, with lane 0 in the lowest bit."""
    return builder.zext(builder.bitcast(mask.value, ir.IntType(mask.type.lanes)), INT64)


@intrinsic(returns=VectorType(types.boolean, WIDE_LANES))
def as_mask(builder: Any, word: Operand) -> Any:
    """Unpack the lowest eight bits of a word into a mask. This is the inverse of `bits`."""
    lowest = builder.trunc(word.cast(types.int64), ir.IntType(WIDE_LANES))
    return builder.bitcast(lowest, ir.VectorType(ir.IntType(1), WIDE_LANES))


@intrinsic(returns=types.int64)
def lowest_bit(builder: Any, word: Operand) -> Any:
    """Return the position of the lowest set bit. The word must not be zero."""
    return builder.cttz(word.cast(types.int64), ir.IntType(1)(1))


@intrinsic(returns=VectorType(types.float64))
def as_floats(builder: Any, integers: Operand) -> Any:
    return builder.sitofp(integers.value, _DOUBLES)


@intrinsic(returns=lambda first, second: types.UniTuple(first, 2))
def deinterleave(builder: Any, first: Operand, second: Operand) -> Any:
    """Concatenate two vectors, and return the even lanes and the odd lanes of the result."""
    picks = (integers(range(start, 2 * first.type.lanes, 2)) for start in (0, 1))
    halves = [builder.shuffle_vector(first.value, second.value, pick) for pick in picks]
    return cgutils.pack_array(builder, halves)


@intrinsic(returns=like_first)
def shifted_down(builder: Any, vector: Operand, following: Operand) -> Any:
    """Move each value down one lane, and fill the last lane with the first of `following`."""
    picks = integers(range(1, vector.type.lanes + 1))
    return builder.shuffle_vector(vector.value, following.value, picks)


@intrinsic(returns=like_first)
def tag_lanes(builder: Any, vector: Operand, first: Operand) -> Any:
    """Write `first` + lane into the low bits of each float32, so a minimum carries its index."""
    tags = builder.or_(integers(range(LANES)), splat(builder, first.cast(types.int32), LANES))
    words = builder.and_(builder.bitcast(vector.value, tags.type), integers([-TAGS] * LANES))
    return builder.bitcast(builder.or_(words, tags), vector.value.type)


@intrinsic(returns=VectorType(types.int32))
def lane_tags(builder: Any, vector: Operand) -> Any:
    mask = integers([TAGS - 1] * LANES)
    return builder.and_(builder.bitcast(vector.value, mask.type), mask)


@intrinsic(returns=lambda length, dtype: dtype.instance_type[::1])
def scratch(builder: Any, length: Operand, dtype: Operand) -> Any:
    """Return an uninitialized stack array of constant length, valid until the caller returns."""
    context, count, scalar = length.context, length.type.literal_value, dtype.type.instance_type
    element = context.get_data_type(scalar)
    data = cgutils.alloca_once(builder, element, size=count)
    data.align = 64
    size = INT64(context.get_abi_sizeof(element))
    view = context.make_array(scalar[::1])(context, builder)
    populate_array(view, data, [INT64(count)], [size], size, meminfo=None)
    return view._getvalue()
