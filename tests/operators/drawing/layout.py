"""Recipes for the operators that rearrange, cut, join or extend tensors."""

import math

import numpy as np

from tests.model_builder import tensor
from tests.operators.drawing.recipes import (
    EVERY_TYPE,
    INTEGERS,
    NUMBERS,
    WITH_AXES,
    Call,
    indices,
    like,
    recipe,
)


@recipe("RESHAPE", copies=True)
def reshape(draw, op, x):
    left, shape = math.prod(x.shape), []
    for _ in range(draw.number(0, 3)):
        shape.append(draw.choice(*(size for size in range(1, 33) if left % size == 0)))
        left //= shape[-1]
    shape.insert(draw.number(0, len(shape)), draw.choice(left, -1))
    return Call([x, shape]) if draw.flag() else Call([x], new_shape=shape)


@recipe("SQUEEZE", copies=True)
def squeeze(draw, op, x):
    ones = [axis - len(x.shape) * draw.flag() for axis, size in enumerate(x.shape) if size == 1]
    return Call([x], squeeze_dims=[axis for axis in ones if draw.flag()])


@recipe("EXPAND_DIMS", copies=True)
def expand_dims(draw, op, x):
    return Call([x, draw.axis(len(x.shape) + 1)])


@recipe("TRANSPOSE", ranks=WITH_AXES, copies=True)
def transpose(draw, op, x):
    return Call([x, indices(draw.rng.permutation(len(x.shape)))])


@recipe("REVERSE_V2", ranks=WITH_AXES, copies=True)
def reverse(draw, op, x):
    return Call([x, draw.axes(len(x.shape))])


@recipe("SLICE", ranks=WITH_AXES, copies=True)
def plain_slice(draw, op, x):
    dtype = draw.choice(*INTEGERS)
    starts = [draw.choice(0, draw.number(0, size - 1)) for size in x.shape]
    sizes = [draw.number(1, size - start) for size, start in zip(x.shape, starts, strict=True)]
    if draw.flag():
        start = draw.operand(tensor(dtype=dtype), [len(starts)], np.array(starts, dtype))
        return Call([x, start, np.array(sizes, dtype)])
    return Call([x, np.array(starts, dtype), np.array([draw.choice(size, -1) for size in sizes], dtype)])


@recipe("STRIDED_SLICE", ranks=WITH_AXES, copies=True)
def strided_slice(draw, op, x):
    kinds = [draw.choice("range", "range", "range", "shrink_axis") for _ in x.shape]
    entries = [_slice_entry(draw, kind, size) for kind, size in zip(kinds, x.shape, strict=True)]
    if draw.number(0, 3) == 0:
        first = draw.number(0, len(kinds) - 1)
        covered = slice(first, draw.number(first + 1, len(kinds)))
        kinds[covered], entries[covered] = ["ellipsis"], [(0, 0, 1)]
    elif draw.number(0, 3) == 0:
        position = draw.number(0, len(kinds))
        kinds[position:position], entries[position:position] = ["new_axis"], [(0, 0, 1)]

    def mask(kind):
        return sum(1 << bit for bit, found in enumerate(kinds) if found == kind)

    masks = {f"{kind}_mask": mask(kind) for kind in ("shrink_axis", "ellipsis", "new_axis")}
    masks |= {name: mask("range") & draw.number(0, 63) for name in ("begin_mask", "end_mask")}
    return Call([x, *indices(entries).T], **masks)


def _slice_entry(draw, kind, size):
    """Begin, end and stride. Ends may count from the back, or lie outside."""
    if kind == "shrink_axis":
        position = draw.number(-size, size - 1)
        return position, position + 1, 1
    low = draw.number(0, size - 1)
    high = draw.number(low + 1, size + 2)
    stride = draw.choice(1, 1, 2, 3, -1, -2)
    return (low - size * draw.flag(), high, stride) if stride > 0 else (high, low - size - 1, stride)


@recipe("CONCATENATION", ranks=WITH_AXES)
def concatenation(draw, op, x):
    axis = draw.axis(len(x.shape))
    parts = [x]
    for _ in range(draw.number(0, 3)):
        shape = list(x.shape)
        shape[axis] = draw.choice(1, 3, 8)
        template = draw.result("uint8") if x.dtype == "uint8" and draw.flag() else x
        parts.insert(draw.number(0, len(parts)), draw.choice(x, None, None) or draw.operand(template, shape))
    return Call(parts, like(x), axis=axis)


@recipe("PACK", copies=True)
def pack(draw, op, x):
    parts = [x, *(draw.operand(x, x.shape) for _ in range(draw.number(0, 2)))]
    return Call(parts, values_count=len(parts), axis=draw.axis(len(x.shape) + 1))


@recipe("UNPACK", ranks=WITH_AXES, copies=True)
def unpack(draw, op, x):
    axis = draw.axis(len(x.shape))
    count = x.shape[axis]
    return Call([x], [like(x) for _ in range(count)], num=count, axis=axis) if count <= 4 else None


@recipe("SPLIT", ranks=WITH_AXES, copies=True)
def split(draw, op, x):
    axis = draw.axis(len(x.shape))
    count = draw.choice(*(count for count in (1, 2, 3, 4) if x.shape[axis] % count == 0))
    return Call([axis, x], [like(x) for _ in range(count)], num_splits=count)


