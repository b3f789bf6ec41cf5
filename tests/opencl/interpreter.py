"""Runs stages in NumPy, with no compiler to wait for, and checks what a device would not.

It fails on an access out of bounds, a read of what was never written, a second write within a block, a stage
whose result would depend on the order of its work, and a value that does not fit its buffer.
"""

import math
import operator
from typing import ClassVar

import numpy as np

from armnn_cli.backends.opencl.fusion import fuse
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.control import Control, Jump, Label
from armnn_cli.backends.opencl.lowering import Lowering
from armnn_cli.backends.protocol import Backend, DeviceState, Workload
from armnn_cli.errors import InputError

DTYPES = {"bool": np.bool_, "int": np.int32, "long": np.int64, "float": np.float32, "double": np.float64}
COMBINES = {"add": np.add, "mul": np.multiply, "min": np.fmin, "max": np.fmax}


def _divide(a, b):
    if a.dtype.kind == "f":
        return a / b
    assert b.all(), "a device would trap"
    return (a - np.fmod(a, b)) // b


def _leading_zeros(a):
    bits = 8 * a.dtype.itemsize
    return np.vectorize(lambda n: 0 if n < 0 else bits - int(n).bit_length())(a)


def _floored_fma(a, b, c):
    product, c = np.float64(a) * np.float64(b), np.float64(c)
    nearest = np.float32(product + c)
    return np.where(nearest - c > product, np.nextafter(nearest, np.float32(-np.inf)), nearest)


OPERATIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor")},
    **{name: getattr(np, name) for name in ("less", "less_equal", "equal", "not_equal", "fmod", "fabs")},
    **{
        name: getattr(np, name)
        for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "floor", "ceil", "rint")
    },
    "and": operator.and_,
    "or": operator.or_,
    "shift_left": lambda a, b: a << (b & (8 * a.dtype.itemsize - 1)),
    "shift_right": lambda a, b: a >> (b & (8 * a.dtype.itemsize - 1)),
    "divide": _divide,
    "pow": np.power,
    "atan2": np.arctan2,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "erf": np.vectorize(math.erf),
    "round": lambda a: np.trunc(a + np.copysign(0.5, a)),
    "clz": _leading_zeros,
    "min": lambda a, b: np.where(a > b, b, a),
    "max": lambda a, b: np.where(a < b, b, a),
    "logistic": lambda a: 1 / (1 + np.exp(-a)),
    "mul_hi": lambda a, b: (a.astype(np.int64) * b) >> 32,
    "high_mul": lambda a, b: (a.astype(np.int64) * b + 2**30) >> 31,
    "scale_down": lambda a, b: (a.astype(np.int64) * 2 >> -b) + 1 >> 1,
    "floored_fma": _floored_fma,
    "exact_mul": operator.mul,
    "select": np.where,
    "cast": lambda a: a,
}


class Memory:
    def __init__(self):
        self.values, self.written = {}, {}
        self.in_block = {}

    def of(self, buffer):
        buffer = buffer.root
        if buffer not in self.values:
            known = buffer.data is not None
            self.values[buffer] = buffer.data.ravel() if known else np.zeros(buffer.size, buffer.dtype)
            self.written[buffer] = np.full(buffer.size, known)
        return self.values[buffer], self.written[buffer]

    def read(self, buffer, index, guard):
        values, written = self.of(buffer)
        index, guard = np.broadcast_arrays(index, guard)
        taken = index[guard]
        assert ((taken >= 0) & (taken < buffer.size)).all(), "a read is out of bounds"
        assert written[taken].all(), "an element is read before it is written"
        return np.where(guard, values[np.where(guard, index, 0)], 0)

    def write(self, buffer, index, value, guard):
        values, written = self.of(buffer)
        index, value = index[guard], value[guard]
        assert ((index >= 0) & (index < buffer.size)).all(), "a write is out of bounds"
        again = self.in_block.setdefault(buffer, np.zeros(buffer.size, bool))
        assert not again[index].any() and len(np.unique(index)) == len(index), "an element is written twice"
        values[index], written[index], again[index] = value.astype(buffer.dtype), True, True
        if buffer.dtype.kind in "iu" and buffer.dtype.itemsize < 4:
            assert (values[index] == value).all(), "a value does not fit its buffer"


