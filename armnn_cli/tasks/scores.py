"""Ranking the classes of a row of scores, or of a mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Layer, Shape, Tensor
from armnn_cli.tasks.findings import Finding, best_first, label_of
from armnn_cli.tensor_io.labels import Labels
from armnn_cli.tensor_io.layout import COLOUR_MODES, PixelMeaning, picture_layout
from armnn_cli.tensor_io.masks import class_axis, class_map
from armnn_cli.tensor_io.spec import AskForOption, PicturePlacement, describe
from armnn_cli.tensor_io.values import is_quantized, real_values

Activation = Literal["sigmoid", "softmax"]

_RANGES = {"LOGISTIC": (0, 1), "TANH": (-1, 1)}
_GIVE_LOGITS = ("FULLY_CONNECTED", "CONV_2D", "TRANSPOSE_CONV")


def is_row(shape: Shape) -> bool:
    return sum(size != 1 for size in shape) <= 1


@dataclass(frozen=True)
class Scores:
    """An output that scores classes."""

    tensor: Tensor
    layer: Layer | None
    """The layer that computes the output."""
    labels: Labels
    activation: Activation | None
    channels_first: bool
    """The model's input is NCHW, so a mask's classes come first too."""

    def names(self, count: int, needs_classes: bool = False) -> Sequence[str]:
        """For a row of `count` scores. One score is two classes if it has two labels, or `needs_classes`."""
        names = self.labels.names
        if count == 1 and (len(names) == 2 or (needs_classes and len(names) < 2)):
            return ["", "", *names][-2:]
        return self.labels.for_classes(count)

    def best_classes(self, array: np.ndarray, count: int, needs_classes: bool = False) -> list[Finding]:
        self._require_numbers(array)
        names = self.names(array.size, needs_classes)
        scores = self._activated(array.ravel())
        if array.size == 1 and len(names) == 2:
            scores = np.concatenate([1 - self._as_probability(scores), scores])
        return [
            Finding(index, float(scores[index]), label_of(index, names))
            for index in best_first(scores, count)
        ]

    def mask_classes(self, shape: Shape) -> int | None:
        """How many classes a mask of this shape has, where the labels or the model tell."""
        layer = self.layer
        if layer and layer.op == "ARG_MAX" and (axis := layer.inputs[1].data) is not None:
            scores = layer.inputs[0]
            return scores.shape[axis.item()] if scores.shape and not scores.signature else None
        if len(shape) < 3:
            return None
        if (count := len(self.labels.names)) in (shape[-1], shape[-3]):
            return count
        if self.channels_first and len(shape) == 4 and shape[1] not in (*COLOUR_MODES, shape[2]):
            return shape[1]
        is_scores = self.activation or (layer and layer.op == "SOFTMAX")
        return shape[class_axis(shape, None)] if is_scores else None

    def pixel_meaning(self, shape: Shape) -> PixelMeaning:
        return PixelMeaning(self.mask_classes(shape), _RANGES.get(self.layer.op) if self.layer else None)

    def mask(self, array: np.ndarray) -> np.ndarray:
        """The class of each pixel of the model's input."""
        self._require_numbers(array)
        layout = picture_layout(array.shape) if array.ndim > 2 else None
        classes = class_map(self.tensor, array, self.mask_classes(array.shape)) if layout else None
        if classes is not None:
            return classes
        if layout and layout.channels == 1 and array.ndim == 4:
            scores = self._as_probability(self._activated(array.reshape(layout.height, layout.width, 1)))
            return (scores[..., 0] > 0.5).astype(np.int64)
        came = describe(Tensor(self.tensor.name, array.dtype, array.shape))
        could_be_mask = layout and array.ndim == 4
        hint = (
            "if its channels are classes, name them with --labels"
            if could_be_mask
            else "--split cuts a batch up"
        )
        raise AskForOption(f"expected a row of scores or a mask to rank, got {came}; {hint}")

    def largest_classes(
        self, mask: np.ndarray, shape: Shape, placement: PicturePlacement, count: int
    ) -> list[Finding]:
        """The classes of a `mask` from an output of this shape. They score their share of the picture."""
        mask, names = _without_padding(mask, placement), self._mask_names(shape)
        classes, pixels = np.unique(mask, return_counts=True)
        return [
            Finding(index := int(classes[place]), float(pixels[place] / mask.size), label_of(index, names))
            for place in best_first(pixels, count)
        ]

    def _mask_names(self, shape: Shape) -> Sequence[str]:
        """More names than classes are fine: the files for Pascal VOC end in `void`, or in remarks."""
        count, layout = self.mask_classes(shape), picture_layout(shape)
        if layout and layout.channels > 1:
            count = shape[class_axis(shape, count)]
        elif self.tensor.dtype.kind not in "biu" or is_quantized(self.tensor):
            return self.names(1, needs_classes=True)
        return (
            self.labels.for_classes(count) if count and len(self.labels.names) < count else self.labels.names
        )

    def _require_numbers(self, array: np.ndarray) -> None:
        if array.dtype.kind in "cOSU" or not array.size:
            raise InputError(
                f"expected scores to rank, got {describe(Tensor(self.tensor.name, array.dtype, array.shape))}"
            )

    @np.errstate(over="ignore", invalid="ignore")
    def _activated(self, array: np.ndarray) -> np.ndarray:
        scores = real_values(array, self.tensor).astype(np.float64)
        if self.activation == "sigmoid":
            return 1 / (1 + np.exp(-scores))
        if self.activation == "softmax":
            if scores.shape[-1] == 1:
                raise AskForOption("the softmax of one score is always 1; pass --scores sigmoid")
            powers = np.exp(scores - scores.max())
            return powers / powers.sum()
        return scores

    def _as_probability(self, scores: np.ndarray) -> np.ndarray:
        """One score stands for two classes only if it is a probability."""
        is_logit = not self.activation and self.layer and self.layer.op in _GIVE_LOGITS
        if is_logit or (np.abs(scores - 0.5) > 0.501).any():
            raise AskForOption(
                f"{describe(self.tensor)} is not a probability; for a logit, pass --scores sigmoid"
            )
        return scores


def _without_padding(mask: np.ndarray, placement: PicturePlacement) -> np.ndarray:
    def kept(start: float, length: float, size: int) -> slice:
        first = min(max(round(start * size), 0), size - 1)
        return slice(first, max(round((start + length) * size), first + 1))

    rows, columns = mask.shape
    return mask[kept(placement.top, placement.height, rows), kept(placement.left, placement.width, columns)]
