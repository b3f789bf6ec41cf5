"""Operators that choose among overlapping boxes. A box is (top, left, bottom, right)."""

import numpy as np

from armnn_cli.backends.reference.registry import plain_kernel
from armnn_cli.errors import InputError
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.quantization import dequantize

DEFAULT_DETECTIONS_PER_CLASS = 100
Detections = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For each detection: its slot in the outputs, its anchor and its class."""


def _overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union. A box without area overlaps nothing."""
    area, areas = _areas(box[2:] - box[:2]), _areas(others[:, 2:] - others[:, :2])
    shared = _areas(np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0))
    return np.where((area > 0) & (areas > 0), shared / (area + areas - shared), 0)


def _areas(sides: np.ndarray) -> np.ndarray:
    return sides[..., 0] * sides[..., 1]


@plain_kernel("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(
    layer: Layer, corners: np.ndarray, scores: np.ndarray, _: np.ndarray, *settings: np.ndarray
) -> list[np.ndarray]:
    """With a positive sigma, each chosen box also lowers the scores of those that it overlaps a little."""
    most_overlap, least_score, sigma = np.array([*(value.item() for value in settings), 0], np.float32)[:3]
    if sigma < 0:
        raise InputError(f"{layer.describe()}: the sigma {sigma} is negative")
    boxes = np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    chosen, chosen_scores = np.zeros(layer.output.shape, np.int32), np.zeros(layer.output.shape, np.float32)
    candidates = np.flatnonzero(scores > least_score)
    scores = scores[candidates]
    count = 0
    while candidates.size and count < chosen.size:
        best = scores.argmax()
        chosen[count], chosen_scores[count] = candidates[best], scores[best]
        overlaps = _overlaps(boxes[candidates[best]], boxes[candidates])
        if sigma > 0:
            scores = scores * np.exp(-0.5 / sigma * overlaps * overlaps)
        survives = (overlaps < most_overlap) & (scores > least_score)
        survives[best] = False
        candidates, scores = candidates[survives], scores[survives]
        count += 1
    return [chosen, np.array(count)] if layer.op.endswith("V4") else [chosen, chosen_scores, np.array(count)]


@plain_kernel("TFLite_Detection_PostProcess")
def detection_post_process(layer: Layer, *operands: np.ndarray) -> list[np.ndarray]:
    """Boxes, classes, scores and their count. The slots that are left over hold zeros."""
    encodings, all_scores, anchors = map(_real, operands, layer.inputs)
    # A first column beyond the classes is the background.
    scores = all_scores[0, :, -layer.options["num_classes"] :]
    boxes = _decode(layer, encodings[0], anchors)
    detect = _suppress_by_class if layer.options.get("use_regular_nms") else _suppress_across_classes
    slots, sources, classes = detect(layer, boxes, scores)
    results = [np.zeros(tensor.shape, np.float32) for tensor in layer.outputs[:3]]
    for result, found in zip(results, (boxes[sources], classes, scores[sources, classes]), strict=True):
        result[0, slots] = found
    return [*results, np.array([len(slots)])]


def _real(values: np.ndarray, tensor: Tensor) -> np.ndarray:
    return dequantize(values, tensor) if values.dtype.kind in "iu" else values


def _decode(layer: Layer, encodings: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Both hold centres and sizes: an encoding shifts its anchor and stretches it."""
    divisors = np.array([layer.options[f"{name}_scale"] for name in "yxhw"], np.float32)
    changes = encodings[:, :4].astype(np.float64) / divisors
    centres = (changes[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
    halves = (0.5 * np.exp(changes[:, 2:]) * anchors[:, 2:]).astype(np.float32)
    return np.hstack([centres - halves, centres + halves])


def _suppress(layer: Layer, boxes: np.ndarray, scores: np.ndarray, limit: int) -> np.ndarray:
    """The best boxes, in order, that do not overlap a better one too much. Of equal scores the first wins."""
    candidates = np.flatnonzero(scores >= np.float32(layer.options["nms_score_threshold"]))
    candidates = candidates[np.argsort(-scores[candidates], kind="stable")]
    most_overlap = np.float32(layer.options["nms_iou_threshold"])
    chosen: list[int] = []
    while candidates.size and len(chosen) < limit:
        best, others = candidates[0], candidates[1:]
        chosen.append(best)
        candidates = others[~(_overlaps(boxes[best], boxes[others]) > most_overlap)]
    return np.array(chosen, np.intp)


def _suppress_across_classes(layer: Layer, boxes: np.ndarray, scores: np.ndarray) -> Detections:
    """Boxes compete by their best class, and each that is chosen has a row of slots for its best classes."""
    row_length = layer.options["max_classes_per_detection"]
    chosen = _suppress(layer, boxes, scores.max(axis=1), layer.options["max_detections"])
    classes = np.argsort(-scores[chosen], kind="stable")[:, :row_length]
    slots = row_length * np.arange(len(chosen))[:, None] + np.arange(classes.shape[1])
    return slots, chosen[:, None], classes


def _suppress_by_class(layer: Layer, boxes: np.ndarray, scores: np.ndarray) -> Detections:
    """Boxes compete within each class, and then the best of all classes are kept."""
    total = layer.options["max_detections"]
    limit = min(layer.options.get("detections_per_class", DEFAULT_DETECTIONS_PER_CLASS), total)
    by_class = [_suppress(layer, boxes, column, limit) for column in scores.T]
    sources = np.concatenate(by_class)
    classes = np.repeat(np.arange(len(by_class)), list(map(len, by_class)))
    best = np.argsort(-scores[sources, classes], kind="stable")[:total]
    return np.arange(len(best)), sources[best], classes[best]
