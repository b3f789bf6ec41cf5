"""JSON: one document, or a sample on each line."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Tensor
from armnn_cli.tensor_io.arrays import by_name, samples_of
from armnn_cli.tensor_io.spec import Arrays, SampleSpec, describe
from armnn_cli.tensor_io.values import OneKindOfNumber, is_quantized, is_text

# What the samples of TensorFlow Serving, and our own results, are wrapped in.
_WRAPPERS = ("inputs", "outputs")
_LONG_LIST = 500


def read_json(stream: io.BufferedReader, spec: SampleSpec) -> Iterator[Arrays]:
    kinds = {t: OneKindOfNumber([t], spec.whole_numbers) for t in spec.tensors if is_quantized(t)}
    for line, document in _documents(stream):
        try:
            is_list_of_records = isinstance(document, list) and document and isinstance(document[0], dict)
            for record in document if is_list_of_records else [document]:
                yield from samples_of(_arrays(record, spec, kinds), spec)
        except InputError as error:
            raise error.within(f"line {line}") from error


def _documents(stream: io.BufferedIOBase) -> Iterator[tuple[int, Any]]:
    """Each JSON document, with the number of its first line."""
    lines = io.TextIOWrapper(stream, "utf-8-sig", "replace")  # type: ignore[type-var]
    is_first = True
    try:
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            try:
                document = _parse(line, number)
            except InputError:
                if not is_first:
                    raise
                document = _parse(line + lines.read(), number)
            is_first = False
            yield number, document
    finally:
        if not stream.closed:
            lines.detach()


def _parse(text: str, first_line: int) -> Any:
    if (integers := _long_list_of_integers(text.strip())) is not None:
        return integers
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        problem = "this is binary data or UTF-16, not UTF-8" if "\0" in text else error.msg
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{place}: invalid JSON: {problem}") from error
    except (RecursionError, ValueError) as error:
        raise InputError(
            f"line {first_line}: the JSON is nested too deeply, or a number is too long"
        ) from error


def _long_list_of_integers(text: str) -> np.ndarray | None:
    """`[1, 2, ...]` or `[[1, 2, ...]]`, which NumPy reads without making a Python object of each number."""
    inner = text.lstrip("[")
    depth = len(text) - len(inner)
    if (
        len(inner) < _LONG_LIST
        or depth not in (1, 2)
        or not inner.endswith("]" * depth)
        or not text.isascii()
    ):
        return None
    try:
        return np.loadtxt(
            [inner[:-depth]], np.int64, delimiter=",", comments=None, ndmin=1 if depth == 1 else 2
        )
    except ValueError:
        return None


def _arrays(record: Any, spec: SampleSpec, kinds: dict[Tensor, OneKindOfNumber]) -> Arrays:
    arrays = {t: _array(value, t) for value, t in zip(_values(record, spec), spec.tensors, strict=True)}
    return [kinds[tensor].of(array) if tensor in kinds else array for tensor, array in arrays.items()]


def _values(document: Any, spec: SampleSpec) -> list[Any]:
    if isinstance(document, dict):
        names = {*spec.aliases, *(tensor.name for tensor in spec.tensors)}
        wrapper = next((key for key in _WRAPPERS if key in document and key not in names), None)
        return _values(document[wrapper], spec) if wrapper else by_name(document, spec)
    if len(spec.tensors) == 1:
        return [document]
    if not isinstance(document, list) or len(document) != len(spec.tensors):
        raise InputError(f"expected an object or a list with one entry for each of {spec.describe()}")
    return document


def _array(value: Any, tensor: Tensor) -> np.ndarray:
    try:
        array = np.array(value)
    except ValueError as error:
        raise InputError(f"expected lists of equal length for {describe(tensor)}") from error
    if array.dtype.kind == "U" and not is_text(tensor.dtype):
        array = _from_strings(array, tensor)
    if array.dtype.kind == "O":
        stray = next((item for item in array.flat if not isinstance(item, int | float)), "a huge number")
        raise InputError(f"expected numbers for {describe(tensor)}, got {json.dumps(stray)[:40]}")
    if tensor.dtype.kind == "c" and array.shape[-1:] == (2,) and array.size == 2 * tensor.size:
        return array[..., 0] + 1j * array[..., 1]
    return array


def _from_strings(array: np.ndarray, tensor: Tensor) -> np.ndarray:
    """Numbers in quotes, as NaN and infinity have to be."""
    with suppress(ValueError, OverflowError):
        return array.astype(np.int64)
    try:
        return array.astype(np.float64)
    except ValueError as error:
        raise InputError(f"expected numbers for {describe(tensor)}: {error}") from error
