"""The rounding rules of `network.quantization` as expressions, in as few operations as stay exact.

They run once for every output of an integer convolution, so the host works out whatever it can.
"""

import numpy as np

from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.expr import INT_MAX, Expr, apply, cast, clamp, const, select
from armnn_cli.backends.opencl.lowering.builder import looked_up
from armnn_cli.network.quantization import Requantization, Rescale

NO_CHANNEL = const(0)
_LARGE = 2**30
"""Far outside any short type, and still safe to add a zero point to."""


def requantized(value: Expr, rule: Requantization, abilities: Abilities, channel: Expr = NO_CHANNEL) -> Expr:
    """The stored value for a sum. `channel` picks the factor, if there is one for each."""
    # Where all that is negative is clamped away, it does not matter which way its ties go.
    signed = rule.lowest < rule.zero_point
    if abilities.rounds_down and _suits_floats(value, rule, offset=0):
        steps = _twice_in_floats(cast(value, "int"), rule, channel, signed)
    elif rule.rescale.rule == "twice":
        steps = _twice(cast(value, "int"), rule.rescale, channel, rule.zero_point, signed, abilities)
    elif rule.rescale.rule == "wide":
        steps = _wide(value, rule.rescale, channel) + rule.zero_point
    elif (rule.rescale.factor == 1).all():
        steps = cast(value, "int") + rule.zero_point
    else:
        doubled = _doubled_in_float64 if abilities.has_doubles else _doubled_in_integers
        halves = doubled(value, rule.rescale.factor, channel)
        steps = shifted_right(halves, 1, offset=rule.zero_point, signed=signed)
    return clamp(steps, rule.lowest, rule.highest)


def rescaled(value: Expr, rescale: Rescale, channel: Expr = NO_CHANNEL) -> Expr:
    """For the rules `twice` and `wide`."""
    if rescale.rule == "wide":
        return _wide(value, rescale, channel)
    return _twice(cast(value, "int"), rescale, channel, offset=0, signed=True, abilities=Abilities())


def shifted_right(
    value: Expr, places: np.ndarray | int, channel: Expr = NO_CHANNEL, offset: int = 0, signed: bool = True
) -> Expr:
    """Division of an `int` by a power of two, with ties rounded away from zero, plus an offset."""
    places = np.asarray(places, np.int64)
    if not places.any():
        return value + offset
    if signed:
        value = _ties_away(value, places, channel)
    # One addition takes care of both the rounding and the offset. If it could overflow, it comes later.
    addend = (abs(offset) + 1) << int(places.max())
    last = places if max(-value.low, value.high) + addend <= INT_MAX else np.minimum(places, 1)
    if last is not places:
        value = value >> looked_up(places - last, channel)
    return (value + looked_up((offset << last) + ((1 << last) >> 1), channel)) >> looked_up(last, channel)


def _ties_away(value: Expr, places: np.ndarray, channel: Expr) -> Expr:
    """Lowers negative values by one, so that a shift which rounds ties up takes theirs down."""
    if value.low >= 0:
        return value
    sign = value >> 31
    return value + (sign if places.all() else sign & looked_up(np.where(places, -1, 0), channel))


def shifted_right_by(value: Expr, places: Expr) -> Expr:
    """As `shifted_right`, by a number of places from 1 to 32 that comes from data."""
    lowered = value + (value >> 31) if value.low < 0 else value
    return ((lowered >> (places - 1)) + 1) >> 1


def nearest_from_halves(halves: Expr, lowest: int, highest: int, offset: int) -> Expr:
    """Half of a float with ties away from zero, plus an offset, within bounds. NaN gives the lowest."""
    least, most = float(2 * (lowest - offset)), float(2 * (highest - offset))
    bounded = apply("min", select(halves > least, halves, least), most)
    return clamp(shifted_right(cast(bounded, "int"), 1, offset=offset), lowest, highest)


def _twice(
    value: Expr, rescale: Rescale, channel: Expr, offset: int, signed: bool, abilities: Abilities
) -> Expr:
    if rescale.shift.max() > 0:
        value = value << looked_up(np.maximum(rescale.shift, 0), channel)
    multiplier, places = (
        looked_up(rescale.multiplier, channel),
        np.maximum(-rescale.shift, 0).astype(np.int64),
    )
    product = _high_product(value, multiplier)
    if abilities.multiplies_high and places.any():
        lowered = _ties_away(product, places, channel) if signed else product
        return apply("scale_down", lowered, looked_up(-places, channel)) + offset
    room = _LARGE - 2 * max(-value.low, value.high)
    if product.op != "high_mul" or room <= 0 or (abs(offset) + 1) << int(places.max()) > _LARGE // 2:
        return shifted_right(product, places, channel, offset, signed)
    # With one more bit of the product, a single addition and shift do both roundings.
    halves = apply("mul_hi", value * 4, multiplier)
    addends = 2 * ((offset << places) + ((1 << places) >> 1)) + 1
    addend = looked_up(addends, channel)
    if signed and value.low < 0:
        addend = select(halves < 0, looked_up(addends - 2 * (places > 0), channel), addend)
    return (halves + addend) >> looked_up(places + 1, channel)


