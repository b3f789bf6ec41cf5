"""Functions of one 8-bit or 16-bit tensor as look-up tables, which CpuRef's kernels fill."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Expr, clamp
from armnn_cli.backends.opencl.lowering.builder import Builder, constant
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.backends.reference import prepare
from armnn_cli.backends.reference.unary import ROOTS
from armnn_cli.errors import ArmnnError
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.shapes.elementwise import BINARY, UNARY

_ELEMENTWISE = frozenset(UNARY.split() + BINARY.split())


def domain(tensor: Tensor) -> np.ndarray:
    """Every value of the tensor's type, in ascending order."""
    limits = np.iinfo(tensor.dtype)
    return np.arange(limits.min, limits.max + 1).astype(tensor.dtype)


def tabulate(build: Builder) -> None:
    """Lower a layer with one input as a table."""
    source = build.layer.inputs[0]
    values = domain(source)
    if build.layer.op in ROOTS:
        values, problem = values.clip(source.zero_point), f"a negative value in {source.name!r}"
        build.check(source.size, lambda at: build.element(source, at) < source.zero_point, problem)
    (table,) = prepare(build.layer, build.options)(values)
    _look_up(build, source, table)


def _look_up(build: Builder, source: Tensor, table: np.ndarray) -> None:
    inputs = domain(source).astype(np.int32)

    def value(stored: Expr) -> Expr:
        if table.dtype.kind in "iu" and table.itemsize <= 2:
            # Many tables only move the zero point or clamp, which vectors do faster than they look up.
            low, high = int(table[0]), int(table[-1])
            last_low = int(np.argmax(table != low)) - 1
            offset = low - int(inputs[last_low])
            if np.array_equal(table, (inputs + offset).clip(low, high)) and low <= high:
                return clamp(stored + offset, low, high)
        return build.element(constant(table), stored - int(inputs[0]))

    build.elementwise(build.layer.output, value, source)


@dataclass(frozen=True)
class _Link:
    """A tensor's value for each value of the 8-bit tensor that it depends on."""

    root: Tensor
    table: np.ndarray


class Chains:
    """Finds runs of elementwise layers that depend on one 8-bit tensor, such as x * LOGISTIC(x)."""

    def __init__(self, options: BackendOptions) -> None:
        self._options = options
        self._links: dict[Tensor, _Link] = {}

    def extend(self, layer: Layer) -> bool:
        """Take note of a layer. True if it is best lowered by `look_up`."""
        root = self._common_root(layer) if self._options.fusion else None
        if root is None:
            return False
        try:
            (table,) = prepare(layer, self._options)(*map(self._values, layer.inputs))
        except ArmnnError:  # Such as a division by zero for some value, which a run may never meet.
            return False
        self._links[layer.output] = _Link(root, table)
        # Floats are computed faster than they are looked up, unless they end in an integer again.
        return layer.output.dtype.kind in "iu" and layer.output.dtype.itemsize <= 2

    def root(self, tensor: Tensor) -> Tensor | None:
        return self._links[tensor].root if tensor in self._links else None

    def look_up(self, build: Builder) -> None:
        link = self._links[build.layer.output]
        build.defer(partial(_look_up, build, link.root, link.table))

    def _common_root(self, layer: Layer) -> Tensor | None:
        if layer.op not in _ELEMENTWISE or layer.output.size == 0:
            return None
        tensors = [*layer.inputs, layer.output]
        if any(tensor.quantization and not tensor.quantization.per_tensor for tensor in tensors):
            return None
        varying = [tensor for tensor in layer.inputs if tensor.data is None or tensor.size > 1]
        roots = {self.root(tensor) or tensor for tensor in varying}
        if len(roots) != 1:
            return None
        (root,) = roots
        return root if root.dtype.kind in "iu" and root.dtype.itemsize == 1 else None

    def _values(self, tensor: Tensor) -> np.ndarray:
        if tensor.data is not None and tensor.size == 1:
            return tensor.data.reshape(1)
        return self._links[tensor].table if tensor in self._links else domain(tensor)
