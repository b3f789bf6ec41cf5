"""From layers to stages."""

from collections.abc import Hashable
from functools import partial

from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.ir.stages import Program
from armnn_cli.backends.opencl.lowering import rules  # noqa: F401
from armnn_cli.backends.opencl.lowering.builder import Builder
from armnn_cli.backends.opencl.lowering.graphs import GraphLowering
from armnn_cli.backends.opencl.lowering.likeness import likeness
from armnn_cli.backends.opencl.lowering.numerics.tables import Chains
from armnn_cli.backends.opencl.lowering.registry import RULES
from armnn_cli.backends.opencl.lowering.storage import Buffers
from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Graph, Layer
from armnn_cli.network.control import VARIABLE_OPS, ControlLayer
from armnn_cli.network.operands import NotConstant

_MOST_LIKENESSES = 4096


class Lowering:
    def __init__(self, options: BackendOptions, abilities: Abilities) -> None:
        self._options, self._abilities = options, abilities
        self._accepted: set[Hashable] = set()
        """The likenesses of layers that passed. They only save time."""

    def refusal(self, layer: Layer) -> str | None:
        """Tries the layer's rule, but none of the work that the rule defers, such as arranging weights."""
        key = likeness(layer)
        if key in self._accepted:
            return None
        try:
            if layer.op in VARIABLE_OPS or isinstance(layer, ControlLayer):
                Builder(layer, self._options, self._abilities, {}).check_tensors()
            else:
                self._start(layer, {}, Chains(self._options))
        except UnsupportedError as error:
            return str(error)
        if key is not None:
            if len(self._accepted) >= _MOST_LIKENESSES:
                self._accepted.clear()
            self._accepted.add(key)
        return None

    def lower(self, graph: Graph) -> Program:
        """Each layer's own stages, except that under fusion a chain of 8-bit layers is one table."""
        buffers: Buffers = {}
        start = partial(self._start, buffers=buffers, chains=Chains(self._options))
        return GraphLowering(lambda layer: start(layer).finish(), buffers).program(graph)

    def _start(self, layer: Layer, buffers: Buffers, chains: Chains) -> Builder:
        if layer.op not in RULES:
            raise UnsupportedError("no kernel for this operator")
        build = Builder(layer, self._options, self._abilities, buffers)
        build.check_tensors()
        try:
            if chains.extend(layer):
                chains.look_up(build)
            elif any(tensor.size for tensor in layer.outputs):
                RULES[layer.op](layer, build)
        except NotConstant:
            raise UnsupportedError("no kernel for sizes, axes or weights that are not constants") from None
        return build