def _suits_floats(value: Expr, rule: Requantization, offset: int) -> bool:
    """Whether `_twice_in_floats` is exact, if its floats also carry that offset."""
    places, multiplier = -rule.rescale.shift, rule.rescale.multiplier
    if rule.rescale.rule != "twice" or places.min() < 0 or ((multiplier < 2**30) & (multiplier != 0)).any():
        return False
    can_overflow = max(-value.low, value.high) >= _LARGE and (multiplier[places == 0] != 0).any()
    reach = max(rule.highest - rule.zero_point, rule.zero_point - rule.lowest) + 2
    return not can_overflow and (abs(offset) + 1 + reach / 32) * 2.0 ** places.max() <= 2**18


def _twice_in_floats(value: Expr, rule: Requantization, channel: Expr, signed: bool) -> Expr:
    """Both roundings come to floor(value * factor + addend). It is exact wherever no clamp follows.

    The factor is cut into 6 bits and a rest that fits a float. Products with the first part are multiples of
    2^-(places + 6), and so are whole numbers. The sum with the rest is small enough for a float to hold every
    such multiple near it, so rounding it down never takes the total below a whole number.
    """
    places, multiplier = -rule.rescale.shift, rule.rescale.multiplier.astype(np.int64)
    offset = rule.zero_point if _suits_floats(value, rule, rule.zero_point) else 0
    coarse, tie = (multiplier + 2**24) >> 25 << 25, np.where(places, 0.5 ** (places + 1), 0)
    total, negative = (looked_up(offset + 0.5 + side, channel, np.float32) for side in (tie, -tie))
    if signed and value.low < 0:
        total = select(value < 0, negative, total)
    for part in (multiplier - coarse, coarse):
        factor = looked_up(part * 0.5 ** (places + 31), channel, np.float32)
        total = apply("floored_fma", cast(value, "float"), factor, total)
    return cast(apply("floor", total), "int") + (rule.zero_point - offset)


def _high_product(value: Expr, multiplier: Expr) -> Expr:
    """A multiplier with many trailing zeros, such as that of a factor of 1/2, needs no wide product."""
    if multiplier.op == "const" and multiplier.value > 0:
        zeros = (multiplier.value & -multiplier.value).bit_length() - 1
        short, places = multiplier.value >> zeros, 31 - zeros
        if max(-value.low, value.high) * short + (1 << places) <= INT_MAX:
            return (value * short + (1 << (places - 1))) >> places
    return apply("high_mul", value, multiplier)


def _wide(value: Expr, rescale: Rescale, channel: Expr) -> Expr:
    product = cast(value, "long") * cast(looked_up(rescale.multiplier, channel), "long")
    half = looked_up(np.int64(1) << (14 - rescale.shift), channel, np.int64)
    return cast((product + half) >> looked_up(15 - rescale.shift, channel, np.int64), "int")


def _doubled_in_float64(value: Expr, factor: np.ndarray, channel: Expr) -> Expr:
    """Twice the float64 product, cut towards zero: its last bit says whether to round away."""
    product = cast(value, "double") * looked_up(2 * factor, channel, np.float64)
    fits = value.type == "int" and max(-value.low, value.high) * 2 * factor.max() < _LARGE
    return clamp(cast(product if fits else clamp(product, -_LARGE, _LARGE), "int"), -_LARGE, _LARGE)


def _doubled_in_integers(value: Expr, factor: np.ndarray, channel: Expr) -> Expr:
    """The same for a device without float64: the exact product in two words, rounded to 53 bits."""
    fraction, exponent = np.frexp(2 * factor)
    mantissa = (fraction * 2**53).astype(np.int64)
    wide = cast(value, "long")
    magnitude = select(value < 0, -wide, wide)
    lower = (magnitude & 0xFFFFFFFF) * looked_up(mantissa & 0x7FFFFFFF, channel, np.int64)
    carried = (magnitude >> 32) * looked_up(mantissa & 0x7FFFFFFF, channel, np.int64)
    upper = magnitude * looked_up(mantissa >> 31, channel, np.int64) + (carried << 1) + (lower >> 31)
    # The product is upper * 2**31 + rest. Float64 rounds up whatever is within half its last place.
    length = 64 + 31 - apply("clz", upper)
    half_place = select(length > 53, const(1, "long") << clamp(length - 54, 0, 62), 0)
    upper = upper + (((lower & 0x7FFFFFFF) + half_place) >> 31)
    places = looked_up(np.clip(22 - exponent, 0, 63), channel, np.int64)
    halves = clamp(cast(apply("min", upper >> places, _LARGE), "int"), 0, _LARGE)
    return select(value < 0, -halves, halves)
