"""Fitting values to a tensor's type and shape, without changing what they mean."""

import logging
import operator
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Shape, Tensor
from armnn_cli.network.quantization import dequantize, quantize, type_bounds
from armnn_cli.tensor_io.spec import AskForOption, WholeNumbers, describe

log = logging.getLogger("armnn_cli")

_MANY_VALUES = 64


def is_quantized(tensor: Tensor) -> bool:
    return tensor.quantization is not None and tensor.dtype.kind in "iu"


def is_text(dtype: np.dtype) -> bool:
    return dtype.kind in "OSU"


def widened(array: np.ndarray) -> np.ndarray:
    """bfloat16 as float32, which NumPy's own functions and files understand; any other type as it is."""
    return array.astype(np.float32) if array.dtype.kind == "V" and array.dtype.name == "bfloat16" else array


def real_range(tensor: Tensor) -> tuple[float, float]:
    lowest, highest = type_bounds(tensor)
    return (lowest - tensor.zero_point) * tensor.scale, (highest - tensor.zero_point) * tensor.scale


def has_range(tensor: Tensor, ranges: Sequence[tuple[float, float]]) -> bool:
    """The quantized tensor's real values span one of these, give or take 5%."""
    lowest, highest = real_range(tensor)
    return any(max(abs(lowest - low), abs(highest - high)) <= 0.05 * (high - low) for low, high in ranges)


def real_values(array: np.ndarray, tensor: Tensor) -> np.ndarray:
    return dequantize(array, tensor) if is_quantized(tensor) else widened(array)


def fit(array: np.ndarray, tensor: Tensor, whole_numbers: WholeNumbers = None) -> np.ndarray:
    return fit_type(fit_shape(array, tensor), tensor, whole_numbers)


def fit_shape(array: np.ndarray, tensor: Tensor) -> np.ndarray:
    """Axes may be merged, split or added, but one that seems transposed is refused."""
    if array.shape == tensor.shape or tensor.dynamic or _signature_allows(tensor, array.shape):
        return array
    if array.size == tensor.size and regroups(array.shape, tensor.shape):
        return array.reshape(tensor.shape)
    if _signature_allows(tensor, (1, *array.shape)):
        return array[np.newaxis]
    came = f"shape [{','.join(map(str, array.shape))}] ({array.size:,} values)"
    holds_several = array.ndim > 0 and len(array) > 1 and array[0].size == tensor.size
    hint = f"; --split runs it as {len(array):,} samples" if holds_several else ""
    raise InputError(f"expected {describe(tensor)} ({tensor.size:,} values), got {came}{hint}")


def _signature_allows(tensor: Tensor, shape: Shape) -> bool:
    if tensor.signature is None or len(tensor.signature) != len(shape) or 0 in shape:
        return False
    return all(allowed in (-1, size) for allowed, size in zip(tensor.signature, shape, strict=True))


def regroups(first: Shape, second: Shape) -> bool:
    """One shape is the other with neighbouring axes merged."""
    borders, other_borders = ({1, *accumulate(shape, operator.mul)} for shape in (first, second))
    return borders <= other_borders or other_borders <= borders


def fit_type(array: np.ndarray, tensor: Tensor, whole_numbers: WholeNumbers = None) -> np.ndarray:
    array = widened(array)
    if is_text(tensor.dtype) and is_text(array.dtype):
        encoded = [item.encode() if isinstance(item, str) else item for item in array.ravel().tolist()]
        return np.array(encoded, object).reshape(array.shape)
    if array.dtype.kind not in ("biufc" if tensor.dtype.kind == "c" else "biuf") or is_text(tensor.dtype):
        came = "text" if is_text(array.dtype) else f"{array.dtype.name} values"
        raise InputError(f"expected {describe(tensor)}, got {came}")
    if is_quantized(tensor) and _are_real(array, tensor, whole_numbers):
        return quantize_checked(array, tensor)
    if array.dtype == tensor.dtype:
        return array
    return _to_integers(array, tensor) if tensor.dtype.kind in "biu" else _to_floats(array, tensor)


def _are_real(array: np.ndarray, tensor: Tensor, whole_numbers: WholeNumbers) -> bool:
    """Whether the values for a quantized tensor are real ones, or those that it stores."""
    if whole_numbers in ("real", "stored"):
        return whole_numbers == "real"
    if array.dtype.kind == "f":
        _refuse_another_scale(array, tensor)
        return True
    if whole_numbers or array.dtype.newbyteorder("=") == tensor.dtype:
        return False
    if np.array_equal(array, (array.astype(np.float64) - tensor.zero_point) * tensor.scale):
        return False  # They mean the same either way.
    lowest, highest = real_range(tensor)
    came = "whole numbers" if array.dtype == np.int64 else f"{array.dtype.name} values"
    raise AskForOption(
        f"are these {came} real values ({lowest:.4g}..{highest:.4g}), or what {describe(tensor)} stores? "
        "Pass -q for real values, or --raw-input for stored ones"
    )


