"""What a model holds, and which backend would take each layer."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from armnn_cli.network import Layer, Tensor, cost
from armnn_cli.parsers.metadata import Metadata
from armnn_cli.profiling import accounting
from armnn_cli.profiling.grouping import grouped
from armnn_cli.profiling.modules import ModulePath, short_name
from armnn_cli.profiling.records import Operator
from armnn_cli.reports import summary
from armnn_cli.reports.layout import fact_lines, fitted, headed_table, note_section, sections, wrapped
from armnn_cli.reports.members import member_documents, member_section
from armnn_cli.reports.saved import Document, fallback_document, operator_document
from armnn_cli.reports.tree import MODULE_LEGEND, folded_names, module_tree, outline
from armnn_cli.reports.units import amount, size
from armnn_cli.runtime import Assignment
from armnn_cli.text import counted

NO_BACKEND = "none"
TENSORS_SHOWN = 12


@dataclass(frozen=True)
class _Entry:
    layer: Layer
    operator: Operator
    module: ModulePath
    backend: str
    macs: int

    @property
    def family(self) -> str:
        return self.operator.label

    @property
    def short_name(self) -> str:
        return short_name(self.layer.name, self.module)

    @property
    def title(self) -> str:
        return str(self.operator)


def _entries(assignment: Assignment) -> list[_Entry]:
    modules = accounting.module_paths(assignment)
    return [
        _Entry(
            layer,
            accounting.operator_of(index, layer),
            modules[layer],
            assignment.placements[layer].backend or NO_BACKEND,
            cost.macs(layer),
        )
        for index, layer in accounting.all_layers(assignment)
    ]


def info_document(assignment: Assignment, model: str, metadata: Metadata | None) -> Document:
    network = assignment.network
    layers = [_layer_document(assignment, entry) for entry in _entries(assignment)]
    return {
        "model": model,
        "members": member_documents(network.file),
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
        "weight_bytes": network.weight_bytes,
        "devices": {backend.id: backend.device_name for backend in assignment.backends},
        "layers": layers,
        "folded": list(map(operator_document, accounting.folded_operators(assignment))),
        "fallbacks": list(map(fallback_document, accounting.fallbacks(assignment))),
    }


def info_text(
    assignment: Assignment, model: str, metadata: Metadata | None, width: int, group_by: str | None = None
) -> str:
    entries, fallbacks = _entries(assignment), accounting.fallbacks(assignment)
    refused = [fallback for fallback in fallbacks if fallback.backend is None]
    placed = [fallback for fallback in fallbacks if fallback.backend is not None]
    facts, operators = _facts(assignment, model, metadata), _operator_table(assignment, entries, width)
    folded = accounting.folded_operators(assignment)

    def text(group_by: str, lines: int) -> str:
        is_whole = group_by == "none"
        return sections(
            fact_lines(facts, width),
            note_section("Cannot run", summary.fallback_notes(refused), width),
            member_section(assignment.network.file, width),
            note_section("Inputs", _tensor_notes(assignment.inputs, is_whole), width),
            note_section("Outputs", _tensor_notes(assignment.outputs, is_whole), width),
            note_section("Signatures", _signature_notes(assignment, is_whole), width),
            note_section("Fallbacks", summary.fallback_notes(placed), width),
            operators,
            _layer_table(entries, width) if is_whole else [],
            _module_table(entries, width, lines) if group_by == "module" else [],
            note_section(
                "Folded away at load",
                [summary.operator_list(folded, None if is_whole else summary.NUMBERS_NAMED)],
                width,
            ),
        )

    return fitted(text, group_by)


def _facts(assignment: Assignment, model: str, metadata: Metadata | None) -> list[tuple[str, str]]:
    network = assignment.network
    layers = [layer for _, layer in accounting.all_layers(assignment)]
    operators = counted(_operator_counts(assignment).total(), "operator")
    work = f"{amount(sum(map(cost.macs, layers)))} MACs, {size(network.weight_bytes)} of weights"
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


def _layer_table(entries: Sequence[_Entry], width: int) -> list[str]:
    rows = []
    for entry in entries:
        output = entry.layer.output.describe() if entry.layer.outputs else ""
        rows.append([entry.title, entry.backend, output, entry.short_name])
    return headed_table(["Layers", "backend", "output", "name"], rows, "*<**", width)


def _module_table(entries: Sequence[_Entry], width: int, lines: int) -> list[str]:
    modules = outline(module_tree(entries), lines, _work)
    rows = [[title, f"{len(inside):,}", *_work_cells(inside)] for title, inside in modules]
    table = headed_table(["Modules", "layers", "MACs", "weights", "backend"], rows, "*>>>*", width)
    return [*table, "", *wrapped(MODULE_LEGEND, width, "")]


def _operator_table(assignment: Assignment, entries: Sequence[_Entry], width: int) -> list[str]:
    """Counts are the file's. An operator that is merged into another layer has no backend of its own."""
    entries_of = grouped(entries, lambda entry: entry.family)
    counts = Counter(operator.label for operator in accounting.file_operators(assignment))
    rows = [
        [name, f"{count:,}", *_work_cells(entries_of.get(name, []))] for name, count in counts.most_common()
    ]
    return headed_table(["Operators", "count", "MACs", "weights", "backend"], rows, "*>>>*", width)


