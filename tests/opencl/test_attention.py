"""Attention is found in each of its forms, and every way to run it gives CpuRef's results."""

from dataclasses import replace

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends import BUILT_IN
from armnn_cli.backends.opencl.ir.attention import Attention
from tests.model_builder import ModelBuilder
from tests.opencl.attention_models import LOWEST, Form
from tests.opencl.interpreter import InterpreterBackend, run_program
from tests.oracle import assert_same

RNG = np.random.default_rng(0)
FORMS = [
    Form(),
    Form(heads=1, rows=1, keys=9, depth=3, columns=5),
    Form(group=3, rows=1, keys=20, values_transposed=True, mask="add"),
    Form(group=2, repeats_keys=True, keys_transposed=True, mask="select", masked=-1e4),
    Form(heads=1, group=4, repeats_keys=True, mask="keys", masked=LOWEST),
    Form(group=2, mask="select", cap=2.0),
]


@pytest.fixture
def programs(monkeypatch):
    monkeypatch.setitem(BUILT_IN, "Interpreter", "tests.opencl.interpreter:InterpreterBackend")
    monkeypatch.setattr(InterpreterBackend, "programs", [])
    return InterpreterBackend.programs


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_one_stage_with_a_batch_for_each_head_of_keys(form, programs):
    reference = armnn_cli.load(form.build(), ["CpuRef"])
    inputs = form.inputs(reference, RNG)
    expected = reference.run(*inputs)
    assert_same(armnn_cli.load(form.build(), ["Interpreter"]).run(*inputs), expected)
    *others, stage = programs[-1].stages
    assert isinstance(stage, Attention) and not any(other.reduces for other in others)
    assert stage.shape == (form.heads, form.group * form.rows, form.columns)
    assert (stage.ceiling is not None) == bool(form.mask)
    ports = [next(a for a in inputs if a.nbytes == port.buffer.nbytes) for port in programs[-1].inputs]
    whole = run_program(programs[-1], ports)
    for along_columns in (False, True):
        unfused = replace(programs[-1], stages=others + stage.unfused(along_columns))
        assert_same(run_program(unfused, ports), whole)


def test_scores_that_are_computed_transposed(programs):
    model = ModelBuilder()
    queries, keys, values = (model.input((2, rows, 6)) for rows in (3, 5, 5))
    scores = model.op("TRANSPOSE", [model.op("BATCH_MATMUL", [keys, queries], adj_y=True), [0, 2, 1]])
    data = model.build(model.op("BATCH_MATMUL", [model.op("SOFTMAX", [scores], beta=1.0), values]))
    inputs = [RNG.normal(0, 1, each.shape).astype(np.float32) for each in model.inputs]
    assert_same(*[armnn_cli.load(data, [backend]).run(*inputs) for backend in ("Interpreter", "CpuRef")])
    assert [type(stage) for stage in programs[-1].stages] == [Attention]


@pytest.mark.parametrize("change", ["weights are an output", "softmax over queries", "beta above one"])
def test_what_only_resembles_attention_keeps_its_stages(change, programs):
    model = ModelBuilder()
    queries, keys, values = (model.input((2, 6, 6)) for _ in range(3))
    scores = model.op("BATCH_MATMUL", [queries, keys])
    weights = model.op("SOFTMAX", [scores], beta=3.0 if change == "beta above one" else 1.0)
    mixed = model.op("BATCH_MATMUL", [weights, values], adj_x=change == "softmax over queries")
    data = model.build(mixed, *[weights] * (change == "weights are an output"))
    inputs = list(RNG.normal(0, 1, (3, 2, 6, 6)).astype(np.float32))
    results = [armnn_cli.load(data, [backend]).run(*inputs) for backend in ("Interpreter", "CpuRef")]
    assert_same(*results)
    assert not any(isinstance(stage, Attention) for stage in programs[-1].stages)
