"""The graph that a session runs, and the checks on what callers pass to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import FedBack, Network, Shape, Tensor

InputShapes = Mapping[str, Sequence[int]] | Sequence[Sequence[int] | None]
"""By input name, or in the inputs' order with None for one that keeps its shape."""


@dataclass(frozen=True)
class Entry:
    """A graph's index, with its inputs and outputs under the names that callers know."""

    index: int
    inputs: list[Tensor]
    outputs: list[Tensor]
    awaits_shapes: bool = False
    """More than the batch size is left to the caller, so the shapes in the file are only placeholders."""

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(tensor.shape for tensor in self.inputs)

    def checked(self, values: Sequence[Any]) -> list[np.ndarray]:
        """C-contiguous arrays that fit the inputs."""
        if len(values) != len(self.inputs):
            wanted = ", ".join(f"{tensor.name!r} {_accepted(tensor)}" for tensor in self.inputs)
            raise InputError(f"the model takes {len(self.inputs)} input(s) ({wanted}), not {len(values)}")
        return [_checked(tensor, value) for tensor, value in zip(self.inputs, values, strict=True)]


def find_entry(
    network: Network, signature: str | None, subgraph: int | None, shapes: InputShapes | None
) -> Entry:
    names: dict[Tensor, str] = {}
    if signature is None:
        index = subgraph or 0
        if not 0 <= index < len(network.graphs):
            raise InputError(f"there is no subgraph {index}; the model has {len(network.graphs)}")
    elif subgraph is not None:
        raise InputError("choose a signature or a subgraph, not both")
    elif signature not in network.signatures:
        known = ", ".join(map(repr, network.signatures)) or "none"
        raise InputError(f"there is no signature {signature!r}; the model has {known}")
    else:
        found = network.signatures[signature]
        index = found.graph
        names = {tensor: name for name, tensor in (*found.outputs.items(), *found.inputs.items())}
    graph = network.graphs[index]
    inputs, outputs = (
        [replace(tensor, name=names.get(tensor, tensor.name), data=None) for tensor in tensors]
        for tensors in (graph.inputs, graph.outputs)
    )
    if shapes is not None:
        _resize(inputs, _without_state(shapes, len(inputs), network.fed_back.get(index, FedBack())))
    is_open = any(-1 in (tensor.signature or ())[1:] for tensor in inputs)
    return Entry(index, inputs, outputs, awaits_shapes=is_open and shapes is None)


def _without_state(shapes: InputShapes, count: int, fed: FedBack) -> InputShapes:
    """Callers may also give the shapes of inputs that are fed back."""
    if isinstance(shapes, Mapping):
        return {name: shape for name, shape in shapes.items() if name not in fed.input_names}
    skipped = fed.inputs if len(shapes) == count + len(fed.inputs) else ()
    return [shape for position, shape in enumerate(shapes) if position not in skipped]


def _resize(inputs: list[Tensor], shapes: InputShapes) -> None:
    """Any sizes are allowed, as files from old converters have no signatures; the layers check them."""
    if isinstance(shapes, Mapping):
        names = [tensor.name for tensor in inputs]
        if unknown := [name for name in shapes if name not in names]:
            raise InputError(f"there is no input {unknown[0]!r}; the model has {', '.join(map(repr, names))}")
        shapes = [shapes.get(name) for name in names]
    if len(shapes) != len(inputs):
        raise InputError(f"{len(shapes)} shape(s) were given for {len(inputs)} input(s)")
    for tensor, shape in zip(inputs, shapes, strict=True):
        if shape is None:
            continue
        if min(shape, default=0) < 0 or (tensor.shape and len(shape) != len(tensor.shape)):
            raise InputError(f"input {tensor.name!r} is {_accepted(tensor)} and cannot be {list(shape)}")
        tensor.shape = tuple(map(int, shape))


def _checked(tensor: Tensor, value: Any) -> np.ndarray:
    if tensor.dtype.hasobject:
        array = _as_byte_strings(tensor, value)
    else:
        array = np.asarray(value) if hasattr(value, "dtype") else _from_python(tensor, value)
    if array.dtype.newbyteorder("=") != tensor.dtype or not _shape_fits(tensor, array.shape):
        came = Tensor("", array.dtype, array.shape).describe()
        raise InputError(f"input {tensor.name!r} takes {_accepted(tensor)}, not {came}")
    return np.asarray(array, tensor.dtype, order="C")


def _from_python(tensor: Tensor, value: Any) -> np.ndarray:
    """Numbers and lists have no type of their own, so they take the tensor's where that loses nothing."""
    try:
        natural = np.asarray(value)
        fits = natural.dtype.kind in ("biu" if tensor.dtype.kind in "biu" else "biuf")
        converted = np.asarray(value, tensor.dtype) if fits else natural
    except (ValueError, OverflowError) as error:
        raise InputError(f"input {tensor.name!r} takes {_accepted(tensor)}: {error}") from error
    return natural if tensor.dtype.kind == "b" else converted


def _as_byte_strings(tensor: Tensor, value: Any) -> np.ndarray:
    texts = np.asarray(value, object)
    if not all(isinstance(text, str | bytes) for text in texts.flat):
        raise InputError(f"input {tensor.name!r} takes strings")
    encoded = [text.encode() if isinstance(text, str) else text for text in texts.flat]
    return np.array(encoded, object).reshape(texts.shape)


def _shape_fits(tensor: Tensor, shape: Shape) -> bool:
    if shape == tensor.shape:
        return True
    if len(shape) != len(tensor.shape) or not tensor.signature:
        return False
    sizes = zip(shape, tensor.shape, tensor.signature, strict=False)
    return all(size == current or declared == -1 for size, current, declared in sizes)


def _accepted(tensor: Tensor) -> str:
    """As in `float32[?,28,28]`, with a question mark for each size that the caller may choose."""
    free = {axis for axis, size in enumerate(tensor.signature or ()) if size == -1}
    sizes = ("?" if axis in free else str(size) for axis, size in enumerate(tensor.shape))
    return f"{tensor.dtype.name}[{','.join(sizes)}]"
