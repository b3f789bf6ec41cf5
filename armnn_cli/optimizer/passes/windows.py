"""Moves padding and dilation into the convolution or pool that they serve."""

from dataclasses import replace

import numpy as np

from armnn_cli.network import Layer, Tensor
from armnn_cli.network.geometry import Slide, slides_2d
from armnn_cli.network.indexing import blocks_and_margins, paddings
from armnn_cli.network.tensor import largest_float
from armnn_cli.optimizer.editor import Editor, for_layers, stored_alike

CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
NON_NEGATIVE = frozenset({"RELU", "RELU6", "RELU_0_TO_1"})


@for_layers(*CONVOLUTIONS, "MAX_POOL_2D")
def fold_padding(graph: Editor, layer: Layer) -> None:
    """An average pool is left alone: it counts padding that is spelled out, and not its own."""
    pad = graph.producer(layer.inputs[0], {"PAD", "PADV2"})
    if pad is None or not stored_alike(pad.inputs[0], pad.output) or not _is_neutral(graph, pad, layer):
        return
    batch, *spatial, channels = paddings(pad)
    slides = _slides(layer)
    margins = tuple(
        (before + slide.before, after + slide.after)
        for (before, after), slide in zip(spatial, slides, strict=True)
    )
    every_window_has_data = all(max(pair) < slide.span for pair, slide in zip(margins, slides, strict=True))
    if batch == channels == (0, 0) and every_window_has_data and pad.inputs[0].size and layer.output.size:
        inputs = [pad.inputs[0], *layer.inputs[1:]]
        graph.replace(layer, [replace(layer, inputs=inputs, options=layer.options | {"padding": margins})])


@for_layers("BATCH_TO_SPACE_ND")
def dilate_convolutions(graph: Editor, gather: Layer) -> None:
    """SPACE_TO_BATCH_ND, a convolution and BATCH_TO_SPACE_ND are how TensorFlow spells a dilated one."""
    convolution = graph.producer(gather.inputs[0], CONVOLUTIONS)
    scatter = convolution and graph.producer(convolution.inputs[0], {"SPACE_TO_BATCH_ND"})
    if not (convolution and scatter and graph.has_one_use(convolution.output) and _is_plain(convolution)):
        return
    (blocks, pads), (blocks_back, crops) = blocks_and_margins(scatter), blocks_and_margins(gather)
    margins = np.subtract(pads, crops)
    unscaled = all(stored_alike(layer.inputs[0], layer.output) for layer in (scatter, gather))
    if blocks == blocks_back and margins.min() >= 0 and unscaled and gather.output.size:
        options = convolution.options | {
            "padding": tuple(map(tuple, margins.tolist())),
            "dilation_h_factor": blocks[0],
            "dilation_w_factor": blocks[1],
        }
        inputs = [scatter.inputs[0], *convolution.inputs[1:]]
        graph.replace(gather, [replace(convolution, inputs=inputs, outputs=gather.outputs, options=options)])


def _slides(layer: Layer) -> tuple[Slide, Slide]:
    return slides_2d(layer, *layer.inputs[0].shape[1:3])


def _is_plain(convolution: Layer) -> bool:
    """Integer weights on float inputs are not: their inputs are quantized batch by batch."""
    source, weights = convolution.inputs[:2]
    dense = all(slide.stride == slide.dilation == 1 and not slide.padded for slide in _slides(convolution))
    return dense and _is_integer(source) == _is_integer(weights)


def _is_neutral(graph: Editor, pad: Layer, layer: Layer) -> bool:
    """Whether the padded value adds nothing to a convolution's sum, or never wins a pool's maximum."""
    source, given = pad.inputs[0], pad.optional(2)
    zero = source.zero_point if _is_integer(source) else 0
    if given is not None and given.data is None:
        return False
    value = zero if given is None or given.data is None else float(given.data.flat[0])
    if layer.op in CONVOLUTIONS:
        return value == zero
    return value <= (zero if _is_non_negative(graph, source) else _lowest(source))


def _is_non_negative(graph: Editor, tensor: Tensor) -> bool:
    layer = graph.producer(tensor)
    if layer is None:
        return False
    clamps = layer.op in (*CONVOLUTIONS, "ADD") and layer.options["fused_activation_function"] in NON_NEGATIVE
    return clamps or (layer.op in NON_NEGATIVE and stored_alike(layer.inputs[0], tensor))


def _is_integer(tensor: Tensor) -> bool:
    return tensor.dtype.kind in "iu"


def _lowest(tensor: Tensor) -> float:
    return np.iinfo(tensor.dtype).min if _is_integer(tensor) else -largest_float(tensor.dtype)
