"""The portable kernels give the same bits whichever spelling the device's self-test leaves them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

import armnn_cli
from armnn_cli.backends.opencl.driver import open_device
from armnn_cli.backends.opencl.targets.gpu.portable import dialect
from armnn_cli.backends.protocol import BackendOptions
from tests.model_builder import tensor
from tests.opencl.layers import Layers
from tests.oracle import assert_matches_litert
from tests.runtime.models import doubler

DIVISION = Path(dialect.__file__).with_name("division.cl").read_text()


@pytest.fixture
def portable(cpu_device):
    return {"compute": ["GpuAcc"], "device": cpu_device}


@pytest.fixture
def last_resorts(monkeypatch):
    """Every spelling but the last gives a wrong result."""
    spellings = dialect.spellings

    def spoilt(*arguments):
        return [[*(replace(each, body="") for each in row[:-1]), row[-1]] for row in spellings(*arguments)]

    monkeypatch.setattr(dialect, "spellings", spoilt)


@pytest.mark.parametrize("error", ["1.0f", "(1 + 0x1p-21f)", "(1 - 0x1p-21f)"])
def test_division_is_exact_from_a_poor_reciprocal(cpu_device, error):
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 2**32, (2, 1 << 20), np.uint32).view(np.float32)
    whole = np.array(np.meshgrid(np.arange(-300, 300), np.arange(1, 300)), np.float32).reshape(2, -1)
    edges = [0, -0.0, 1, np.nextafter(np.float32(2), np.float32(0)), np.inf, np.nan, 2.0**-126, 3.4e38]
    a, b = np.concatenate([any_bits, whole, np.reshape(np.meshgrid(edges, edges), (2, -1))], 1, dtype="f4")
    source = DIVISION.replace("1.0f / divisor", f"1.0f / divisor * {error}").replace(": a / b", ": NAN")
    source += """kernel void each(global float* a, global float* b) {
      a[get_global_id(0)] = divide_float(a[get_global_id(0)], b[get_global_id(0)]); }"""
    device = open_device("gpu", BackendOptions(device=cpu_device))
    buffers = [cl.Buffer(device.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in (a, b)]
    queue, got = cl.CommandQueue(device.context), np.empty_like(a)
    cl.Kernel(device.build(source), "each")(queue, a.shape, (1,), *buffers)
    cl.enqueue_copy(queue, got, buffers[0])
    with np.errstate(all="ignore"):
        magnitudes = abs(np.array([a, b, a / b]))
        is_normal = (np.isfinite(magnitudes) & (magnitudes >= np.finfo("f4").tiny)).all(axis=0)
        is_inside = is_normal & (abs(a.astype(float) / b) >= np.finfo("f4").tiny)
        np.testing.assert_array_equal(got[is_inside], (a / b)[is_inside])
    assert is_inside.mean() > 0.7


@pytest.mark.parametrize("spellings", ["best", "last_resorts"])
def test_whole_numbers_that_come_from_a_division(portable, request, spellings):
    if spellings != "best":
        request.getfixturevalue(spellings)
    layers, numbers = Layers("int8"), np.arange(1, 201, dtype=np.float32)
    model = layers.model
    outputs = [
        layers.pool("AVERAGE_POOL_2D", layers.input(1, 12, 12, 16), 7, 1),
        model.op("FLOOR_DIV", [model.input((200,)), model.input((200,))]),
        model.op("QUANTIZE", [model.input((200,))], tensor(dtype="int8", scale=0.41, zero_point=0)),
    ]
    picture = np.random.default_rng(0).integers(-128, 128, (1, 12, 12, 16), np.int8)
    ties = (numbers - 100.5) * np.float32(0.41)
    assert_matches_litert(model.build(*outputs), [picture, numbers, numbers, ties], tolerance=0, **portable)


def test_a_device_with_no_right_spelling_is_not_used(portable, monkeypatch):
    monkeypatch.setattr(dialect, "_EXACT_PRODUCTS", ["return 0;"])
    with pytest.raises(armnn_cli.DeviceError, match="failed every trial of a float product"):
        armnn_cli.load(doubler(), **portable)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_bytes_in_fours_go_through_the_dot_product(portable, dtype):
    layers = Layers(dtype)
    padded = layers.conv(layers.input(2, 7, 5, 8), (6, 3, 3, 8), stride=2)
    deep = layers.conv(layers.input(1, 1, 1, 2048), (4, 1, 1, 2048))
    session = assert_matches_litert(layers.model.build(padded, deep), **portable)
    events = session.trace(*session.input_arrays()).events
    assert {event.label for event in events if event.layers} == {"contraction on byte dot products"}
