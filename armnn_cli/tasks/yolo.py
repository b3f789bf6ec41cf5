"""The heads of Ultralytics' YOLO detectors, decoded with the defaults of its own `predict`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Shape, Tensor
from armnn_cli.tasks.detection import Detections, corners, input_sides
from armnn_cli.tasks.findings import best_first, in_picture
from armnn_cli.tensor_io.layout import picture_layout
from armnn_cli.tensor_io.spec import Arrays, PicturePlacement, describe
from armnn_cli.tensor_io.values import real_values

_LEAST_SCORE = 0.25
_MOST_OVERLAP = 0.7
_MOST_DETECTIONS = 300
_STRIDES = (8, 16, 32)
_LARGEST_SHARE = 2
"""Exports do not say whether boxes are shares or pixels. A centre beyond this can only be in pixels."""


@dataclass(frozen=True)
class YoloHead:
    tensor: Tensor
    class_count: int
    end_to_end: bool | None = None
    class_output: int = 0

    @np.errstate(invalid="ignore")
    def detect(
        self, inputs: Arrays, outputs: Arrays, placement: PicturePlacement, least: float | None
    ) -> Detections:
        least = _LEAST_SCORE if least is None else least
        rows, is_finished = self._rows(outputs[0], inputs)
        # Only the best score of each row is turned into a real value: most rows are dropped.
        scores = real_values(rows[:, 4] if is_finished else rows[:, 4:].max(axis=1), self.tensor)
        fields = (
            ("left", "top", "right", "bottom") if is_finished else ("center_x", "center_y", "width", "height")
        )
        boxes = corners(real_values(rows[:, :4], self.tensor), fields)
        if (boxes[:, :2] + boxes[:, 2:] > 2 * _LARGEST_SHARE).any():
            boxes /= input_sides(inputs)
        kept = np.flatnonzero(scores >= least)
        kept = kept[best_first(scores[kept])]
        if is_finished:
            classes = np.rint(np.nan_to_num(real_values(rows[kept, 5], self.tensor)))
            chosen = np.flatnonzero(scores[kept] > 0)  # Unused rows are zeros.
        else:
            classes = rows[kept, 4:].argmax(axis=1)
            chosen = suppress_overlaps(boxes[kept], classes)
        kept = kept[chosen]
        return Detections(classes[chosen], scores[kept], in_picture(boxes[kept], placement).clip(0, 1))

    def _rows(self, output: np.ndarray, inputs: Arrays) -> tuple[np.ndarray, bool]:
        """A row for each box, and whether it is finished: its corners, its score and its class."""
        width = 4 + self.class_count
        if output.ndim == 3 and len(output) == 1:
            if output.shape[1] == width and not self.end_to_end:
                return output[0].T, False
            if output.shape[2] == 6 and (width != 6 or self._is_finished(output[0], inputs)):
                return output[0], True
            if output.shape[2] == width:
                return output[0], False
        came = describe(Tensor(self.tensor.name, output.dtype, output.shape))
        raise InputError(f"expected a YOLO head of shape [1,{width},N] or [1,N,6], got {came}")

    def _is_finished(self, rows: np.ndarray, inputs: Arrays) -> bool:
        """With two classes both kinds have six columns. A raw head has a row for each cell of its grids."""
        if self.end_to_end is not None:
            return self.end_to_end
        if len(rows) != _cell_count(inputs[0].shape):
            return True
        classes = real_values(rows[:, 5], self.tensor)
        return len(rows) <= _MOST_DETECTIONS and bool((np.abs(classes - np.rint(classes)) < 0.01).all())


@np.errstate(invalid="ignore", divide="ignore")
def suppress_overlaps(boxes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Non-maximum suppression: which of the boxes, best first, overlap no better one of their class."""
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    is_left = np.ones(len(boxes), bool)
    chosen: list[int] = []
    while is_left.any() and len(chosen) < _MOST_DETECTIONS:
        chosen.append(best := int(is_left.argmax()))
        is_left[best] = False
        rivals = np.flatnonzero(is_left & (classes == classes[best]))
        sides = np.minimum(boxes[rivals, 2:], boxes[best, 2:]) - np.maximum(
            boxes[rivals, :2], boxes[best, :2]
        )
        shared = np.prod(sides.clip(0), axis=1)
        is_left[rivals[shared / (areas[rivals] + areas[best] - shared) > _MOST_OVERLAP]] = False
    return np.array(chosen, np.intp)


def has_raw_head(inputs: Sequence[Tensor], outputs: Sequence[Tensor], class_count: int) -> bool:
    """For an export that has lost its metadata: a box and these classes for each cell of the three grids."""
    cells = _cell_count(inputs[0].shape) if len(inputs) == len(outputs) == 1 else 0
    return bool(cells and class_count) and outputs[0].shape == (1, 4 + class_count, cells)


def _cell_count(picture: Shape) -> int:
    layout = picture_layout(picture)
    return sum((layout.height // stride) * (layout.width // stride) for stride in _STRIDES) if layout else 0
