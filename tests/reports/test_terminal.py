"""--benchmark, --profile and --info, as text and as JSON."""

import pytest

from armnn_cli.reports import units
from armnn_cli.reports.layout import columns_of, shortened
from tests.cli.helpers import fail, records, succeed
from tests.model_builder import ModelBuilder, tensor
from tests.profiling import models

BENCHMARK_KEYS = {"latency_ms", "runs", "load_ms", "first_ms", "device"}


def operators_in_table(text):
    return [line.split()[1] for line in text.splitlines() if " CpuRef " in line and line[0].isdigit()]


def test_a_benchmark_takes_the_place_of_the_tensors(model):
    (record,) = records(model, "--benchmark", "-I", 5)
    latency = record["latency_ms"]
    assert record.keys() >= BENCHMARK_KEYS
    assert record["runs"] == 5
    assert 0 < latency["min"] <= latency["median"] <= latency["p90"] <= latency["p99"]
    text = succeed(model, "--benchmark", "-I", 5).stdout
    assert "median of 5 runs" in text
    assert "dense:" not in text


def test_the_threshold_applies_to_the_median(model):
    succeed(model, "--benchmark", "-I", 3, "-r", 1e6)
    assert "over the threshold" in fail(model, "--benchmark", "-I", 3, "-r", 1e-6, status=3)


def test_a_profile_as_json(model):
    (record,) = records(model, "--profile", "--no-fusion", "-I", 3)
    layers = record["layers"]
    assert record.keys() >= BENCHMARK_KEYS
    assert [layer["name"] for layer in layers] == ["conv", "depthwise", "sum", "flat", "dense"]
    assert [layer["operators"] for layer in layers] == [[0], [1], [2], [3], [4]]
    assert [layer["macs"] for layer in layers] == models.CONVOLUTIONAL_MACS
    assert layers[0]["bytes"] == 4 * (12 * 12 * 3 + 8 * 27 + 8 + 6 * 6 * 8)
    assert {layer["backend"] for layer in layers} == {"CpuRef"}
    assert sum(layer["time_ms"] for layer in layers) == pytest.approx(record["sum_ms"])


def test_the_table_has_rows_totals_and_the_unprofiled_latency(model):
    text = succeed(model, "--profile", "-I", 3).stdout
    assert operators_in_table(text)[:3] == ["CONV_2D", "DEPTHWISE_CONV_2D", "ADD"]
    for expected in (
        "float32[1,12,12,3] -> [1,6,6,8]",
        "7.78k",
        "By operator",
        "Difference",
        "Unprofiled latency",
    ):
        assert expected in text


def test_the_table_can_be_sorted(model):
    text = succeed(model, "--sort", "macs", "-I", 1).stdout
    assert operators_in_table(text)[:3] == ["CONV_2D", "FULLY_CONNECTED", "DEPTHWISE_CONV_2D"]


@pytest.mark.parametrize("report", ["--info", "--profile"])
def test_reports_fit_80_columns_and_use_more(tmp_path, monkeypatch, report):
    names = ["a/" * 45, "層" * 70, "b" * 70, "c d " * 30, "e" * 70]
    model = models.saved(tmp_path, models.convolutional(names), "m" * 90)
    widest = {}
    for width in (80, 200):
        monkeypatch.setenv("COLUMNS", str(width))
        widest[width] = max(map(columns_of, succeed(model, report, "-I", 1).stdout.splitlines()))
    assert widest[80] <= 80 < widest[200] <= 200


def test_a_long_name_keeps_its_ends_or_its_first_part():
    assert shortened("network/block_12/depthwise/Relu6", 21) == "networ...thwise/Relu6"
    assert shortened("block/Relu6;block/add;block/Conv2D", 21) == "block/Relu6"


def test_numbers_have_three_figures():
    assert list(map(units.amount, (0, 999, 1000, 999_999, 4_089_000_000))) == [
        "0",
        "999",
        "1.00k",
        "1.00M",
        "4.09G",
    ]
    assert list(map(units.duration, (0.0123, 9.996, 1234.5))) == ["12.3 us", "10.0 ms", "1234 ms"]


def test_info_describes_the_ends_and_the_layers(tmp_path):
    model = models.saved(tmp_path, models.quantized_chain(2))
    text = succeed(model, "--info").stdout
    assert "input0  int8[1,16]  scale 0.05, zero point 0" in text
    assert "2 operators in 1 subgraph, 512 MACs, 512 B of weights" in text
    (record,) = records(model, "--info")
    assert record["operators"] == {"FULLY_CONNECTED": 2}
    assert [(layer["name"], layer["backend"]) for layer in record["layers"]] == [
        ("dense0", "CpuRef"),
        ("dense1", "CpuRef"),
    ]


def test_info_describes_a_model_that_cannot_run(tmp_path):
    model = ModelBuilder()
    x = model.input((1, 4), signature=(-1, 4))
    model.output(model.op("Mystery", [model.op("ABS", [x])], tensor((1, 4), name="y")))
    model.signature("serve")
    text = succeed(models.saved(tmp_path, model.build()), "--info").stdout
    assert "Cannot run\n  Mystery 1 on no backend. CpuRef:" in text
    assert "serve(input0) -> y" in text
    assert "accepts [?,4]" in text


def test_info_says_why_a_layer_falls_back(tmp_path, cpu_device):
    model = models.saved(tmp_path, models.with_fallback())
    (record,) = records(model, "--info", "-c", "CpuAcc,CpuRef", "--device", cpu_device)
    assert [layer["backend"] for layer in record["layers"]] == ["CpuAcc", "CpuRef"]
    assert "needs CpuRef" in record["layers"][1]["refusals"]["CpuAcc"]
