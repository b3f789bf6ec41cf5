"""Transformers with random weights, in the operators that litert-torch exports."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from tests.model_builder import GraphBuilder, ModelBuilder, TensorSpec, constant, tensor

PROMPT, CACHE = 128, 1024
"""The lengths of a decoder's prefill and of its cache."""
_BLOCK = 32


@dataclass(frozen=True)
class Sizes:
    blocks: int
    width: int
    heads: int
    hidden: int
    weights: str
    """`float32`, `int8` with a scale for each row, or `int4` with one for each 32 weights."""
    key_heads: int = 0

    @property
    def depth(self) -> int:
        return self.width // self.heads


def _matrices(kind: str) -> Callable[[str, int, int], TensorSpec]:
    """By name, so that two signatures share their weights."""
    rng = np.random.default_rng(0)

    @cache
    def matrix(name: str, units: int, depth: int) -> TensorSpec:
        if kind == "float32":
            return constant(rng.standard_normal((units, depth), np.float32) * depth**-0.5, "float32")
        reach, shape = (127, (units,)) if kind == "int8" else (7, (units, depth // _BLOCK))
        values = rng.integers(-reach, reach + 1, (units, depth), np.int8)
        scales = rng.uniform(1, 2, shape) / reach * depth**-0.5
        return constant(values, kind, scale=scales, block_size=_BLOCK * (kind == "int4"))

    return matrix


class _Layers:
    """Every result has its shape, without which XNNPACK would leave a layer to LiteRT's own kernels."""

    def __init__(self, graph: GraphBuilder, matrix: Callable[[str, int, int], TensorSpec]) -> None:
        self.graph, self.matrix = graph, matrix

    def op(self, op: str, *inputs: Any, shape: Any = None, **options: Any) -> Any:
        shapes = [each.shape if isinstance(each, TensorSpec) else np.shape(each) for each in inputs]
        return self.graph.op(op, inputs, tensor(shape or np.broadcast_shapes(*shapes)), **options)

    def dense(self, x: Any, name: str, units: int, bias: bool = False) -> Any:
        operands = (
            x,
            self.matrix(name, units, x.shape[-1]),
            np.full(units, 0.01, np.float32) if bias else None,
        )
        return self.op("FULLY_CONNECTED", *operands, shape=(*x.shape[:-1], units), keep_num_dims=True)

    def reshaped(self, x: Any, *shape: int) -> Any:
        return self.op("RESHAPE", x, list(shape), shape=shape)

    def transposed(self, x: Any, *order: int) -> Any:
        return self.op("TRANSPOSE", x, list(order), shape=[x.shape[axis] for axis in order])

    def product(self, left: Any, right: Any, adj_y: bool) -> Any:
        shape = (*left.shape[:-1], right.shape[-2 if adj_y else -1])
        return self.op("BATCH_MATMUL", left, right, shape=shape, adj_y=adj_y)

    def mean(self, x: Any) -> Any:
        return self.op("MEAN", x, [-1], shape=(*x.shape[:-1], 1), keep_dims=True)

    def rms_norm(self, x: Any) -> Any:
        scale = self.op("RSQRT", self.op("ADD", self.mean(self.op("MUL", x, x)), 1e-5))
        return self.op("MUL", self.op("MUL", x, scale), np.linspace(0.9, 1.1, x.shape[-1], dtype=np.float32))

    def layer_norm(self, x: Any) -> Any:
        normed = self.rms_norm(self.op("SUB", x, self.mean(x)))
        return self.op("ADD", normed, np.linspace(-0.1, 0.1, x.shape[-1], dtype=np.float32))

    def heads(self, x: Any, depth: int) -> Any:
        """[1, tokens, channels] as [1, heads, tokens, depth]."""
        return self.transposed(self.reshaped(x, 1, x.shape[1], x.shape[2] // depth, depth), 0, 2, 1, 3)

    def joined(self, heads: Any) -> Any:
        _, count, tokens, depth = heads.shape
        return self.reshaped(self.transposed(heads, 0, 2, 1, 3), 1, tokens, count * depth)

    def rotated(self, x: Any, cosines: Any, sines: Any) -> Any:
        half = [*x.shape[:-1], x.shape[-1] // 2]
        first, second = (self.op("SLICE", x, [0, 0, 0, start], half, shape=half) for start in (0, half[-1]))
        turned = self.op("CONCATENATION", self.op("MUL", second, -1.0), first, shape=x.shape, axis=3)
        return self.op("ADD", self.op("MUL", x, cosines), self.op("MUL", turned, sines))


def encoder(sizes: Sizes, tokens: int) -> bytes:
    model = ModelBuilder()
    layers, x = _Layers(model, _matrices(sizes.weights)), model.input((1, tokens, sizes.width))
    for block in range(sizes.blocks):
        normed = layers.layer_norm(x)
        queries, keys, values = (
            layers.heads(layers.dense(normed, f"{block}{name}", sizes.width, True), sizes.depth)
            for name in "qkv"
        )
        scores = layers.product(layers.op("MUL", queries, sizes.depth**-0.5), keys, True)
        mixed = layers.joined(layers.product(layers.op("SOFTMAX", scores, beta=1.0), values, False))
        x = layers.op("ADD", x, layers.dense(mixed, f"{block}o", sizes.width, True))
        hidden = layers.op("GELU", layers.dense(layers.layer_norm(x), f"{block}up", sizes.hidden, True))
        x = layers.op("ADD", x, layers.dense(hidden, f"{block}down", sizes.width, True))
    return model.build(layers.layer_norm(x))


def decoder(sizes: Sizes, vocabulary: int) -> bytes:
    """It takes embeddings. Of its signatures, `decode` gives logits, and `prefill` only fills the cache."""
    model, matrix = ModelBuilder(), _matrices(sizes.weights)
    for name, graph, tokens in (("decode", model, 1), ("prefill", model.subgraph(), PROMPT)):
        layers = _Layers(graph, matrix)
        x, results = _DecoderBlocks(layers, sizes, tokens).run(needs_result=tokens == 1)
        if tokens == 1:
            results["logits"] = layers.dense(layers.rms_norm(x), "vocabulary", vocabulary)
        graph.output(*results.values())
        model.signature(name, graph, outputs=results)
    return model.build()


class _DecoderBlocks:
    def __init__(self, layers: _Layers, sizes: Sizes, tokens: int) -> None:
        self._layers, self._sizes, self._tokens, graph = layers, sizes, tokens, layers.graph
        self._caches: dict[str, Any] = {}
        positions = graph.input((tokens,), "int32", name="input_pos")
        self._first = graph.op("SLICE", [positions, [0], [1]], tensor((1,), "int32"))
        rates = np.tile(1e4 ** -np.linspace(0, 1, sizes.depth // 2, dtype=np.float32), 2)
        angles = layers.op("MUL", layers.reshaped(layers.op("CAST", positions), tokens, 1), rates)
        self._waves = layers.op("COS", angles), layers.op("SIN", angles)
        masks = [graph.input((1, 1, tokens, CACHE), name="mask")] * (sizes.heads // sizes.key_heads)
        self._mask = layers.op("CONCATENATION", *masks, shape=(1, 1, len(masks) * tokens, CACHE), axis=2)

    def run(self, needs_result: bool) -> tuple[Any, dict[str, Any]]:
        layers, sizes = self._layers, self._sizes
        x = layers.graph.input((1, self._tokens, sizes.width), name="embeddings")
        for block in range(sizes.blocks):
            normed = layers.rms_norm(x)
            keys, values = (self._heads(normed, f"{block}{name}", sizes.key_heads) for name in "kv")
            keys = self._cached(layers.rotated(keys, *self._waves), f"kv_cache_k_{block}", 2)
            values = self._cached(layers.transposed(values, 0, 1, 3, 2), f"kv_cache_v_{block}", 3)
            if block == sizes.blocks - 1 and not needs_result:
                break
            queries = layers.rotated(self._heads(normed, f"{block}q", sizes.heads), *self._waves)
            x = layers.op(
                "ADD", x, layers.dense(self._attend(queries, keys, values), f"{block}o", sizes.width)
            )
            normed = layers.rms_norm(x)
            gate, up = (layers.dense(normed, f"{block}{name}", sizes.hidden) for name in ("gate", "up"))
            hidden = layers.op("MUL", layers.op("MUL", gate, layers.op("LOGISTIC", gate)), up)
            x = layers.op("ADD", x, layers.dense(hidden, f"{block}down", sizes.width))
        return x, self._caches

    def _heads(self, x: Any, name: str, count: int) -> Any:
        return self._layers.heads(self._layers.dense(x, name, count * self._sizes.depth), self._sizes.depth)

    def _cached(self, update: Any, name: str, axis: int) -> Any:
        graph, shape = self._layers.graph, [CACHE if at == axis else n for at, n in enumerate(update.shape)]
        parts = [self._first if at == axis else [0] for at in range(4)]
        corner = graph.op("CONCATENATION", parts, tensor((4,), "int32"), axis=0)
        cache = graph.input(shape, name=name)
        self._caches[name] = self._layers.op("DYNAMIC_UPDATE_SLICE", cache, update, corner, shape=shape)
        return self._caches[name]

    def _attend(self, queries: Any, keys: Any, values: Any) -> Any:
        layers, sizes = self._layers, self._sizes
        scaled = layers.op("MUL", queries, sizes.depth**-0.5)
        grouped = layers.reshaped(scaled, 1, sizes.key_heads, self._mask.shape[2], sizes.depth)
        weights = layers.op(
            "SOFTMAX", layers.op("ADD", layers.product(grouped, keys, True), self._mask), beta=1.0
        )
        return layers.joined(layers.reshaped(layers.product(weights, values, True), *queries.shape))


NETWORKS: dict[str, Callable[[], bytes]] = {
    **{
        f"decoder-{weights}": partial(decoder, Sizes(30, 576, 9, 1536, weights, key_heads=3), 49152)
        for weights in ("int8", "int4")
    },
    **{
        f"{name}-{weights}": partial(encoder, Sizes(*sizes, weights), tokens)
        for name, sizes, tokens in [
            ("text", (6, 384, 12, 1536), 128),
            ("vision", (12, 768, 12, 3072), 197),
            ("speech", (4, 384, 6, 1536), 1500),
        ]
        for weights in ("int8", "float32")
    },
}
"""The sizes are those of SmolLM2-135M, MiniLM-L6, ViT-base and the encoder of Whisper-tiny."""
