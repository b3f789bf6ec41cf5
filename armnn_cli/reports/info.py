"""What a model holds, and which backend would take each layer."""

from collections import Counter
from collections.abc import Mapping

from armnn_cli.network import Layer, Tensor, cost
from armnn_cli.parsers.metadata import Metadata
from armnn_cli.profiling import accounting
from armnn_cli.profiling.grouping import grouped
from armnn_cli.reports import summary
from armnn_cli.reports.layout import fact_lines, headed_table, note_section, sections
from armnn_cli.reports.saved import Document, fallback_document, operator_document
from armnn_cli.reports.units import amount, size
from armnn_cli.runtime import Assignment
from armnn_cli.text import counted

NO_BACKEND = "none"


def info_document(assignment: Assignment, model: str, metadata: Metadata | None) -> Document:
    network = assignment.network
    layers = [_layer_document(assignment, index, layer) for index, layer in accounting.all_layers(assignment)]
    return {
        "model": model,
        "description": network.description,
        "metadata": _about(metadata),
        "subgraphs": len(network.graphs),
        "inputs": list(map(_tensor_document, assignment.inputs)),
        "outputs": list(map(_tensor_document, assignment.outputs)),
        "signatures": {
            name: {"subgraph": each.graph, "inputs": list(each.inputs), "outputs": list(each.outputs)}
            for name, each in network.signatures.items()
        },
        "operators": dict(_operator_counts(assignment).most_common()),
        "macs": sum(layer["macs"] for layer in layers),
        "weight_bytes": _weight_bytes(assignment),
        "devices": {backend.id: backend.device_name for backend in assignment.backends},
        "layers": layers,
        "folded": list(map(operator_document, accounting.folded_operators(assignment))),
        "fallbacks": list(map(fallback_document, accounting.fallbacks(assignment))),
    }


def info_text(assignment: Assignment, model: str, metadata: Metadata | None, width: int) -> str:
    """The list of layers comes first, so that a terminal leaves the summary in view."""
    fallbacks = accounting.fallbacks(assignment)
    refused = [fallback for fallback in fallbacks if fallback.backend is None]
    placed = [fallback for fallback in fallbacks if fallback.backend is not None]
    return sections(
        _layer_table(assignment, width),
        note_section(
            "Folded away at load", [summary.operator_list(accounting.folded_operators(assignment))], width
        ),
        _operator_table(assignment, width),
        fact_lines(_facts(assignment, model, metadata), width),
        note_section("Inputs", list(map(_tensor_text, assignment.inputs)), width),
        note_section("Outputs", list(map(_tensor_text, assignment.outputs)), width),
        note_section("Signatures", _signature_notes(assignment), width),
        note_section("Fallbacks", summary.fallback_notes(placed), width),
        note_section("Cannot run", summary.fallback_notes(refused), width),
    )


def _facts(assignment: Assignment, model: str, metadata: Metadata | None) -> list[tuple[str, str]]:
    network = assignment.network
    layers = [layer for _, layer in accounting.all_layers(assignment)]
    operators = counted(_operator_counts(assignment).total(), "operator")
    work = f"{amount(sum(map(cost.macs, layers)))} MACs, {size(_weight_bytes(assignment))} of weights"
    facts = [("Model", model), ("Made by", network.description)]
    facts += [(name.capitalize(), text) for name, text in _about(metadata).items()]
    facts.append(("Size", f"{operators} in {counted(len(network.graphs), 'subgraph')}, {work}"))
    taken = Counter(placement.backend for placement in assignment.placements.values())
    for backend in assignment.backends:
        facts.append(
            (
                backend.id,
                f"{taken[backend.id]:,} of {counted(len(layers), 'layer')}, on {backend.device_name}",
            )
        )
    return [(label, text) for label, text in facts if text]


def _layer_table(assignment: Assignment, width: int) -> list[str]:
    rows = []
    for index, layer in accounting.all_layers(assignment):
        backend = assignment.placements[layer].backend or NO_BACKEND
        output = layer.output.describe() if layer.outputs else ""
        rows.append([str(accounting.operator_of(index, layer)), backend, output, layer.name])
    return headed_table(["Layers", "backend", "output", "name"], rows, "*<**", width)


def _operator_table(assignment: Assignment, width: int) -> list[str]:
    """Counts are the file's. An operator that is merged into another layer has no backend of its own."""
    layers_of = grouped((layer for _, layer in accounting.all_layers(assignment)), lambda layer: layer.op)
    rows = []
    for name, count in _operator_counts(assignment).most_common():
        layers = layers_of.get(name, [])
        backends = dict.fromkeys(assignment.placements[layer].backend or NO_BACKEND for layer in layers)
        macs = sum(map(cost.macs, layers))
        rows.append(
            [name, str(count), amount(macs) if macs else "-", ", ".join(backends) or "folded or merged"]
        )
    return headed_table(["Operators", "count", "MACs", "backend"], rows, "*>>*", width)


def _operator_counts(assignment: Assignment) -> Counter[str]:
    graphs = dict.fromkeys(index for index, _ in assignment.graphs)
    return Counter(name for index in graphs for name in assignment.network.operator_names[index])


def _weight_bytes(assignment: Assignment) -> int:
    """As the file stores them, before any is folded or packed."""
    layers = (layer for graph in assignment.network.graphs for layer in graph.layers)
    constants = {tensor for layer in layers for tensor in layer.inputs if tensor.data is not None}
    return sum(tensor.size * tensor.packed_bits // 8 or tensor.nbytes for tensor in constants)


def _about(metadata: Metadata | None) -> Mapping[str, str]:
    if metadata is None:
        return {}
    about = {
        name: getattr(metadata, name) for name in ("name", "description", "version", "author", "license")
    }
    if labels := sum(len(tensor.labels) for tensor in metadata.outputs):
        about["labels"] = f"{labels:,}"
    return {name: text for name, text in about.items() if text}


def _signature_notes(assignment: Assignment) -> list[str]:
    return [
        f"{name}({', '.join(each.inputs)}) -> {', '.join(each.outputs)}  (subgraph {each.graph})"
        for name, each in assignment.network.signatures.items()
    ]


def _tensor_text(tensor: Tensor) -> str:
    text = f"{tensor.name}  {tensor.describe()}"
    if tensor.signature:
        text += f"  accepts [{','.join('?' if length < 0 else str(length) for length in tensor.signature)}]"
    if tensor.quantization and tensor.quantization.per_tensor:
        text += f"  scale {tensor.scale:.6g}, zero point {tensor.zero_point}"
    elif tensor.quantization:
        text += f"  quantized along axis {tensor.quantization.axis}"
    return text


def _tensor_document(tensor: Tensor) -> Document:
    quantization = tensor.quantization and {
        "scales": tensor.quantization.scales.tolist(),
        "zero_points": tensor.quantization.zero_points.tolist(),
        "axis": tensor.quantization.axis,
    }
    return {
        "name": tensor.name,
        "dtype": tensor.dtype.name,
        "shape": None if tensor.dynamic else tensor.shape,
        "signature": tensor.signature,
        "quantization": quantization,
    }


def _layer_document(assignment: Assignment, graph: int, layer: Layer) -> Document:
    placement = assignment.placements[layer]
    return {
        "name": layer.name,
        **operator_document(accounting.operator_of(graph, layer)),
        "operators": sorted(layer.operators),
        "backend": placement.backend,
        "refusals": placement.refusals,
        "outputs": [tensor.describe() for tensor in layer.outputs],
        "macs": cost.macs(layer),
    }
