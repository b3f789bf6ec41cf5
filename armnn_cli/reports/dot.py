"""The optimized graph for Graphviz, coloured by backend."""

import re
from collections.abc import Iterator, Mapping

from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.profiling.accounting import layer_ids
from armnn_cli.reports.armnn import parameters
from armnn_cli.runtime import Assignment
from armnn_cli.text import printable

COLOURS = {"GpuAcc": "#bfe6c8", "CpuAcc": "#c4daf7", "CpuRef": "#fbdcae"}
OTHER_COLOUR, BORDER_COLOUR = "#e4e4e4", "white"


def dot_text(assignment: Assignment) -> str:
    """The graphs that control flow runs are boxes beside the main one."""
    ids = layer_ids(assignment)
    lines = [
        "digraph Optimized {",
        '  node [shape=record, style=filled, fontname="sans-serif", fontsize=10];',
    ]
    lines.append('  edge [fontname="sans-serif", fontsize=9];')
    for position, (index, graph) in enumerate(assignment.graphs):
        statements = list(_statements(assignment, graph, ids, f"g{position}"))
        if position:
            inner = [f'label="subgraph {index}";', *statements]
            statements = [f"subgraph cluster_{position} {{", *(f"  {line}" for line in inner), "}"]
        lines += [f"  {line}" for line in statements]
    return "\n".join([*lines, "}\n"])


def _statements(assignment: Assignment, graph: Graph, ids: Mapping[Layer, int], prefix: str) -> Iterator[str]:
    sources: dict[Tensor, str] = {}

    def edges(tensors: list[Tensor], target: str) -> Iterator[str]:
        return (f'{sources[t]} -> {target} [label=" {t.describe()}"];' for t in tensors if t in sources)

    for position, tensor in enumerate(graph.inputs):
        sources[tensor] = f"{prefix}_input{position}"
        yield _node(sources[tensor], "Input", {"LayerName": tensor.name}, BORDER_COLOUR)
    for layer in graph.layers:
        node, backend = str(ids[layer]), assignment.placements[layer].backend or "none"
        fields = {"Guid": node, "LayerName": layer.name, "LayerType": layer.op, "BackendID": backend}
        fields |= {"Operators": ", ".join(map(str, layer.operators)), **parameters(layer)}
        yield _node(node, layer.op, fields, COLOURS.get(backend, OTHER_COLOUR))
        yield from edges(layer.inputs, node)
        sources |= dict.fromkeys(layer.outputs, node)
    for position, tensor in enumerate(graph.outputs):
        node = f"{prefix}_output{position}"
        yield _node(node, "Output", {"LayerName": tensor.name}, BORDER_COLOUR)
        yield from edges([tensor], node)


def _node(node: str, title: str, fields: Mapping[str, str], colour: str) -> str:
    body = "".join(f"{_escaped(name)} : {_escaped(value)}\\l" for name, value in fields.items())
    return f'{node} [label="{{{_escaped(title)}|{body}}}", fillcolor="{colour}"];'


def _escaped(text: str) -> str:
    """For a field of a record, in which braces, bars and angle brackets are structure."""
    return re.sub(r'[\\"{}|<>]', r"\\\g<0>", printable(text)).replace("&", "&amp;")
