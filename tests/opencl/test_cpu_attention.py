"""The CPU's attention kernels at awkward shapes and masks, against CpuRef."""

from unittest import mock

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends.opencl.targets.cpu.processor import INSTRUCTION_SETS, Processor
from tests.opencl.attention_models import LOWEST, Form
from tests.oracle import assert_same

CASES = [
    (None, Form(heads=1, rows=1, keys=1, depth=1, columns=1)),
    (None, Form(heads=1, rows=2, keys=9, depth=3, columns=5, keys_transposed=True, mask="add")),
    (
        None,
        Form(heads=3, group=3, rows=1, keys=1001, depth=64, columns=64, values_transposed=True, mask="add"),
    ),
    (
        None,
        Form(heads=2, group=2, rows=75, keys=203, depth=20, columns=37, mask="select", masked=-1e4, cap=9.0),
    ),
    (None, Form(heads=1, group=12, rows=1, keys=900, depth=40, columns=24, mask="keys", masked=LOWEST)),
    ("avx2", Form(heads=1, group=2, rows=1, keys=1003, depth=24, columns=80, mask="select", masked=-1e4)),
    ("avx2", Form(rows=50, keys=130, depth=7, keys_transposed=True, values_transposed=True, mask="add")),
    ("neon", Form(heads=1, group=3, rows=9, keys=100, repeats_keys=True, mask="add", masked=-1e9)),
    ("neon", Form(heads=1, rows=1, keys=700, depth=36, columns=36, values_transposed=True)),
]


def masks(form, rng):
    keys, rows = np.arange(form.keys), np.arange(form.rows)[:, None]
    causal = keys <= rows + form.keys // 3
    yield causal
    yield keys <= rows
    yield (keys >= form.keys - 5 - rows) & (keys < form.keys - rows // 2)
    yield rng.random(causal.shape) < 0.3
    yield causal & (rows < form.rows - 1)  # The last row sees nothing.
    yield np.where(rows % 2, keys < 2, keys > form.keys - 3)


@pytest.mark.parametrize(("instructions", "form"), CASES)
def test_results(instructions, form, cpu_device):
    rng, model = np.random.default_rng(0), form.build()
    reference = armnn_cli.load(model, ["CpuRef"])
    of = (
        mock.Mock(return_value=Processor(2, INSTRUCTION_SETS[instructions])) if instructions else Processor.of
    )
    with mock.patch.object(Processor, "of", of):
        session = armnn_cli.load(model, ["CpuAcc"])

    def check(inputs):
        assert_same(session.run(*inputs), reference.run(*inputs))

    for visible in masks(form, rng):
        check(form.inputs(reference, rng, visible))
    for operand in range(4 if form.mask in ("add", "keys") else 3):
        for odd in (np.nan, np.inf, -np.inf):
            inputs = form.inputs(reference, rng, np.ones((form.rows, form.keys), bool))
            inputs[operand].flat[-1] = odd
            check(inputs)
    # Scores so low that keys with a finite mask still count.
    queries, keys, *others = form.inputs(reference, rng)
    check(
        [np.full_like(queries, 2.0**8), np.full_like(keys, -(2.0**8)), *others[:1], *map(_plain, others[1:])]
    )
    assert form.keys == 1 or "attention" in [event.label for event in session.trace(*inputs).events]


def _plain(mask):
    return np.where(mask < -100, mask, 0) if mask.dtype.kind == "f" else mask


@pytest.mark.parametrize("group", [2, 14])
def test_many_workers_split_the_keys_of_a_token(group, cpu_device):
    form = Form(heads=1, group=group, rows=1, keys=4001, depth=64, columns=64, mask="select", masked=-1e4)
    rng, model = np.random.default_rng(0), form.build()
    reference = armnn_cli.load(model, ["CpuRef"])
    with mock.patch.object(Processor, "of", return_value=Processor(7, INSTRUCTION_SETS["avx2"])):
        session = armnn_cli.load(model, ["CpuAcc"])
    for visible in masks(form, rng):
        inputs = form.inputs(reference, rng, visible)
        assert_same(session.run(*inputs), reference.run(*inputs))
    labels = [event.label for event in session.trace(*inputs).events if event.kind == "layer"]
    assert labels[-2:] == ["attention", "vector loop"]


def test_hidden_keys_are_not_read(cpu_device):
    form = Form(rows=1, keys=256, mask="add")
    session = armnn_cli.load(form.build(), ["CpuAcc"])
    inputs = form.inputs(session, np.random.default_rng(0))
    expected = session.run(*inputs)
    inputs[1][..., 160:, :] = inputs[2][..., 160:, :] = np.nan
    assert_same(session.run(*inputs), expected, 0)
