"""From a layer to a function that computes it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference.registry import FACTORIES, Result
from armnn_cli.errors import InputError, ModelError, UnsupportedError
from armnn_cli.network import ABSENT, Layer
from armnn_cli.network.shapes import infer_shapes
from armnn_cli.network.validation import check_shaped

Prepared = Callable[..., list[np.ndarray]]


def prepare(layer: Layer, options: BackendOptions) -> Prepared:
    """A function from one array for each input to the outputs, which may be views of the inputs."""
    factory = FACTORIES.get(layer.op)
    if factory is None:
        raise UnsupportedError("no kernel for this operator")
    kernel = None if layer.dynamic else factory(layer, options)
    if kernel is None:
        # Asked now only for a refusal. Shapes that trip it are reported by their rule, on the first run.
        with suppress(ArithmeticError, LookupError, ValueError):
            factory(layer, options)

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        # Infinities, NaNs and integer wrap-around are results here, as they are in LiteRT.
        with np.errstate(all="ignore"):
            compute = kernel or factory(_bound(layer, arrays), options)
            return _as_outputs(layer, compute(*arrays))

    return run


def _bound(layer: Layer, arrays: Sequence[np.ndarray]) -> Layer:
    """The layer with this run's arrays as its constants, checked as a static one is at load time."""
    inputs = [
        tensor if tensor is ABSENT else replace(tensor, shape=array.shape, data=array, dynamic=False)
        for tensor, array in zip(layer.inputs, arrays, strict=True)
    ]
    bound = replace(layer, inputs=inputs)
    try:
        if (shapes := infer_shapes(bound)) is not None:
            pairs = zip(layer.outputs, shapes, strict=True)
            bound.outputs = [replace(tensor, shape=shape, dynamic=False) for tensor, shape in pairs]
        check_shaped(bound)
    except ModelError as error:
        raise InputError(str(error)) from error
    return bound


def _as_outputs(layer: Layer, result: Result) -> list[np.ndarray]:
    arrays = result if isinstance(result, list) else [result]
    return [np.asarray(array, tensor.dtype) for array, tensor in zip(arrays, layer.outputs, strict=True)]
