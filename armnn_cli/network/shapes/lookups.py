"""Operators that read or write at positions which come from data, or that find such positions."""

import numpy as np

from armnn_cli.network.graph import Layer
from armnn_cli.network.indexing import gather_axes
from armnn_cli.network.operands import (
    constant,
    require,
    require_integers,
    require_min_rank,
    require_rank,
    require_shape,
    require_size,
    resolve_axis,
    sizes,
)
from armnn_cli.network.shapes.registry import rule
from armnn_cli.network.tensor import Shape


@rule("GATHER", inputs=2)
def gather(layer: Layer) -> Shape:
    table, indices = layer.inputs
    require_integers(layer, indices)
    axis, shared = gather_axes(layer)
    return table.shape[:axis] + indices.shape[shared:] + table.shape[axis + 1 :]


@rule("GATHER_ND", inputs=2)
def gather_nd(layer: Layer) -> Shape:
    return _addressed(layer, 1, require_min_rank(layer, layer.inputs[0], 1))


@rule("SCATTER_ND", inputs=3)
def scatter_nd(layer: Layer) -> Shape:
    shape = sizes(layer, 2)
    require_shape(layer, layer.inputs[1], _addressed(layer, 0, shape))
    return shape


def _addressed(layer: Layer, position: int, shape: Shape) -> Shape:
    """The shape of the parts of `shape` that the coordinates in an input point to."""
    indices = layer.inputs[position]
    require_integers(layer, indices)
    depth = require_min_rank(layer, indices, 1)[-1]
    require(layer, indices, depth <= len(shape), f"holds coordinates too long for the shape {list(shape)}")
    return indices.shape[:-1] + shape[depth:]


@rule("EMBEDDING_LOOKUP", inputs=2)
def embedding_lookup(layer: Layer) -> Shape:
    indices, table = layer.inputs
    require_integers(layer, indices)
    return require_rank(layer, indices, 1) + require_min_rank(layer, table, 2)[1:]


@rule("HASHTABLE_LOOKUP", inputs=3)
def hashtable_lookup(layer: Layer) -> list[Shape]:
    wanted, keys, values = layer.inputs
    count = require_rank(layer, wanted, 1)
    require_shape(layer, keys, require_min_rank(layer, values, 1)[:1])
    return [count + values.shape[1:], count]


@rule("SPARSE_TO_DENSE", inputs=4)
def sparse_to_dense(layer: Layer) -> Shape:
    indices, _, values, default = layer.inputs
    require_integers(layer, indices)
    require_size(layer, default, 1)
    count, depth = (*require_rank(layer, indices, 0, 2), 1, 1)[:2]
    if values.shape:
        require_shape(layer, values, (count,))
    return sizes(layer, 1, depth)


@rule("DYNAMIC_UPDATE_SLICE", inputs=3)
def dynamic_update_slice(layer: Layer) -> Shape:
    target, update, start = layer.inputs
    rank = len(target.shape)
    require_integers(layer, start)
    require_size(layer, start, rank)
    pairs = zip(require_rank(layer, update, rank), target.shape, strict=True)
    require(
        layer, update, all(part <= whole for part, whole in pairs), f"does not fit in {target.describe()}"
    )
    return target.shape


@rule("REVERSE_SEQUENCE", inputs=2)
def reverse_sequence(layer: Layer) -> Shape:
    source, lengths = layer.inputs
    steps, batch = (resolve_axis(layer, source, layer.options[name]) for name in ("seq_dim", "batch_dim"))
    require(layer, source, steps != batch, f"has axis {batch} as both its sequence and its batch")
    require_integers(layer, lengths)
    require_shape(layer, lengths, (source.shape[batch],))
    return source.shape


@rule("SEGMENT_SUM", inputs=2)
def segment_sum(layer: Layer) -> Shape:
    source, segments = layer.inputs
    require_integers(layer, segments)
    require_shape(layer, segments, require_min_rank(layer, source, 1)[:1])
    ids = sizes(layer, 1)
    require(layer, segments, list(ids) == sorted(ids), "must be in ascending order")
    return (max(ids, default=-1) + 1, *source.shape[1:])


@rule(*(f"UNSORTED_SEGMENT_{kind}" for kind in ("SUM", "PROD", "MAX", "MIN")), inputs=3)
def unsorted_segments(layer: Layer) -> Shape:
    source, segments, _ = layer.inputs
    require_integers(layer, segments)
    rank = len(segments.shape)
    require_shape(layer, segments, source.shape[:rank])
    return sizes(layer, 2, 1) + source.shape[rank:]


@rule("TOPK_V2", inputs=2)
def top_k(layer: Layer) -> list[Shape]:
    shape = require_min_rank(layer, layer.inputs[0], 1)
    (count,) = sizes(layer, 1, 1)
    require(layer, layer.inputs[0], count <= shape[-1], f"has no {count} values in a row")
    return [(*shape[:-1], count)] * 2


@rule("WHERE")
def where(layer: Layer) -> Shape:
    return (int(np.count_nonzero(constant(layer.inputs[0]))), len(layer.inputs[0].shape))


@rule("UNIQUE")
def unique(layer: Layer) -> list[Shape]:
    shape = require_rank(layer, layer.inputs[0], 1)
    return [np.unique(constant(layer.inputs[0])).shape, shape]
