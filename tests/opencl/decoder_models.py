"""A block of a language model with dynamic-range weights, as small as still takes every path."""

import numpy as np

from tests.model_builder import ModelBuilder, constant

RANGES = {"int8": (-127, 128), "int4": (-7, 8)}
WIDTH, HEADS, KEYS = 96, 2, 400


def decoder_block(rows, dtype):
    """Its inputs are the tokens, the keys, the values and a mask. int4 has scales by block."""
    model, rng = ModelBuilder(), np.random.default_rng(0)
    op, tokens = model.op, model.input((rows, WIDTH))
    keys, values = (model.input((HEADS, KEYS, WIDTH // HEADS)) for _ in range(2))

    def dense(source, channels, depth=WIDTH):
        block = 32 * (dtype == "int4")
        scales = rng.uniform(1, 2, (channels, depth // block) if block else channels)
        scales = np.float16(scales / RANGES[dtype][1] / depth**0.5)
        stored = rng.integers(*RANGES[dtype], (channels, depth))
        weights = constant(
            stored, dtype, scale=scales, zero_point=np.zeros_like(scales, int), block_size=block
        )
        return op("FULLY_CONNECTED", [source, weights, None], asymmetric_quantize_inputs=bool(block))

    def norm(source):
        mean = op("MEAN", [op("MUL", [source, source]), [1]], keep_dims=True)
        return op("MUL", [source, op("RSQRT", [op("ADD", [mean, 1e-5])])])

    queries = op("TRANSPOSE", [op("RESHAPE", [dense(norm(tokens), WIDTH), [rows, HEADS, -1]]), [1, 0, 2]])
    scores = op("ADD", [op("BATCH_MATMUL", [queries, keys], adj_y=True), model.input((rows, KEYS))])
    mixed = op("BATCH_MATMUL", [op("SOFTMAX", [scores], beta=0.2), values])
    tokens = op(
        "ADD", [tokens, dense(op("RESHAPE", [op("TRANSPOSE", [mixed, [1, 0, 2]]), [rows, -1]]), WIDTH)]
    )
    normed = norm(tokens)
    gated = op("MUL", [op("LOGISTIC", [dense(normed, 160)]), dense(normed, 160)])
    return model.build(op("ADD", [tokens, dense(gated, WIDTH, 160)]))


def decoder_inputs(session, rng, position):
    *arrays, mask = (rng.normal(0, 1, each.shape).astype(np.float32) for each in session.inputs)
    return [*arrays, np.where(np.tri(*mask.shape, position, bool), 0, -np.inf).astype(np.float32)]
