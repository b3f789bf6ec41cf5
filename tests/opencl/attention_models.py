"""Attention in the forms that converters write it."""

from dataclasses import dataclass

import numpy as np

from tests.model_builder import ModelBuilder, constant, tensor

LOWEST = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class Form:
    heads: int = 2
    group: int = 1
    """How many heads of queries share one of keys."""
    rows: int = 5
    keys: int = 7
    depth: int = 8
    columns: int = 8
    keys_transposed: bool = False
    values_transposed: bool = False
    repeats_keys: bool = False
    """A group's keys are broadcast to its heads. Otherwise its queries are stacked."""
    mask: str = ""
    """`add` or `select`, of rows by keys, or `keys` for one additive row."""
    masked: float = -np.inf
    cap: float = 0.0

    def build(self):
        model = ModelBuilder()
        heads, rows = (self.heads * self.group, self.rows)
        queries = model.op("TRANSPOSE", [model.input((rows, heads, self.depth)), [1, 0, 2]])
        if not self.repeats_keys:
            queries = model.op("RESHAPE", [queries, [self.heads, -1, self.depth]])
        keys = self._cache(model, self.depth, self.keys_transposed)
        values = self._cache(model, self.columns, self.values_transposed)
        scores = model.op("BATCH_MATMUL", [queries, keys], adj_y=not self.keys_transposed)
        scores = model.op("MUL", [scores, self.depth**-0.5])
        if self.cap:
            scores = model.op("MUL", [model.op("TANH", [model.op("DIV", [scores, self.cap])]), self.cap])
        weights = model.op("SOFTMAX", [self._masked(model, scores)], beta=1.0)
        mixed = model.op("BATCH_MATMUL", [weights, values], adj_y=self.values_transposed)
        mixed = model.op("RESHAPE", [mixed, [heads, rows, self.columns]])
        return model.build(model.op("TRANSPOSE", [mixed, [1, 0, 2]]))

    def _cache(self, model, width, transposed):
        shape = [width, self.keys] if transposed else [self.keys, width]
        cache = model.input((self.heads, 1, *shape))
        if self.repeats_keys:
            cache = model.op("BROADCAST_TO", [cache, [self.heads, self.group, *shape]])
        return model.op("RESHAPE", [cache, [-1, *shape]])

    def _masked(self, model, scores):
        if not self.mask:
            return scores
        rows = 1 if self.mask == "keys" else self.rows
        mask = model.input((rows, self.keys), "bool" if self.mask == "select" else "float32")
        if self.group > 1 and not self.repeats_keys and self.mask != "keys":
            mask = model.op("CONCATENATION", [mask] * self.group, axis=0)
        if self.mask == "select":
            return model.op("SELECT_V2", [mask, scores, constant(self.masked, "float32")], tensor())
        return model.op("ADD", [scores, mask])

    def inputs(self, session, rng, visible=None):
        """`visible` says which keys each row sees. By default the rows are the last of a causal mask."""
        arrays = [rng.normal(0, 1, each.shape).astype(np.float32) for each in session.inputs]
        if visible is None:
            visible = np.tri(self.rows, self.keys, max(self.keys // 2 - self.rows, 0), bool)
        if self.mask == "select":
            arrays[3] = visible
        elif self.mask:
            arrays[3] = np.where(visible[-len(arrays[3]) :], arrays[3], np.float32(self.masked))
        return arrays