class OneKindOfNumber:
    """Sheets, JavaScript and jq write 1.0 as 1. Once a text has had a float, its integers are floats too."""

    def __init__(self, tensors: Sequence[Tensor], whole_numbers: WholeNumbers) -> None:
        self._integers_are_stored = whole_numbers == "as written" and any(map(is_quantized, tensors))
        self._had_floats = self._had_integers = False

    def of(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "f":
            if self._had_integers and self._integers_are_stored:
                raise InputError(
                    "floats follow integers that were taken as raw values; pass -q if all are real values"
                )
            self._had_floats = True
        elif values.dtype.kind in "iu":
            if self._had_floats:
                return values.astype(np.float64)
            self._had_integers = True
        return values


def quantize_checked(array: np.ndarray, tensor: Tensor) -> np.ndarray:
    if not np.isfinite(array).all():
        raise InputError(f"expected finite values for {describe(tensor)}, got NaN or infinity")
    if _saturates(array, tensor):
        lowest, highest = real_range(tensor)
        log.warning(f"values outside {lowest:.4g}..{highest:.4g} are clipped to fit {describe(tensor)}")
    return quantize(array, tensor)


def _saturates(array: np.ndarray, tensor: Tensor) -> bool:
    lowest, highest = real_range(tensor)
    return bool(array.size) and (array.min() < lowest - tensor.scale or array.max() > highest + tensor.scale)


def _refuse_another_scale(array: np.ndarray, tensor: Tensor) -> None:
    """Clipping would hide that the floats are stored values, or pixels that were not normalized."""
    if not _saturates(array, tensor):
        return
    lowest, highest = real_range(tensor)
    expected = f"expected real values in {lowest:.4g}..{highest:.4g} for {describe(tensor)}"
    came = f"{array.min():g}..{array.max():g}"
    if np.array_equal(array, np.clip(np.rint(array), *type_bounds(tensor))):
        raise AskForOption(
            f"{expected}, got whole numbers in {came} written as floats; "
            "pass --raw-input if they are stored values, or -q to quantize and clip them"
        )
    if tensor.size >= _MANY_VALUES and np.mean((array < lowest) | (array > highest)) > 0.5:
        raise AskForOption(
            f"{expected}, but most of these, in {came}, lie outside; scale them, or pass -q to clip"
        )


def _to_integers(array: np.ndarray, tensor: Tensor) -> np.ndarray:
    if array.dtype.kind == "f" and (fractions := array[array != np.rint(array)]).size:
        raise InputError(f"expected whole numbers for {describe(tensor)}, got {fractions[0]!s}")
    lowest, highest = (0, 1) if tensor.dtype.kind == "b" else type_bounds(tensor)
    for extreme in (array.min().item(), array.max().item()) if array.size else ():
        if not lowest <= extreme <= highest:
            hint = "; -q takes whole numbers as real values" if is_quantized(tensor) else ""
            expected = f"values in {lowest}..{highest} for {describe(tensor)}"
            raise InputError(f"expected {expected}, got {extreme}{hint}")
    return array.astype(tensor.dtype)


@np.errstate(over="ignore")
def _to_floats(array: np.ndarray, tensor: Tensor) -> np.ndarray:
    narrowed = array.astype(tensor.dtype)
    if (overflowed := array[np.isinf(narrowed) & np.isfinite(array)]).size:
        raise InputError(f"expected values within the range of {describe(tensor)}, got {overflowed[0]!s}")
    return narrowed


def plain(array: np.ndarray) -> Any:
    """Nested lists that are valid JSON. It has no NaN or infinity, so those are spelled as strings."""
    array = widened(array)
    if array.dtype.kind == "c":
        return plain(np.stack([array.real, array.imag], axis=-1))
    if is_text(array.dtype):
        return decoded(array).tolist()
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return array.tolist()
    spelled = array.astype(object)
    for name, where in (("NaN", np.isnan), ("Infinity", np.isposinf), ("-Infinity", np.isneginf)):
        spelled[where(array)] = name
    return spelled.tolist()


def decoded(strings: np.ndarray) -> np.ndarray:
    """A tensor of byte strings as one of text."""
    items = strings.ravel().tolist()
    texts = [item.decode(errors="backslashreplace") if isinstance(item, bytes) else item for item in items]
    return np.array(texts, str).reshape(strings.shape)
