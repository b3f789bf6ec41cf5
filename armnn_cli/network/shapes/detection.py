"""Operators that choose among overlapping boxes."""

from armnn_cli.network.graph import Layer
from armnn_cli.network.operands import (
    number_option,
    positive_option,
    require,
    require_rank,
    require_shape,
    require_size,
    sizes,
)
from armnn_cli.network.shapes.registry import rule
from armnn_cli.network.tensor import Shape

DETECTION_NUMBERS = ("y_scale", "x_scale", "h_scale", "w_scale", "nms_score_threshold", "nms_iou_threshold")


@rule("NON_MAX_SUPPRESSION_V4", inputs=5)
@rule("NON_MAX_SUPPRESSION_V5", inputs=6)
def non_max_suppression(layer: Layer) -> list[Shape]:
    boxes, scores, *settings = layer.inputs
    require_shape(layer, boxes, (*require_rank(layer, scores, 1), 4))
    for tensor in settings:
        require_size(layer, tensor, 1)
    chosen = sizes(layer, 2)
    return [chosen, ()] if layer.op.endswith("V4") else [chosen, chosen, ()]


@rule("TFLite_Detection_PostProcess", inputs=3)
def detection_post_process(layer: Layer) -> list[Shape]:
    encodings, scores, anchors = layer.inputs
    batch, count, depth = require_rank(layer, encodings, 3)
    require(layer, encodings, batch == 1 and depth >= 4, "must be one batch of boxes")
    require_shape(layer, anchors, (count, 4))
    columns = require_rank(layer, scores, 3)[2]
    require_shape(layer, scores, (1, count, columns))
    classes = positive_option(layer, "num_classes")
    require(layer, scores, columns in (classes, classes + 1), f"does not score {classes} classes")
    _check_detection_options(layer)
    slots = positive_option(layer, "max_detections") * positive_option(layer, "max_classes_per_detection")
    return [(1, slots, 4), (1, slots), (1, slots), (1,)]


def _check_detection_options(layer: Layer) -> None:
    for name in DETECTION_NUMBERS:
        number_option(layer, name)
    if layer.options.get("use_regular_nms") and "detections_per_class" in layer.options:
        positive_option(layer, "detections_per_class")
