"""Uniform draws, and the normal's cdf and quantile, for compiled loops.

A draw depends only on its counter, and never on a thread. Everything is in single precision and
calls no library, so that the compiler can vectorise it.
"""

from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic, register_jitable

MAX_DEVIATIONS = 12.5
"""Beyond this, the normal's tail is too small for a single-precision float."""
HASH_ROUNDS = (17, 0xED5AD4BB), (11, 0xAC4C1B51), (15, 0x31848BAB), (14, 1)
"""The shifts and multipliers of Wellons's integer hash, triple32."""

_f32 = np.float32
_inlined = register_jitable(forceinline=True, error_model="numpy", fastmath={"contract"})


def _coefficients(*values: float) -> tuple[np.float32, ...]:
    """Return a polynomial's coefficients, highest power first, in single precision."""
    return tuple(map(_f32, values))


# Wichura's (1988) rational approximations of the quantile, to seven digits, in three regions.
_CENTRE_NUMERATOR = _coefficients(59.10937472, 159.29113202, 50.434271938, 3.3871327179)
_CENTRE_DENOMINATOR = _coefficients(67.1875636, 78.757757664, 17.895169469, 1)
_TAIL_NUMERATOR = _coefficients(0.17023821103, 1.3067284816, 2.75681539, 1.4234372777)
_TAIL_DENOMINATOR = _coefficients(0.12021132975, 0.7370016425, 1)
_FAR_TAIL_NUMERATOR = _coefficients(0.017337203997, 0.42868294337, 3.081226386, 6.657905115)
_FAR_TAIL_DENOMINATOR = _coefficients(0.012258202635, 0.24197894225, 1)
# A Chebyshev fit of erfc (Press et al., 1992), with a relative error near 1e-7 everywhere.
_ERFC = (
    *_coefficients(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *_coefficients(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)
_EXP_SERIES = _coefficients(1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1, 1)
_ARTANH_SERIES = _coefficients(2 / 7, 2 / 5, 2 / 3, 2)
_LN_2 = _f32(np.log(2))
_SQRT_HALF = _f32(np.sqrt(0.5))
_SQRT_HALF_BITS = 0x3F3504F3


@_inlined
def uniform(counter: Any) -> Any:
    """Hash a counter to a number strictly between 0 and 1."""
    bits = _hash(counter)
    return (_f32(np.int32(bits >> np.uint32(9))) + _f32(0.5)) * _f32(2.0**-23)


@_inlined
def tail_depth(probability: Any) -> Any:
    """Return √(−log of the smaller tail), which is the first step to the quantile."""
    return np.sqrt(-_log(max(min(probability, _f32(1) - probability), _f32(1e-36))))


@_inlined
def quantile(probability: Any, depth: Any) -> Any:
    """Return the standard normal's quantile, given the probability's `tail_depth`."""
    centred = probability - _f32(0.5)
    centre_argument = _f32(0.180625) - centred * centred
    tail_argument = depth - _f32(1.6)
    far_tail_argument = depth - _f32(5)

    if far_tail_argument > 0:
        numerator = _polynomial(_FAR_TAIL_NUMERATOR, far_tail_argument)
        denominator = _polynomial(_FAR_TAIL_DENOMINATOR, far_tail_argument)
    else:
        numerator = _polynomial(_TAIL_NUMERATOR, tail_argument)
        denominator = _polynomial(_TAIL_DENOMINATOR, tail_argument)
    if centre_argument > 0:
        numerator = centred * _polynomial(_CENTRE_NUMERATOR, centre_argument)
        denominator = _polynomial(_CENTRE_DENOMINATOR, centre_argument)
    elif centred <= 0:
        numerator = -numerator
    return numerator / denominator


@_inlined
def cdf(value: Any) -> Any:
    """Return the standard normal's distribution function."""
    x = min(abs(value), _f32(MAX_DEVIATIONS)) * _SQRT_HALF
    t = _f32(1) / (_f32(1) + _f32(0.5) * x)
    tail = _f32(0.5) * t * _exp(_polynomial(_ERFC, t) - x * x)
    if value < 0:
        return tail
    return _f32(1) - tail


@intrinsic
def _hash(typing: Any, counter: Any) -> Any:
    """Numba's own operators would widen each step to 64 bits, which is four times slower."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (bits,) = args
        for shift, multiplier in HASH_ROUNDS:
            mixed = builder.xor(bits, builder.lshr(bits, bits.type(shift)))
            bits = builder.mul(mixed, bits.type(multiplier))
        return bits

    return types.uint32(types.uint32), emit


@intrinsic
def _polynomial(typing: Any, coefficients: Any, x: Any) -> Any:
    """Horner's rule. As a function, it would be compiled once for each degree."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, *later = cgutils.unpack_tuple(builder, args[0])
        for coefficient in later:
            product = builder.fmul(total, args[1], flags=["contract"])
            total = builder.fadd(product, coefficient, flags=["contract"])
        return total

    return types.float32(coefficients, types.float32), emit


@_inlined
def _exp(x: Any) -> Any:
    """exp(x) = 2ⁿ exp(x − n ln 2), where 2ⁿ is built from its exponent bits."""
    exponent = np.floor(x * (_f32(1) / _LN_2) + _f32(0.5))
    power_of_two = np.int32((np.int32(exponent) + 127) << 23).view(np.float32)
    return power_of_two * _polynomial(_EXP_SERIES, x - exponent * _LN_2)


@_inlined
def _log(x: Any) -> Any:
    """log(2ⁿ m) = n ln 2 + 2 artanh((m − 1) / (m + 1)), with m between √½ and √2."""
    bits = _f32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    ratio = (mantissa - _f32(1)) / (mantissa + _f32(1))
    return _f32(exponent) * _LN_2 + ratio * _polynomial(_ARTANH_SERIES, ratio * ratio)
