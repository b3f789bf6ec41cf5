"""Reading a layer's operands, with errors that name the operator and the tensor."""

import math

import numpy as np

from armnn_cli.errors import ModelError
from armnn_cli.network.graph import Layer
from armnn_cli.network.tensor import Shape, Tensor


class NotConstant(Exception):
    """The answer depends on values that are known only when the graph runs."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


def misfit(layer: Layer, tensor: Tensor, problem: str) -> ModelError:
    return ModelError(f"{layer.describe()}: tensor {tensor.name!r} ({tensor.describe()}) {problem}")


def require(layer: Layer, tensor: Tensor, holds: object, problem: str) -> None:
    if not holds:
        raise misfit(layer, tensor, problem)


def require_rank(layer: Layer, tensor: Tensor, least: int, most: int | None = None) -> Shape:
    """The shape, if it has exactly `least` dimensions, or from `least` to `most`."""
    wanted = str(least) if most is None else f"{least} to {most}"
    require(layer, tensor, least <= len(tensor.shape) <= (most or least), f"must have {wanted} dimensions")
    return tensor.shape


def require_min_rank(layer: Layer, tensor: Tensor, least: int) -> Shape:
    require(layer, tensor, len(tensor.shape) >= least, f"must have {least} or more dimensions")
    return tensor.shape


def require_shape(layer: Layer, tensor: Tensor | None, shape: Shape) -> None:
    """An optional input that is left out passes."""
    if tensor is not None:
        require(layer, tensor, tensor.shape == shape, f"must have the shape {list(shape)}")


def require_size(layer: Layer, tensor: Tensor | None, size: int) -> None:
    """An optional input that is left out passes."""
    if tensor is not None:
        require(layer, tensor, tensor.size == size, f"must hold {size} value{'s' * (size != 1)}")


def require_integers(layer: Layer, tensor: Tensor) -> None:
    require(layer, tensor, tensor.dtype.kind in "iu", "must hold integers")


def positive_option(layer: Layer, name: str) -> int:
    value = layer.options.get(name)
    if not isinstance(value, int) or value < 1:
        raise ModelError(f"{layer.describe()}: {name} must be a positive integer, not {value!r}")
    return value


def number_option(layer: Layer, name: str) -> float:
    value = layer.options.get(name)
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ModelError(f"{layer.describe()}: {name} must be a finite number, not {value!r}")
    return value


def constant(tensor: Tensor) -> np.ndarray:
    if tensor.data is None:
        raise NotConstant(tensor)
    return tensor.data


def integers(layer: Layer, position: int, count: int | None = None) -> tuple[int, ...]:
    """The values of an input that holds sizes, axes or positions, flattened."""
    tensor = layer.inputs[position]
    require_integers(layer, tensor)
    if count is not None:
        require_size(layer, tensor, count)
    return tuple(constant(tensor).ravel().tolist())


def integer(layer: Layer, position: int) -> int:
    return integers(layer, position, 1)[0]


def sizes(layer: Layer, position: int, count: int | None = None) -> Shape:
    values = integers(layer, position, count)
    require(layer, layer.inputs[position], min(values, default=0) >= 0, "holds a negative size")
    return values


def resolve_axis(layer: Layer, tensor: Tensor, axis: int, added: int = 0) -> int:
    """An axis of `tensor`, counted from the front. `added` is how many axes the layer gives it."""
    rank = len(tensor.shape) + added
    require(layer, tensor, -rank <= axis < rank, f"has no axis {axis}")
    return axis % rank
