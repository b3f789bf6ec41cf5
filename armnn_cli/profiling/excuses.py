"""Why two right results can differ by more than the tolerance: rounding that adds up, and ties."""

from collections.abc import Iterator

import numpy as np

from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.profiling.differences import Difference, spread_from
from armnn_cli.profiling.replay import Replay

MOST_DRIFT = 3
"""Two samples of the same drift are seldom further apart than this factor."""
_SUPPRESSIONS = ("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
_POST_PROCESS = "TFLite_Detection_PostProcess"
_CHOICES = ("ARG_MAX", "ARG_MIN", "TOPK_V2", _POST_PROCESS, *_SUPPRESSIONS)


def downstream(graph: Graph, source: Layer) -> set[Tensor]:
    return spread_from(graph, lambda layer: layer is source)


def is_like_drift(run: Replay, tensor: Tensor, difference: Difference, drift: Difference) -> bool:
    """Whether an output is off by no more than another pair of right results is."""
    if difference.fault or drift.fault or not run.tolerances.is_inexact(tensor):
        return False
    if run.tolerances.allowed(tensor) is None:
        return difference.differing <= MOST_DRIFT * drift.differing
    return difference.relative <= MOST_DRIFT * drift.relative


def tie_excuse(run: Replay, position: int, difference: Difference) -> str | None:
    """An output that follows a choice among scores may differ in the share of places that are tied."""
    graph = run.plan.graph
    for layer in _choices_before(graph, graph.outputs[position]) if run.can_look_inside else ():
        if not difference.fault and difference.differing <= _tied_share(run, layer) * difference.size:
            return f"{layer.describe()} chooses among tied scores, which may come in any order"
    return None


def _choices_before(graph: Graph, output: Tensor) -> Iterator[Layer]:
    for layer in graph.layers:
        is_best_values = layer.op == "TOPK_V2" and output is layer.output
        if layer.op in _CHOICES and not is_best_values and output in downstream(graph, layer):
            yield layer


def _tied_share(run: Replay, layer: Layer) -> float:
    if layer.op in _SUPPRESSIONS:  # One tie can change all the later choices.
        scores = run.values_of(layer.inputs[1])
        wanted = scores[scores > run.values_of(layer.inputs[4])]
        return float(len(np.unique(wanted)) < len(wanted))
    tensor = layer.outputs[2] if layer.op == _POST_PROCESS else layer.inputs[0]
    scores = run.values_of(tensor).astype(float) - tensor.zero_point
    error = run.tolerances.allowed(tensor) or 0
    if layer.op in ("ARG_MAX", "ARG_MIN"):
        if not error:  # The first of equal values wins everywhere.
            return 0
        axis = int(run.values_of(layer.inputs[1]).flat[0])
        scores, chosen = np.moveaxis(-scores if layer.op == "ARG_MIN" else scores, axis, -1), 1
    else:
        chosen = run.values_of(layer.outputs[-2]).shape[-1]
    best = -np.sort(-scores)[..., : chosen + 1]
    with np.errstate(invalid="ignore"):
        is_close = -np.diff(best) <= error * np.abs(best[..., :1])
    ends = [(0, 0)] * (best.ndim - 1) + [(1, 1)]
    is_close = np.pad(is_close, ends)
    is_tied = (is_close[..., :-1] | is_close[..., 1:])[..., :chosen]
    return float(is_tied.mean()) if is_tied.size else 0
