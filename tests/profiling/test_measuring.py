import itertools

import numpy as np
import pytest

import armnn_cli
from armnn_cli.profiling import benchmark_session, measuring, profile_session
from armnn_cli.reports.table import profile_table
from tests.model_builder import ModelBuilder
from tests.profiling import models


def profile(content, *arrays, **options):
    return profile_session(armnn_cli.load(content, **{"compute": ["CpuRef"]} | options), arrays, runs=3)


def test_every_operator_is_in_one_row_and_its_macs_count_once(compute):
    result = profile(models.convolutional(), **compute)
    in_rows = [operator for row in result.layers for operator in row.operators]
    assert sorted(operator.number for operator in [*in_rows, *result.folded]) == [0, 1, 2, 3, 4]
    assert sum(row.macs for row in result.layers) == sum(models.CONVOLUTIONAL_MACS)
    assert {row.backend for row in result.layers} == set(compute["compute"])
    assert all(row.time_ms > 0 and row.bytes > 0 and row.bound for row in result.layers if row.macs)
    assert all(
        first.end_ms <= second.start_ms + 1e-6 for first, second in itertools.pairwise(result.timeline)
    )


def test_without_fusion_each_operator_that_computes_has_its_own_row(compute):
    result = profile(models.convolutional(), fusion=False, **compute)
    assert [row.main.number for row in result.layers if row.main.type != "RESHAPE"] == [0, 1, 2, 4]


def test_the_session_returns_what_the_command_shows(monkeypatch):
    monkeypatch.setattr(measuring, "MEASURE_S", 0)
    result = armnn_cli.load(models.convolutional(), ["CpuRef"]).profile(np.ones((1, 12, 12, 3), np.float32))
    assert result.runs == result.to_dict()["runs"] == measuring.MIN_RUNS
    assert "DEPTHWISE_CONV_2D" in profile_table(result)


def test_profiled_and_unprofiled_runs_take_turns(monkeypatch):
    session = armnn_cli.load(models.convolutional(), ["CpuRef"])
    calls = []
    for name in ("run", "trace"):
        method = getattr(session, name)
        monkeypatch.setattr(
            session, name, lambda *x, name=name, method=method: calls.append(name) or method(*x)
        )
    monkeypatch.setattr(measuring, "TURN_MS", 0)
    profile_session(session, runs=4)
    assert calls[-12:] == ["run", "run", "trace"] * 4  # The first of each three is not timed.


@pytest.mark.parametrize("measure", [benchmark_session, profile_session])
def test_measuring_leaves_the_state_as_it_was(measure):
    session = armnn_cli.load(models.accumulator(), ["CpuRef"])
    x = np.ones(2, np.float32)
    session.run(x)
    measure(session, [x], runs=5)
    assert session.run(x)[0].tolist() == [2, 2]


def test_what_runs_only_once_is_named():
    assert "ASSIGN_VARIABLE 1:1" in map(str, profile(models.accumulator()).not_run)


def test_a_loop_counts_each_pass():
    result = profile(models.loop(), np.int32(5), np.ones((1, 4), np.float32))
    rows = {str(row.main): row for row in result.layers}
    assert (rows["FULLY_CONNECTED 2:1"].calls, rows["FULLY_CONNECTED 2:1"].macs) == (5, 5 * 16)
    assert rows["GREATER 1:0"].calls == 6
    assert (rows["WHILE 0"].bytes, rows["WHILE 0"].bound) == (0, None)


def test_a_loop_that_is_not_entered_is_named():
    result = profile(models.loop(), np.int32(0), np.ones((1, 4), np.float32))
    assert list(map(str, result.not_run)) == ["SUB 2:0", "FULLY_CONNECTED 2:1"]


def test_a_model_that_folds_away_has_no_rows():
    model = ModelBuilder()
    result = profile(model.build(model.op("ADD", [np.ones(2, np.float32), 1.0], models.tensor())))
    assert (result.layers, list(map(str, result.folded))) == ([], ["ADD 0"])
    assert "ADD 0" in profile_table(result)


def test_the_profile_is_of_the_shape_that_was_given():
    model = ModelBuilder()
    x = model.input((1, 4), signature=(-1, 4))
    content = model.build(model.op("FULLY_CONNECTED", [x, models.weights(3, 4), None]))
    assert profile(content, np.ones((7, 4), np.float32)).layers[0].macs == 7 * 12


def test_a_fallback_has_its_reason(cpu_device):
    result = profile(models.with_fallback(), compute=["CpuAcc", "CpuRef"], device=cpu_device)
    (fallback,) = result.fallbacks
    assert (str(fallback.operator), fallback.backend) == ("WHERE 1", "CpuRef")
    assert "needs CpuRef" in fallback.refusals["CpuAcc"]
    assert "WHERE 1 on CpuRef. CpuAcc:" in profile_table(result)


def test_bad_arguments_are_input_errors():
    session = armnn_cli.load(models.convolutional(), ["CpuRef"])
    with pytest.raises(armnn_cli.InputError, match="takes float32"):
        profile_session(session, [np.ones(3, np.float32)])
    with pytest.raises(armnn_cli.InputError, match="0 runs"):
        benchmark_session(session, runs=0)
