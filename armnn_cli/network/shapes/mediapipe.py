"""MediaPipe's custom operators that warp pictures and landmarks. Its windows are with the others."""

from armnn_cli.network.graph import Layer
from armnn_cli.network.operands import (
    number_option,
    positive_option,
    require,
    require_rank,
    require_shape,
)
from armnn_cli.network.shapes.registry import rule
from armnn_cli.network.tensor import Shape

MATRIX = (1, 4, 4)


@rule("Landmarks2TransformMatrix")
def landmarks_to_matrix(layer: Layer) -> Shape:
    landmarks = layer.inputs[0]
    count, left_over = divmod(landmarks.size, 3)
    require(layer, landmarks, not left_over, "must hold three coordinates for each landmark")
    for name in ("scale_x", "scale_y", "target_rotation_radians"):
        number_option(layer, name)
    _crop_size(layer)
    subset = layer.options.get("subset_idxs", ())
    require(layer, landmarks, subset and isinstance(subset, tuple), "needs subset_idxs to crop around")
    for index in (layer.options.get("left_rotation_idx"), layer.options.get("right_rotation_idx"), *subset):
        require(layer, landmarks, isinstance(index, int) and 0 <= index < count, f"has no landmark {index}")
    return MATRIX


@rule("TransformLandmarks", inputs=2)
def transform_landmarks(layer: Layer) -> Shape:
    shape = require_rank(layer, layer.inputs[0], 3)
    require(
        layer, layer.inputs[0], shape[2] in (2, 3), "must hold two or three coordinates for each landmark"
    )
    require_shape(layer, layer.inputs[1], MATRIX)
    return shape


@rule("TransformTensorBilinear", inputs=2)
def transform_picture(layer: Layer) -> Shape:
    batch, _, _, channels = require_rank(layer, layer.inputs[0], 4)
    require_shape(layer, layer.inputs[1], MATRIX)
    return (batch, *_crop_size(layer), channels)


@rule("Resampler", inputs=2)
def resample(layer: Layer) -> Shape:
    batch, _, _, channels = require_rank(layer, layer.inputs[0], 4)
    grid = require_rank(layer, layer.inputs[1], 4)[1:3]
    require_shape(layer, layer.inputs[1], (batch, *grid, 2))
    return (batch, *grid, channels)


def _crop_size(layer: Layer) -> Shape:
    return positive_option(layer, "output_height"), positive_option(layer, "output_width")
