"""What makes a program well formed. Lowering and every rewrite must leave it so."""

from collections.abc import Iterator

from armnn_cli.backends.opencl.ir.control import Control, Jump, Label
from armnn_cli.backends.opencl.ir.expr import FORMS, OPERATIONS, TRUE, Buffer, Expr, walk
from armnn_cli.backends.opencl.ir.stages import Program, Stage


class MalformedProgram(AssertionError):
    """A fault of the compiler, and never of the model."""


def verify(program: Program) -> None:
    inputs = {port.buffer for port in program.inputs}
    filled = inputs | {port.buffer for port in program.variables}
    labels = [stage.label for stage in program.stages if isinstance(stage, Label)]
    for number, stage in enumerate(program.stages):
        faults = [*_data_faults(stage, filled, inputs), *_stage_faults(stage, labels)]
        if faults:
            layers = ", ".join(layer.describe() for layer in stage.layers)
            raise MalformedProgram(f"stage {number} ({layers}) {faults[0]}")
        filled.update(stage.writes())
    if any(port.buffer.size and port.buffer not in filled - inputs for port in program.outputs):
        raise MalformedProgram("an output is never written")


def _data_faults(stage: Stage, filled: set[Buffer], inputs: set[Buffer]) -> Iterator[str]:
    if any(buffer.data is None and buffer not in filled for buffer in stage.reads()):
        yield "reads a buffer that nothing has written"
    if any(buffer.data is not None or buffer.root in inputs for buffer in stage.writes()):
        yield "writes to a constant or an input"


def _stage_faults(stage: Stage, labels: list[int]) -> Iterator[str]:
    if isinstance(stage, Control):
        if labels.count(stage.label) != 1:
            yield f"names label {stage.label}, of which there are {labels.count(stage.label)}"
        if isinstance(stage, Jump) and (stage.flag.size, stage.flag.dtype.name) != (1, "int32"):
            yield "jumps on something other than one int32"
        return
    if not all(stage.shape):
        yield "is empty"
    plain = stage.as_map()
    for store in plain.stores:
        if (store.index.type, store.value.type, store.guard.type) != ("int", store.buffer.type, "bool"):
            yield f"stores a {store.value.type} in a buffer of {store.buffer.dtype.name}"
        if store.guard is TRUE and _is_outside(store.index, store.buffer):
            yield "stores outside a buffer"
    if unbound := {free for root in plain.expressions for free in root.free} - set(plain.axes):
        yield f"has the unbound variable {unbound.pop().value}"
    for node in walk(plain.expressions):
        if fault := _node_fault(node):
            yield fault


def _node_fault(node: Expr) -> str | None:
    types = [arg.type for arg in node.args]
    if node.op in OPERATIONS:
        operation = OPERATIONS[node.op]
        fits = len(types) == operation.arity and len(set(types)) == 1 and types[0] in operation.types
    elif node.op == "load":
        if node.args[1] is TRUE and _is_outside(node.args[0], node.value):
            return "loads from outside a buffer"
        fits = types == ["int", "bool"]
    elif node.op == "select":
        fits = types == ["bool", node.type, node.type]
    elif node.op in ("linear", "floor_divide"):
        fits = set(types) == {"int"}
    else:
        fits = node.op in FORMS
    return None if fits else f"has {node.op} of {', '.join(types)}"


def _is_outside(index: Expr, buffer: Buffer) -> bool:
    """Bounds are not always tight, so only an index that can never be right is a fault."""
    return index.high < 0 or index.low >= buffer.size
