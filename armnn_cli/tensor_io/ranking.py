"""What a model's outputs say: its best classes, the classes of a mask, or its detections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Graph, Tensor
from armnn_cli.parsers.metadata import Role, TensorMetadata
from armnn_cli.tensor_io.layout import COLOUR_MODES, picture_layout
from armnn_cli.tensor_io.spec import describe
from armnn_cli.tensor_io.values import is_quantized, real_values, widened

_POST_PROCESS = "TFLite_Detection_PostProcess"
_POST_PROCESS_ROLES: tuple[Role, ...] = ("boxes", "classes", "scores", "count")
_POST_PROCESS_BOX = ("top", "left", "bottom", "right")


@dataclass(frozen=True)
class Finding:
    index: int
    score: float
    box: Mapping[str, float] | None = None


def class_map(tensor: Tensor, array: np.ndarray) -> np.ndarray | None:
    """The class of each pixel as [height, width], if the output holds class numbers or their scores."""
    layout = picture_layout(array.shape)
    if layout is None or not array.size or array.dtype.kind in "cOSU":
        return None
    if layout.channels == 1 and array.dtype.kind in "biu" and not is_quantized(tensor):
        return array.reshape(layout.height, layout.width).astype(np.int64)
    if layout.channels in COLOUR_MODES:
        return None
    scores = widened(array).reshape(layout.height, layout.width, layout.channels)
    # Classes come first where the other two sizes are the equal ones, as in [1,21,512,512].
    return scores.argmax(0 if layout.width == layout.channels != layout.height else 2)


def class_count(tensor: Tensor) -> int | None:
    """How many classes the output scores, if it is one row of scores."""
    return tensor.size if max(tensor.shape, default=1) == tensor.size and not tensor.dynamic else None


def best_classes(tensor: Tensor, array: np.ndarray, count: int) -> list[Finding]:
    """Best first, the lower index first among equals. A mask's classes score their share of its pixels."""
    if max(array.shape, default=1) == array.size and array.dtype.kind not in "cOSU":
        scores = real_values(array, tensor).ravel().astype(np.float64)
        return [Finding(index, float(scores[index])) for index in _best(scores, count)]
    mask = class_map(tensor, array) if array.ndim > 2 else None
    if mask is None:
        came = describe(Tensor(tensor.name, array.dtype, array.shape))
        raise InputError(f"expected a row of scores or a mask to rank, got {came}; --split cuts a batch up")
    classes, pixels = np.unique(mask, return_counts=True)
    return [Finding(int(classes[place]), float(pixels[place] / mask.size)) for place in _best(pixels, count)]


def _best(scores: np.ndarray, count: int) -> list[int]:
    return np.argsort(-scores, kind="stable")[:count].tolist()


@dataclass(frozen=True)
class Detector:
    """Which of a model's outputs hold what."""

    tensors: Sequence[Tensor]
    positions: Mapping[Role, int]
    box_fields: tuple[str, ...]

    def detections(self, outputs: Sequence[np.ndarray]) -> list[Finding]:
        """Best first."""
        values = {
            role: real_values(outputs[position], self.tensors[position]).ravel()
            for role, position in self.positions.items()
        }
        boxes, classes, scores = values["boxes"], np.nan_to_num(values["classes"]), values["scores"]
        if not boxes.size == 4 * classes.size == 4 * scores.size:
            raise InputError("the detector's boxes, classes and scores differ in number")
        valid = int(np.nan_to_num(values["count"][:1]).sum()) if "count" in values else scores.size
        corners = boxes.reshape(-1, 4).tolist()
        return [
            Finding(int(classes[i]), float(scores[i]), dict(zip(self.box_fields, corners[i], strict=True)))
            for i in _best(scores[: max(valid, 0)].astype(np.float64), scores.size)
        ]


def find_detector(
    graph: Graph, tensors: Sequence[Tensor], metadata: Sequence[TensorMetadata]
) -> Detector | None:
    """By the post-processing operator that gives the outputs, or else by the model's metadata."""
    positions = {
        role: graph.outputs.index(tensor)
        for layer in graph.layers
        if layer.op == _POST_PROCESS
        for role, tensor in zip(_POST_PROCESS_ROLES, layer.outputs, strict=False)
        if tensor in graph.outputs
    }
    if len(positions) == len(_POST_PROCESS_ROLES):
        return Detector(tensors, positions, _POST_PROCESS_BOX)
    positions = {entry.role: position for position, entry in enumerate(metadata) if entry.role}
    if {"boxes", "classes", "scores"} <= positions.keys():
        return Detector(tensors, positions, metadata[positions["boxes"]].box_fields or _POST_PROCESS_BOX)
    return None