def _work(entries: Sequence[_Entry]) -> int:
    """A rough measure, to choose the modules that are opened."""
    return sum(entry.macs + cost.traffic([entry.layer]) for entry in entries)


def _work_cells(entries: Sequence[_Entry]) -> list[str]:
    macs = sum(entry.macs for entry in entries)
    constants = {tensor for entry in entries for tensor in entry.layer.inputs if tensor.data is not None}
    weights = sum(map(cost.stored_bytes, constants))
    backends = ", ".join(dict.fromkeys(entry.backend for entry in entries))
    return [amount(macs) if macs else "-", size(weights) if weights else "-", backends or "folded or merged"]


def _operator_counts(assignment: Assignment) -> Counter[str]:
    return Counter(operator.type for operator in accounting.file_operators(assignment))


def _about(metadata: Metadata | None) -> Mapping[str, str]:
    if metadata is None:
        return {}
    about = {
        name: getattr(metadata, name) for name in ("name", "description", "version", "author", "license")
    }
    if labels := sum(len(tensor.labels) for tensor in metadata.outputs):
        about["labels"] = f"{labels:,}"
    return {name: text for name, text in about.items() if text}


def _signature_notes(assignment: Assignment, is_whole: bool) -> list[str]:
    def listed(names: Sequence[str]) -> str:
        return ", ".join(names if is_whole else _brief([(name, "") for name in names]))

    return [
        f"{name}({listed([*each.inputs])}) -> {listed([*each.outputs])}  (subgraph {each.graph})"
        for name, each in assignment.network.signatures.items()
    ]


def _tensor_notes(tensors: Sequence[Tensor], is_whole: bool) -> list[str]:
    notes = [(tensor.name, _tensor_facts(tensor)) for tensor in tensors]
    return list(map("".join, notes)) if is_whole else _brief(notes)


def _brief(notes: Sequence[tuple[str, str]]) -> list[str]:
    """Names with their facts. In a long list, those of a series that have the same facts are one."""
    if len(notes) <= TENSORS_SHOWN:
        return list(map("".join, notes))
    series = folded_names([name for name, _ in notes])
    brief = [
        f"{name} x{len(same)}{facts}" if len(same) > 1 else "".join(same[0])
        for (name, facts), same in grouped(notes, lambda note: (series[note[0]], note[1])).items()
    ]
    more = len(brief) - TENSORS_SHOWN
    return [*brief[:TENSORS_SHOWN], f"and {more:,} more"] if more > 0 else brief


def _tensor_facts(tensor: Tensor) -> str:
    text = f"  {tensor.describe()}"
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


def _layer_document(assignment: Assignment, entry: _Entry) -> Document:
    layer = entry.layer
    placement = assignment.placements[layer]
    return {
        "name": layer.name,
        "module": ".".join(entry.module),
        **operator_document(entry.operator),
        "operators": sorted(layer.operators),
        "backend": placement.backend,
        "refusals": placement.refusals,
        "outputs": [tensor.describe() for tensor in layer.outputs],
        "macs": entry.macs,
    }
