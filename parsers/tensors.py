"""A subgraph's tensors."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from armnn_cli.errors import ArmnnError, ModelError, UnsupportedError
from armnn_cli.network import Quantization, Tensor, limits
from armnn_cli.parsers import schema
from armnn_cli.parsers.constants import read_values, tensor_type, type_name
from armnn_cli.parsers.source import buffer_bytes
from armnn_cli.parsers.sparsity import densify
from armnn_cli.parsers.tables import NOTHING, Table

Item = TypeVar("Item")

_MOST_BYTES_COPIED = 128
"""Axes, shapes and paddings are read at any time, by reports too, when the file may have changed."""


def pick(items: Sequence[Item], index: int, kind: str) -> Item:
    """The item that an index in the file refers to."""
    if not 0 <= index < len(items):
        raise ModelError(f"{kind} {index} does not exist; there are {len(items)}")
    return items[index]


class TensorReader:
    """Reads the tensors of one model, counting the memory that unpacked weights take."""

    def __init__(self, model: Table) -> None:
        self._buffers = model.tables("buffers", schema.layout("Buffer"))
        self._unpacked_bytes = 0
        self.buffer_sizes: dict[int, int] = {}
        """Of the buffers that tensors use, by their address."""

    def read(self, tables: list[Table]) -> list[Tensor]:
        tensors = []
        for index, table in enumerate(tables):
            name = table.string("name") or f"tensor_{index}"
            try:
                tensor = self._tensor(table, name)
                tensor.quantization = self._quantization(table, tensor, tables)
            except ArmnnError as error:
                raise error.within(f"tensor {index} ({name!r})") from None
            tensors.append(tensor)
        return tensors

    def _tensor(self, table: Table, name: str) -> Tensor:
        kind = type_name(table.scalar("type"))
        dtype, packed_bits = tensor_type(kind)
        if kind == "RESOURCE":
            return Tensor(name, dtype)
        stored = table.numbers("shape")
        # Old converters wrote -1 into the shape itself.
        shape = tuple(1 if size == -1 else size for size in stored)
        limits.check_tensor_size("it", shape, dtype.itemsize)
        tensor = Tensor(name, dtype, shape, packed_bits=packed_bits)
        signature = table.numbers("shape_signature") or stored
        if -1 in signature and len(signature) == len(shape):
            tensor.signature = tuple(
                -1 if free == -1 else size for free, size in zip(signature, shape, strict=True)
            )
        if kind != "VARIANT":
            tensor.data = self._values(table, tensor)
        return tensor

    def _values(self, table: Table, tensor: Tensor) -> np.ndarray | None:
        if table.scalar("external_buffer"):
            raise UnsupportedError("its values are in an external buffer, which is not supported")
        index = table.scalar("buffer")
        data = buffer_bytes(pick(self._buffers, index, "buffer")) if index else NOTHING
        sparsity = table.table("sparsity", schema.layout("SparsityParameters"))
        if not (data or sparsity):
            return None
        self.buffer_sizes[np.frombuffer(data, np.uint8).ctypes.data] = len(data)
        if tensor.dtype.hasobject:
            table.file.charge(len(data))
        tensor.sparse = sparsity is not None
        values = densify(data, tensor, sparsity) if sparsity else read_values(data, tensor, tensor.shape)
        if values.nbytes <= _MOST_BYTES_COPIED:
            values = values.copy()
        if tensor.packed_bits or values.flags.writeable:  # It is a copy, or CpuRef will make it one.
            if isinstance(values, np.ndarray):
                values.flags.writeable = False
            self._unpacked_bytes += values.nbytes
            limits.check_total_size("the unpacked weights", self._unpacked_bytes)
        return values

    def _quantization(self, table: Table, tensor: Tensor, tables: list[Table]) -> Quantization | None:
        parameters = table.table("quantization", schema.layout("QuantizationParameters"))
        if parameters is None:
            return None
        if (details := parameters.scalar("details_type")) and tensor.dtype.kind in "iu":
            kind = schema.enumeration("QuantizationDetails").get(details, f"quantization of kind {details}")
            if kind != "BlockwiseQuantization":
                raise UnsupportedError(f"it uses {kind}, which is not supported")
            return self._blockwise(parameters, tensor, tables)
        scales = parameters.array("scale", "f")
        if not _is_quantized(tensor, scales):
            return None
        zero_points = parameters.array("zero_point", "q")
        if zero_points.size <= 1 and zero_points.size != scales.size:
            zero_points = np.full(scales.size, zero_points.sum())
        # Converters give a depthwise convolution's bias the axis of its weights.
        axis = parameters.scalar("quantized_dimension") if scales.size > 1 and len(tensor.shape) > 1 else 0
        return Quantization(scales, zero_points, axis)

    def _blockwise(self, parameters: Table, tensor: Tensor, tables: list[Table]) -> Quantization:
        layout = schema.BLOCKWISE_QUANTIZATION
        details = parameters.table("details", layout) or Table.empty(layout)
        block_size = _block_size(details, tensor)

        def per_block(field: str) -> np.ndarray:
            values = self._tensor(pick(tables, details.scalar(field), "tensor"), field).data
            if values is None or values.size != tensor.size // block_size or values.dtype.kind in "Oc":
                raise ModelError(f"its {field} are not a constant with one number for each block")
            parameters.file.charge(values.size)
            return values.reshape(-1, tensor.shape[-1] // block_size)

        scales = per_block("scales")
        scales = scales if scales.dtype == np.float16 else scales.astype(np.float32)
        has_zero_points = details.scalar("zero_points") >= 0
        zero_points = (
            per_block("zero_points").astype(np.int64) if has_zero_points else np.broadcast_to(0, scales.shape)
        )
        return Quantization(scales, zero_points, block_size=block_size)


def _block_size(details: Table, tensor: Tensor) -> int:
    """How many values of a row share a scale."""
    *across_rows, size = details.numbers("block_shape") or (details.scalar("block_size"),)
    if any(extent != 1 for extent in across_rows):
        raise UnsupportedError("it is quantized in blocks that span several rows, which is not supported")
    if size < 1 or not tensor.size or not tensor.shape or tensor.shape[-1] % size:
        raise ModelError(f"blocks of {size} values do not fit {tensor.describe()}")
    return size


def _is_quantized(tensor: Tensor, scales: np.ndarray) -> bool:
    """Converters leave scales on floats, and give the scale 0 to plain integers and to all-zero weights."""
    if tensor.dtype.kind not in "iu" or not scales.size:
        return False
    return bool(scales[0] or scales.any()) or (tensor.data is not None and tensor.dtype.itemsize == 1)
