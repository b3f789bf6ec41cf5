"""From a parsed network to graphs with fixed shapes, rewritten, and split among backends."""

from armnn_cli.network.control import ControlLayer, walk_graphs
from armnn_cli.optimizer.assignment import RUNTIME, Placement, assign, require_supported
from armnn_cli.optimizer.partition import Part, partition
from armnn_cli.optimizer.passes import optimize
from armnn_cli.optimizer.specialise import specialise

__all__ = [
    "RUNTIME",
    "ControlLayer",
    "Part",
    "Placement",
    "assign",
    "optimize",
    "partition",
    "require_supported",
    "specialise",
    "walk_graphs",
]
