"""Recipes for the operators that index, select or search."""

import numpy as np

from tests.model_builder import constant, tensor
from tests.operators.drawing.recipes import (
    INTEGERS,
    NUMBERS,
    WITH_AXES,
    Call,
    indices,
    like,
    recipe,
)
from tests.oracle import random_array

BOOL = tensor(dtype="bool")


@recipe("GATHER", ranks=WITH_AXES, copies=True)
def gather(draw, op, x):
    axis = draw.axis(len(x.shape))
    shared = draw.choice(0, draw.number(0, axis % len(x.shape)))
    shape = (*x.shape[:shared], *draw.rng.integers(1, 5, draw.number(0, 2)))
    return Call(
        [x, draw.positions(shape, x.shape[axis], draw.choice(*INTEGERS))], axis=axis, batch_dims=shared
    )


@recipe("GATHER_ND", ranks=WITH_AXES, copies=True)
def gather_nd(draw, op, x):
    depth = draw.number(1, len(x.shape))
    shape = (*draw.rng.integers(1, 5, draw.number(0, 2)), depth)
    return Call([x, draw.positions(shape, x.shape[:depth], draw.choice(*INTEGERS))])


@recipe("SCATTER_ND", types=(*NUMBERS, "bool"), ranks=WITH_AXES)
def scatter_nd(draw, op, x):
    leading = draw.number(1, len(x.shape))
    sizes = [draw.number(1, 5) for _ in range(draw.number(1, 2))]
    coordinates = draw.positions((*x.shape[:leading], len(sizes)), sizes)
    return Call([coordinates, x, indices([*sizes, *x.shape[leading:]])], like(x))


@recipe("SPARSE_TO_DENSE", types=NUMBERS, ranks=(1,), copies=True)
def sparse_to_dense(draw, op, x):
    shape = (x.shape[0], *draw.rng.integers(1, 4, draw.number(0, 2)))
    places = np.sort(draw.rng.choice(np.prod(shape), x.shape[0], replace=False))
    coordinates = indices(np.unravel_index(places, shape)).T.copy()
    positions = draw.operand(tensor(dtype="int32"), coordinates.shape, coordinates)
    return Call([positions, indices(shape), x, draw.constant(x, ())], like(x))


@recipe("EMBEDDING_LOOKUP", types=NUMBERS, ranks=(2, 3))
def embedding_lookup(draw, op, x):
    rows = draw.positions((draw.number(1, 6),), x.shape[0])
    if x.dtype != "float32" or draw.flag():
        return Call([rows, x], like(x))
    scales = draw.rng.uniform(0.01, 0.03, draw.choice(1, x.shape[0]))
    table = constant(draw.rng.integers(-7, 8, x.shape), draw.choice("int8", "int4"), scale=scales)
    return Call([rows, table], like(x)) if table.dtype == "int8" or x.shape[-1] % 2 == 0 else None


@recipe("HASHTABLE_LOOKUP", types=("float32", "int32"), ranks=(1, 2), copies=True)
def hashtable_lookup(draw, op, x):
    keys = indices(np.arange(x.shape[0]) * 2)
    return Call([draw.positions((5,), 2 * x.shape[0]), keys, x], [like(x), draw.result("uint8")])


@recipe("DYNAMIC_UPDATE_SLICE", ranks=WITH_AXES, copies=True)
def dynamic_update_slice(draw, op, x):
    update = draw.operand(x, [draw.number(1, size) for size in x.shape])
    return Call([x, update, draw.positions((len(x.shape),), np.add(x.shape, 1))])


@recipe("REVERSE_SEQUENCE", ranks=(2, 3, 4), copies=True)
def reverse_sequence(draw, op, x):
    batch, steps = draw.rng.permutation(len(x.shape))[:2]
    return Call([x, draw.positions((x.shape[batch],), x.shape[steps] + 1)], seq_dim=steps, batch_dim=batch)


@recipe("SEGMENT_SUM", types=("float32", "int32"), ranks=WITH_AXES)
def segment_sum(draw, op, x):
    segments = indices(np.cumsum([0, *draw.rng.integers(0, 2, x.shape[0] - 1)]))
    return Call([x, draw.operand(tensor(dtype="int32"), segments.shape, segments)])


