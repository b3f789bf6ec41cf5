"""Pictures, and raw frames of pixels, as a model's input."""

import io
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from armnn_cli.errors import InputError, ModelError
from armnn_cli.network import Tensor
from armnn_cli.tensor_io.arrays import frames
from armnn_cli.tensor_io.layout import COLOUR_MODES, PictureLayout, picture_layout
from armnn_cli.tensor_io.pixel_scaling import pixel_table
from armnn_cli.tensor_io.resizing import fit_picture
from armnn_cli.tensor_io.spec import (
    Arrays,
    AskForOption,
    Excerpt,
    Origin,
    PicturePlacement,
    SampleSpec,
    describe,
)

log = logging.getLogger("armnn_cli")

# Not all of Pillow's formats: some of the others start an outside program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
# Between the end of a JPEG or a PNG and the start of another.
_PICTURE_JOINT = re.compile(rb"(?<=\xff\xd9)(?=\xff\xd8\xff)|(?<=IEND\xaeB`\x82)(?=\x89PNG)")
_MOST_JPEG_PIXELS = 300_000_000
_LARGE_JPEG_PIXELS = 80_000_000
_LIMIT_LOCK = threading.Lock()


def read_picture(stream: io.BufferedReader, spec: SampleSpec) -> Iterator[Arrays]:
    tensor = spec.tensors[0]
    layout = _layout(tensor)
    table = pixel_table(spec, layout.channels)
    size = None if _takes_any_size(tensor) else (layout.width, layout.height)
    if size:
        spec.require_sizes()
    for file in [stream] if stream.seekable() else _pictures_in(stream.read()):
        picture = _decode(file, layout.channels, None if spec.keeps_pictures else size)
        fitted, placement = picture, PicturePlacement()
        if size:
            fitted, placement = fit_picture(picture, size, _fitting_method(spec))
        origin = Origin(placement=placement, picture=picture if spec.keeps_pictures else None)
        yield Excerpt([_to_tensor(np.asarray(fitted), table, layout, tensor)], origin)


def read_pixels(stream: io.BufferedReader, spec: SampleSpec) -> Iterator[Arrays]:
    """Frames of 8-bit pixels at the model's size, as from `ffmpeg -f rawvideo -pix_fmt rgb24`."""
    spec.require_sizes()
    tensor = spec.tensors[0]
    layout = _layout(tensor)
    table = pixel_table(spec, layout.channels)
    mode, size = COLOUR_MODES[layout.channels], (layout.width, layout.height)
    for frame in frames(stream, tensor.size, f"a {layout.width}x{layout.height} frame of {mode} pixels"):
        pixels = np.ndarray((layout.height, layout.width, layout.channels), np.uint8, frame)
        origin = Origin(picture=Image.frombytes(mode, size, bytes(frame)) if spec.keeps_pictures else None)
        yield Excerpt([_to_tensor(pixels, table, layout, tensor)], origin)


def _fitting_method(spec: SampleSpec) -> str:
    with suppress(ModelError):  # Damaged metadata stops only a run that needs its normalization.
        return spec.resize or spec.metadata(spec.tensors[0]).resize or "stretch"
    return "stretch"


def _layout(tensor: Tensor) -> PictureLayout:
    layout = picture_layout(tensor.shape)
    if _takes_any_size(tensor):
        layout = picture_layout((1, *(tensor.signature or ())[1:]))
    if layout is None or layout.channels not in COLOUR_MODES or not tensor.size:
        raise AskForOption(f"expected {describe(tensor)}, which is not the shape of a picture, got a picture")
    return layout


def _takes_any_size(tensor: Tensor) -> bool:
    """Height and width are free, and the model holds only the converter's placeholders for them."""
    sizes = zip((tensor.signature or ())[1:], tensor.shape[1:], strict=False)
    return list(sizes).count((-1, 1)) == 2


def _pictures_in(content: bytes) -> list[IO[bytes]]:
    """A pipe may hold several, as from `cat` or ffmpeg's image2pipe."""
    pieces = _PICTURE_JOINT.split(content)
    # A phone appends previews and gain maps to a photo as further JPEGs, which its MPF segment lists.
    is_from_phone = len(pieces) > 1 and any(b"MPF\0" in piece[: 1 << 17] for piece in pieces)
    if is_from_phone and sum(b"Exif\0\0" in piece[:64] for piece in pieces) > 1:
        raise InputError("cannot tell where each of the photos ends; --files-from takes a list of paths")
    return list(map(io.BytesIO, [content] if is_from_phone else pieces))


def _decode(stream: IO[bytes], channels: int, size: tuple[int, int] | None) -> Image.Image:
    """A large JPEG is decoded at a fraction of its size, if that is still well above `size`."""
    try:
        picture = _open(stream)
        if size and picture.width * picture.height > _LARGE_JPEG_PIXELS:
            picture.draft(None, (2 * max(size),) * 2)
        if picture.format != "MPO" and getattr(picture, "is_animated", False):
            log.warning("only the first frame of an animation is used")
        ImageOps.exif_transpose(picture, in_place=True)
        return _converted(picture, COLOUR_MODES[channels])
    except UnidentifiedImageError as error:
        raise InputError(f"it is not a picture in one of the formats {', '.join(_FORMATS)}") from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise errors of many types for a damaged file.
        raise InputError(f"cannot read the picture: {error}") from error


def _open(stream: IO[bytes]) -> Image.Image:
    try:
        return Image.open(stream, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        # A phone's photo can pass Pillow's limit. That belongs to the whole process, so it is put back.
        with _LIMIT_LOCK:
            usual, Image.MAX_IMAGE_PIXELS = (
                Image.MAX_IMAGE_PIXELS,
                _MOST_JPEG_PIXELS // 2,
            )  # It allows twice this.
            try:
                return Image.open(stream, formats=["JPEG"])
            except UnidentifiedImageError:
                raise error from None
            finally:
                Image.MAX_IMAGE_PIXELS = usual


def _converted(picture: Image.Image, mode: str) -> Image.Image:
    if picture.mode == "F":
        raise InputError("the picture's pixels are floats of no known range; save them as .npy")
    if picture.mode.startswith("I"):
        # Pillow would clip 16-bit grey at 255, where it scales 16-bit colour.
        grey = np.asarray(picture)
        grey = np.where(grey == picture.info.get("transparency", -1), 65535, grey.clip(0, 65535))
        picture = Image.fromarray(np.rint(grey / 257).astype(np.uint8))
    elif picture.has_transparency_data and mode != "RGBA":
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == mode else picture.convert(mode)


def _to_tensor(
    pixels: np.ndarray, table: np.ndarray | None, layout: PictureLayout, tensor: Tensor
) -> np.ndarray:
    pixels = np.atleast_3d(pixels)
    if table is None:
        values = pixels if tensor.dtype == np.uint8 else (pixels ^ 128).view(np.int8)
    elif len(table) == 1:
        values = table[0].take(pixels)
    else:
        values = np.stack([row.take(pixels[..., channel]) for channel, row in enumerate(table)], axis=-1)
    if layout.channels_first:
        values = np.ascontiguousarray(values.transpose(2, 0, 1))
    if _takes_any_size(tensor):
        return values[np.newaxis] if len(tensor.shape) == 4 else values[np.newaxis, ..., 0]
    return values.reshape(tensor.shape)
