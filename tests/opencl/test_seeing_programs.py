"""The verifier, the printer and the dump of a program."""

from dataclasses import replace

import numpy as np
import pytest

import armnn_cli
from armnn_cli.backends.opencl.ir.control import Jump
from armnn_cli.backends.opencl.ir.expr import Buffer, apply, cast, load, reduce, variable
from armnn_cli.backends.opencl.ir.printer import format_program
from armnn_cli.backends.opencl.ir.stages import Map, Port, Program, Store
from armnn_cli.backends.opencl.ir.verifier import MalformedProgram, verify
from tests.model_builder import ModelBuilder, tensor
from tests.runtime.test_control_flow import dense, loop

FLOAT = np.dtype(np.float32)
SOURCE, RESULT = Buffer(12, FLOAT), Buffer(3, FLOAT)
ROW, COLUMN = variable("row", 3), variable("column", 4)
ELEMENT = load(SOURCE, ROW * 4 + COLUMN)
TOTAL = reduce("add", ELEMENT * ELEMENT, COLUMN)


def program(value=TOTAL, target=RESULT, index=ROW):
    stage = Map(axes=(ROW,), stores=(Store(target, index, value),))
    return Program([Port(SOURCE, (3, 4), FLOAT)], [Port(RESULT, (3,), FLOAT)], [stage])


def test_a_program_in_print():
    verify(program())
    assert format_program(program()).splitlines()[:6] == [
        "input b0: float32[3, 4]",
        "output b1: float32[3]",
        "",
        "Map for row < 3:",
        "  t0 = b0[(4 * row + column)]",
        "  b1[row] = reduce_add((t0 * t0) for column < 4)",
    ]


@pytest.mark.parametrize(
    ("malformed", "fault"),
    [
        (program(ELEMENT), "unbound variable column"),
        (program(load(Buffer(3, FLOAT), ROW)), "nothing has written"),
        (program(cast(TOTAL, "int")), "stores a int in a buffer of float32"),
        (program(apply("xor", TOTAL, 1)), "xor of float, float"),
        (program(load(SOURCE, ROW + 12)), "loads from outside"),
        (program(index=ROW + 3), "stores outside"),
        (program(target=SOURCE), "writes to a constant or an input"),
        (program(target=Buffer(3, FLOAT)), "an output is never written"),
        (replace(program(), stages=[Jump(label=7, flag=Buffer.constant(np.int32([1])))]), "names label 7"),
    ],
)
def test_the_verifier_names_the_fault(malformed, fault):
    with pytest.raises(MalformedProgram, match=fault):
        verify(malformed)


def test_a_dump_has_every_form_even_of_a_cached_program(opencl, tmp_path):
    armnn_cli.load(loop(dense), **opencl)
    armnn_cli.load(loop(dense), dump_kernels=tmp_path / "new", **opencl)
    files = {path.name.partition(".")[2]: path.read_bytes() for path in (tmp_path / "new").iterdir()}
    assert set(files) == {"lowered.txt", "fused.txt", "steps.txt", "cl", "bin"}
    assert files["lowered.txt"].count(b" for ") > files["fused.txt"].count(b" for ")
    assert b"go to label" in files["fused.txt"]
    assert b"jump to" in files["steps.txt"]
    assert b"kernel " in files["cl"]


def test_a_name_from_the_model_stays_on_its_line(cpu_device, tmp_path):
    model = ModelBuilder()
    data = model.build(model.op("NEG", [model.input((4,))], tensor(name="one\n\x1b[2Jtwo")))
    armnn_cli.load(data, "CpuAcc", dump_kernels=tmp_path)
    assert r"'one\n\x1b[2Jtwo'" in next(tmp_path.glob("*.fused.txt")).read_text()


def test_a_folder_that_cannot_be_made_is_named(cpu_device, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(armnn_cli.InputError, match=r"cannot write .*file"):
        armnn_cli.load(loop(dense), "CpuAcc", dump_kernels=tmp_path / "file" / "dump")
