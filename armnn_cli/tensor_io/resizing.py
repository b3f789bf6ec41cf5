"""Fitting a picture to a model's height and width."""

from PIL import Image, ImageOps

from armnn_cli.errors import InputError
from armnn_cli.tensor_io.spec import PicturePlacement

_BILINEAR = Image.Resampling.BILINEAR
_LETTERBOX_GREY = "#727272"

Size = tuple[int, int]


def fit_picture(picture: Image.Image, size: Size, method: str) -> tuple[Image.Image, PicturePlacement]:
    ratios = size[0] / picture.width, size[1] / picture.height
    if method == "stretch":
        return picture.resize(size, _BILINEAR), PicturePlacement()
    if method == "crop":
        width, height = (max(ratios) / ratio for ratio in ratios)
        return ImageOps.fit(picture, size, _BILINEAR), PicturePlacement(
            (1 - width) / 2, (1 - height) / 2, width, height
        )
    width, height = (max(round(side * min(ratios)), 1) for side in picture.size)
    spare = size[0] - width, size[1] - height
    if method == "pad":
        scaled, colour = picture.resize((width, height), _BILINEAR), "#00000000"
        left, top = round(spare[0] / 2), round(spare[1] / 2)
    elif method == "letterbox":
        scaled, colour = _sampled(picture, (width, height)), _LETTERBOX_GREY
        left, top = spare[0] // 2, spare[1] // 2
    else:
        raise InputError(f"resize is stretch, crop, pad or letterbox, not {method!r}")
    page = Image.new(picture.mode, size, colour)
    page.paste(scaled, (left, top))
    return page, PicturePlacement(left / size[0], top / size[1], width / size[0], height / size[1])


def _sampled(picture: Image.Image, size: Size) -> Image.Image:
    """From the four nearest pixels, as OpenCV does for YOLO's training. `resize` would smooth the picture."""
    steps = (picture.width / size[0], 0, 0, 0, picture.height / size[1], 0)
    return picture.transform(size, Image.Transform.AFFINE, steps, _BILINEAR)
