"""Pictures, and raw frames of pixels, as a model's input."""

import io
import logging
from collections.abc import Iterator
from functools import lru_cache
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from armnn_cli.errors import InputError
from armnn_cli.network import Tensor
from armnn_cli.tensor_io.arrays import frames
from armnn_cli.tensor_io.layout import COLOUR_MODES, PictureLayout, picture_layout
from armnn_cli.tensor_io.spec import Arrays, NoPictureInput, Normalization, SampleSpec, describe
from armnn_cli.tensor_io.values import fit_type, is_quantized, quantize_checked, real_range

log = logging.getLogger("armnn_cli")

# Not all of Pillow's formats: some of the others start an outside program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
# The end of a JPEG or a PNG, and the start of another.
_PICTURE_JOINTS = (b"\xff\xd9\xff\xd8\xff", b"IEND\xaeB`\x82\x89PNG")
_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255))
_RANGE_TOLERANCE = 0.05
_BILINEAR = Image.Resampling.BILINEAR


def read_picture(stream: io.BufferedReader, spec: SampleSpec) -> Iterator[Arrays]:
    tensor = spec.tensors[0]
    layout = _layout(tensor)
    table = _pixel_table(spec, layout.channels)
    picture = _decode(stream if stream.seekable() else _single_picture(stream), COLOUR_MODES[layout.channels])
    if not _takes_any_size(tensor):
        picture = _resized(picture, (layout.width, layout.height), spec.resize)
    yield [_to_tensor(np.asarray(picture), table, layout, tensor)]


def read_pixels(stream: io.BufferedReader, spec: SampleSpec) -> Iterator[Arrays]:
    """Frames of 8-bit pixels at the model's size, as from `ffmpeg -f rawvideo -pix_fmt rgb24`."""
    tensor = spec.tensors[0]
    layout = _layout(tensor)
    table = _pixel_table(spec, layout.channels)
    content = f"a {layout.width}x{layout.height} frame of {COLOUR_MODES[layout.channels]} pixels"
    for frame in frames(stream, tensor.size, content):
        pixels = np.ndarray((layout.height, layout.width, layout.channels), np.uint8, frame)
        yield [_to_tensor(pixels, table, layout, tensor)]


def _layout(tensor: Tensor) -> PictureLayout:
    layout = picture_layout(tensor.shape)
    if _takes_any_size(tensor):
        layout = picture_layout((1, *(tensor.signature or ())[1:]))
    if layout is None or layout.channels not in COLOUR_MODES or not tensor.size:
        raise NoPictureInput(
            f"expected {describe(tensor)}, which is not the shape of a picture, got a picture"
        )
    return layout


def _takes_any_size(tensor: Tensor) -> bool:
    """Height and width are free, and the model holds only the converter's placeholders for them."""
    sizes = zip((tensor.signature or ())[1:], tensor.shape[1:], strict=False)
    return list(sizes).count((-1, 1)) == 2


def _single_picture(pipe: io.BufferedReader) -> io.BytesIO:
    content = pipe.read()
    if any(joint in content for joint in _PICTURE_JOINTS):
        log.warning("only the first of the pictures in a pipe is used; --files-from takes a list of paths")
    return io.BytesIO(content)


def _decode(stream: IO[bytes], mode: str) -> Image.Image:
    try:
        picture: Image.Image = Image.open(stream, formats=_FORMATS)
        if picture.format != "MPO" and getattr(picture, "is_animated", False):
            log.warning("only the first frame of an animation is used")
        ImageOps.exif_transpose(picture, in_place=True)
        return _converted(picture, mode)
    except UnidentifiedImageError as error:
        raise InputError(f"it is not a picture in one of the formats {', '.join(_FORMATS)}") from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise errors of many types for a damaged file.
        raise InputError(f"cannot read the picture: {error}") from error


def _converted(picture: Image.Image, mode: str) -> Image.Image:
    if picture.mode == "F":
        raise InputError("the picture's pixels are floats of no known range; save them as .npy")
    if picture.mode.startswith("I"):
        # Pillow would clip 16-bit grey at 255, where it scales 16-bit colour.
        picture = Image.fromarray(np.rint(np.asarray(picture).clip(0, 65535) / 257).astype(np.uint8))
    elif "transparency" in picture.info:
        picture = picture.convert("RGBA")
    return picture if picture.mode == mode else picture.convert(mode)


def _resized(picture: Image.Image, size: tuple[int, int], method: str) -> Image.Image:
    if method == "crop":
        return ImageOps.fit(picture, size, _BILINEAR)
    if method == "pad":
        try:
            return ImageOps.pad(picture, size, _BILINEAR)
        except ValueError as error:
            raise InputError(f"the picture is too thin to pad: {picture.width}x{picture.height}") from error
    return picture.resize(size, _BILINEAR)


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


@lru_cache(maxsize=16)
def _pixel_table(spec: SampleSpec, channels: int) -> np.ndarray | None:
    """The input's value for each pixel value, as [channel, 256]; None where 8 bits map to 8 bits."""
    tensor = spec.tensors[0]
    if spec.normalize:
        return _normalized(spec.normalize, tensor, channels)
    if tensor.dtype == np.uint8 or (tensor.dtype == np.int8 and _has_usual_range(tensor)):
        return None
    if (metadata := spec.metadata(tensor)).mean:
        return _normalized((metadata.mean, metadata.std), tensor, channels)
    raise NoPictureInput(
        f"the model does not say how to scale pixels for {describe(tensor)}; pass --normalize MEAN,STD: "
        "127.5,127.5 gives -1..1, 0,255 gives 0..1, and 0,1 gives 0..255"
    )


def _has_usual_range(tensor: Tensor) -> bool:
    lowest, highest = real_range(tensor)
    return is_quantized(tensor) and any(
        max(abs(lowest - low), abs(highest - high)) <= _RANGE_TOLERANCE * (high - low)
        for low, high in _USUAL_RANGES
    )


def _normalized(normalization: Normalization, tensor: Tensor, channels: int) -> np.ndarray:
    mean, deviation = (np.array(values, np.float32)[:, np.newaxis] for values in normalization)
    if not {len(mean), len(deviation)} <= {1, channels}:
        count = max(len(mean), len(deviation))
        raise NoPictureInput(
            f"the normalization is for {count} channels, but {describe(tensor)} has {channels}"
        )
    real = (np.arange(256, dtype=np.float32) - mean) / deviation
    return quantize_checked(real, tensor) if is_quantized(tensor) else fit_type(real, tensor)
