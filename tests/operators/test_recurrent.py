"""SVDF, RNN and LSTM layers against LiteRT, over several runs that share their state."""

import numpy as np
import pytest

import armnn_cli
from tests.model_builder import ModelBuilder, tensor
from tests.operators.recurrent_cases import RecurrentCase
from tests.oracle import FLOAT_TOLERANCE, assert_matches_litert, assert_same, litert, random_array

FORMATS = [("float32", False), ("hybrid", False), ("hybrid", True)]
PARTS = [
    (),
    ("coupled", "peephole"),
    ("projection",),
    ("norm",),
    ("coupled", "peephole", "projection", "norm"),
]
ON_CPU_REF = {"compute": ["CpuRef"]}


def check(case, model, load_options=ON_CPU_REF):
    runs = case.runs()
    tolerance = 1e-2 if case.kind == "hybrid" else FLOAT_TOLERANCE
    session = assert_matches_litert(model, *runs, tolerance=tolerance, **load_options)
    assert not np.array_equal(session.run(*runs[0])[0], litert(model, *runs[0])[0]), "the state has no effect"


@pytest.mark.parametrize("kind", ["float32", "hybrid", "int8"])
def test_svdf_on_every_backend(kind, compute_with_fallback):
    case = RecurrentCase(kind)
    check(case, case.svdf(), compute_with_fallback)


@pytest.mark.parametrize("kind", ["float32", "hybrid", "int8"])
def test_lstm_on_every_backend(kind, compute_with_fallback):
    case = RecurrentCase(kind)
    check(case, case.lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", cell_clip=1.0), compute_with_fallback)


@pytest.mark.parametrize(("kind", "asymmetric"), [*FORMATS, ("int8", False)])
@pytest.mark.parametrize("parts", PARTS, ids="+".join)
@pytest.mark.parametrize("op", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
def test_optional_parts_of_an_lstm(op, parts, kind, asymmetric):
    case = RecurrentCase(kind)
    options = {"cell_clip": 0.5, "proj_clip": 0.4} if op == "LSTM" else {"time_major": True}
    check(case, case.lstm(op, parts, asymmetric_quantize_inputs=asymmetric, **options))


@pytest.mark.parametrize("cell_exponent", range(-15, -8))
def test_every_scale_of_an_integer_cell(cell_exponent):
    case = RecurrentCase("int8")
    check(case, case.lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", cell_exponent=cell_exponent))


def test_diagonal_recurrent_weights():
    case = RecurrentCase("float32")
    check(case, case.lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", ["diagonal"]))


@pytest.mark.parametrize(("kind", "asymmetric"), FORMATS)
@pytest.mark.parametrize("op", ["RNN", "UNIDIRECTIONAL_SEQUENCE_RNN"])
def test_rnn(op, kind, asymmetric):
    case = RecurrentCase(kind)
    check(case, case.rnn(op, asymmetric_quantize_inputs=asymmetric))


@pytest.mark.parametrize(
    ("kind", "auxiliary", "time_major", "merge"),
    [
        ("float32", None, False, True),
        ("float32", "backward", True, False),
        ("hybrid", "weighted", False, False),
    ],
)
def test_bidirectional_rnn(kind, auxiliary, time_major, merge):
    case = RecurrentCase(kind)
    check(case, case.rnn("BIDIRECTIONAL_SEQUENCE_RNN", auxiliary, time_major=time_major, merge_outputs=merge))


@pytest.mark.parametrize("kind", ["float32", "hybrid"])
@pytest.mark.parametrize("auxiliary", [None, "weighted", "backward"])
@pytest.mark.parametrize(("time_major", "merge"), [(True, True), (False, False)])
def test_bidirectional_lstm(kind, auxiliary, time_major, merge):
    case, parts = RecurrentCase(kind), ("coupled", "peephole", "projection") if merge else ()
    options = {"time_major": time_major, "merge_outputs": merge}
    check(case, case.lstm("BIDIRECTIONAL_SEQUENCE_LSTM", parts, auxiliary, **options))


def test_merged_batch_major_outputs_are_the_two_directions_joined():
    """LiteRT misplaces the merged ones."""
    cases = RecurrentCase("float32"), RecurrentCase("float32")
    merged, apart = (
        case.lstm("BIDIRECTIONAL_SEQUENCE_LSTM", time_major=False, merge_outputs=merge)
        for case, merge in zip(cases, (True, False), strict=True)
    )
    (inputs,) = cases[0].runs(1)
    assert_same(
        armnn_cli.load(merged, **ON_CPU_REF).run(*inputs), [np.concatenate(litert(apart, *inputs), -1)]
    )


def test_basic_lstm():
    rng, model = np.random.default_rng(0), ModelBuilder()
    x, output, cell = model.input((2, 3)), tensor((2, 4), variable=True), tensor((2, 4), variable=True)
    inputs = [x, output, random_array(rng, (16, 7), "float32"), random_array(rng, (16,), "float32"), cell]
    outputs = [tensor() for _ in range(4)]
    model.op("LSTM", inputs, outputs, kernel_type="BASIC", fused_activation_function="TANH")
    runs = [[random_array(rng, x.shape, "float32")] for _ in range(3)]
    assert_matches_litert(model.build(*outputs), *runs, **ON_CPU_REF)


def test_a_cell_scale_that_is_no_power_of_two_is_refused():
    model = RecurrentCase("int8").lstm("LSTM", cell_exponent=-11.5)
    with pytest.raises(armnn_cli.UnsupportedError, match="cell state"):
        armnn_cli.load(model, **ON_CPU_REF)
