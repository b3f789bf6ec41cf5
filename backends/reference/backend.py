"""CpuRef: every operator, in NumPy."""

import timeit
from collections.abc import Callable

import numpy as np

from armnn_cli.backends.protocol import Backend, BackendOptions, Ceilings, Workload
from armnn_cli.backends.reference.preparation import Prepared, prepare
from armnn_cli.backends.reference.workload import ReferenceWorkload
from armnn_cli.errors import UnsupportedError
from armnn_cli.network import Graph, Layer, Tensor

PROBE_MATRIX_SIDE = 512
PROBE_COPY_BYTES = 32 << 20
PROBE_STEPS = 100


class ReferenceBackend(Backend):
    id = "CpuRef"
    device_name = f"NumPy {np.__version__}"
    heeded_options = frozenset({"rounding", "dynamic_range"})

    def __init__(self, options: BackendOptions) -> None:
        self._options = options
        self._accepted: dict[Layer, Prepared] = {}
        """Kernels that `refusal` built, until `compile` takes them."""

    def refusal(self, layer: Layer) -> str | None:
        try:
            self._accepted[layer] = prepare(layer, self._options)
        except UnsupportedError as error:
            return str(error)
        return None

    def compile(self, graph: Graph) -> Workload:
        return ReferenceWorkload(graph, [self._take_kernel(layer) for layer in graph.layers])

    def _take_kernel(self, layer: Layer) -> Prepared:
        return self._accepted.pop(layer) if layer in self._accepted else prepare(layer, self._options)

    def ceilings(self) -> Ceilings:
        matrix = np.ones((PROBE_MATRIX_SIDE, PROBE_MATRIX_SIDE), np.float32)
        gflops = 2 * PROBE_MATRIX_SIDE**3 / _best_seconds(lambda: matrix @ matrix) / 1e9
        source, target = np.ones((2, PROBE_COPY_BYTES), np.uint8)
        gbytes_per_s = 2 * PROBE_COPY_BYTES / _best_seconds(lambda: np.copyto(target, source)) / 1e9
        # Products of every type go through the same float32 matrix routine.
        rates = dict.fromkeys(("float32", "float16", "int8"), gflops)
        return Ceilings(rates, gbytes_per_s, self._step_seconds() * 1e6)

    def _step_seconds(self) -> float:
        """The time of one layer in a chain that reshapes a single value."""
        tensors = [Tensor("probe", np.dtype(np.float32), (1,)) for _ in range(PROBE_STEPS + 1)]
        layers = [Layer("RESHAPE", [tensors[i]], [tensors[i + 1]]) for i in range(PROBE_STEPS)]
        workload = self.compile(Graph(tensors[:1], tensors[-1:], layers))
        inputs = [np.zeros(1, np.float32)]
        return _best_seconds(lambda: workload.run(inputs)) / PROBE_STEPS


def _best_seconds(action: Callable[[], object]) -> float:
    return min(timeit.repeat(action, number=1, repeat=5))
