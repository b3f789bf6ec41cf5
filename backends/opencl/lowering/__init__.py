"""From layers to stages."""

from weakref import WeakKeyDictionary

from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.expr import Buffer
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.lowering import rules  # noqa: F401
from armnn_cli.backends.opencl.lowering.assembly import assemble
from armnn_cli.backends.opencl.lowering.builder import Builder
from armnn_cli.backends.opencl.lowering.numerics.tables import Chains
from armnn_cli.backends.opencl.lowering.registry import RULES
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.network.operands import NotConstant


class Lowering:
    def __init__(self, options: BackendOptions, abilities: Abilities) -> None:
        self._options, self._abilities = options, abilities
        self._buffers: WeakKeyDictionary[Tensor, Buffer] = WeakKeyDictionary()
        self._chains = Chains(options)
        self._accepted: dict[Layer, Builder] = {}
        """What `refusal` built, until `lower` takes it."""

    def refusal(self, layer: Layer) -> str | None:
        try:
            self._accepted[layer] = self._lower_layer(layer, as_table=self._chains.extend(layer))
        except UnsupportedError as error:
            return str(error)
        return None

    def lower(self, graph: Graph) -> Program:
        """Each layer's own stages, except that under fusion a chain of 8-bit layers is one table."""
        at_hand, parts = set(graph.inputs), []
        for layer in graph.layers:
            build = self._accepted.pop(layer, None) or self._lower_layer(layer, self._chains.extend(layer))
            root = self._chains.root(layer.output)
            if root is not None and root not in at_hand:  # The chain begins in another workload.
                build = self._lower_layer(layer, as_table=False)
            parts.append((layer, build.finish()))
            at_hand.update(layer.outputs)
        return assemble(graph, parts, self._buffers)

    def forget(self, graph: Graph) -> None:
        """Let go of what `refusal` built for layers that will not be lowered after all."""
        for layer in graph.layers:
            self._accepted.pop(layer, None)

    def _lower_layer(self, layer: Layer, as_table: bool) -> Builder:
        if layer.op not in RULES:
            raise UnsupportedError("no kernel for this operator")
        build = Builder(layer, self._options, self._abilities, self._buffers)
        build.check_tensors()
        try:
            if as_table:
                self._chains.look_up(build)
            elif any(tensor.size for tensor in layer.outputs):
                RULES[layer.op](layer, build)
        except NotConstant:
            raise UnsupportedError("no kernel for sizes, axes or weights that are not constants") from None
        return build
