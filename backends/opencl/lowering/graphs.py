"""A whole graph as a program: its layers in order, its loops and branches, its variables and its ports."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.ir.control import Jump, Label
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, apply, cast, const, load, variable
from armnn_cli.backends.opencl.ir.stages import Fault, Map, Port, Program, Store
from armnn_cli.backends.opencl.lowering.assembly import Assembly
from armnn_cli.backends.opencl.lowering.builder import Lowered
from armnn_cli.backends.opencl.lowering.carrying import carry, carry_unless_faulty
from armnn_cli.backends.opencl.lowering.storage import Buffers, buffer_of
from armnn_cli.network import Graph, Layer, Tensor, limits
from armnn_cli.network.control import (
    VARIABLE_OPS,
    ControlLayer,
    assigned_variables,
    child_indices,
    resource_of,
    variable_value,
    variables_of,
)

Variables = Sequence[int | None]


def _scalar() -> Buffer:
    return Buffer(1, np.dtype(np.int32))


def _is_true(condition: Buffer) -> Expr:
    return cast(load(condition, 0), "bool")


def _setting(values: dict[Buffer, Expr]) -> Map:
    stores = tuple(Store(scalar, const(0), value) for scalar, value in values.items())
    return Map(axes=(variable("axis0", 1),), stores=stores)


class GraphLowering:
    """Use it for one graph."""

    def __init__(self, lower_layer: Callable[[Layer], Lowered], buffers: Buffers) -> None:
        self._lower_layer, self._buffers = lower_layer, buffers
        self._assembly = Assembly()
        self._values: dict[int | None, Buffer] = {}
        """What each variable holds at this point of the graph."""
        self._enclosing: list[Layer] = []
        self._zeroed: dict[Buffer, Layer] = {}
        """Scalars that start each run at zero, each with the outermost loop or branch that needs it."""
        self._turns, self._always = _scalar(), Buffer.constant(np.ones(1, np.int32))
        self._outputs: set[Buffer] = set()

    def program(self, graph: Graph) -> Program:
        assembly = self._assembly
        variables = {
            number: _like(self._buffer(value), value) for number, value in variables_of(graph).items()
        }
        self._values = {number: port.buffer for number, port in variables.items()}
        self._add_layers(graph.layers)
        inputs = [Port(self._buffer(tensor), tensor.shape, tensor.dtype) for tensor in graph.inputs]
        outputs = [Port(self._own(self._buffer(each)), each.shape, each.dtype) for each in graph.outputs]
        outputs += [Port(flag, (1,), flag.dtype) for flag in assembly.faults]
        if not assembly.stages:
            # The layers still need a stage to be counted with, and the targets something to launch.
            assembly.append(_setting({_scalar(): const(0)}))
        if variables:
            values = {port.buffer: self._values[number] for number, port in variables.items()}
            assembly.end_block()
            assignments = [layer for layer in graph.layers if layer.op == "ASSIGN_VARIABLE"]
            copied = [layer for layer in assignments if self._home(layer.inputs[1]) not in assembly.updates]
            users = assignments or [layer for layer in graph.layers if assigned_variables([layer])]
            carry_unless_faulty(assembly, values, copied or users[:1], self._outputs)
        assembly.end_block()
        # They count with one layer, or the profile would give all loops one row.
        first = tuple(self._zeroed.values())[:1]
        start = [replace(_setting({each: const(0)}), layers=first) for each in self._zeroed]
        stages = [*start, Label(label=next(assembly.labels)), *assembly.stages] if start else assembly.stages
        return Program(inputs, outputs, stages, list(assembly.faults.values()), list(variables.values()))

    def _buffer(self, tensor: Tensor) -> Buffer:
        return buffer_of(tensor, self._buffers)

    def _home(self, tensor: Tensor) -> Buffer:
        return self._assembly.home(self._buffer(tensor))

    def _own(self, buffer: Buffer) -> Buffer:
        """A buffer with these contents that is written once, and that is no other port's."""
        home = self._assembly.home(buffer)
        if not self._assembly.is_computed_here(home) or home in self._outputs:
            source, home = home, Buffer(home.size, home.dtype)
            self._assembly.copy({home: source})
        self._outputs.add(home)
        return home

    def _add_layers(self, layers: Sequence[Layer]) -> None:
        for layer in layers:
            if isinstance(layer, ControlLayer):
                self._enclosing.append(layer)
                add = self._add_loop if layer.op == "WHILE" else self._add_branches
                add(layer, *[layer.children[index] for index in child_indices(layer)])
                self._enclosing.pop()
            elif layer.op in VARIABLE_OPS:
                self._use_variable(layer)
            else:
                part = self._lower_layer(layer)
                self._assembly.add(layer, self._with_lasting_faults(part) if self._enclosing else part)

    def _use_variable(self, layer: Layer) -> None:
        value = self._buffer(variable_value(layer))
        if layer.op == "READ_VARIABLE":
            self._assembly.view(value, self._values[resource_of(layer)])
        else:
            self._values[resource_of(layer)] = value
        # An assignment that takes a copy is counted with that, at the end.
        if (
            layer.op == "READ_VARIABLE"
            or self._enclosing
            or self._home(layer.inputs[1]) in self._assembly.updates
        ):
            self._assembly.credit(layer, value)

    def _with_lasting_faults(self, part: Lowered) -> Lowered:
        """Inside a loop or a branch, a check runs many times or never."""

        def lasting(store: Store) -> Store:
            if store.buffer not in part.faults:
                return store
            self._zeroed[store.buffer] = self._enclosing[0]
            return replace(store, value=store.value | load(store.buffer, 0))

        return replace(part, stages=[replace(s, stores=tuple(map(lasting, s.stores))) for s in part.stages])

    def _add_call(self, graph: Graph, arguments: Sequence[Buffer], variables: Variables) -> list[Buffer]:
        """The values of those variables follow the arguments, and also the results."""
        for parameter, argument in zip(graph.inputs, arguments, strict=False):
            self._assembly.view(self._buffer(parameter), argument)
        self._values.update(zip(variables, arguments[len(graph.inputs) :], strict=True))
        self._add_layers(graph.layers)
        self._assembly.end_subgraph()
        return self._operands(graph.outputs, variables)

    def _operands(self, tensors: Sequence[Tensor], variables: Variables) -> list[Buffer]:
        return [*map(self._home, tensors), *(self._assembly.home(self._values[each]) for each in variables)]

    def _jump(self, layer: Layer, label: int, flag: Buffer) -> None:
        self._assembly.new_block(Jump(label=label, flag=flag, layers=(layer,)))

    def _add_loop(self, layer: ControlLayer, condition: Graph, body: Graph) -> None:
        """The test comes after the body, so that a turn takes one jump."""
        assembly = self._assembly
        variables = assigned_variables([layer])
        first = self._operands(layer.inputs, variables)
        kept = [end in starts for end, *starts in zip(body.outputs, body.inputs, layer.inputs, strict=True)]
        kept += [False] * len(variables)
        carried = [
            each if same else Buffer(each.size, each.dtype) for each, same in zip(first, kept, strict=True)
        ]
        again, test = next(assembly.labels), next(assembly.labels)
        assembly.new_block()
        assembly.copy({new: old for new, old in zip(carried, first, strict=True) if new is not old}, [layer])
        self._jump(layer, test, self._always)

        assembly.new_block(Label(label=again))
        start = len(assembly.stages)
        results = self._add_call(body, carried, variables)
        changes = {old: new for old, new, same in zip(carried, results, kept, strict=True) if not same}
        carry(assembly, changes, [layer], start)

        assembly.new_block(Label(label=test))
        holds, *_ = self._add_call(condition, carried, variables)
        assembly.new_block()
        self._jump(layer, again, self._counted_turn(layer, _is_true(holds)))
        for tensor, buffer in zip(layer.outputs, carried, strict=False):
            assembly.view(self._buffer(tensor), buffer)

    def _counted_turn(self, layer: Layer, holds: Expr) -> Buffer:
        """A flag for whether a loop goes on. All loops of a run share one limit on their turns."""
        goes_on, endless, turns = _scalar(), _scalar(), load(self._turns, 0)
        limit = limits.MAX_WHILE_ITERATIONS
        self._zeroed |= dict.fromkeys([self._turns, endless], self._enclosing[0])
        self._assembly.faults[endless] = Fault(limits.endless_loop(layer.describe()), blames_model=True)
        values = {
            goes_on: cast(holds & (turns < limit), "int"),
            endless: cast(holds & (turns >= limit), "int") | load(endless, 0),
            self._turns: apply("min", turns + cast(holds, "int"), limit),
        }
        self._assembly.append(_setting(values), layer)
        return goes_on

    def _add_branches(self, layer: ControlLayer, then: Graph, otherwise: Graph) -> None:
        assembly = self._assembly
        variables = assigned_variables([layer])
        condition, *arguments = self._operands(layer.inputs, variables)
        after = {
            number: Buffer(self._values[number].size, self._values[number].dtype) for number in variables
        }
        results = [*map(self._buffer, layer.outputs), *after.values()]
        holds, first, end = _scalar(), next(assembly.labels), next(assembly.labels)

        def add_branch(graph: Graph) -> None:
            values = self._add_call(graph, arguments, variables)
            assembly.new_block()
            assembly.copy(dict(zip(results, values, strict=True)), [layer])

        assembly.new_block()
        assembly.append(_setting({holds: cast(_is_true(condition), "int")}), layer)
        self._jump(layer, first, holds)
        add_branch(otherwise)
        self._jump(layer, end, self._always)
        assembly.new_block(Label(label=first))
        add_branch(then)
        assembly.new_block(Label(label=end))
        self._values |= after


def _like(buffer: Buffer, tensor: Tensor) -> Port:
    return Port(Buffer(buffer.size, buffer.dtype), tensor.shape, tensor.dtype)
