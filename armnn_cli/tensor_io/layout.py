"""Seeing a picture in a tensor's shape."""

from dataclasses import dataclass

from armnn_cli.network import Shape

COLOUR_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
"""Pillow's mode for each number of channels."""


@dataclass(frozen=True)
class PictureLayout:
    height: int
    width: int
    channels: int
    channels_first: bool = False


@dataclass(frozen=True)
class PixelMeaning:
    """What the model or its labels tell about an output that has the shape of a picture."""

    classes: int | None = None
    """How many there are, if it is a mask."""
    black_and_white: tuple[int, int] | None = None


def picture_layout(shape: Shape) -> PictureLayout | None:
    """NHWC, NCHW, or either without the batch or the single channel."""
    if len(shape) in (3, 4) and shape[0] == 1:
        shape = shape[1:]
    elif len(shape) == 2 and shape[0] == 1:
        return None
    match shape:
        case (height, width):
            return PictureLayout(height, width, 1)
        case (channels, height, width) if channels in COLOUR_MODES and width not in COLOUR_MODES:
            return PictureLayout(height, width, channels, channels_first=True)
        case (height, width, channels):
            return PictureLayout(height, width, channels)
    return None
