"""Which layers are most to blame, and where their trouble begins."""

import heapq
import math
from collections.abc import Iterable, Mapping
from operator import itemgetter

from armnn_cli.network import Tensor, cost
from armnn_cli.optimizer.editor import stored_alike
from armnn_cli.profiling.model_comparison.causes import cause, defect, has_outliers
from armnn_cli.profiling.model_comparison.layer_sums import LayerSums
from armnn_cli.profiling.model_comparison.weights import rescaled_input

SUSPECTS, TRIED = 5, 20
MOST_DAMPING_DB = 30
"""An output that is saturated on the inputs tried hides even a ruined layer."""
HARMLESS_DB = 100
"""About what the order of a float32 sum makes."""
MOST_GROWTH = 4
"""A layer whose range is within this factor of an input's has inherited it."""
_POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D")


def likely_suspects(layers: Iterable[LayerSums]) -> list[LayerSums]:
    """By their own error, times the factor of any plain defect."""
    erring = [sums for sums in layers if sums.own.noise and _own_db(sums) < HARMLESS_DB]
    return heapq.nsmallest(TRIED, erring, key=lambda sums: _own_db(sums) - _defect_db(sums))


def suspects(likely: Iterable[LayerSums], rescalers: Mapping[LayerSums, LayerSums]) -> list[LayerSums]:
    """The effect on the outputs counts as much as the own error. It comes from a few inputs only."""

    def rank(sums: LayerSums) -> float:
        own_db, effect_db = _own_db(sums), sums.effect_db
        if effect_db is None:
            effect_db = math.inf if sums.effect else own_db
        return (own_db + min(effect_db, own_db + MOST_DAMPING_DB)) / 2 - _defect_db(sums)

    ranked = (each for sums in sorted(likely, key=rank) for each in (rescalers.get(sums, sums), sums))
    return list(dict.fromkeys(ranked))[:SUSPECTS]


def rescalers(layers: Iterable[LayerSums]) -> dict[LayerSums, LayerSums]:
    """For layers that were made for an input on another scale, the layer that sets that scale."""
    setters: dict[Tensor, LayerSums] = {}
    found, pools = {}, {}
    for sums in layers:
        layer = sums.layer
        keeps_scale = layer and not cost.has_macs(layer) and stored_alike(layer.inputs[0], sums.tensor)
        setters[sums.tensor] = setters.get(layer.inputs[0], sums) if layer and keeps_scale else sums
        if layer and cause(sums) == "bias" and (source := rescaled_input(layer)) and source in setters:
            found[sums] = setters[source]
        elif layer and layer.op in _POOLS and not keeps_scale and cause(sums) == "arithmetic":
            pools[sums] = setters.get(layer.inputs[0], sums)
    # A pooling's own scale is the odd one if the layer after it does not fit it either.
    odd = set(found.values())
    return found | {pool: setter for pool, setter in pools.items() if pool not in odd and pool is not setter}


def outlier_origins(layers: Iterable[LayerSums]) -> dict[LayerSums, LayerSums]:
    """For layers that only inherit a range that outliers have stretched, the first layer to have it."""
    starts: dict[Tensor, tuple[int, LayerSums]] = {}
    origins = {}
    for position, sums in enumerate(layers):
        layer, tensor = sums.layer, sums.tensor
        passed_on = layer.inputs if layer and not cost.has_macs(layer) else []
        wide = (
            starts[each] for each in passed_on if each in starts and each.scale * MOST_GROWTH > tensor.scale
        )
        _, origin = starts[tensor] = min(wide, key=itemgetter(0), default=(position, sums))
        if origin is not sums and has_outliers(sums) and has_outliers(origin):
            origins[sums] = origin
    return origins


def _own_db(sums: LayerSums) -> float:
    return sums.own.sqnr_db or 0


def _defect_db(sums: LayerSums) -> float:
    return 20 * math.log10(defect(sums))
