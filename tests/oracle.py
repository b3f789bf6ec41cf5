"""Comparison with LiteRT's reference kernels."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import armnn_cli

FLOAT_TOLERANCE = 1e-4
HYBRID_TOLERANCE = 5e-2
"""For float layers with integer weights, where a rounding step of the input can go either way."""


class Oracle:
    """LiteRT on one model. Like a session, it keeps the model's state from run to run."""

    def __init__(self, model, resolver=OpResolverType.BUILTIN_REF):
        self.interpreter = Interpreter(model_content=model, experimental_op_resolver_type=resolver)
        self._allocated = False

    def run(self, *inputs):
        details = self.interpreter.get_input_details()
        for detail, array in zip(details, inputs, strict=True):
            if tuple(detail["shape"]) != array.shape:
                self.interpreter.resize_tensor_input(detail["index"], array.shape)
                self._allocated = False
        if not self._allocated:
            self.interpreter.allocate_tensors()
            self._allocated = True
        for detail, array in zip(details, inputs, strict=True):
            self.interpreter.set_tensor(detail["index"], array)
        self.interpreter.invoke()
        return [self.interpreter.get_tensor(d["index"]) for d in self.interpreter.get_output_details()]

    def random_inputs(self, rng):
        return [random_array(rng, d["shape"], d["dtype"]) for d in self.interpreter.get_input_details()]


def litert(model, *inputs):
    """LiteRT's outputs for one run."""
    return Oracle(model).run(*inputs)


def random_array(rng, shape, dtype):
    """Integers of 8 and 16 bits cover their type; wider ones stay small enough to multiply."""
    shape, dtype = tuple(shape), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        bounds = np.iinfo(dtype)
        low, high = (bounds.min, bounds.max) if dtype.itemsize <= 2 else (max(bounds.min, -100), 100)
        return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))
    values = rng.standard_normal(shape)
    return np.asarray(values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values).astype(dtype)


def assert_same(outputs, expected, tolerance=FLOAT_TOLERANCE, names=None):
    """Integers are identical; floats are within `tolerance` in relative L2, NaNs and infinities alike."""
    assert len(outputs) == len(expected)
    for name, got, want in zip(names or range(len(outputs)), outputs, expected, strict=True):
        label = f"output {name}"
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (
            f"{label} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        )
        if want.dtype.kind in "biuOS":
            np.testing.assert_array_equal(got, want, label)
            continue
        got, want = (array.astype(np.result_type(array, np.float64)) for array in (got, want))
        finite = np.isfinite(want)
        np.testing.assert_array_equal(got[~finite], want[~finite], label)
        error = np.linalg.norm(got[finite] - want[finite]) / (np.linalg.norm(want[finite]) or 1)
        assert error <= tolerance, f"{label} is {error:.1e} away in relative L2"


def assert_matches_litert(model, *runs, tolerance=FLOAT_TOLERANCE, **load_options):
    """Run both on each list of inputs in turn, or else once on random inputs. Returns our session."""
    oracle = Oracle(model)
    session = armnn_cli.load(model, **load_options)
    names = [tensor.name for tensor in session.outputs]
    for inputs in runs or [oracle.random_inputs(np.random.default_rng(0))]:
        assert_same(session.run(*inputs), oracle.run(*inputs), tolerance, names)
    return session
