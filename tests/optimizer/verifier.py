"""What must hold of a graph after every pass, and a way to optimize a model under that check."""

from armnn_cli.backends.protocol import BackendOptions
from armnn_cli.network.shapes import has_rule, infer_shapes
from armnn_cli.optimizer import specialise
from armnn_cli.optimizer.editor import Editor
from armnn_cli.optimizer.passes import FUSING_PASSES, TIDYING_PASSES
from armnn_cli.parsers import parse
from tests.oracle import assert_matches_litert


def verify(graph):
    written = set(graph.inputs)
    for layer in graph.layers:
        for tensor in layer.inputs:
            assert tensor in written or tensor.data is not None, (
                f"{layer.describe()} reads {tensor.name} early"
            )
            assert tensor.data is None or tensor.data.shape == tensor.shape
        assert written.isdisjoint(layer.outputs), f"{layer.describe()} writes a tensor again"
        written.update(layer.outputs)
        if has_rule(layer.op) and not layer.output.dynamic:
            assert infer_shapes(layer) == [tensor.shape for tensor in layer.outputs], layer.describe()
    assert all(tensor in written or tensor.data is not None for tensor in graph.outputs)


def optimized(model):
    """The first graph, verified after each pass."""
    network = parse(model)
    graph = specialise(network, 0, network.graphs[0].inputs, BackendOptions())
    verify(graph)
    interface = [tensor.describe() for tensor in graph.outputs]
    editor = Editor(graph)
    for rewrite in TIDYING_PASSES + FUSING_PASSES:
        rewrite(editor)
        editor.finish()
        verify(graph)
        assert [tensor.describe() for tensor in graph.outputs] == interface, rewrite.__name__
    return graph


def ops_left(model):
    """The operators of the optimized graph, which must still give LiteRT's answer."""
    graph = optimized(model)
    assert_matches_litert(model, compute=["CpuRef"])
    return [layer.op for layer in graph.layers]
