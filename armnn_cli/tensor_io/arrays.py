"""NumPy's files and raw frames."""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import IO, TypeVar

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Shape
from armnn_cli.tensor_io.spec import Arrays, AskForOption, SampleSpec
from armnn_cli.tensor_io.values import fit, is_text
from armnn_cli.text import counted

Value = TypeVar("Value")

_NPY_MAGIC = b"\x93NUMPY"
_LONGEST_HEADER = 10_000
_PIECE_BYTES = 1 << 26


def read_raw(stream: io.BufferedReader, spec: SampleSpec) -> Iterator[Arrays]:
    """Each sample is the inputs' bytes, as the model stores them."""
    if any(is_text(tensor.dtype) for tensor in spec.tensors):
        raise InputError(f"raw bytes cannot hold {spec.describe()}; use JSON or .npy")
    spec.require_sizes()
    for frame in frames(stream, sum(tensor.nbytes for tensor in spec.tensors), spec.describe()):
        arrays, offset = [], 0
        for tensor in spec.tensors:
            array = np.ndarray(tensor.shape, tensor.dtype, frame, offset)
            arrays.append(array if array.flags.aligned else array.copy())
            offset += array.nbytes
        yield arrays


def frames(stream: io.BufferedReader, size: int, content: str) -> Iterator[bytes]:
    total = 0
    while frame := stream.read(size):
        total += len(frame)
        if len(frame) < size:
            leftover = f", which leaves {len(frame):,} over" if total > size else ""
            raise InputError(f"expected {size:,} bytes for {content}, got {total:,}{leftover}")
        yield frame


def read_npy(stream: io.BufferedReader, spec: SampleSpec) -> Iterator[Arrays]:
    """Arrays one after another, which the inputs take in turn."""
    arrays: Arrays = []
    while (array := _next_array(stream)) is not None:
        arrays.append(array)
        if len(arrays) == len(spec.tensors):
            yield from samples_of(arrays, spec)
            arrays = []
    if arrays:
        raise InputError(
            f"expected an array for each of {spec.describe()}, got {len(arrays)}; "
            "-d a,b gives one file to each input"
        )


def read_npz(stream: io.BufferedReader, spec: SampleSpec) -> Iterator[Arrays]:
    try:
        with zipfile.ZipFile(stream if stream.seekable() else io.BytesIO(stream.read())) as archive:
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            arrays = [_member(archive, name) for name in by_name(members, spec)]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot read it as .npz: {error}") from error
    yield from samples_of(arrays, spec)


def _member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        array = _next_array(member)
    if array is None:
        raise InputError(f"its member {name} is empty")
    return array


def by_name(values: Mapping[str, Value], spec: SampleSpec) -> list[Value]:
    """The value for each tensor. Names do not matter where there is one of each, or `np.savez` chose them."""
    if len(values) == len(spec.tensors) == 1:
        return list(values.values())
    if list(values) == [f"arr_{position}" for position in range(len(spec.tensors))]:
        return list(values.values())
    chosen = []
    for tensor in spec.tensors:
        names = spec.names(tensor)
        name = next((name for name in names if name in values), None)
        if name is None:
            expected = " or ".join(f"'{name}'" for name in names)
            came = ", ".join(f"'{name}'" for name in list(values)[:8]) or "none"
            raise InputError(f"expected an entry named {expected}, got {came}")
        chosen.append(values[name])
    return chosen


def samples_of(arrays: Sequence[np.ndarray], spec: SampleSpec) -> Iterator[Arrays]:
    """One sample; or with `split`, one for each index of the first axis."""
    rows = [arrays]
    if spec.split:
        lengths = {array.shape[:1] for array in arrays}
        if len(lengths) > 1 or () in lengths:
            shapes = ", ".join(str(list(array.shape)) for array in arrays)
            raise InputError(f"--split needs a first axis of one length, got the shapes {shapes}")
        if any(array.ndim == 1 for array in arrays):
            spec.require_sizes()
        if spec.asks_about_state and len(arrays[0]) > 1:
            raise AskForOption(
                "the model keeps state: pass --reset-state if the array's samples are independent, "
                "or --keep-state if they follow each other in time"
            )
        rows = [[array[row, ...] for array in arrays] for row in range(len(arrays[0]))]
    for row in rows:
        yield [
            fit(array, tensor, spec.whole_numbers) for array, tensor in zip(row, spec.tensors, strict=True)
        ]


def _next_array(stream: IO[bytes]) -> np.ndarray | None:
    """NumPy's reader needs a file that can seek, and takes longer over a header than a small model runs."""
    start = stream.read(len(_NPY_MAGIC) + 2)
    if not start:
        return None
    if start[:-2] != _NPY_MAGIC:
        raise InputError(f"expected a .npy array, got data that starts with {start!r}")
    length = _read_exactly(stream, 2 if start[-2] == 1 else 4)
    header = _read_exactly(stream, min(int.from_bytes(length, "little"), _LONGEST_HEADER))
    shape, dtype, is_fortran = _parse_header(header)
    content = _read_exactly(stream, math.prod(shape) * dtype.itemsize)
    return np.ndarray(shape, dtype, content, order="F" if is_fortran else "C")


@lru_cache(maxsize=64)
def _parse_header(header: bytes) -> tuple[Shape, np.dtype, bool]:
    try:
        with_length = io.BytesIO(len(header).to_bytes(4, "little") + header)
        shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(with_length)
        np.broadcast_to(np.empty((), dtype), shape)  # Raises for a shape that no array can have.
    except (ValueError, TypeError, SyntaxError, OverflowError, tokenize.TokenError) as error:
        raise InputError("the .npy header is damaged") from error
    if dtype.hasobject:
        raise InputError("the array holds Python objects, and loading those could run code")
    if dtype.str == "|V2" and dtype.names is None:
        import ml_dtypes  # Slow to import.

        dtype = np.dtype(ml_dtypes.bfloat16)  # NumPy saves it as two nameless bytes.
    return shape, dtype, is_fortran


def _read_exactly(stream: IO[bytes], size: int) -> bytes:
    """In pieces, so that a header's false claim costs no memory."""
    pieces, missing = [], size
    while missing and (piece := stream.read(min(missing, _PIECE_BYTES))):
        pieces.append(piece)
        missing -= len(piece)
    if missing:
        raise InputError(f"the .npy array is cut short by {counted(missing, 'byte')}")
    return b"".join(pieces)
