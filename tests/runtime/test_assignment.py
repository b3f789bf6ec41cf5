import subprocess
import sys

import numpy as np
import pytest

import armnn_cli
from armnn_cli.runtime import describe
from tests.model_builder import ModelBuilder, tensor
from tests.oracle import assert_matches_litert
from tests.runtime.models import doubler

pytestmark = pytest.mark.usefixtures("plugins")


def branches():
    """Two independent chains, whose layers alternate between two backends in the file's order."""
    model = ModelBuilder()
    x = model.input((3,))
    first = model.op("ABS", [model.op("SIN", [model.op("NEG", [x])])])
    second = model.op("EXP", [model.op("COS", [model.op("TANH", [x])])])
    return model.build(first, second)


def parts(session):
    return [(part.backend, [layer.op for layer in part.graph.layers]) for part in session.plan().workloads]


def test_layers_go_to_the_first_backend_that_accepts_in_few_workloads():
    session = assert_matches_litert(branches(), compute="Picky, CpuRef")
    assert parts(session) == [
        ("Picky", ["NEG", "TANH"]),
        ("CpuRef", ["SIN", "COS"]),
        ("Picky", ["ABS", "EXP"]),
    ]
    refusals = {layer.op: place.refusals for layer, place in session.plan().placements.items()}
    assert refusals["SIN"] == {"Picky": "it dislikes waves"}
    assert refusals["NEG"] == {}


def test_the_backend_to_start_on_is_the_one_that_saves_a_workload():
    model = ModelBuilder()
    x = model.input((3,))
    data = model.build(model.op("ADD", [model.op("NEG", [x]), model.op("SIN", [x])]))
    assert parts(armnn_cli.load(data, ["Picky", "CpuRef"])) == [
        ("CpuRef", ["SIN"]),
        ("Picky", ["NEG", "ADD"]),
    ]


def test_the_backend_of_the_manual_runs_and_is_profiled():
    session = assert_matches_litert(branches(), compute=["Negate", "CpuRef"])
    assert ("Negate", ["NEG"]) in parts(session)
    assert "Negate" in {row.backend for row in session.profile(runs=1).layers}


def test_a_given_list_is_strict():
    with pytest.raises(
        armnn_cli.UnsupportedError, match=r"SIN \(operator 1\) \[Picky: it dislikes waves.*COS"
    ):
        armnn_cli.load(branches(), ["Picky"])


def test_every_unknown_operator_is_named_at_once_and_can_be_described():
    model = ModelBuilder()
    x = model.input((1, 4))
    for op in ("FlexErf", "edgetpu-custom-op", "FlexErf"):
        x = model.op(op, [x])
    data = model.build(model.op("FULLY_CONNECTED", [x, np.ones((2, 4), np.float32), None]))
    with pytest.raises(armnn_cli.UnsupportedError, match=r"FlexErf \(operators 0, 2\).*edgetpu-custom-op"):
        armnn_cli.load(data, "CpuRef")
    placements = describe(data, "CpuRef").placements.values()
    assert [placement.backend for placement in placements] == [None, None, None, "CpuRef"]


def test_only_shapes_that_depend_on_data_leave_the_first_backend():
    model = ModelBuilder()
    x = model.input((8,))
    positions = model.op(
        "WHERE", [model.op("GREATER", [x, 0.0], tensor(dtype="bool"))], tensor(dtype="int64")
    )
    data = model.build(model.op("NEG", [model.op("GATHER_ND", [x, positions])]))
    runs = [[np.arange(8, dtype=np.float32) - shift] for shift in (2, 5)]
    session = assert_matches_litert(data, *runs, compute=["Picky", "CpuRef"])
    assert parts(session) == [("Picky", ["GREATER"]), ("CpuRef", ["WHERE", "GATHER_ND", "NEG"])]
    assert session.outputs[0].dynamic


@pytest.mark.parametrize(
    ("backend", "cause"),
    [("Missing", "not plugged in"), ("Broken", "compiler crashed"), ("Absent", "cannot be imported")],
)
def test_a_backend_that_fails_is_skipped_with_one_note_unless_it_is_the_last(backend, cause, caplog):
    assert_matches_litert(doubler(), compute=[backend, "CpuRef"])
    (note,) = caplog.messages
    assert note.startswith("using CpuRef") and cause in note
    with pytest.raises(armnn_cli.DeviceError, match=cause):
        armnn_cli.load(doubler(), [backend])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"compute": ["cpu"]}, "no backend 'cpu'; choose from GpuAcc, CpuAcc, CpuRef, Picky"),
        ({"compute": []}, "empty"),
        ({"rounding": "up"}, "litert or micro"),
        ({"threads": 0}, "0 threads"),
        ({"save_cached_network": True}, "needs its path"),
        ({"signature": "other"}, "no signature 'other'"),
        ({"subgraph": 3}, "no subgraph 3"),
    ],
)
def test_a_wrong_setting_is_named(arguments, message):
    with pytest.raises(armnn_cli.InputError, match=message):
        armnn_cli.load(doubler(), **{"compute": "CpuRef"} | arguments)


def test_nothing_heavy_is_imported_until_it_is_needed():
    script = """if True:
        import sys, armnn_cli
        assert "numpy" not in sys.modules
        model = sys.stdin.buffer.read()
        armnn_cli.load(model, "CpuRef")
        assert "pyopencl" not in sys.modules
        armnn_cli.load(model)
        print("ml_dtypes" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], input=doubler()) == b"False\n"
