"""Operators that choose among overlapping boxes. A box is (top, left, bottom, right)."""

from collections.abc import Callable

import numpy as np

from armnn_cli.backends.reference.registry import plain_kernel
from armnn_cli.errors import InputError
from armnn_cli.network import Layer, Tensor
from armnn_cli.network.quantization import dequantize

DEFAULT_DETECTIONS_PER_CLASS = 100
_CONTENDERS = 64
"""How many boxes are compared with each other at a time."""
BoxesAt = Callable[[np.ndarray], np.ndarray]
Detections = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For each detection: its slot in the outputs, its anchor and its class."""


def _overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union of each box with each other. A box without area overlaps nothing."""
    mine, theirs = np.ascontiguousarray(boxes.T)[:, :, None], np.ascontiguousarray(others.T)[:, None]
    shared = _areas(np.maximum(np.minimum(mine[2:], theirs[2:]) - np.maximum(mine[:2], theirs[:2]), 0))
    area, areas = _areas(mine[2:] - mine[:2]), _areas(theirs[2:] - theirs[:2])
    return np.where((area > 0) & (areas > 0), shared / (area + areas - shared), 0)


def _areas(sides: np.ndarray) -> np.ndarray:
    return sides[0] * sides[1]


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
        overlaps = _overlaps(boxes[candidates[best], None], boxes[candidates])[0]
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
    encodings, all_scores, anchors = operands
    # A first column beyond the classes is the background.
    stored_scores = all_scores[0, :, -layer.options["num_classes"] :]

    # A few of thousands of anchors end up mattering, so only those are turned into real numbers.
    def boxes_at(sources: np.ndarray) -> np.ndarray:
        return _decode(
            layer, _real(encodings[0, sources], layer.inputs[0]), _real(anchors[sources], layer.inputs[2])
        )

    detect = _suppress_by_class if layer.options.get("use_regular_nms") else _suppress_across_classes
    slots, sources, classes = detect(layer, boxes_at, stored_scores)
    found = boxes_at(sources), classes, _real(stored_scores[sources, classes], layer.inputs[1])
    results = [np.zeros(tensor.shape, np.float32) for tensor in layer.outputs[:3]]
    for result, values in zip(results, found, strict=True):
        result[0, slots] = values
    return [*results, np.array([len(slots)])]


def _real(values: np.ndarray, tensor: Tensor) -> np.ndarray:
    return dequantize(values, tensor) if values.dtype.kind in "iu" else values


def _decode(layer: Layer, encodings: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Both hold centres and sizes: an encoding shifts its anchor and stretches it."""
    divisors = np.array([layer.options[f"{name}_scale"] for name in "yxhw"], np.float32)
    changes = encodings[..., :4].astype(np.float64) / divisors
    centres = (changes[..., :2] * anchors[..., 2:] + anchors[..., :2]).astype(np.float32)
    halves = (0.5 * np.exp(changes[..., 2:]) * anchors[..., 2:]).astype(np.float32)
    return np.concatenate([centres - halves, centres + halves], axis=-1)


def _suppress(
    layer: Layer, boxes_at: BoxesAt, scores: np.ndarray, threshold: np.floating, limit: int
) -> np.ndarray:
    """The best boxes, in order, that do not overlap a better one too much. Of equal scores the first wins."""
    candidates = np.flatnonzero(scores >= threshold)
    candidates = candidates[np.argsort(-scores[candidates], kind="stable")]
    chosen: list[int] = []
    while candidates.size and len(chosen) < limit:
        contenders, candidates = candidates[:_CONTENDERS], candidates[_CONTENDERS:]
        boxes = boxes_at(np.concatenate([contenders, np.array(chosen, np.intp)]))
        clashes = _overlaps(boxes, boxes[: len(contenders)]) > np.float32(layer.options["nms_iou_threshold"])
        standing = ~clashes[len(contenders) :].any(axis=0)
        while standing.any() and len(chosen) < limit:
            best = standing.argmax()
            chosen.append(contenders[best])
            standing &= ~clashes[best]
            standing[best] = False
    return np.array(chosen, np.intp)


def _suppress_across_classes(layer: Layer, boxes_at: BoxesAt, stored_scores: np.ndarray) -> Detections:
    """Boxes compete by their best class, and each that is chosen has a row of slots for its best classes."""
    row_length, tensor = layer.options["max_classes_per_detection"], layer.inputs[1]
    best_scores, threshold = (
        _real(stored_scores.max(axis=1), tensor),
        np.float32(layer.options["nms_score_threshold"]),
    )
    chosen = _suppress(layer, boxes_at, best_scores, threshold, layer.options["max_detections"])
    classes = np.argsort(-_real(stored_scores[chosen], tensor), kind="stable")[:, :row_length]
    slots = row_length * np.arange(len(chosen))[:, None] + np.arange(classes.shape[1])
    return slots, chosen[:, None], classes


def _suppress_by_class(layer: Layer, boxes_at: BoxesAt, stored_scores: np.ndarray) -> Detections:
    """Boxes compete within each class, and then the best of all classes are kept."""
    total = layer.options["max_detections"]
    limit = min(layer.options.get("detections_per_class", DEFAULT_DETECTIONS_PER_CLASS), total)
    boxes = boxes_at(np.arange(len(stored_scores)))
    threshold = np.float32(layer.options["nms_score_threshold"])
    sources = classes = np.empty(0, np.intp)
    scores = _real(stored_scores, layer.inputs[1])
    for number, column in enumerate(scores.T):
        chosen = _suppress(layer, boxes.__getitem__, column, threshold, limit)
        sources, classes = np.append(sources, chosen), np.append(classes, np.full_like(chosen, number))
        best = np.argsort(-scores[sources, classes], kind="stable")[:total]
        sources, classes = sources[best], classes[best]
        if len(best) == total:
            # With every slot taken, a box of a later class has to beat the last of them.
            threshold = np.nextafter(scores[sources[-1], classes[-1]], np.inf)
    return np.arange(len(sources)), sources, classes