@recipe(
    *(f"UNSORTED_SEGMENT_{kind}" for kind in ("SUM", "PROD", "MAX", "MIN")),
    types=("float32", "int32"),
    ranks=WITH_AXES,
)
def unsorted_segments(draw, op, x):
    count = draw.number(1, 3)
    segments = indices(draw.rng.integers(-1, count, x.shape[: draw.number(1, len(x.shape))]))
    return Call([x, draw.operand(tensor(dtype="int32"), segments.shape, segments), count])


@recipe("ONE_HOT", types=INTEGERS, ranks=(0, 1, 2, 3))
def one_hot(draw, op, x):
    template = tensor(dtype=draw.choice("float32", "int32", "bool"))
    on, off = draw.operand(template, ()), draw.constant(template, ())
    return Call([x, draw.number(1, 60), on, off], template, axis=draw.number(-1, len(x.shape)))


@recipe("SELECT", ranks=WITH_AXES, copies=True)
def select(draw, op, x):
    condition = draw.operand(BOOL, draw.choice((), x.shape[:1], x.shape))
    # Where each operand is one value, LiteRT keeps the stored shape, which a draw does not have.
    return Call([condition, x, draw.operand(x, x.shape)], like(x)) if np.prod(x.shape) > 1 else None


@recipe("SELECT_V2", ranks=WITH_AXES, copies=True)
def select_broadcast(draw, op, x):
    condition, other = (draw.operand(template, draw.broadcastable(x.shape)) for template in (BOOL, x))
    return Call([condition, x, other], like(x)) if np.prod(x.shape) > 1 else None


@recipe("WHERE", ranks=WITH_AXES, steep=True)
def where(draw, op, x):
    return Call([x], tensor(dtype="int64"))


@recipe("UNIQUE", types=NUMBERS, ranks=(1,), steep=True, copies=True)
def unique(draw, op, x):
    dtype = draw.choice(*INTEGERS)
    return Call([x], [like(x), tensor(dtype=dtype)], idx_out_type=dtype.upper())


@recipe("TOPK_V2", types=NUMBERS, ranks=WITH_AXES, steep=True, copies=True)
def top_k(draw, op, x):
    return Call([x, draw.number(1, x.shape[-1])], [like(x), tensor(dtype="int32")])


@recipe("BUCKETIZE", types=("float32", *INTEGERS), steep=True)
def bucketize(draw, op, x):
    return Call([x], tensor(dtype="int32"), boundaries=np.sort(draw.rng.integers(-8, 8, 4) / 2))


@recipe("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", types=("float32",), ranks=(1,), steep=True)
def non_max_suppression(draw, op, x):
    if len(np.unique(draw.values[x])) < x.shape[0]:
        return None  # LiteRT breaks ties by the order of a heap.
    inputs = [draw.operand(x, (x.shape[0], 4)), x, draw.number(1, 12), draw.rng.uniform(0.1, 0.7), 0.0]
    chosen, count = tensor(dtype="int32"), tensor(dtype="int32")
    if op.endswith("V4"):
        return Call(inputs, [chosen, count])
    return Call([*inputs, draw.choice(0.0, 0.4)], [chosen, like(x), count])


@recipe("TFLite_Detection_PostProcess", types=("float32", "uint8"), ranks=(3,), steep=True)
def detection_post_process(draw, op, x):
    """Every slot is filled: LiteRT leaves those that are not as it found them."""
    if x.shape[0] != 1:
        return None
    _, count, columns = x.shape
    sizes = (
        np.abs(random_array(draw.rng, (count, 4), x.dtype)) | 192
        if x.scale
        else draw.rng.random((count, 4), "f")
    )
    regular = draw.flag()
    return Call(
        [draw.input(x, (1, count, 4)), x, draw.constant(x, (count, 4), sizes)],
        [tensor() for _ in range(4)],
        max_detections=draw.number(1, 12) if regular else 1,
        max_classes_per_detection=1,
        detections_per_class=draw.number(1, 4),
        use_regular_nms=regular,
        nms_score_threshold=0.1 if regular else -1e9,
        nms_iou_threshold=draw.rng.uniform(0.2, 0.7),
        num_classes=max(columns - draw.flag(), 1),
        y_scale=10.0,
        x_scale=10.0,
        h_scale=5.0,
        w_scale=5.0,
    )
