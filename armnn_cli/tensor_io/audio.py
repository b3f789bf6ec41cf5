"""WAV files for models that take a waveform. Python's `wave` reads neither floats nor extensible headers."""

import io
import logging
import math
import struct
from collections.abc import Iterator

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Tensor
from armnn_cli.tensor_io.spec import Arrays, SampleSpec, describe
from armnn_cli.tensor_io.values import fit_type, is_quantized, quantize_checked

log = logging.getLogger("armnn_cli")

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_UNKNOWN_LENGTHS = (0, 0x7FFFFFFF, 0x7FFFF000, 0xFFFFFFFF)
"""What recorders put in the header when they write to a pipe."""


def read_wav(stream: io.BufferedReader, spec: SampleSpec) -> Iterator[Arrays]:
    tensor = spec.tensors[0]
    rate, sound = _decode(stream.read())
    if (expected := spec.metadata(tensor).sample_rate or rate) != rate:
        raise InputError(
            f"expected {expected:,} Hz, as the model's metadata says, got {rate:,} Hz; resample it"
        )
    channels = sound.shape[1]
    if channels > 1 and tensor.shape[-1:] != (channels,):
        log.warning(f"{channels} channels are mixed down to one")
        sound = sound.mean(axis=1)
    for window in _windows(sound.ravel(), tensor, spec.split):
        yield [_stored(window, tensor, spec.quantize)]


def _windows(sound: np.ndarray, tensor: Tensor, split: bool) -> np.ndarray:
    if split and tensor.size:
        if padding := -sound.size % tensor.size:
            log.warning("the last window is padded with silence")
        return np.pad(sound, (0, padding)).reshape(-1, *tensor.shape)
    if sound.size == tensor.size:
        return sound.reshape(1, *tensor.shape)
    shape = list(tensor.shape)
    free_axes = [axis for axis, size in enumerate(tensor.signature or ()) if size == -1]
    if free_axes and (free_axes[-1] > 0 or len(shape) == 1):
        shape[free_axes[-1]] = -1
        if sound.size % -math.prod(shape) == 0:
            return sound.reshape(1, *shape)
    raise InputError(
        f"expected {tensor.size:,} samples of sound for {describe(tensor)}, got {sound.size:,}; if the model "
        "takes a waveform and not features, --split cuts or pads the sound into windows"
    )


def _stored(window: np.ndarray, tensor: Tensor, quantize: bool) -> np.ndarray:
    """16-bit PCM for an int16 input, and -1..1 for others."""
    if tensor.dtype == np.int16 and not (quantize and is_quantized(tensor)):
        return fit_type(np.clip(np.rint(window * 32768), -32768, 32767), Tensor(tensor.name, tensor.dtype))
    return quantize_checked(window, tensor) if is_quantized(tensor) else fit_type(window, tensor)


def _decode(content: bytes) -> tuple[int, np.ndarray]:
    """The rate, and the sound in -1..1 as [time, channel]."""
    header, data = _chunks(content)
    encoding, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", header)
    if encoding == _EXTENSIBLE:
        encoding = int.from_bytes(header[24:26], "little")
    if not channels or bits not in {_PCM: (8, 16, 24, 32), _FLOAT: (32, 64)}.get(encoding, ()):
        raise InputError(f"expected PCM or float sound, got WAV encoding {encoding} with {bits} bits")
    width = bits // 8
    stored = np.frombuffer(data, np.uint8, len(data) - len(data) % (width * channels))
    if encoding == _FLOAT:
        sound = stored.view(f"<f{width}").astype(np.float64)
    elif width == 1:
        sound = stored / 128 - 1
    else:
        sound = np.pad(stored.reshape(-1, width), ((0, 0), (4 - width, 0))).view("<i4") / 2**31
    return rate, sound.reshape(-1, channels)


def _chunks(content: bytes) -> tuple[bytes, bytes]:
    """The format chunk and the data chunk."""
    if content[:4] != b"RIFF" or content[8:12] != b"WAVE":
        raise InputError("it is not a WAV file")
    header, offset = b"", 12
    while offset + 8 <= len(content):
        name, length = struct.unpack_from("<4sI", content, offset)
        offset += 8
        if name == b"fmt ":
            header = content[offset : offset + length]
        elif name == b"data" and len(header) >= 16:
            if length in _UNKNOWN_LENGTHS:
                return header, content[offset:]
            if offset + length <= len(content):
                return header, content[offset : offset + length]
        offset += length + length % 2
    raise InputError("the WAV file is damaged or cut short")
