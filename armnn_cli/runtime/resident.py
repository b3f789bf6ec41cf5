"""Runs a workload that keeps the model's variables on its device."""

from collections.abc import Callable, Sequence

import numpy as np

from armnn_cli.backends.protocol import Arrays, Event, Workload
from armnn_cli.errors import DeviceError
from armnn_cli.network import Graph, Layer
from armnn_cli.network.control import resource_of, variable_uses, variable_value
from armnn_cli.runtime.control_flow import call_once_mark
from armnn_cli.runtime.resource_steps import checked_value
from armnn_cli.runtime.state import State, Values
from armnn_cli.runtime.step import Context


class ResidentWorkload(Workload):
    """Takes the state's lock for each run, and first moves the variables in if they are elsewhere."""

    def __init__(
        self,
        workload: Workload,
        graph: Graph,
        state: State,
        initialisers: Sequence[Layer],
        initialise: Callable[[Arrays, Context], object],
    ) -> None:
        """`initialise` runs the `initialisers`, which are the graph's CALL_ONCE layers."""
        self._workload, self._model_state, self._initialise = workload, state, initialise
        self.footprint, self.state = workload.footprint, workload.state
        self._marks = {call_once_mark(layer) for layer in initialisers}
        uses = {resource_of(layer): layer for layer in reversed(list(variable_uses(graph.layers)))}
        self._first_uses = {number: uses[number] for number in sorted(n for n in uses if n is not None)}
        self._moved_in: Values | None = None
        """The host's values when the variables were last seen here. Any move replaces that dictionary."""

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        state = self._model_state
        with state.lock:
            if state.on_host is not self._moved_in or not state.device:
                self.move_in()
            try:
                return self._workload.run(inputs)
            except DeviceError as error:
                state.lose(error)
                raise

    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        with self._model_state.lock:
            self.move_in()
            try:
                return self._workload.profile(inputs)
            except DeviceError as error:
                self._model_state.lose(error)
                raise

    def move_in(self) -> None:
        state = self._model_state
        if state.device is not self.state or not self._marks <= state.on_host.keys():
            self._initialise_and_move(state)
        self._moved_in = state.on_host

    def _initialise_and_move(self, state: State) -> None:
        assert self.state
        context = Context(state.values.copy())
        self._initialise((), context)
        values = [_start_of(layer, context.state.get(number)) for number, layer in self._first_uses.items()]
        state.values = context.state
        state.move_to(self.state, list(self._first_uses), values)


def _start_of(first_use: Layer, value: object) -> np.ndarray:
    """A variable that is assigned before it is read needs no value."""
    if first_use.op == "READ_VARIABLE":
        return checked_value(first_use, value)
    wanted = variable_value(first_use)
    if isinstance(value, np.ndarray) and (value.shape, value.dtype) == (wanted.shape, wanted.dtype):
        return value
    return np.zeros(wanted.shape, wanted.dtype)
