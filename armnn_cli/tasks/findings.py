"""What a model finds in an input, and the parts that the ways of finding it share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armnn_cli.network import Graph, Layer, Tensor
from armnn_cli.tensor_io.spec import PicturePlacement

_KEEP_VALUES = ("CAST", "DEQUANTIZE", "EXPAND_DIMS", "QUANTIZE", "RESHAPE", "SQUEEZE", "TRANSPOSE")


class Box(NamedTuple):
    """As shares of the picture's height and width."""

    top: float
    left: float
    bottom: float
    right: float


@dataclass(frozen=True)
class Finding:
    """A class with its score, an object with its box, or a mask's class with its share of the picture."""

    index: int
    score: float
    label: str | None = None
    box: Box | None = None


def best_first(scores: np.ndarray, count: int | None = None) -> list[int]:
    """The lower index comes first among equals."""
    return np.argsort(-scores.astype(np.float64), kind="stable")[:count].tolist()


def label_of(index: int, names: Sequence[str]) -> str | None:
    return names[index] or None if 0 <= index < len(names) else None


def in_picture(boxes: np.ndarray, placement: PicturePlacement) -> np.ndarray:
    """Rows of top, left, bottom and right, from shares of the input to shares of the user's picture."""
    return (boxes - [placement.top, placement.left] * 2) / ([placement.height, placement.width] * 2)


def last_layer(graph: Graph, output: Tensor) -> Layer | None:
    """The layer that gives the output its values, before any change of type or shape."""
    found = None
    for layer in reversed(graph.layers):
        if output in layer.outputs:
            found, output = layer, layer.inputs[0] if layer.inputs else output
            if layer.op not in _KEEP_VALUES:
                break
    return found
