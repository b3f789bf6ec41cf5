"""Layers that LiteRT's reference kernels are known to get wrong. docs/arithmetic.md lists them."""

from dataclasses import dataclass

from armnn_cli.network import Layer
from armnn_cli.network.quantization.dynamic_range import is_dynamic_range
from armnn_cli.network.recurrent import cells

_COMPARISONS = {"EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL"}


@dataclass(frozen=True)
class KnownFault:
    what: str
    """Follows "LiteRT" in a sentence."""
    crashes: bool = False


def known_fault(layer: Layer) -> KnownFault | None:
    if layer.op in _COMPARISONS:
        scales = [
            tensor.scale for tensor in layer.inputs if tensor.quantization and tensor.dtype.itemsize == 1
        ]
        is_wrong = max(scales, default=0) >= 1
        return KnownFault("cannot compare on a scale of 1 or more", crashes=1 in scales) if is_wrong else None
    if layer.op == "BIDIRECTIONAL_SEQUENCE_RNN" and layer.options["time_major"] and is_dynamic_range(layer):
        return KnownFault("cannot run it time-major with integer weights", crashes=True)
    what = _fault_of_product(layer) or _other_fault(layer)
    return KnownFault(what) if what else None


def _fault_of_product(layer: Layer) -> str | None:
    if layer.op not in ("BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D"):
        return None
    source, weights = layer.inputs[:2]
    if (scales := weights.quantization) is None:
        return None
    if layer.op == "BATCH_MATMUL":
        if is_dynamic_range(layer):
            has_outer_batch = any(size > 1 for size in source.shape[:-3])
            return "mixes up the scales of an input with several batch axes" if has_outer_batch else None
        return None if scales.per_tensor else "ignores scales for each channel"
    is_depthwise = layer.op == "DEPTHWISE_CONV_2D"
    if weights.packed_bits == 2 or (is_depthwise and weights.packed_bits and source.dtype.itemsize == 2):
        return f"reads its int{weights.packed_bits} weights as int8"
    if is_depthwise and is_dynamic_range(layer) and scales.per_tensor and weights.shape[-1] > 1:
        return "reads a scale for each channel, where its weights have only one"
    return None


def _other_fault(layer: Layer) -> str | None:
    match layer.op:
        case "LOCAL_RESPONSE_NORMALIZATION":
            return "leaves out the last channel of the window"
        case "BIDIRECTIONAL_SEQUENCE_LSTM" if (
            layer.options["merge_outputs"] and not layer.options["time_major"]
        ):
            return "misplaces its merged outputs"
        case "BIDIRECTIONAL_SEQUENCE_RNN" if not layer.options["time_major"]:
            forward, backward = cells(layer, layer.inputs)
            return None if forward.source is backward.source else "reads the forward input in both directions"
    return None
