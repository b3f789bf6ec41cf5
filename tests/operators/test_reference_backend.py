"""CpuRef as a backend: its refusals, its memory and its events."""

import tracemalloc
from itertools import pairwise

import numpy as np

from armnn_cli.backends.protocol import BackendOptions, Footprint
from armnn_cli.backends.reference import ReferenceBackend
from armnn_cli.backends.reference.registry import FACTORIES
from armnn_cli.network import Graph, Layer, Tensor

SIZE = 100_000
ONES = np.ones(SIZE, np.float32)


def chain(op, length):
    tensors = [Tensor(f"t{index}", ONES.dtype, ONES.shape) for index in range(length + 1)]
    return Graph(tensors[:1], tensors[-1:], [Layer(op, [a], [b]) for a, b in pairwise(tensors)])


def compiled(graph):
    return ReferenceBackend(BackendOptions()).compile(graph)


def test_an_unknown_operator_is_refused_with_a_reason():
    assert "no kernel" in ReferenceBackend(BackendOptions()).refusal(chain("FlexErf", 1).layers[0])


def test_the_kernel_that_decided_on_a_layer_is_the_one_that_runs_it(monkeypatch):
    built = []
    monkeypatch.setitem(FACTORIES, "NEG", lambda layer, options: built.append(layer) or np.negative)
    backend, graph = ReferenceBackend(BackendOptions()), chain("NEG", 1)
    assert backend.refusal(graph.layers[0]) is None
    assert backend.compile(graph).run([ONES])[0][0] == -1
    assert built == graph.layers


def test_tensors_are_freed_after_their_last_use():
    workload = compiled(chain("NEG", 30))
    assert workload.footprint == Footprint(arena=2 * ONES.nbytes, weights=0)
    tracemalloc.start()
    workload.run([ONES])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * ONES.nbytes


def test_outputs_share_no_memory_with_the_inputs_or_each_other():
    graph = chain("RESHAPE", 1)
    graph.outputs *= 2
    first, second = compiled(graph).run([ONES])
    assert not any(np.shares_memory(*pair) for pair in [(first, ONES), (second, ONES), (first, second)])


def test_a_profile_has_an_event_for_each_layer_in_order():
    graph = chain("NEG", 3)
    (result,), events = compiled(graph).profile([ONES])
    assert (result == -1).all()
    assert [event.layers for event in events] == [(layer,) for layer in graph.layers]
    times = [time for event in events for time in (event.start_ns, event.end_ns)]
    assert times == sorted(times)


def test_the_ceilings_are_measured():
    ceilings = ReferenceBackend(BackendOptions()).ceilings()
    assert min(ceilings.gflops["float32"], ceilings.gbytes_per_s, ceilings.step_us) > 0
