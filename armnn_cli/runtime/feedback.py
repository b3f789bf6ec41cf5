"""Turns outputs that are fed back to inputs into variables, so that they are state like any other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import FedBack, Graph, Layer, Network, Shape, Tensor
from armnn_cli.optimizer.editor import index_constant, stored_alike
from armnn_cli.runtime.entry import InputShapes, find_entry

Pairs = Mapping[str, str] | str
"""The name of each output's input; or "auto", for all that have one name, shape and type."""
Names = dict[str, Tensor]


@dataclass(frozen=True)
class Feedback:
    pairs: Pairs
    signature: str | None
    subgraph: int | None
    """With `signature`, the entry point that must have the pairs. The model's other signatures may."""
    shapes: InputShapes | None


def feed_back(network: Network, feedback: Feedback) -> None:
    """Rewrite the entry points in place. The variables are named after the inputs, and so are shared."""
    if isinstance(feedback.pairs, str) and feedback.pairs != "auto":
        raise InputError(f"feedback is 'auto' or a dict from outputs to inputs, not {feedback.pairs!r}")
    chosen = find_entry(network, feedback.signature, feedback.subgraph, None).index
    named_shapes = _by_name(feedback.shapes, network, chosen)
    for index in dict.fromkeys([chosen, *(each.graph for each in network.signatures.values())]):
        inputs, outputs = (_names(network, index, side) for side in ("inputs", "outputs"))
        pairs = _pairs(feedback.pairs, inputs, outputs, is_required=index == chosen)
        graph = network.graphs[index]
        taken, given = {inputs[name] for name in pairs}, set(pairs.values())
        network.fed_back[index] = FedBack(
            _positions(graph.inputs, taken),
            _positions(graph.outputs, given),
            frozenset(name for name, tensor in inputs.items() if tensor in taken),
            tuple((graph.inputs.index(inputs[name]), graph.outputs.index(x)) for name, x in pairs.items()),
        )
        shapes = {inputs[name]: tuple(shape) for name, shape in named_shapes.items() if name in inputs}
        for name, output in pairs.items():
            _make_variable(graph, name, inputs[name], output, shapes.get(inputs[name]))
        graph.inputs = [tensor for tensor in graph.inputs if tensor not in taken]
        graph.outputs = [tensor for tensor in graph.outputs if tensor not in given]
        for key, signature in network.signatures.items():
            if signature.graph == index:
                network.signatures[key] = replace(
                    signature,
                    inputs={name: each for name, each in signature.inputs.items() if each not in taken},
                    outputs={name: each for name, each in signature.outputs.items() if each not in given},
                )


def _names(network: Network, index: int, side: str) -> Names:
    """A graph's inputs or outputs under all their names, those of its signatures first."""
    signatures = [each for each in network.signatures.values() if each.graph == index]
    names = {name: tensor for each in signatures for name, tensor in getattr(each, side).items()}
    own = getattr(network.graphs[index], side)
    return names | {tensor.name: tensor for tensor in own if tensor.name not in names}


def _positions(tensors: list[Tensor], chosen: set[Tensor]) -> frozenset[int]:
    return frozenset(position for position, tensor in enumerate(tensors) if tensor in chosen)


def _by_name(shapes: InputShapes | None, network: Network, index: int) -> Mapping[str, Sequence[int]]:
    """A list says something about state only if it has an entry for each of the file's inputs."""
    if isinstance(shapes, Mapping):
        return shapes
    inputs = network.graphs[index].inputs
    listed = dict(zip(inputs, shapes, strict=True)) if shapes and len(shapes) == len(inputs) else {}
    named = _names(network, index, "inputs").items()
    return {name: shape for name, tensor in named if (shape := listed.get(tensor)) is not None}


def _pairs(asked: Pairs, inputs: Names, outputs: Names, is_required: bool) -> Names:
    """The output of each input that is fed, under that input's first name."""
    if isinstance(asked, str):
        asked = {name: name for name in inputs if name in outputs and _match(outputs[name], inputs[name])}
        if is_required and not asked:
            raise InputError(
                "no output has the name, shape and type of an input, so feedback needs pairs OUTPUT=INPUT; "
                f"the outputs are {_listed(outputs)} and the inputs {_listed(inputs)}"
            )
    first_names = _first_names(inputs)
    pairs: Names = {}
    for source, target in asked.items():
        for name, known, kind in ((source, outputs, "output"), (target, inputs, "input")):
            if is_required and name not in known:
                raise InputError(f"there is no {kind} {name!r} for feedback; the model has {_listed(known)}")
        if source not in outputs or target not in inputs:
            continue
        output, fed = outputs[source], inputs[target]
        if output.dtype != fed.dtype or not (output.signature or fed.signature or output.size == fed.size):
            raise InputError(
                f"output {source!r} is {output.describe()} and cannot be input {target!r}, {fed.describe()}"
            )
        if pairs.setdefault(first_names[fed], output) is not output:
            raise InputError(f"two outputs are fed back to input {target!r}")
    return pairs


def _match(output: Tensor, fed: Tensor) -> bool:
    return (output.dtype, output.shape) == (fed.dtype, fed.shape)


def _first_names(names: Names) -> dict[Tensor, str]:
    return {tensor: name for name, tensor in reversed(names.items())}


def _listed(names: Names) -> str:
    return ", ".join(map(repr, sorted(_first_names(names).values()))) or "none"


def _make_variable(graph: Graph, name: str, fed: Tensor, output: Tensor, shape: Shape | None) -> None:
    if shape is None and -1 in (fed.signature or ())[1:]:
        raise InputError(f"input {name!r} has a free size, so feedback needs its shape (-s, or input_shapes)")
    fed.shape, fed.signature = fed.shape if shape is None else shape, None
    start = b"" if fed.dtype.hasobject else fed.zero_point
    # Unlike np.full, np.zeros takes no memory until it is written.
    initial = np.zeros(fed.shape, fed.dtype) if start == 0 else np.full(fed.shape, start, fed.dtype)
    handle = Tensor(f"{name}/handle", np.dtype(np.int32))
    options = {"container": "feedback", "shared_name": name, "initial": initial}
    graph.layers[:0] = [
        Layer("VAR_HANDLE", [], [handle], options, handle.name),
        Layer("READ_VARIABLE", [handle], [fed], name=name),
    ]
    # With the reshape, an output whose size turns out different is an error at load time.
    value = replace(output, shape=fed.shape, signature=None, data=None)
    graph.layers.append(Layer("RESHAPE", [output, index_constant(fed.shape)], [value], name=name))
    if output.quantization and fed.quantization and not stored_alike(output, fed):
        on_own_scale, value = value, replace(fed)
        graph.layers.append(Layer("QUANTIZE", [on_own_scale], [value], name=name))
    graph.layers.append(Layer("ASSIGN_VARIABLE", [handle, value], [], name=name))
