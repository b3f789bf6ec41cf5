"""Detectors whose outputs are finished boxes, classes and scores, such as SSD and EfficientDet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Graph, Tensor
from armnn_cli.parsers.metadata import Role, TensorMetadata
from armnn_cli.tasks.findings import best_first, in_picture
from armnn_cli.tensor_io.layout import picture_layout
from armnn_cli.tensor_io.spec import Arrays, PicturePlacement
from armnn_cli.tensor_io.values import real_values

_POST_PROCESS = "TFLite_Detection_PostProcess"
_POST_PROCESS_ROLES: tuple[Role, ...] = ("boxes", "classes", "scores", "count")
_CORNERS = ("top", "left", "bottom", "right")


class Detections(NamedTuple):
    """A row for each object, best first. Boxes are top, left, bottom and right, as shares of the picture."""

    classes: np.ndarray
    scores: np.ndarray
    boxes: np.ndarray


class Detector(Protocol):
    @property
    def class_output(self) -> int:
        """The position of the output whose metadata has the labels."""

    @property
    def class_count(self) -> int | None: ...

    def detect(
        self, inputs: Arrays, outputs: Arrays, placement: PicturePlacement, least: float | None
    ) -> Detections:
        """Objects that score below `least` may be left out."""


@dataclass(frozen=True)
class BoxOutputs:
    tensors: Sequence[Tensor]
    positions: Mapping[Role, int]
    class_count: int | None
    box_fields: tuple[str, ...] = _CORNERS
    in_pixels: bool = False

    @property
    def class_output(self) -> int:
        return self.positions["classes"]

    def detect(
        self, inputs: Arrays, outputs: Arrays, placement: PicturePlacement, least: float | None
    ) -> Detections:
        values = {
            role: real_values(outputs[position], self.tensors[position]).ravel()
            for role, position in self.positions.items()
        }
        boxes, classes, scores = values["boxes"], np.nan_to_num(values["classes"]), values["scores"]
        if not boxes.size == 4 * classes.size == 4 * scores.size:
            raise InputError("the detector's boxes, classes and scores differ in number")
        valid = int(np.nan_to_num(values["count"][:1]).sum()) if "count" in values else scores.size
        order = best_first(scores[: max(valid, 0)])
        boxes = corners(boxes.reshape(-1, 4)[order], self.box_fields)
        if self.in_pixels:
            boxes /= input_sides(inputs)
        return Detections(np.rint(classes[order]), scores[order], in_picture(boxes, placement))


def corners(boxes: np.ndarray, fields: Sequence[str]) -> np.ndarray:
    """As top, left, bottom and right, from columns that `fields` names."""
    side = dict(zip(fields, boxes.astype(np.float64).T, strict=True))
    if "center_x" in side:
        side |= {"left": side["center_x"] - side["width"] / 2, "top": side["center_y"] - side["height"] / 2}
    if "width" in side:
        side |= {"right": side["left"] + side["width"], "bottom": side["top"] + side["height"]}
    return np.stack([side[name] for name in _CORNERS], axis=1)


def input_sides(inputs: Sequence[np.ndarray]) -> list[int]:
    """The input's height and width, twice: the divisors that turn a box's pixels into shares."""
    layout = picture_layout(max(inputs, key=np.size).shape) if inputs else None
    if layout is None:
        raise InputError("the detector's boxes are in pixels, but its input is not one picture")
    return [layout.height, layout.width] * 2


def find_box_outputs(
    graph: Graph, tensors: Sequence[Tensor], metadata: Sequence[TensorMetadata]
) -> BoxOutputs | None:
    """By the post-processing operator that gives the outputs, or else by the model's metadata."""
    layer = next((layer for layer in graph.layers if layer.op == _POST_PROCESS), None)
    count = layer.options.get("num_classes") if layer else None
    if layer and len(layer.outputs) == 4 and all(tensor in graph.outputs for tensor in layer.outputs):
        return BoxOutputs(
            tensors,
            dict(zip(_POST_PROCESS_ROLES, map(graph.outputs.index, layer.outputs), strict=True)),
            count,
        )
    positions = {entry.role: position for position, entry in enumerate(metadata) if entry.role}
    if not {"boxes", "classes", "scores"} <= positions.keys():
        return None
    boxes = metadata[positions["boxes"]]
    count = count or len(metadata[positions["classes"]].labels) or None
    return BoxOutputs(tensors, positions, count, boxes.box_fields or _CORNERS, boxes.box_in_pixels)
