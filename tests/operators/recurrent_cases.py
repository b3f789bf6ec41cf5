"""Recurrent layers with float, dynamic-range ("hybrid") or integer weights."""

import numpy as np

from tests.model_builder import ModelBuilder, constant, tensor
from tests.oracle import random_array

BATCH, STEPS, DEPTH, CELLS = 3, 5, 7, 16


class RecurrentCase:
    """One layer. `kind` is "float32", "hybrid", "int8" or "int16"."""

    def __init__(self, kind, seed=0):
        self.kind, self.rng, self.model = kind, np.random.default_rng(seed), ModelBuilder()
        self.is_integer = kind.startswith("int")

    def runs(self, count=4):
        """Inputs for runs in a row, each of which depends on the state that the last one left."""
        return [[random_array(self.rng, x.shape, x.dtype) for x in self.model.inputs] for _ in range(count)]

    def activations(self, reach):
        if not self.is_integer:
            return {}
        scale = self.rng.uniform(1, 1.5) * reach / np.iinfo(self.kind).max
        zero_point = int(self.rng.integers(-20, 20)) if self.kind == "int8" else 0
        return {"dtype": self.kind, "scale": scale, "zero_point": zero_point}

    def floats(self, *shape):
        return constant(self.rng.uniform(-0.5, 0.5, shape), "float32")

    def weights(self, *shape, dtype="int8"):
        if self.kind == "float32":
            return self.floats(*shape)
        top = np.iinfo(dtype).max
        return constant(self.rng.integers(-top, top, shape), dtype, scale=self.rng.uniform(0.3, 0.6) / top)

    def bias(self, size, scale=1e-4):
        if not self.is_integer:
            return self.floats(size)
        return constant(
            self.rng.integers(-999, 999, size), "int32" if self.kind == "int8" else "int64", scale=scale
        )

    def source(self, op, time_major, depth=DEPTH):
        leading = (BATCH,) if "SEQUENCE" not in op else (STEPS, BATCH) if time_major else (BATCH, STEPS)
        return self.model.input((*leading, depth), **self.activations(3))

    def finish(self, op, inputs, width, fields, **options):
        directions = 2 if op.startswith("BI") else 1
        widths = [2 * width] if options.get("merge_outputs") else [width] * directions
        outputs = [tensor((*inputs[0].shape[:-1], size), **fields) for size in widths]
        return self.model.build(*self.model.op(op, inputs, outputs, **options))

    def svdf(self, rank=2, state_type="int16", **options):
        filters, memory = CELLS * rank, 4
        state_fields = {"dtype": state_type, "scale": 6 / np.iinfo(state_type).max} if self.is_integer else {}
        state = tensor((BATCH, memory * filters), variable=True, **state_fields)
        time_weights = self.weights(filters, memory, dtype=state_type if self.is_integer else "int8")
        bias = self.bias(CELLS, state.scale * time_weights.scale if self.is_integer else None)
        inputs = [self.source("SVDF", False), self.weights(filters, DEPTH), time_weights, bias, state]
        options = {"rank": rank, "fused_activation_function": "RELU", **options}
        return self.finish("SVDF", inputs, CELLS, self.activations(4), **options)

    def rnn(self, op, auxiliary=None, **options):
        """`auxiliary` is "weighted" for a second input of both directions, "backward" for one of its own."""
        inputs = [self.source(op, options.get("time_major"))]
        for _ in range(2 if op.startswith("BI") else 1):
            inputs += [self.weights(CELLS, DEPTH), self.weights(CELLS, CELLS), self.bias(CELLS)]
            inputs.append(tensor((BATCH, CELLS), variable=True))
        if op.startswith("BI"):
            inputs.append(self.source(op, options["time_major"]) if auxiliary else None)
            inputs += [self.weights(CELLS, DEPTH) if auxiliary == "weighted" else None for _ in range(2)]
        return self.finish(op, inputs, CELLS, {}, **{"fused_activation_function": "TANH", **options})

    def lstm(self, op, parts=(), auxiliary=None, cell_exponent=-11, **options):
        """`parts` may hold "coupled" (no input gate), "peephole", "projection", "norm" and "diagonal"."""
        width = 6 if "projection" in parts and not (self.is_integer and "peephole" in parts) else CELLS
        fields = self.activations(1)
        cell_fields = {"dtype": "int16", "scale": 2.0**cell_exponent} if self.is_integer else {}
        directions = range(2 if op.startswith("BI") else 1)
        inputs = [self.source(op, options.get("time_major"))]
        for _ in directions:
            inputs += self._lstm_parameters(inputs[0], parts, width)
        for _ in directions:
            inputs.append(tensor((BATCH, width), variable=True, **fields))
            inputs.append(tensor((BATCH, CELLS), variable=True, **cell_fields))
        if op.startswith("BI"):
            inputs.append(self.source(op, options["time_major"]) if auxiliary else None)
            for _ in directions:
                inputs += _gates(
                    parts, lambda: self.weights(CELLS, DEPTH) if auxiliary == "weighted" else None
                )
        else:
            inputs += _gates(parts, lambda: self._norm_weights() if "norm" in parts else None)
        if self.is_integer:
            sums = [tensor((0,), "int16", scale=self.rng.uniform(2e-4, 5e-4)) for _ in range(4)]
            options["intermediates"] = [
                *sums,
                tensor((0,), **(self.activations(1) if "projection" in parts else fields)),
            ]
        if "diagonal" in parts:
            options["diagonal_recurrent_tensors"] = True
        return self.finish(op, inputs, width, fields, **{"fused_activation_function": "TANH", **options})

    def _lstm_parameters(self, source, parts, width):
        weights = _gates(parts, lambda: self.weights(CELLS, DEPTH))
        recurrent = _gates(
            parts, lambda: self.weights(CELLS) if "diagonal" in parts else self.weights(CELLS, width)
        )
        dtype = "int16" if self.is_integer else "int8"
        peepholes = _gates(parts, lambda: self.weights(CELLS, dtype=dtype) if "peephole" in parts else None)
        biases = [w and self.bias(CELLS, self.is_integer and source.scale * w.scale) for w in weights]
        projection = [self.weights(width, CELLS), self.bias(width)] if "projection" in parts else [None, None]
        return [*weights, *recurrent, *peepholes[:3], *biases, *projection]

    def _norm_weights(self):
        return self.weights(CELLS, dtype="int16") if self.is_integer else self.floats(CELLS)


def _gates(parts, make):
    return [None if "coupled" in parts else make(), make(), make(), make()]
