"""Which layers are most to blame, and where their trouble begins."""

import heapq
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import itemgetter

from armnn_cli.network import Tensor, cost
from armnn_cli.optimizer.editor import stored_alike
from armnn_cli.profiling.model_comparison.causes import cause, has_outliers
from armnn_cli.profiling.model_comparison.defects import LEAST_SHARE_OF_ERROR
from armnn_cli.profiling.model_comparison.layer_sums import LayerSums
from armnn_cli.profiling.model_comparison.sums import ErrorSum
from armnn_cli.profiling.model_comparison.weights import rescaled_input

SUSPECTS, TRIED, DEFECTS_TRIED = 5, 20, 5
MOST_DAMPING_DB = 30
"""How much a small effect can excuse: an output that is saturated hides even a ruined layer."""
HARMLESS_DB = 100
"""About the error that reordering a float32 sum makes."""
DEFECT_DB = 20
"""A defect can be mended, so it ranks before an ordinary loss that is this much greater."""
RUINOUS_DB = 12
"""A layer that alone takes an output this low ranks as a defect does, whatever the cause."""
MOST_GROWTH = 4
"""A layer whose range is within this factor of an input's has inherited it."""
_POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D")

Defects = Mapping[LayerSums, float]


def likely_suspects(layers: Iterable[LayerSums], defects: Defects) -> list[LayerSums]:
    """The layers whose effect is worth measuring, going by their own error and any defect."""
    erring = [sums for sums in layers if sums.own.noise and _own_db(sums) < HARMLESS_DB]
    defective = heapq.nsmallest(
        DEFECTS_TRIED,
        filter(defects.__contains__, erring),
        key=lambda sums: _own_db(sums) - _defect_db(defects[sums]),
    )
    return list(dict.fromkeys([*heapq.nsmallest(TRIED, erring, key=_own_db), *defective]))


def suspects(
    likely: Iterable[LayerSums], defects: Defects, rescalers: Mapping[LayerSums, LayerSums]
) -> list[LayerSums]:
    """Worst first. The effect counts only as much as the own error, since it comes from few inputs."""

    def rank(sums: LayerSums) -> float:
        own_db, effect_db = _own_db(sums), sums.effect_db
        if effect_db is None:
            effect_db = math.inf if sums.effect else own_db
        factor = defects.get(sums, 1 if effect_db < RUINOUS_DB else None)
        return (own_db + min(effect_db, own_db + MOST_DAMPING_DB)) / 2 - _defect_db(factor)

    ranked = (rescalers.get(sums, sums) for sums in sorted(likely, key=rank))
    return list(dict.fromkeys(ranked))[:SUSPECTS]


def rescalers(layers: Iterable[LayerSums]) -> dict[LayerSums, LayerSums]:
    """For layers that were made for an input on another scale, the layer that sets that scale."""
    setters: dict[Tensor, LayerSums] = {}
    found, pools = {}, {}
    for sums in layers:
        layer = sums.layer
        keeps_scale = layer and not cost.has_macs(layer) and stored_alike(layer.inputs[0], sums.tensor)
        setters[sums.tensor] = setters.get(layer.inputs[0], sums) if layer and keeps_scale else sums
        if layer and _may_misread(sums) and (source := rescaled_input(layer)) and source in setters:
            found[sums] = setters[source]
        elif layer and layer.op in _POOLS and not keeps_scale and cause(sums) == "arithmetic":
            pools[sums] = setters.get(layer.inputs[0], sums)
    # A pooling's own scale is the odd one if the layer after it does not fit it either.
    odd = set(found.values())
    return found | {pool: setter for pool, setter in pools.items() if pool not in odd and pool is not setter}


def own_errors(
    layers: Iterable[LayerSums], rescalers: Mapping[LayerSums, LayerSums]
) -> dict[LayerSums, ErrorSum]:
    """A layer that sets another scale than its reader was made for is charged with what that costs there."""
    errors = {sums: replace(sums.own) for sums in layers}
    for reader, setter in rescalers.items():
        rounding = reader.range.rounding_noise + reader.range.clipping_noise if reader.range else 0
        moved = max(reader.own.noise - rounding - reader.weight_noise, 0)
        errors[reader].noise -= moved
        errors[setter].noise += moved / (reader.own.signal or 1) * setter.own.signal
    return errors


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


def _may_misread(sums: LayerSums) -> bool:
    """Its bias is off, and not through its weights' scale, which would put the weights off as far."""
    weights_db, biases_db = sums.weights.sqnr_db, sums.biases.sqnr_db
    is_far_worse = biases_db is not None and (weights_db is None or biases_db < weights_db - 6)
    return is_far_worse and sums.bias_noise > LEAST_SHARE_OF_ERROR * sums.own.noise


def _own_db(sums: LayerSums) -> float:
    return sums.own.sqnr_db or 0


def _defect_db(factor: float | None) -> float:
    return DEFECT_DB + 20 * math.log10(factor) if factor else 0
