"""Loops, branches and variables in random arrangements give what CpuRef gives, run after run."""

import pickle

import pytest

import armnn_cli
from armnn_cli.backends import BUILT_IN
from tests.oracle import assert_same
from tests.runtime.random_programs import RandomProgram

RUNS = 10


def outcome(session, inputs):
    try:
        return session.run(*inputs)
    except armnn_cli.InputError as error:
        assert "out of range" in str(error)
        return []


def signatures(session):
    return session, session.signature("second")


def check(program, **options):
    ours = signatures(armnn_cli.load(program.data, signature="first", **options))
    reference = signatures(armnn_cli.load(program.data, "CpuRef", signature="first"))
    for run in range(RUNS):
        inputs, which = program.inputs(), run % 3 // 2
        assert_same(outcome(ours[which], inputs), outcome(reference[which], inputs))
        if run == RUNS // 2:
            ours = pickle.loads(pickle.dumps(ours))


@pytest.mark.parametrize("first", range(0, 20, 10))
def test_the_stages_of_random_programs(first, model_seed, monkeypatch):
    monkeypatch.setitem(BUILT_IN, "Interpreter", "tests.opencl.interpreter:InterpreterBackend")
    for seed in range(first, first + 10):
        check(RandomProgram(20 * model_seed + seed), compute=["Interpreter"])


@pytest.mark.parametrize("width", [8, 8192])
def test_random_programs_on_a_device(opencl, width, model_seed):
    check(RandomProgram(4 * model_seed + 3, width), **opencl)
