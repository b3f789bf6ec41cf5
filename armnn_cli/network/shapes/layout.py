"""Operators that rearrange, cut, join or extend tensors."""

import math

from armnn_cli.network import indexing
from armnn_cli.network.graph import Layer
from armnn_cli.network.operands import (
    integers,
    positive_option,
    require,
    require_integers,
    require_rank,
    require_shape,
    require_size,
    resolve_axis,
    sizes,
)
from armnn_cli.network.shapes.elementwise import all_alike, broadcast
from armnn_cli.network.shapes.registry import ANY_NUMBER, rule
from armnn_cli.network.tensor import Shape


@rule("RESHAPE", inputs=2)
def reshape(layer: Layer) -> Shape:
    source = layer.inputs[0]
    requested = integers(layer, 1)
    shape = list(requested)
    if shape.count(-1) == 1:
        # As in TensorFlow, an empty tensor's free size follows from the sizes that are not 0.
        ignored = (-1,) if 0 not in shape else (-1, 0)
        known = math.prod(size for size in shape if size not in ignored)
        shape[shape.index(-1)] = math.prod(size for size in source.shape if size not in ignored) // known
    fits = min(shape, default=0) >= 0 and math.prod(shape) == source.size
    require(layer, source, fits, f"cannot take the shape {list(requested)}")
    return tuple(shape)


@rule("SQUEEZE")
def squeeze(layer: Layer) -> Shape:
    source = layer.inputs[0]
    named = {resolve_axis(layer, source, int(axis)) for axis in layer.options["squeeze_dims"]}
    for axis in named:
        require(layer, source, source.shape[axis] == 1, f"cannot lose axis {axis}, whose size is not 1")
    if not named:
        return tuple(size for size in source.shape if size != 1)
    return tuple(size for axis, size in enumerate(source.shape) if axis not in named)


@rule("EXPAND_DIMS", inputs=2)
def expand_dims(layer: Layer) -> Shape:
    return inserted(layer.inputs[0].shape, indexing.operand_axis(layer, added=1), 1)


@rule("TRANSPOSE", inputs=2)
def transpose(layer: Layer) -> Shape:
    return tuple(layer.inputs[0].shape[axis] for axis in indexing.permutation(layer))


@rule("REVERSE_V2", inputs=2)
def reverse(layer: Layer) -> Shape:
    indexing.operand_axes(layer)
    return layer.inputs[0].shape


@rule("SLICE", inputs=3)
def plain_slice(layer: Layer) -> Shape:
    """A start that is known only at run time leaves the shape static, unless a size is "the rest"."""
    source, start, _ = layer.inputs
    rank = len(source.shape)
    shape = integers(layer, 2, rank)
    if start.data is not None or -1 in shape:
        return tuple(map(len, indexing.slice_ranges(layer)))
    require_integers(layer, start)
    require_size(layer, start, rank)
    fits = all(0 <= size <= length for size, length in zip(shape, source.shape, strict=True))
    require(layer, source, fits, f"has no part of the shape {list(shape)}")
    return shape


@rule("STRIDED_SLICE", inputs=4)
def strided_slice(layer: Layer) -> Shape:
    return indexing.strided_slice(layer)[1]


@rule("CONCATENATION", optional=ANY_NUMBER)
def concatenation(layer: Layer) -> Shape:
    first = layer.inputs[0].shape
    if not first and layer.options["axis"] == 0:
        return (len(layer.inputs), *all_alike(layer))
    axis = indexing.option_axis(layer)
    for tensor in layer.inputs:
        require_shape(layer, tensor, resized(first, axis, require_rank(layer, tensor, len(first))[axis]))
    return resized(first, axis, sum(tensor.shape[axis] for tensor in layer.inputs))


@rule("PACK", optional=ANY_NUMBER)
def pack(layer: Layer) -> Shape:
    return inserted(all_alike(layer), indexing.option_axis(layer, added=1), len(layer.inputs))


@rule("UNPACK")
def unpack(layer: Layer) -> list[Shape]:
    axis = indexing.option_axis(layer)
    source, count = layer.inputs[0], len(layer.outputs)
    require(layer, source, source.shape[axis] == count, f"does not unpack into {count} along axis {axis}")
    return [source.shape[:axis] + source.shape[axis + 1 :]] * count


