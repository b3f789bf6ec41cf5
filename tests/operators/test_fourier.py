"""RFFT2D at the lengths that take each of its methods, against NumPy."""

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends import BUILT_IN
from tests.model_builder import ModelBuilder, tensor
from tests.oracle import assert_same


def check(shape, lengths, **options):
    model = ModelBuilder()
    spectrum = model.op("RFFT2D", [model.input(shape), list(lengths)], tensor(dtype="complex64"))
    session = armnn_cli.load(model.build(spectrum, model.op("CAST", [spectrum], tensor())), **options)
    values = np.random.default_rng(0).normal(0, 1, shape).astype(np.float32)
    values[..., lengths[0] :, :] = values[..., lengths[1] :] = np.nan
    expected = np.fft.rfft2(values.astype(float), lengths).astype(np.complex64)
    assert_same(session.run(values), [expected, expected.real], 2e-6)


@pytest.mark.parametrize(
    ("shape", "lengths"),
    [
        *[((2, 1, 2**bits), (1, 2**bits)) for bits in range(7, 15)],
        ((3, 400), (1, 512)),
        ((2, 3, 300), (2, 256)),
        ((2, 100, 20), (256, 16)),
        ((5, 12), (6, 10)),
        ((7, 256), (3, 256)),
    ],
)
def test_stages(shape, lengths, monkeypatch):
    monkeypatch.setitem(BUILT_IN, "Interpreter", "tests.opencl.interpreter:InterpreterBackend")
    check(shape, lengths, compute=["Interpreter"])


def test_on_each_backend(compute):
    check((3, 13, 2000), (16, 2048), **compute)
