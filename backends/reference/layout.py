"""Operators that rearrange, cut, join or extend tensors.

`prepare` gives these kernels a layer whose shapes and index operands are always known.
"""

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.registry import Kernel, kernel, plain_kernel
from armnn_cli.errors import InputError, UnsupportedError
from armnn_cli.network import Layer, Tensor, indexing
from armnn_cli.network.quantization.affine import store
from armnn_cli.network.quantization.fixed_point import round_half_away


@plain_kernel("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "DENSIFY")
def reshape(layer: Layer, values: np.ndarray, *_: np.ndarray) -> np.ndarray:
    return values.reshape(layer.output.shape)


@plain_kernel("TRANSPOSE")
def transpose(layer: Layer, values: np.ndarray, _: np.ndarray) -> np.ndarray:
    return values.transpose(indexing.permutation(layer))


@plain_kernel("REVERSE_V2")
def reverse(layer: Layer, values: np.ndarray, _: np.ndarray) -> np.ndarray:
    return np.flip(values, indexing.operand_axes(layer))


@plain_kernel("SLICE")
def plain_slice(layer: Layer, values: np.ndarray, starts: np.ndarray, _: np.ndarray) -> np.ndarray:
    corner = starts.ravel().tolist()
    part = values[box(corner, layer.output.shape)]
    if min(corner, default=0) < 0 or np.shape(part) != layer.output.shape:
        raise InputError(f"{layer.describe()}: a slice from {corner} does not fit in {list(values.shape)}")
    return part


def box(corner: list[int], shape: tuple[int, ...]) -> tuple[slice, ...]:
    """The subscript of a part of that shape."""
    return tuple(slice(start, start + size) for start, size in zip(corner, shape, strict=True))


@plain_kernel("STRIDED_SLICE")
def strided_slice(layer: Layer, values: np.ndarray, *_: np.ndarray) -> np.ndarray:
    ranges, shape = indexing.strided_slice(layer)
    # A range that runs down to position 0 stops at -1, which to a slice means the last position.
    subscript = [slice(axis.start, axis.stop if axis.stop >= 0 else None, axis.step) for axis in ranges]
    return values[(*subscript, ...)].reshape(shape)


@kernel("CONCATENATION")
def concatenation(layer: Layer, options: BackendOptions) -> Kernel:
    activation = layer.options.get("fused_activation_function", "NONE")
    if activation != "NONE":
        raise UnsupportedError(f"the fused activation {activation}")

    def run(*parts: np.ndarray) -> np.ndarray:
        pairs = zip(parts, layer.inputs, strict=True)
        alike = [np.atleast_1d(_on_scale_of(layer.output, part, tensor)) for part, tensor in pairs]
        return np.concatenate(alike, layer.options["axis"])

    return run


def _on_scale_of(output: Tensor, values: np.ndarray, source: Tensor) -> np.ndarray:
    same = (source.scale, source.zero_point) == (output.scale, output.zero_point)
    if same or output.dtype.kind not in "iu" or not (source.quantization and output.quantization):
        return values
    factor = np.float32(source.scale) * (1 / np.float32(output.scale))
    steps = round_half_away(values.astype(np.float32) * factor - source.zero_point * factor)
    return store(steps + output.zero_point, output)


@plain_kernel("PACK")
def pack(layer: Layer, *parts: np.ndarray) -> np.ndarray:
    return np.stack(parts, layer.options["axis"])


@plain_kernel("UNPACK")
def unpack(layer: Layer, values: np.ndarray) -> list[np.ndarray]:
    return list(np.moveaxis(values, layer.options["axis"], 0))


@plain_kernel("SPLIT", "SPLIT_V")
def split(layer: Layer, *operands: np.ndarray) -> list[np.ndarray]:
    axis, sizes = indexing.split_sizes(layer)
    return np.split(operands[1 if layer.op == "SPLIT" else 0], np.cumsum(sizes[:-1], dtype=int), axis)


@plain_kernel("PAD", "PADV2")
def pad(layer: Layer, values: np.ndarray, *operands: np.ndarray) -> np.ndarray:
    filler = operands[1].reshape(()) if layer.optional(2) else _zero(layer.output)
    return _padded(values, indexing.paddings(layer), filler)


def _zero(tensor: Tensor) -> np.ndarray:
    """The stored value that stands for a real zero."""
    return np.array(tensor.zero_point if tensor.dtype.kind in "iu" else 0).astype(tensor.dtype)


def _padded(values: np.ndarray, paddings: indexing.Margins, filler: np.ndarray) -> np.ndarray:
    shape = [size + sum(amounts) for size, amounts in zip(values.shape, paddings, strict=True)]
    result = np.full(shape, filler, values.dtype)
    result[box([before for before, _ in paddings], values.shape)] = values
    return result


@plain_kernel("MIRROR_PAD")
def mirror_pad(layer: Layer, values: np.ndarray, _: np.ndarray) -> np.ndarray:
    if not values.ndim:
        return values
    paddings = indexing.paddings(layer)
    return np.pad(values, paddings, "reflect" if layer.options["mode"] == "REFLECT" else "symmetric")


@plain_kernel("TILE")
def tile(layer: Layer, values: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    return np.tile(values, repeats.ravel().tolist())


@plain_kernel("BROADCAST_TO")
def broadcast_to(layer: Layer, values: np.ndarray, _: np.ndarray) -> np.ndarray:
    return np.broadcast_to(values, layer.output.shape)


@plain_kernel("DILATE")
def dilate(layer: Layer, values: np.ndarray, steps: np.ndarray, filler: np.ndarray) -> np.ndarray:
    result = np.full(layer.output.shape, filler.reshape(()), values.dtype)
    result[tuple(slice(None, None, step) for step in steps.ravel().tolist())] = values
    return result


@plain_kernel("SPACE_TO_DEPTH")
def space_to_depth(layer: Layer, values: np.ndarray) -> np.ndarray:
    batch, height, width, _ = layer.output.shape
    block = layer.options["block_size"]
    blocks = values.reshape(batch, height, block, width, block, values.shape[3])
    return blocks.swapaxes(2, 3).reshape(layer.output.shape)


@plain_kernel("DEPTH_TO_SPACE")
def depth_to_space(layer: Layer, values: np.ndarray) -> np.ndarray:
    block = layer.options["block_size"]
    blocks = values.reshape(*values.shape[:3], block, block, layer.output.shape[3])
    return blocks.swapaxes(2, 3).reshape(layer.output.shape)


@plain_kernel("SPACE_TO_BATCH_ND")
def space_to_batch(layer: Layer, values: np.ndarray, *_: np.ndarray) -> np.ndarray:
    blocks, paddings = indexing.blocks_and_margins(layer)
    padded = _padded(values, ((0, 0), *paddings, (0, 0)), _zero(layer.output))
    phases = [padded[_phase(offsets, blocks)] for offsets in np.ndindex(blocks)]
    return np.concatenate(phases)


@plain_kernel("BATCH_TO_SPACE_ND")
def batch_to_space(layer: Layer, values: np.ndarray, *_: np.ndarray) -> np.ndarray:
    blocks, crops = indexing.blocks_and_margins(layer)
    batch, channels = layer.output.shape[0], values.shape[-1]
    whole = np.empty((batch, *np.multiply(values.shape[1:-1], blocks), channels), values.dtype)
    for number, offsets in enumerate(np.ndindex(blocks)):
        whole[_phase(offsets, blocks)] = values[number * batch : (number + 1) * batch]
    return whole[box([0, *(before for before, _ in crops), 0], layer.output.shape)]


def _phase(offsets: tuple[int, ...], blocks: tuple[int, ...]) -> tuple[slice, ...]:
    """The subscript of the pixels that lie at those offsets within their blocks."""
    return (slice(None), *(slice(offset, None, block) for offset, block in zip(offsets, blocks, strict=True)))


@plain_kernel("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(layer: Layer, values: np.ndarray, _: np.ndarray) -> np.ndarray:
    for axis in (2, 1):
        positions = indexing.nearest_positions(layer, values.shape[axis], layer.output.shape[axis])
        values = values.take(positions, axis)
    return values
