"""-A, -B, -C, -p, -F and the tracing of NaNs."""

import json
import sys
import tempfile

import numpy as np
import pytest

from armnn_cli.backends.reference import backend as reference
from armnn_cli.network import Graph, Layer, Quantization, Tensor
from armnn_cli.profiling.differences import Tolerances
from tests.cli.helpers import fail, npy, run, succeed
from tests.model_builder import ModelBuilder, tensor
from tests.profiling import models


@pytest.fixture
def plant_fault(monkeypatch):
    """Makes CpuRef spoil one layer's output: in sessions with fast math, which -B's never has."""

    def plant(name, spoil):
        prepare = reference.prepare

        def faulty(layer, options):
            kernel = prepare(layer, options)
            if layer.name != name or not options.fast_math:
                return kernel
            return lambda *operands: [spoil(kernel(*operands)[0])]

        monkeypatch.setattr(reference, "prepare", faulty)
        return ["--enable-fast-math"]

    return plant


def flip_one_bit(values):
    values = values.copy()
    values.flat[3] ^= 1
    return values


def test_one_wrong_step_in_one_layer_is_found(tmp_path, plant_fault, compute):
    model = models.saved(tmp_path, models.quantized_chain())
    other = ["-B", *compute["compute"], *(["--device", compute["device"]] if "device" in compute else [])]
    assert "4 of 4, with 4 identical" in succeed(model, "--random", *other).stderr

    error = fail(model, "--random", *other, *plant_fault("dense2", flip_one_bit), status=3)
    assert "FULLY_CONNECTED (operator 2) 'dense2' is the first layer to diverge" in error
    assert "1 of 16 values differ, by up to 1 step" in error


def test_an_option_that_no_backend_heeds_loosens_nothing(tmp_path, plant_fault):
    model = models.saved(tmp_path, models.convolutional())
    fast_math = plant_fault("depthwise", lambda values: values * np.float32(1.002))
    assert "relative error 2.0e-03" in fail(model, "--random", "-B", "CpuRef", *fast_math, status=3)


def test_a_float_fault_is_given_in_relative_terms(tmp_path, plant_fault):
    model = models.saved(tmp_path, models.convolutional())
    arguments = [model, "--random", "-B", "CpuRef", *plant_fault("depthwise", lambda values: values * 1.25)]
    error = fail(*arguments, status=3)
    assert "DEPTHWISE_CONV_2D (operator 1)" in error
    assert "relative error 2.5e-01" in error
    assert "2.5e-01" in succeed(*arguments, "--tolerance", "0.5").stderr


