"""A picture with what was found in it."""

import colorsys
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from armnn_cli.errors import InputError
from armnn_cli.tasks.findings import Box, Finding
from armnn_cli.tensor_io.spec import PicturePlacement
from armnn_cli.text import printable

FORMATS = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".bmp": "BMP",
    ".webp": "WEBP",
    ".tif": "TIFF",
    ".tiff": "TIFF",
}
_SAVING = {"JPEG": {"quality": 90}, "WEBP": {"quality": 90}, "PNG": {"compress_level": 1}}
_MASK_OPACITY = 128
_LONGEST_LABEL = 60


def draw(
    picture: Image.Image, findings: Sequence[Finding], mask: np.ndarray | None, placement: PicturePlacement
) -> Image.Image:
    """Findings without a box are listed in the corner. A mask's classes are tinted, but for class 0."""
    canvas = picture.convert("RGB")
    if mask is not None:
        tint = _tint(mask, canvas.size, placement)
        canvas.paste(tint, mask=tint)
    pen = ImageDraw.Draw(canvas)
    line_width = max(round(max(canvas.size) / 400), 1)
    font = ImageFont.load_default(max(8 * line_width, 11))
    boxes = [(found, _in_pixels(found.box, canvas.size)) for found in reversed(findings) if found.box]
    for found, box in boxes:
        pen.rectangle(box, outline=_colour(found.index), width=line_width)
    for found, box in boxes:
        _caption(pen, font, found, box[:2], canvas.width, is_above=True)
    top = 0.0
    for found in findings:
        if not found.box:
            top = _caption(pen, font, found, (0, top), canvas.width, is_above=False)
    return canvas


def format_of(name: str) -> str:
    if (suffix := Path(name).suffix.lower()) not in FORMATS:
        raise InputError(f"cannot draw to {name}: its name must end in one of {', '.join(FORMATS)}")
    return FORMATS[suffix]


def encoded(picture: Image.Image, form: str) -> bytes:
    content = io.BytesIO()
    try:
        picture.save(content, form, **_SAVING.get(form, {}))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot save the picture as {form}: {error}") from error
    return content.getvalue()


def _colour(index: int) -> tuple[int, ...]:
    """Light enough for black text. Steps of the golden ratio keep neighbouring classes apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(index * 0.618 % 1, 0.65, 1))


def _tint(mask: np.ndarray, size: tuple[int, int], placement: PicturePlacement) -> Image.Image:
    classes, places = np.unique(mask, return_inverse=True)
    palette = [(*_colour(index), _MASK_OPACITY if index else 0) for index in classes.tolist()]
    colours = np.array(palette, np.uint8)[places.reshape(mask.shape)]
    height, width = mask.shape
    left, top = placement.left * width, placement.top * height
    extent = left, top, left + placement.width * width, top + placement.height * height
    return Image.fromarray(colours).transform(size, Image.Transform.EXTENT, extent)


def _in_pixels(box: Box, size: tuple[int, int]) -> tuple[int, int, int, int]:
    shares = np.nan_to_num(np.reshape([box.left, box.top, box.right, box.bottom], (2, 2))).clip(0, 1)
    left, top, right, bottom = (
        np.rint(np.sort(shares, axis=0) * np.subtract(size, 1)).astype(int).ravel().tolist()
    )
    return left, top, right, bottom


def _caption(
    pen: ImageDraw.ImageDraw,
    font: ImageFont.FreeTypeFont | ImageFont.ImageFont,
    found: Finding,
    corner: tuple[float, float],
    width: int,
    is_above: bool,
) -> float:
    """Write the label and the score at the corner. Returns where the next line may start."""
    text = f" {printable(found.label or str(found.index))[:_LONGEST_LABEL]} {found.score:.2f} "
    length, height = font.getlength(text), 1.15 * font.getbbox("Ag")[3]
    left = max(min(corner[0], width - length), 0)
    top = corner[1] - height if is_above and corner[1] >= height else corner[1]
    pen.rectangle((left, top, left + length, top + height), fill=_colour(found.index))
    pen.text((left, top), text, "black", font)
    return top + height + 1
