"""The code that is made for Arm. Elsewhere, arm.cl's plain arithmetic stands in for the instructions."""

from types import SimpleNamespace

import numpy as np
import pytest

from armnn_cli.backends.opencl.driver import cpus, open_device
from armnn_cli.backends.opencl.targets.cpu import trials
from armnn_cli.backends.opencl.targets.cpu.isa import arm_trials
from armnn_cli.backends.opencl.targets.cpu.processor import INSTRUCTION_SETS, Processor
from armnn_cli.backends.protocol import BackendOptions
from tests.opencl.layers import Layers
from tests.oracle import assert_matches_litert


@pytest.fixture
def on_level(monkeypatch, cpu_device):
    return lambda name: monkeypatch.setattr(Processor, "of", lambda *_: Processor(2, INSTRUCTION_SETS[name]))


@pytest.mark.parametrize(
    ("features", "failing", "level"),
    [
        ("asimd", "", "neon"),
        ("asimd asimddp", "", "neon_dot"),
        ("asimd asimddp i8mm", "", "neon_i8mm"),
        ("asimd asimddp i8mm", "smmla", "neon_dot"),
        ("asimd asimddp i8mm", "sdot", "neon"),
        ("asimd asimddp i8mm", "NEON", "plain"),
    ],
)
def test_the_level_is_what_the_system_reports_and_the_trials_confirm(monkeypatch, features, failing, level):
    monkeypatch.setattr(cpus, "features", lambda: f"Features : {features}")
    device = SimpleNamespace(
        threads=4,
        kernel_names=lambda _: "neon",
        passed=lambda tried: [trial for trial in tried if trial.name != failing],
        require=lambda: None,
    )
    processor = Processor.of(device)
    assert processor.instructions == INSTRUCTION_SETS[level]
    assert processor.macros["HAS_DOTPROD"] == ("asimddp" in features and failing != "sdot")


def test_the_trials_pass_and_notice_a_dropped_instruction(cpu_device):
    device, prelude = (
        open_device("cpu", BackendOptions()),
        trials.arm_trials(False, False)["has_neon"].prelude,
    )
    kinds = (arm_trials.neon_trial, arm_trials.dot_product_trial, arm_trials.matrix_product_trial)
    whole = [trial(prelude) for trial in kinds]
    assert device.passed(whole) == whole
    dropped = "".join(f"#undef {name}\n#define {name}(...)\n" for name in ("SADALP", "CHAR_BY_LANE", "SMMLA"))
    assert device.passed([trial((*prelude, dropped)) for trial in kinds]) == []


@pytest.mark.parametrize("level", ["neon", "neon_dot", "neon_i8mm"])
def test_the_largest_products(on_level, level):
    """Two products of -128 and -128 overflow 16 bits, and a centred weight can be the sum of three bytes."""
    on_level(level)
    layers = Layers("uint8")
    source, outputs = layers.input(1, 5, 6, 44), []
    for values in (-128, [-128] * 4 + [-127] * 4 + [127] * 36):
        outputs.append(layers.conv(source, (9, 1, 1, 44), values=values))
        outputs[-1].scale = 1.0
    for zero_point, value in ((0, 127), (255, -128)):
        weights, bias = layers.weights(source, (1, 3, 3, 44), 3, value)
        weights.zero_point = zero_point
        outputs.append(layers.op("DEPTHWISE_CONV_2D", [source, weights, bias], stride_h=1, stride_w=1))
        outputs[-1].scale = 1.0
    extremes = [[np.full(source.shape, value, np.uint8)] for value in (0, 255)]
    assert_matches_litert(layers.model.build(*outputs), *extremes, compute=["CpuAcc"])


@pytest.mark.parametrize("level", ["neon", "neon_dot"])
def test_windows_whose_channels_do_not_fill_vectors(on_level, level):
    on_level(level)
    layers = Layers("int8")
    outputs = [layers.depthwise(layers.input(1, 5, 9, count), (3, 3, count)) for count in (3, 6, 12, 20, 21)]
    assert_matches_litert(layers.model.build(*outputs), compute=["CpuAcc"])


@pytest.mark.parametrize(
    ("capacities", "used", "planned"),
    [
        ([1024] * 4, 4, 4),
        ([414] * 4 + [1024] * 4, 4, 4),
        ([410] * 4 + [1024] * 2, 6, 8),
        ([1000] * 8 + [1024] * 56, 64, 64),
        ([280] * 4 + [870] * 3 + [1024], 4, 4),
    ],
)
def test_slow_cores_are_left_out_or_get_smaller_shares(monkeypatch, tmp_path, capacities, used, planned):
    for cpu, capacity in enumerate(capacities):
        (tmp_path / f"cpu{cpu}").mkdir()
        (tmp_path / f"cpu{cpu}/cpu_capacity").write_text(f"{capacity}\n")
    pinned = {}
    monkeypatch.setattr(cpus, "CPU_ROOT", tmp_path)
    monkeypatch.setattr(cpus, "OWN_CGROUPS", tmp_path / "none")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(len(capacities))), raising=False)
    monkeypatch.setattr("os.sched_setaffinity", pinned.__setitem__, raising=False)
    cpus.spread(range(cpus.usable_cpus()))
    assert list(pinned.values()) == [[cpu] for cpu in range(len(capacities))[-used:]]
    assert Processor(used, INSTRUCTION_SETS["neon"], unevenness=cpus.unevenness()).evened().workers == planned
