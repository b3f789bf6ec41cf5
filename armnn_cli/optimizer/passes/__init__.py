"""The rewrites of a specialised graph. None changes an integer result.

Constants and shapes are folded, and composites inlined, before these, in `specialise`.
"""

from armnn_cli.network import Graph
from armnn_cli.network.control import walk_graphs
from armnn_cli.optimizer.editor import Editor, Pass
from armnn_cli.optimizer.passes.activations import fuse_activations
from armnn_cli.optimizer.passes.broadcasts import drop_broadcasts
from armnn_cli.optimizer.passes.dead_layers import remove_dead_layers
from armnn_cli.optimizer.passes.layout import tidy_reshapes_and_transposes
from armnn_cli.optimizer.passes.loops import hoist_input_products
from armnn_cli.optimizer.passes.transposes import move_transposes
from armnn_cli.optimizer.passes.variables import forward_variables
from armnn_cli.optimizer.passes.windows import dilate_convolutions, fold_padding

TIDYING_PASSES: list[Pass] = [
    remove_dead_layers,
    forward_variables,
    tidy_reshapes_and_transposes,
    move_transposes,
]
FUSING_PASSES: list[Pass] = [
    drop_broadcasts,
    dilate_convolutions,
    fold_padding,
    fuse_activations,
    hoist_input_products,
]


def optimize(graph: Graph, fusion: bool = True) -> None:
    """Rewrite a graph, and those that it runs, in place."""
    for _, each in walk_graphs(graph):
        editor = Editor(each)
        for rewrite in TIDYING_PASSES + FUSING_PASSES if fusion else TIDYING_PASSES:
            rewrite(editor)
        editor.finish()