def test_the_cost_of_half_precision_is_shown_for_each_layer(tmp_path, cpu_device):
    model = models.saved(tmp_path, models.convolutional())
    report = succeed(
        model, "--random", "-c", "GpuAcc", "--device", cpu_device, "--fp16-turbo-mode", "-B", "CpuRef"
    )
    errors = {
        line.split()[0]: float(line.split()[2]) for line in report.stderr.splitlines() if " ok " in line
    }
    assert all(1e-5 < errors[op] < 1e-2 for op in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"))


def test_a_stateful_model_is_compared_in_step_and_reset_between_files(tmp_path):
    model = models.saved(tmp_path, models.accumulator())
    stream = tmp_path / "x.npy"
    stream.write_bytes(npy(*np.ones((3, 2), np.float32)))
    result = succeed(model, stream, stream, "-A", "-B", "CpuRef", "--check-finite")
    assert result.stdout.splitlines() == ["sum: 1.0 1.0", "sum: 2.0 2.0", "sum: 3.0 3.0"] * 2
    assert "'sum' matches LiteRT: identical" in result.stderr


def test_litert_is_a_second_opinion(tmp_path, plant_fault):
    model = models.saved(tmp_path, models.quantized_chain())
    assert "Byte level root mean square error: 0\n" in succeed("-m", model, "--random", "-A").stderr
    error = fail(model, "--random", "-A", *plant_fault("dense3", flip_one_bit), status=3)
    assert "the output 'dense3' differs from LiteRT" in error


def test_litert_runs_the_chosen_signature(tmp_path):
    model = ModelBuilder()
    model.output(model.op("ABS", [model.input((3,))]))
    second = model.subgraph()
    second.output(second.op("SUB", [second.input((3,), name="b"), second.input((3,), name="a")]))
    model.signature("first")
    model.signature("second", second)
    result = succeed(models.saved(tmp_path, model.build()), "--random", "--signature", "second", "-A")
    assert "matches LiteRT" in result.stderr


def test_without_litert_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    model = models.saved(tmp_path, models.quantized_chain())
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    assert "pip install ai-edge-litert" in fail(model, "-A")


@pytest.mark.parametrize("name", ["out.txt", "out.npy", "out.npz", "out.json", "out.raw"])
@pytest.mark.parametrize("build", [models.convolutional, models.quantized_chain])
def test_saved_outputs_match_only_the_same_inputs(tmp_path, build, name):
    model, saved = models.saved(tmp_path, build()), tmp_path / name
    succeed(model, "--random", "-w", saved)
    assert "identical" in succeed(model, "--random", "-I", 2, "-C", saved).stderr
    assert "differs from the saved outputs" in fail(model, "--random", "--seed", 1, "-C", saved, status=3)


@pytest.mark.parametrize("name", ["out.txt", "out.npy"])
def test_a_saved_stream_is_compared_result_by_result(tmp_path, name):
    model, saved = models.saved(tmp_path, models.unary_chain("NEG")), tmp_path / name
    succeed(model, "-", "-w", saved, stdin="1 2 3 4 5 6 7 8")
    succeed(model, "-", "-C", saved, stdin="1 2 3 4 5 6 7 8")
    assert "in inference 2" in fail(model, "-", "-C", saved, stdin="1 2 3 4 5 6 7 9", status=3)


def test_a_saved_file_that_does_not_fit_is_a_fault_not_a_mismatch(tmp_path):
    model, saved = models.saved(tmp_path, models.unary_chain("NEG")), tmp_path / "out.txt"
    assert "out.txt" in fail(model, "-C", saved)
    saved.write_text("1 2 3")
    assert "out.txt" in fail(model, "-C", saved)


def test_a_nan_in_an_output_is_traced_to_its_layer_once(tmp_path):
    model = models.saved(tmp_path, models.unary_chain("NEG", "SQRT", "ABS"))
    notes = succeed(model, "-", stdin="-1 -1 -1 4 4 4 4 4").stderr
    assert notes.count("SQRT (operator 1)") == 1
    assert "'sqrt' has 1 NaN among 4 values" in notes


def test_check_finite_finds_an_infinity_that_no_output_shows(tmp_path):
    model = models.saved(tmp_path, models.unary_chain("EXP", "TANH"))
    succeed(model, "-", "--check-finite", stdin="1 2 3 4")
    assert "EXP (operator 0)" in fail(model, "-", "--check-finite", stdin="1 2 3 400", status=3)
    assert "the input 'x' has 1 NaN" in fail(model, "-", "--check-finite", stdin="1 2 3 nan", status=3)


def test_check_finite_follows_the_state(tmp_path):
    model = models.saved(tmp_path, models.accumulator("EXP"))
    assert "--check-finite names the layer" in run(model, "-", stdin="50 0 50 0").stderr
    assert "in inference 2, EXP" in fail(model, "-", "--check-finite", stdin="50 0 50 0", status=3)


def test_a_weight_that_is_not_finite_is_named(tmp_path):
    model = ModelBuilder()
    content = model.build(
        model.op("ADD", [model.input((2,)), models.constant([1, np.nan], name="bias")], tensor())
    )
    assert "its constant 'bias' has 1 NaN" in fail(
        models.saved(tmp_path, content), "--check-finite", status=3
    )


def test_each_layer_is_printed_as_a_line_of_json(tmp_path):
    model = models.saved(tmp_path, models.unary_chain("NEG", "ABS", shape=(1, 2)))
    lines = succeed(model, "-", "-p", "-N", stdin="1 -3").stdout.splitlines()
    same = {"outputSlot": 0, "shape": [1, 2], "max": 3}
    assert list(map(json.loads, lines)) == [
        {"layerGuid": 1, "layerName": "neg", "min": -1, "data": [[-1, 3]], **same},
        {"layerGuid": 2, "layerName": "abs", "min": 1, "data": [[1, 3]], **same},
    ]


def test_each_layer_of_each_inference_is_written_as_npy(tmp_path):
    model, folder = models.saved(tmp_path, models.unary_chain("NEG", "ABS", shape=(2,))), tmp_path / "layers"
    succeed(model, "-", "-F", "--layer-folder", folder, stdin="1 -3 5 7")
    assert {path.name: np.load(path).tolist() for path in folder.iterdir()} == {
        "0000-0000-op0-neg.npy": [-1, 3],
        "0000-0001-op1-abs.npy": [1, 3],
        "0001-0000-op0-neg.npy": [-5, -7],
        "0001-0001-op1-abs.npy": [5, 7],
    }


def test_layers_go_to_a_new_private_folder_whatever_their_names(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = models.saved(tmp_path, models.convolutional(["../up", "/root", "x" * 999, "same", "same"]))
    notes = succeed(model, "-F", "--no-fusion").stderr
    (folder,) = set(tmp_path.iterdir()) - {model}
    assert str(folder) in notes
    assert folder.stat().st_mode & 0o077 == 0
    assert len(list(folder.glob("*.npy"))) == 5


def test_only_integers_after_a_quantization_of_computed_floats_may_differ():
    steps = Quantization(np.ones(1), np.zeros(1, int))
    x, computed = (Tensor("", np.dtype(np.float32)) for _ in range(2))
    direct, indirect = (Tensor("", np.dtype(np.int8), quantization=steps) for _ in range(2))
    layers = [
        Layer("QUANTIZE", [x], [direct]),
        Layer("EXP", [x], [computed]),
        Layer("QUANTIZE", [computed], [indirect]),
    ]
    tolerances = Tolerances(Graph([x], [direct, indirect], layers), reduced_precision=False)
    got, want = np.int8([100, 101]), np.int8([100, 100])
    assert not tolerances.compare(got, want, direct).matches
    assert tolerances.compare(got, want, indirect).matches


@pytest.mark.parametrize(
    ("got", "want", "matches"),
    [
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1.00001], True),
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1.01], False),
        ([np.nan, 1], [0, 1], False),
        ([np.inf], [-np.inf], False),
        ([1, 1], [1], False),
        ([], [], True),
    ],
)
def test_floats_match_when_close_and_alike_where_not_finite(got, want, matches):
    tolerances = Tolerances(Graph([], [], []), reduced_precision=False)
    difference = tolerances.compare(np.float32(got), np.float32(want), Tensor("", np.dtype(np.float32)))
    assert difference.matches == matches
