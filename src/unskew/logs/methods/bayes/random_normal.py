"""Random draws for compiled loops. Each depends on a counter alone, never on a thread.

They are in single precision and call no library, so that the compiler can work on several at once.
"""

from typing import Any

import numpy as np

from unskew.jit import kernel

FAR = 12.0
"""Beyond this many deviations, the normal's tail is too small for a float."""
MIXING = (17, 0xED5AD4BB), (11, 0xAC4C1B51), (15, 0x31848BAB), (14, 1)
"""The shifts and factors of Wellons's integer hash, triple32."""

_f = np.float32
_inlined = kernel(forceinline=True, error_model="numpy", fastmath={"contract"})


def _terms(*coefficients: float) -> tuple[np.float32, ...]:
    """Of a polynomial, highest power first."""
    return tuple(map(_f, coefficients))


# Wichura's (1988) rational approximations of the quantile, to seven digits.
_BODY = _terms(59.10937472, 159.29113202, 50.434271938, 3.3871327179)
_UNDER_BODY = _terms(67.1875636, 78.757757664, 17.895169469, 1)
_TAIL = _terms(0.17023821103, 1.3067284816, 2.75681539, 1.4234372777)
_UNDER_TAIL = _terms(0.12021132975, 0.7370016425, 1)
_END = _terms(0.017337203997, 0.42868294337, 3.081226386, 6.657905115)
_UNDER_END = _terms(0.012258202635, 0.24197894225, 1)
# A Chebyshev fit of erfc (Press et al., 1992), with a relative error near 1e-7 everywhere.
_ERFC = (
    *_terms(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *_terms(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)
_EXP = _terms(1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1, 1)
_ARTANH = _terms(2 / 7, 2 / 5, 2 / 3, 2)
_LN_2, _ROOT_HALF = _terms(np.log(2), np.sqrt(0.5))


@_inlined
def uniform(counter: Any) -> Any:
    """Kept off 0 and 1."""
    bits = np.uint32(counter)
    for shift, factor in MIXING:
        bits = np.uint32((bits ^ bits >> np.uint32(shift)) * np.uint32(factor))
    return (_f(np.int32(bits >> np.uint32(9))) + _f(0.5)) * _f(2.0**-23)


@_inlined
def depth_of(share: Any) -> Any:
    """The first step to its quantile."""
    return np.sqrt(-_log(max(min(share, _f(1) - share), _f(1e-36))))


@_inlined
def quantile(share: Any, depth: Any) -> Any:
    centred = share - _f(0.5)
    inner = _f(0.180625) - centred * centred
    near, far, inside = depth - _f(1.6), depth - _f(5), inner > 0
    above = _polynomial(_END, far) if far > 0 else _polynomial(_TAIL, near)
    under = _polynomial(_UNDER_END, far) if far > 0 else _polynomial(_UNDER_TAIL, near)
    above = centred * _polynomial(_BODY, inner) if inside else above if centred > 0 else -above
    return above / (_polynomial(_UNDER_BODY, inner) if inside else under)


@_inlined
def below(value: Any) -> Any:
    """The distribution function."""
    size = min(abs(value), _f(FAR + 0.5)) * _ROOT_HALF
    t = _f(1) / (_f(1) + _f(0.5) * size)
    tail = _f(0.5) * t * _exp(_polynomial(_ERFC, t) - size * size)
    return tail if value < 0 else _f(1) - tail


@_inlined
def _polynomial(terms: Any, x: Any) -> Any:
    total = terms[0]
    for term in terms[1:]:
        total = total * x + term
    return total


@_inlined
def _exp(x: Any) -> Any:
    twos = np.floor(x * (_f(1) / _LN_2) + _f(0.5))
    power = np.int32((np.int32(twos) + 127) << 23).view(np.float32)
    return power * _polynomial(_EXP, x - twos * _LN_2)


@_inlined
def _log(x: Any) -> Any:
    bits = _f(x).view(np.int32)
    twos = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # which leaves between √½ and √2
    rest = np.int32(bits - (twos << 23)).view(np.float32)
    ratio = (rest - _f(1)) / (rest + _f(1))
    return _f(twos) * _LN_2 + ratio * _polynomial(_ARTANH, ratio * ratio)
