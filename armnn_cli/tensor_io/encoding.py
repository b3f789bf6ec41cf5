"""An output as the bytes of each format."""

import io
import json
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Shape, Tensor
from armnn_cli.tensor_io.values import decoded, is_quantized, is_text, widened
from armnn_cli.text import printable

_SUMMARY_LIMIT, _SUMMARY_EDGE = 64, 5
_ARMNN_TYPES = {"bool": "Boolean", "int32": "Signed32", "int64": "Signed64", "bfloat16": "BFloat16"}
_ARMNN_QUANTIZED_TYPES = {"uint8": "QAsymmU8", "int8": "QAsymmS8", "int16": "QSymmS16"}


def _words(array: np.ndarray) -> list[str]:
    """Floats get the fewest digits that read back as the same value."""
    values = widened(array).ravel()
    if is_text(values.dtype):
        return [json.dumps(text) for text in decoded(values).tolist()]
    if values.dtype.kind in "fc":
        return values.astype(str).tolist()
    return list(map(str, (values.view(np.uint8) if values.dtype.kind == "b" else values).tolist()))


def text_line(tensor: Tensor, array: np.ndarray, summarise: bool = False) -> str:
    name = printable(tensor.name)
    if not summarise or array.size <= _SUMMARY_LIMIT:
        return f"{name}: {' '.join(_words(array))}"
    values = widened(array).ravel()
    shown = [*_words(values[:_SUMMARY_EDGE]), "...", *_words(values[-_SUMMARY_EDGE:])]
    about = Tensor("", array.dtype, array.shape).describe()
    if values.dtype.kind in "iuf":
        about += f", min {values.min()!s}, max {values.max()!s} at {values.argmax()}"
    return f"{name}: {' '.join(shown)} ({about})"


def armnn_type(tensor: Tensor) -> str:
    """Arm NN's name for the tensor's type."""
    names = _ARMNN_QUANTIZED_TYPES if is_quantized(tensor) else _ARMNN_TYPES
    return (names | _ARMNN_TYPES).get(tensor.dtype.name, tensor.dtype.name.capitalize())


def saved_text_line(tensor: Tensor, array: np.ndarray) -> str:
    """What ExecuteNetwork's `-w` writes, but with every digit."""
    type_name = armnn_type(replace(tensor, dtype=array.dtype))
    return f"{printable(tensor.name)}, {type_name} : {' '.join(_words(array))}"


def csv_row(arrays: list[np.ndarray]) -> str:
    if any(is_text(array.dtype) for array in arrays):
        raise InputError("CSV is for numbers, and an output holds text; use JSON")
    return ",".join(word for array in arrays for word in _words(array))


def json_line(record: dict[str, Any]) -> str:
    return json.dumps(record, allow_nan=False)


def raw_bytes(array: np.ndarray) -> bytes:
    if is_text(array.dtype):
        raise InputError("raw bytes are for numbers, and an output holds text; use JSON")
    return array.tobytes()


def storable(array: np.ndarray) -> np.ndarray:
    """In a type that a .npy file holds without pickling."""
    return decoded(array) if is_text(array.dtype) else widened(array)


@lru_cache(maxsize=64)
def npy_header(shape: Shape, dtype: np.dtype) -> bytes:
    header = io.BytesIO()
    fields = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


def npy_bytes(array: np.ndarray) -> bytes:
    array = storable(array)
    return npy_header(array.shape, array.dtype) + array.tobytes()
