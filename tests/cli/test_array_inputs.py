"""NumPy's files, raw bytes, state, free sizes and made-up inputs."""

import time

import numpy as np
import pytest

import armnn_cli
from armnn_cli.runtime.model import Model
from tests.cli import models
from tests.cli.helpers import fail, npy, records, succeed, values
from tests.cli.models import write
from tests.model_builder import ModelBuilder, constant, tensor

GRID = np.arange(6, dtype=np.float32).reshape(1, 2, 3)


@pytest.mark.parametrize(
    "array",
    [GRID, GRID[0], GRID.ravel(), GRID.astype(">f8"), GRID.astype(np.int64), np.asfortranarray(GRID)],
    ids=["exact", "no batch", "flat", "big-endian double", "integers", "Fortran"],
)
def test_npy_is_fitted_without_changing_its_values(array):
    assert values(models.echo((1, 2, 3)), write("x.npy", npy(array))) == [[0, 1, 2, 3, 4, 5]]


@pytest.mark.filterwarnings("error")
def test_npy_from_python_2():
    content = npy(GRID).replace(b"(1, 2, 3), }   ", b"(1L, 2L, 3L), }")
    assert b"3L" in content
    assert values(models.echo((1, 2, 3)), write("x.npy", content)) == [[0, 1, 2, 3, 4, 5]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (npy(GRID.transpose(0, 2, 1)), "expected 'x' float32[1,2,3] (6 values), got shape [1,3,2]"),
        (npy(np.zeros(5)), "got shape [5] (5 values)"),
        (npy(GRID)[:-3], "cut short by 3 bytes"),
        (npy(GRID).replace(b"'shape'", b"'shap(("), "header is damaged"),
        (npy(GRID.astype(object)), "Python objects"),
        (npy(GRID.astype(complex)), "got complex128 values"),
        (b"1 2 3 4 5 6", "expected a .npy array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faulty_npy(content, cause):
    message = fail(models.echo((1, 2, 3)), write("x.npy", content))
    assert message.startswith("Error: x.npy: ")
    assert cause in message


def test_float_arrays_are_quantized_and_integer_arrays_are_raw_unless_asked():
    model = models.quantized_echo((2,))
    assert values(model, "-", stdin=npy(np.float32([0.556, -1]), np.int8([1, -1]))) == [[56, -100], [1, -1]]
    assert values(model, "-", "-q", stdin=npy(np.int8([1, -1]))) == [[100, -100]]


def test_an_array_settles_a_free_size():
    [record] = records(models.echo((1, 2), signature=(-1, 2)), "-", stdin=npy(np.ones((3, 2))))
    assert record["outputs"]["y"] == [[1, 1]] * 3


def test_split_runs_each_row():
    model, rows = models.echo((1, 2)), write("x.npy", npy(np.arange(6).reshape(3, 2)))
    assert "--split runs it as 3 samples" in fail(model, rows)
    assert values(model, rows, "--split") == [[0, 1], [2, 3], [4, 5]]


def test_npz_is_matched_by_name():
    model = models.sum_and_difference()
    np.savez("named.npz", b=[1, 2], a=[5, 6])
    np.savez_compressed("signature.npz", right=[1, 2], left=[5, 6], note=[0])
    np.savez("in_order.npz", [5, 6], [1, 2])
    np.savez("wrong.npz", a=[5, 6], c=[1, 2])
    found = records(model, "named.npz", "signature.npz", "in_order.npz")
    assert [record["outputs"]["difference"] for record in found] == [[[4, 4]]] * 3
    assert values(model, "-d", "named.npz") == [[6, 8]]
    assert "expected an entry named 'b' or 'right', got 'a', 'c'" in fail(model, "wrong.npz")
    assert "cannot read it as .npz" in fail(model, write("bad.npz", b"PK\3\4"))


def test_one_array_is_too_few_for_two_inputs():
    assert "-d a,b" in fail(models.sum_and_difference(), write("a.npy", npy(np.ones(2))))


def test_raw_frames():
    model, frames = models.echo((2,), "int16"), np.int16([1, -2, 3, 4]).tobytes()
    assert values(model, write("x.bin", frames)) == [[1, -2], [3, 4]]
    assert values(model, write("x.dat", frames), "--input-format", "raw") == [[1, -2], [3, 4]]
    assert "--input-format raw" in fail(model, "-", stdin=frames)
    assert "expected 4 bytes for 'x' int16[2], got 7" in fail(model, write("x.raw", frames[:-1]))


def test_an_odd_extension_is_read_by_its_content():
    assert values(models.echo((2,)), write("x.data", npy(np.ones(2))), write("x", "3 4")) == [[1, 1], [3, 4]]


def test_a_stateful_model_asks_whether_an_array_is_a_sequence():
    model, rows = models.accumulator(), write("x.npy", npy(np.float32([[1], [2], [4]])))
    assert "--reset-state" in fail(model, rows, "--split")
    assert values(model, rows, "--split", "--keep-state") == [[1], [3], [7]]
    assert values(model, rows, "--split", "--reset-state") == [[1], [2], [4]]
    assert values(model, "-", stdin="1 2 4") == [[1], [3], [7]]
    assert values(model, "-", "--reset-state", "-I", 2, stdin="1 2") == [[1], [1], [2], [2]]
    assert values(model, "-d", write("x.txt", "1"), "--reset-state", "-I", 2) == [[1], [1]]


@pytest.mark.parametrize("signature", [(-1, -1), (-1,)])
@pytest.mark.parametrize("arguments", [[], ["--benchmark"], ["x.txt"], ["x.raw"], ["x.npy", "--split"]])
def test_a_free_size_is_not_taken_as_1(signature, arguments):
    model = models.echo((1,) * len(signature), signature=signature)
    write("x.txt", "1 2"), write("x.raw", bytes(8)), write("x.npy", npy(np.ones(2)))
    assert "give its shape with -s N" in fail(model, *arguments)
    assert values(model, "x.txt", "-s", "1,2"[-2 * len(signature) + 1 :]) == [[1, 2]]


def test_a_profile_does_not_take_a_free_size_as_1():
    with pytest.raises(armnn_cli.InputError, match="input_shapes"):
        armnn_cli.load(models.echo((1, 1), signature=(1, -1)), "CpuRef").profile()


def test_the_load_time_holds_a_compile_that_waited_for_the_input(monkeypatch):
    monkeypatch.setattr(
        Model, "compile", lambda *args, compile=Model.compile: time.sleep(0.1) or compile(*args)
    )
    model, array = models.echo((1, 1), signature=(1, -1)), write("x.npy", npy(np.ones((1, 3))))
    [report] = records(model, array, "--benchmark", "-I", 1)
    assert report["load_ms"] >= 100


def test_no_input_is_zeros_with_a_note():
    result = succeed(models.echo())
    assert result.stdout == "y: 0.0 0.0 0.0 0.0\n"
    assert "zeros" in result.stderr


def test_random_values_follow_the_seed():
    model = models.echo()
    first, again, other = (values(model, "--random", "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other
    assert len(set(values(model, "--random")[0])) == 4


def test_random_indices_cover_the_table_and_stay_inside_it():
    assert set(values(models.lookup(200), "--random")[0]) == {0, 10, 20, 30, 40}


def test_a_made_up_quantized_divisor_is_never_zero():
    model = ModelBuilder()
    divisor = model.input((2000,), "int8", scale=1 / 127)
    dividend = constant(np.full(2000, 50, np.int8), scale=1 / 127)
    assert values(models.save(model.build(model.op("DIV", [dividend, divisor]))), "--random") != [[0] * 2000]


@pytest.mark.parametrize("flags", [[], ["--random"]])
def test_made_up_limits_divisors_and_shapes_are_valid(flags):
    model = ModelBuilder()
    limit, step, divisor, shape, offset = (model.input(size, "int32") for size in [(), (), (8,), (2,), (8,)])
    outputs = [
        model.op("RANGE", [0, limit, step], tensor(dtype="int32")),
        model.op("FLOOR_DIV", [[7] * 8, divisor]),
        model.op("RESHAPE", [np.ones(6, np.float32), shape], tensor((2, 3))),
        model.op("GATHER", [[5.0, 6.0], model.op("ADD", [offset, 1])], tensor()),
    ]
    [record] = records(models.save(model.build(*outputs)), *flags)
    assert list(record["outputs"].values()) == [[0], [7] * 8, [[1] * 3] * 2, [6] * 8]
