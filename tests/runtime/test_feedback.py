"""Outputs that become inputs of the next run."""

import pickle

import pytest

import armnn_cli
from tests.model_builder import ModelBuilder, tensor
from tests.runtime.models import ints


def running_total(signature=None, shape=(2,)):
    model = ModelBuilder()
    before = model.input(shape, "int32", name="total_in", signature=signature)
    x = model.input(shape, "int32", name="x", signature=signature)
    after = model.op("ADD", [before, x], tensor(shape, "int32", name="total_out", signature=signature))
    return model.build(after, model.op("MUL", [after, -1], tensor(shape, "int32", name="y")))


def cached(rows=8):
    """`write` puts a row into a cache and looks one up, which can fail; `total` adds the cache up."""
    model = ModelBuilder()
    cache, row = model.input((rows, 4), "int32"), model.input((1, 4), "int32")
    at, asked = model.input((2,), "int32"), model.input((1,), "int32")
    updated = model.op("DYNAMIC_UPDATE_SLICE", [cache, row, at], tensor((rows, 4), "int32"))
    found = model.op("GATHER", [updated, asked], tensor((1, 4), "int32"))
    inputs = {"cache": cache, "row": row, "at": at, "asked": asked}
    model.signature("write", model, inputs, {"cache": updated, "found": found})
    other = model.subgraph()
    kept = other.input((rows, 4), "int32")
    total = other.op("SUM", [kept, [0]], tensor((4,), "int32"))
    other.output(kept, total)
    model.signature("total", other, {"cache": kept}, {"cache": kept, "total": total})
    return model.build(updated, found)


PAIR = {"total_out": "total_in"}


def test_an_output_becomes_the_next_input(compute):
    session = armnn_cli.load(running_total(), feedback=PAIR, **compute)
    assert [each.name for each in session.inputs + session.outputs] == ["x", "y"] and session.stateful
    assert [session.run(ints(n, 2 * n))[0].tolist() for n in (1, 10)] == [[-1, -2], [-11, -22]]
    with session.preserved_state():
        session.run(ints(5, 5))
    assert pickle.loads(pickle.dumps(session)).run(ints(0, 0))[0].tolist() == [-11, -22]
    assert session.run(ints(0, 0))[0].tolist() == [-11, -22]
    session.reset()
    assert session.run(ints(1, 1))[0].tolist() == [-1, -1]


def test_signatures_share_a_cache_that_a_failed_run_leaves_alone(compute):
    write = armnn_cli.load(cached(), signature="write", feedback="auto", **compute)
    total = write.signature("total")
    assert write.run([[1, 2, 3, 4]], [2, 0], [2])[0].tolist() == [[1, 2, 3, 4]]
    assert total.run()[0].tolist() == [1, 2, 3, 4]
    with pytest.raises(armnn_cli.InputError, match="out of range"):
        write.run([[9, 9, 9, 9]], [2, 0], [8])
    assert write.run([[10, 10, 10, 10]], [7, 0], [2])[0].tolist() == [[1, 2, 3, 4]]
    assert total.run()[0].tolist() == [11, 12, 13, 14]


def test_quantized_state_starts_at_zero_and_is_brought_to_the_inputs_scale(compute):
    model = ModelBuilder()
    before = model.input((1,), "int8", name="in", scale=1.0, zero_point=-20)
    x = model.input((1,), "int8", scale=1.0)
    after = model.op("ADD", [before, x], tensor((1,), "int8", name="out", scale=0.5, zero_point=3))
    data = model.build(after, model.op("DEQUANTIZE", [after], tensor((1,))))
    session = armnn_cli.load(data, feedback={"out": "in"}, **compute)
    assert [session.run([n])[0].item() for n in (3, 4)] == [3, 7]


@pytest.mark.parametrize("shapes", [{"total_in": (1, 3), "x": (1, 3)}, [(1, 3), (1, 3)]])
def test_state_of_a_free_size_needs_its_shape(shapes):
    data = running_total(signature=(1, -1), shape=(1, 1))
    with pytest.raises(armnn_cli.InputError, match="free size"):
        armnn_cli.load(data, "CpuRef", feedback=PAIR)
    session = armnn_cli.load(data, "CpuRef", feedback=PAIR, input_shapes=shapes)
    assert [session.run([[1, 2, 3]])[0].tolist() for _ in range(2)][1] == [[-2, -4, -6]]


@pytest.mark.parametrize(
    ("feedback", "cause"),
    [
        ("auto", "no output has the name"),
        ("yes", "'auto' or a dict"),
        ({"total": "total_in"}, "no output 'total'"),
        ({"total_out": "z"}, "no input 'z'"),
        ({"total_out": "x", "y": "x"}, "two outputs"),
    ],
)
def test_pairs_that_do_not_fit_are_refused(feedback, cause):
    with pytest.raises(armnn_cli.InputError, match=cause):
        armnn_cli.load(running_total(), "CpuRef", feedback=feedback)
