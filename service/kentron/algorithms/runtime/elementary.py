"""Vectorized float64 exp and log, accurate to a few ulps. LLVM would call libm once per lane."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined
from kentron.algorithms.runtime.simd import INT64, WIDE_LANES, Operand, Vector

_WORDS = ir.VectorType(INT64, WIDE_LANES)
_LN2 = math.log(2)
_LN2_HIGH = float(np.float32(_LN2))  # has 24 bits, so its product with an exponent is exact
_LN2_LOW = -1.904654299957768e-09  # ln 2 - _LN2_HIGH (Cody-Waite range reduction)
# Both Taylor series, highest degree first, end where the next term is about an ulp or less.
_EXP_SERIES = tuple(1 / math.factorial(degree) for degree in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / degree for degree in range(19, 0, -2))


@simd.intrinsic(returns=simd.like_first)
def power_of_two(builder: Any, exponents: Operand) -> Any:
    """Return 2ᵉ for float64 lanes e that hold integers from -1022 to 1023."""
    # Adding 2⁵² leaves the biased exponent in the lowest bits of the mantissa.
    biased = builder.fadd(exponents.value, exponents.value.type([2.0**52 + 1023] * WIDE_LANES))
    words = builder.shl(builder.bitcast(biased, _WORDS), _WORDS([52] * WIDE_LANES))
    return builder.bitcast(words, biased.type)


@simd.intrinsic(returns=lambda values: types.UniTuple(values, 2))
def split_exponent(builder: Any, values: Operand) -> Any:
    """Return (m, e) such that each positive float64 lane is m · 2ᵉ with m in [1, 2)."""
    floats, words = values.value.type, builder.bitcast(values.value, _WORDS)
    fraction = builder.and_(words, _WORDS([2**52 - 1] * WIDE_LANES))
    mantissas = builder.or_(fraction, _WORDS([1023 << 52] * WIDE_LANES))
    biased = builder.sitofp(builder.lshr(words, _WORDS([52] * WIDE_LANES)), floats)
    exponents = builder.fsub(biased, floats([1023.0] * WIDE_LANES))
    return cgutils.pack_array(builder, [builder.bitcast(mantissas, floats), exponents])


@inlined
def exponential(powers: Vector) -> Vector:
    """Return exp of each lane, or 0 below -708, where it would underflow. No lane may be NaN."""
    bounded = simd.minimum(simd.maximum(powers, -708.0), 709.0)
    exponents = simd.rounded(bounded * (1 / _LN2))
    remainder = simd.multiply_add(exponents, -_LN2_HIGH, bounded)
    remainder = simd.multiply_add(exponents, -_LN2_LOW, remainder)
    series = simd.broadcast(0.0)
    for coefficient in _EXP_SERIES:
        series = simd.multiply_add(series, remainder, simd.broadcast(coefficient))
    return simd.where(powers >= -708.0, series * power_of_two(exponents), 0.0)


@inlined
def logarithm(values: Vector) -> Vector:
    """Return log of each positive lane, by log m = 2 atanh((m - 1) / (m + 1)). 0 gives -709."""
    mantissas, exponents = split_exponent(values)
    large = mantissas > math.sqrt(2)
    mantissas = simd.where(large, mantissas * 0.5, mantissas)
    exponents = simd.where(large, exponents + 1.0, exponents)
    ratio = (mantissas - 1.0) / (mantissas + 1.0)
    series = simd.broadcast(0.0)
    for coefficient in _ATANH_SERIES:
        series = simd.multiply_add(series, ratio * ratio, simd.broadcast(coefficient))
    return simd.multiply_add(exponents, _LN2, series * ratio)


@inlined
def power(bases: Vector, exponent: float) -> Vector:
    """Raise non-negative `bases` to a positive `exponent`, by squaring if it is an integer."""
    if exponent == 3:
        return bases * bases * bases
    if exponent == int(exponent) and exponent < 1024:
        result, remaining = simd.broadcast(1.0), int(exponent)
        while remaining:
            if remaining & 1:
                result = result * bases
            bases, remaining = bases * bases, remaining >> 1
        return result
    return simd.where(bases > 0.0, exponential(logarithm(bases) * exponent), 0.0)