class Evaluation:
    """Values by node. Each variable runs along an axis of its own, the newest one first."""

    def __init__(self, memory, axes, outer=None):
        self.memory = memory
        self.rank = outer.rank if outer else 0
        self.known = dict(outer.known) if outer else {}
        for axis in reversed(axes):
            self.known[axis] = np.arange(axis.extent, dtype=np.int32).reshape(-1, *[1] * self.rank)
            self.rank += 1

    def __call__(self, node):
        if node not in self.known:
            with np.errstate(all="ignore"):
                self.known[node] = np.asarray(self._compute(node)).astype(DTYPES[node.type])
        return self.known[node]

    def _compute(self, node):
        if node.op == "const":
            return node.value
        if node.op == "reduce":
            return self._reduce(node)
        args = [self(arg) for arg in node.args]
        match node.op:
            case "linear":
                factors, offset = node.value
                return sum((arg.astype(np.int64) * k for arg, k in zip(args, factors, strict=True)), offset)
            case "floor_divide":
                return args[0] // node.value
            case "load":
                return self.memory.read(node.value, *args)
            case "bitcast":
                return args[0].view(DTYPES[node.type])
        return OPERATIONS[node.op](*args)

    def _reduce(self, node):
        body, *axes = node.args
        values = Evaluation(self.memory, axes, self)(body)
        shape = np.broadcast_shapes(values.shape, (*[axis.extent for axis in axes], *[1] * self.rank))
        return COMBINES[node.value].reduce(np.broadcast_to(values, shape), tuple(range(len(axes))))


def run_stage(stage, memory):
    assert all(stage.shape), "a stage is empty"
    plain = stage.as_map()
    roots = [buffer.root for buffer in stage.writes()]
    assert len(set(roots)) == len(roots), "a stage makes two updates of one buffer"
    # A flag or a counter is one element, which may be made from itself.
    loaded = {node.value.root for node in plain.loads if node.value.size > 1}
    assert loaded.isdisjoint(roots), "a stage reads what it writes"
    evaluate = Evaluation(memory, stage.axes)
    results = [[np.broadcast_to(evaluate(e), stage.shape) for e in each.expressions] for each in plain.stores]
    for store, result in zip(plain.stores, results, strict=True):
        assert store.value.type == store.buffer.type
        memory.write(store.buffer, *result)


def run_program(program, inputs, variables=()):
    """The `variables` are updated in place."""
    memory = Memory()
    for port, array in zip(program.inputs + program.variables, [*inputs, *variables], strict=True):
        values, written = memory.of(port.buffer)
        values[:], written[:] = array.ravel().view(port.buffer.dtype), True
    labels = {stage.label: at for at, stage in enumerate(program.stages) if isinstance(stage, Label)}
    at = 0
    while at < len(program.stages):
        stage, at = program.stages[at], at + 1
        if not isinstance(stage, Control):
            run_stage(stage, memory)
            continue
        memory.in_block.clear()
        if isinstance(stage, Jump) and memory.read(stage.flag, 0, True):
            at = labels[stage.label]

    def contents(port):
        return memory.of(port.buffer)[0].view(port.dtype).reshape(port.shape)

    assert all(memory.of(port.buffer)[1].all() for port in program.outputs), "an output is not filled"
    for port, array in zip(program.variables, variables, strict=True):
        array[...] = contents(port)
    return list(map(contents, program.outputs))


class _State(DeviceState):
    values = ()

    def read(self):
        return [value.copy() for value in self.values]

    def write(self, values):
        self.values = [value.copy() for value in values]


class _Interpreted(Workload):
    def __init__(self, program):
        self._program = program
        self.state = _State() if program.variables else None

    def run(self, inputs):
        outputs = run_program(self._program, inputs, self.state.values if self.state else ())
        for fault in reversed(self._program.faults):
            if outputs.pop().any():
                raise InputError(fault.message)
        return outputs

    def profile(self, inputs):
        raise NotImplementedError


class InterpreterBackend(Backend):
    id = device_name = "Interpreter"
    abilities = Abilities(has_doubles=True)
    runs_control_flow = keeps_state = True
    programs: ClassVar = []
    """All that were compiled, for tests to count their stages."""

    def __init__(self, options):
        self._options, self._lowering = options, Lowering(options, self.abilities)

    def refusal(self, layer):
        return self._lowering.refusal(layer)

    def compile(self, graph):
        program = self._lowering.lower(graph)
        self.programs.append(fuse(program) if self._options.fusion else program)
        return _Interpreted(self.programs[-1])

    def ceilings(self):
        raise NotImplementedError
