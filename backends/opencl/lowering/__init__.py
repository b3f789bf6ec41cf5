"""From layers to stages. Importing a module of rules registers them."""

from weakref import WeakKeyDictionary

from armnn_cli.backends.opencl.ir.expr import Buffer
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.lowering import (  # noqa: F401
    binary,
    conversions,
    convolutions,
    generators,
    layout,
    lookups,
    matrices,
    normalizations,
    padding,
    pools,
    recurrent,
    reductions,
    resizing,
    scatters,
    selection,
    spectra,
    transposed_convolutions,
    unary,
)
from armnn_cli.backends.opencl.lowering.assembly import assemble
from armnn_cli.backends.opencl.lowering.builder import Builder, Lowered
from armnn_cli.backends.opencl.lowering.registry import RULES
from armnn_cli.backends.opencl.lowering.tables import Chains
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.network.operands import NotConstant


class Lowering:
    def __init__(self, options: BackendOptions, has_doubles: bool) -> None:
        self._options, self._has_doubles = options, has_doubles
        self._buffers: WeakKeyDictionary[Tensor, Buffer] = WeakKeyDictionary()
        self._accepted: WeakKeyDictionary[Layer, Lowered] = WeakKeyDictionary()
        """What `refusal` built, until `lower` takes it."""

    def refusal(self, layer: Layer) -> str | None:
        try:
            self._accepted[layer] = self._lower_layer(layer)
        except UnsupportedError as error:
            return str(error)
        return None

    def lower(self, graph: Graph) -> Program:
        """Each layer's own stages, except that a chain of 8-bit layers becomes one table under fusion."""
        chains = Chains(self._options)
        parts = []
        for layer in graph.layers:
            part = self._accepted.pop(layer, None)
            if self._options.fusion and chains.extend(layer):
                build = self._builder(layer)
                chains.look_up(build)
                part = build.lowered
            parts.append((layer, part or self._lower_layer(layer)))
        return assemble(graph, parts, self._buffers)

    def forget(self, graph: Graph) -> None:
        """Let go of what `refusal` built for layers that will not be lowered after all."""
        for layer in graph.layers:
            self._accepted.pop(layer, None)

    def _builder(self, layer: Layer) -> Builder:
        return Builder(layer, self._options, self._has_doubles, self._buffers)

    def _lower_layer(self, layer: Layer) -> Lowered:
        if layer.op not in RULES:
            raise UnsupportedError("no kernel for this operator")
        build = self._builder(layer)
        build.check_tensors()
        try:
            if any(tensor.size for tensor in layer.outputs):
                RULES[layer.op](layer, build)
        except NotConstant:
            raise UnsupportedError("no kernel for sizes or axes that are not constants") from None
        return build.lowered
