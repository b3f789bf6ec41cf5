"""What can be told at load time of the integers that a loop computes its positions from."""

from collections.abc import Mapping, Sequence

from armnn_cli.network import Graph, Layer, Tensor

Index = tuple[Tensor | None, int]
"""A single number that is known only in the run, or none, plus a constant."""

_MOST_DEPTH = 8


def indices(tensor: Tensor, producers: Mapping[Tensor, Layer], depth: int = 0) -> list[Index]:
    """The entries of a scalar or a short vector. Empty if they cannot be told."""
    if tensor.dynamic or tensor.dtype.kind != "i" or len(tensor.shape) > 1 or tensor.size > _MOST_DEPTH:
        return []
    if tensor.data is not None:
        return [(None, value) for value in tensor.data.ravel().tolist()]
    layer = producers.get(tensor) if depth < _MOST_DEPTH and tensor.quantization is None else None
    if layer and layer.options.get("fused_activation_function", "NONE") == "NONE":
        entries: list[Index] = []
        if layer.op in ("RESHAPE", "EXPAND_DIMS", "SQUEEZE"):
            entries = indices(layer.inputs[0], producers, depth + 1)
        elif layer.op in ("CONCATENATION", "PACK"):
            entries = [entry for each in layer.inputs for entry in indices(each, producers, depth + 1)]
        elif layer.op == "ADD" and tensor.size == 1:
            terms = [entry for each in layer.inputs for entry in indices(each, producers, depth + 1)]
            unknown = [base for base, _ in terms if base]
            if len(terms) == 2 and len(unknown) == 1:
                entries = [(unknown[0], terms[0][1] + terms[1][1])]
        if len(entries) == tensor.size:
            return entries
    return [(tensor, 0)] if tensor.size == 1 else []


def counters(condition: Graph, body: Graph, first: Sequence[Tensor]) -> dict[int, range]:
    """By position, the values that a loop's rising counters can have in its body."""
    producers = {t: layer for graph in (condition, body) for layer in graph.layers for t in layer.outputs}
    if not len(first) == len(condition.inputs) == len(body.inputs) == len(body.outputs):
        return {}
    passed_on = [taken is given for taken, given in zip(body.inputs, body.outputs, strict=True)]
    constants = {t: start for t, start, same in zip(condition.inputs, first, passed_on, strict=True) if same}
    ranges = {}
    for test in _conjuncts(condition.outputs, producers):
        if test.op != "LESS" or test.inputs[0] not in condition.inputs:
            continue
        position = condition.inputs.index(test.inputs[0])
        limit = constants.get(test.inputs[1], test.inputs[1])
        match [indices(each, producers) for each in (first[position], limit, body.outputs[position])]:
            case [[(None, start)], [(None, stop)], [(base, step)]] if base is body.inputs[position]:
                if step > 0 and stop + step < 2**31 and first[position].dtype.itemsize >= 4:
                    ranges[position] = range(start, stop, step)
    return ranges


def _conjuncts(
    conditions: Sequence[Tensor], producers: Mapping[Tensor, Layer], depth: int = 0
) -> list[Layer]:
    """The layers whose results are all true if the conditions are."""
    found = []
    for layer in filter(None, map(producers.get, conditions if depth < _MOST_DEPTH else ())):
        found += _conjuncts(layer.inputs, producers, depth + 1) if layer.op == "LOGICAL_AND" else [layer]
    return found