@rule("SPLIT", inputs=2)
@rule("SPLIT_V", inputs=3)
def split(layer: Layer) -> list[Shape]:
    axis, parts = indexing.split_sizes(layer)
    source = layer.inputs[1 if layer.op == "SPLIT" else 0]
    return [resized(source.shape, axis, size) for size in parts]


@rule("PAD", "PADV2", inputs=2, optional=1)
def pad(layer: Layer) -> Shape:
    require_size(layer, layer.optional(2), 1)
    return _padded(layer.inputs[0].shape, indexing.paddings(layer))


@rule("MIRROR_PAD", inputs=2)
def mirror_pad(layer: Layer) -> Shape:
    source = layer.inputs[0]
    paddings = indexing.paddings(layer)
    skipped_edge = layer.options["mode"] == "REFLECT"
    for size, amounts in zip(source.shape, paddings, strict=True):
        fits = max(amounts) <= max(size - skipped_edge, 0)
        require(layer, source, fits, f"is too small to mirror {max(amounts)} values")
    return _padded(source.shape, paddings)


@rule("TILE", inputs=2)
def tile(layer: Layer) -> Shape:
    shape = layer.inputs[0].shape
    return tuple(size * times for size, times in zip(shape, sizes(layer, 1, len(shape)), strict=True))


@rule("BROADCAST_TO", inputs=2)
def broadcast_to(layer: Layer) -> Shape:
    source, shape = layer.inputs[0], sizes(layer, 1)
    fits = broadcast(layer, source, source.shape, shape) == shape
    require(layer, source, fits, f"does not broadcast to {list(shape)}")
    return shape


@rule("DILATE", inputs=3)
def dilate(layer: Layer) -> Shape:
    shape = layer.inputs[0].shape
    require_size(layer, layer.inputs[2], 1)
    steps = integers(layer, 1, len(shape))
    require(layer, layer.inputs[1], min(steps, default=1) > 0, "must hold positive dilations")
    return tuple(max((size - 1) * step + 1, 0) for size, step in zip(shape, steps, strict=True))


@rule("SPACE_TO_DEPTH")
def space_to_depth(layer: Layer) -> Shape:
    batch, height, width, channels = require_rank(layer, layer.inputs[0], 4)
    block = positive_option(layer, "block_size")
    fits = height % block == 0 and width % block == 0
    require(layer, layer.inputs[0], fits, f"does not divide into blocks of {block}")
    return (batch, height // block, width // block, channels * block**2)


@rule("DEPTH_TO_SPACE")
def depth_to_space(layer: Layer) -> Shape:
    batch, height, width, channels = require_rank(layer, layer.inputs[0], 4)
    block = positive_option(layer, "block_size")
    require(layer, layer.inputs[0], channels % block**2 == 0, f"does not divide into blocks of {block}")
    return (batch, height * block, width * block, channels // block**2)


@rule("SPACE_TO_BATCH_ND", inputs=3)
def space_to_batch(layer: Layer) -> Shape:
    blocks, paddings = indexing.blocks_and_margins(layer)
    source = layer.inputs[0]
    padded = list(zip(_padded(source.shape[1:-1], paddings), blocks, strict=True))
    fits = all(size % block == 0 for size, block in padded)
    require(layer, source, fits, f"does not divide into blocks of {list(blocks)} when padded")
    return (source.shape[0] * math.prod(blocks), *(size // block for size, block in padded), source.shape[-1])


@rule("BATCH_TO_SPACE_ND", inputs=3)
def batch_to_space(layer: Layer) -> Shape:
    blocks, crops = indexing.blocks_and_margins(layer)
    source = layer.inputs[0]
    batch, left_over = divmod(source.shape[0], math.prod(blocks))
    require(layer, source, left_over == 0, f"does not divide into blocks of {list(blocks)}")
    axes = zip(source.shape[1:-1], blocks, crops, strict=True)
    cropped = [size * block - sum(amounts) for size, block, amounts in axes]
    require(layer, layer.inputs[2], min(cropped) >= 0, "crops more than there is")
    return (batch, *cropped, source.shape[-1])


def inserted(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis:])


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _padded(shape: Shape, paddings: indexing.Margins) -> Shape:
    return tuple(size + sum(amounts) for size, amounts in zip(shape, paddings, strict=True))
