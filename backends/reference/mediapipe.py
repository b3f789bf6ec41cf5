"""MediaPipe's custom operators that pool with positions, and that warp pictures and landmarks."""

import numpy as np

from armnn_cli.backends.reference.lookups import checked_indices
from armnn_cli.backends.reference.registry import plain_kernel
from armnn_cli.backends.reference.sliding import windows
from armnn_cli.network import Layer
from armnn_cli.network.geometry import slides_2d, transposed_slides

POSITION_MARGIN = 0.1
"""MediaPipe adds this to a position that it stores as a float, so that cutting the fraction off is safe."""


@plain_kernel("MaxPoolingWithArgmax2D")
def pool_with_positions(layer: Layer, values: np.ndarray) -> list[np.ndarray]:
    """The greatest value of each window, and which of the window's taps it is."""
    taps = windows(values, slides_2d(layer, *values.shape[1:3]), -np.inf)
    rows = taps.reshape(*taps.shape[:3], taps.shape[3] * taps.shape[4], taps.shape[5])
    return [rows.max(3), rows.argmax(3) + POSITION_MARGIN]


@plain_kernel("MaxUnpooling2D")
def unpool(layer: Layer, values: np.ndarray, taps: np.ndarray) -> np.ndarray:
    result = np.zeros(layer.output.shape, values.dtype)
    vertical, horizontal = transposed_slides(layer, values.shape[1:3], result.shape[1:3])
    batch, row, column, channel = np.ix_(*map(np.arange, values.shape))
    down, across = np.divmod(taps.astype(np.int64), horizontal.taps)
    y = checked_indices(layer, row * vertical.stride + down - vertical.before, vertical.input)
    x = checked_indices(layer, column * horizontal.stride + across - horizontal.before, horizontal.input)
    result[batch, y, x, channel] = values
    return result


@plain_kernel("Landmarks2TransformMatrix")
def landmarks_to_matrix(layer: Layer, landmarks: np.ndarray) -> np.ndarray:
    """The map from the pixels of an upright crop around some landmarks to the picture's."""
    options = layer.options
    points = landmarks.reshape(-1, 3)[:, :2]
    across, down = points[options["right_rotation_idx"]] - points[options["left_rotation_idx"]]
    angle = options["target_rotation_radians"] - np.arctan2(down, across)
    turn_back = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    upright = points[list(options["subset_idxs"])] @ turn_back
    low, high = upright.min(0), upright.max(0)
    extent = (high - low) * (options["scale_x"], options["scale_y"])
    matrix = np.eye(4)
    matrix[:2, :2] = turn_back * extent / (options["output_width"], options["output_height"])
    matrix[:2, 3] = turn_back @ (low + high - extent) / 2
    return matrix[None]


def _mapped(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return points @ matrix[0, :2, :2].T + matrix[0, :2, 3]


@plain_kernel("TransformLandmarks")
def transform_landmarks(layer: Layer, landmarks: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return np.concatenate([_mapped(landmarks[..., :2], matrix), landmarks[..., 2:]], -1)


@plain_kernel("TransformTensorBilinear")
def transform_picture(layer: Layer, picture: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The matrix maps the centres of pixels. What it maps to outside the picture is zero."""
    rows, columns = np.indices(layer.output.shape[1:3])
    points = _mapped(np.stack([columns, rows], -1)[None] + 0.5, matrix) - 0.5
    is_inside = (points >= 0) & (points <= np.subtract(picture.shape[2:0:-1], 1))
    return np.where(is_inside.all(-1, keepdims=True), _sampled(picture, points), 0)


@plain_kernel("Resampler")
def resample(layer: Layer, picture: np.ndarray, points: np.ndarray) -> np.ndarray:
    return _sampled(picture, points)


def _sampled(picture: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Bilinear, at [batch, rows, columns, (x, y)], in a picture that is surrounded by zeros."""
    framed = np.pad(picture, ((0, 0), (1, 2), (1, 2), (0, 0)))
    shifted = np.fmin(np.fmax(points, -1), picture.shape[2:0:-1]) + 1
    corners = shifted.astype(np.intp)
    x, y = np.moveaxis(corners, -1, 0)
    right, lower = np.moveaxis(shifted - corners, -1, 0)[..., None]
    batch = np.arange(len(picture))[:, None, None]
    top, bottom = (
        framed[batch, row, x] * (1 - right) + framed[batch, row, x + 1] * right for row in (y, y + 1)
    )
    return top * (1 - lower) + bottom * lower
