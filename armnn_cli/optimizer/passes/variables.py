"""Spares a run the trip through a variable whose value the graph already holds."""

from armnn_cli.network import Tensor
from armnn_cli.network.control import RUNTIME_OPS, STATE_WRITERS, contains, resource_of
from armnn_cli.optimizer.editor import Editor, is_static, stored_alike


def forward_variables(graph: Editor) -> None:
    """Then reads can all come first and writes last, which keeps the computing layers together."""
    known: dict[int | None, Tensor] = {}
    for layer in graph.layers(RUNTIME_OPS):
        variable = resource_of(layer)
        if variable is None:
            if contains(layer, STATE_WRITERS):
                known.clear()
        elif layer.op == "ASSIGN_VARIABLE":
            known[variable] = layer.inputs[1]
        elif layer.op == "READ_VARIABLE":
            value = known.setdefault(variable, layer.output)
            fits = is_static(layer) and not value.dynamic and value.shape == layer.output.shape
            if value is not layer.output and fits and stored_alike(value, layer.output):
                graph.bypass(layer, value)