@recipe("SPLIT_V", ranks=WITH_AXES, copies=True)
def split_unevenly(draw, op, x):
    axis = draw.axis(len(x.shape))
    sizes = np.diff(sorted({0, x.shape[axis], *draw.rng.integers(0, x.shape[axis], 2)}))
    if draw.flag():
        sizes[draw.axis(len(sizes))] = -1
    return Call([x, indices(sizes), axis], [like(x) for _ in sizes], num_splits=len(sizes))


@recipe("PAD", "PADV2", ranks=WITH_AXES, copies=True)
def pad(draw, op, x):
    paddings = draw.rng.integers(0, 3, (len(x.shape), 2)).astype(draw.choice(*INTEGERS))
    if len(x.shape) == 4 and draw.flag():
        paddings[[0, 3]] = 0
    return Call([x, paddings] if op == "PAD" else [x, paddings, draw.operand(x, ())])


@recipe("MIRROR_PAD", ranks=WITH_AXES, copies=True)
def mirror_pad(draw, op, x):
    mode = draw.choice("REFLECT", "SYMMETRIC")
    paddings = [draw.rng.integers(0, min(size + (mode == "SYMMETRIC"), 4), 2) for size in x.shape]
    return Call([x, indices(paddings)], mode=mode)


@recipe("TILE", ranks=WITH_AXES, copies=True)
def tile(draw, op, x):
    return Call([x, [draw.choice(1, 1, 2, 3) for _ in x.shape]])


@recipe("BROADCAST_TO", copies=True)
def broadcast_to(draw, op, x):
    shape = [1] * draw.number(not x.shape, 1) + list(x.shape)
    return Call([x, [draw.number(1, 3) if size == 1 else size for size in shape]], version=2)


@recipe("DILATE", types=NUMBERS, ranks=WITH_AXES, copies=True)
def dilate(draw, op, x):
    return Call([x, [draw.number(1, 2) for _ in x.shape], draw.constant(x, ())])


@recipe("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", ranks=(4,), copies=True)
def space_and_depth(draw, op, x):
    return Call([x], block_size=draw.choice(2, 2, 3))


@recipe("SPACE_TO_BATCH_ND", ranks=(3, 4), copies=True)
def space_to_batch(draw, op, x):
    blocks = indices([draw.number(1, 3) for _ in x.shape[2:]])
    before = draw.rng.integers(0, 3, len(blocks))
    return Call([x, blocks, indices([before, -(before + x.shape[1:-1]) % blocks]).T])


@recipe("BATCH_TO_SPACE_ND", ranks=(3, 4), copies=True)
def batch_to_space(draw, op, x):
    first = draw.choice(*(size for size in range(1, 5) if x.shape[0] % size == 0))
    second = draw.choice(*(size for size in range(1, 5) if x.shape[0] // first % size == 0))
    blocks = [first, second][: len(x.shape) - 2]
    crops = [draw.rng.integers(0, min((size + 1) // 2, 3), 2) for size in x.shape[1:-1]]
    return Call([x, blocks, indices(crops)])


@recipe("RESIZE_NEAREST_NEIGHBOR", ranks=(4,), copies=True)
def resize(draw, op, x):
    sizes = [draw.choice(2 * size, draw.number(1, 20)) for size in x.shape[1:3]]
    mode = draw.choice({}, {"align_corners": True}, {"half_pixel_centers": True})
    return Call([x, sizes], **mode)


@recipe("SHAPE", "RANK")
def shape_of(draw, op, x):
    if op == "RANK":
        return Call([x], tensor(dtype="int32"))
    dtype = draw.choice(*INTEGERS)
    return Call([x], tensor(dtype=dtype), out_type=dtype.upper())


@recipe("FILL", ranks=(0,), copies=True)
def fill(draw, op, x):
    return Call([np.array(draw.shape(draw.number(1, 4)), draw.choice(*INTEGERS)), x], like(x))


@recipe("RANGE", types=("float32", *INTEGERS), ranks=(0,), steep=True)
def number_range(draw, op, x):
    step = np.array(draw.choice(1, 3, -2, 1.3, -1.7)).astype(x.dtype)
    return Call([x, np.asarray(draw.values[x] + step * draw.number(1, 9) + 0.5, x.dtype), step])


@recipe("BROADCAST_ARGS", types=INTEGERS, ranks=(1,))
def broadcast_args(draw, op, x):
    """Any values would do for `x` only by chance, so the shapes are new inputs."""
    shape = draw.shape(draw.number(1, 4))
    pair = [np.array(sizes, x.dtype) for sizes in (shape, draw.broadcastable(shape) or (1,))]
    return Call([draw.input(x, values.shape, values) for values in pair])


@recipe("MATRIX_DIAG", types=NUMBERS, ranks=(1, 2, 3), copies=True)
def matrix_diag(draw, op, x):
    return Call([x])


@recipe("MATRIX_SET_DIAG", types=NUMBERS, ranks=(2, 3, 4), copies=True)
def matrix_set_diag(draw, op, x):
    return Call([x, draw.operand(x, (*x.shape[:-2], min(x.shape[-2:])))])


@recipe("ZEROS_LIKE", types=("float32", *INTEGERS), copies=True)
def zeros_like(draw, op, x):
    return Call([x])


@recipe("CAST", types=(*EVERY_TYPE, "complex64"), steep=True, copies=True)
def cast(draw, op, x):
    return Call([x], draw.result(draw.choice(*EVERY_TYPE)))


@recipe("BITCAST", types=NUMBERS, steep=True)
def bitcast(draw, op, x):
    return Call([x], draw.result(draw.choice("int8", "uint8", "int16", "int32")))
