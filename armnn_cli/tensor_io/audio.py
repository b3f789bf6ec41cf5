"""WAV files for models that take a waveform. Python's `wave` reads neither floats nor extensible headers."""

import io
import logging
import math
import struct
from collections.abc import Iterator

import numpy as np

from armnn_cli.errors import InputError
from armnn_cli.network import Tensor
from armnn_cli.network.quantization import type_bounds
from armnn_cli.tensor_io.spec import Arrays, AskForOption, Excerpt, Origin, SampleSpec, describe
from armnn_cli.tensor_io.values import fit_type, has_range, is_quantized, quantize_checked, real_range

log = logging.getLogger("armnn_cli")

_FULL_SCALE = 32768
_MOST_RATIO = 64
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_UNKNOWN_LENGTHS = (0, 0x7FFFFFFF, 0x7FFFF000, 0xFFFFFFFF)
"""What recorders put in the header when they write to a pipe."""


def read_wav(stream: io.BufferedReader, spec: SampleSpec) -> Iterator[Arrays]:
    tensor = next((each for each in spec.tensors if each not in spec.rate_inputs), spec.tensors[0])
    if spec.split:
        spec.require_sizes()
    rate, sound = _decode(stream.read())
    if sound.shape[1] > 1 and tensor.shape[-1:] != sound.shape[1:]:
        log.warning(f"{sound.shape[1]} channels are mixed down to one")
        sound = sound @ np.full((sound.shape[1], 1), 1 / sound.shape[1], sound.dtype)
    if expected := spec.sample_rate or spec.metadata(tensor).sample_rate:
        sound, rate = _resampled(sound, rate, expected, tensor), expected
    elif sound.size != tensor.size:
        raise AskForOption(
            f"the sound has {len(sound):,} samples at {rate:,} Hz, and the model does not say which rate "
            f"{describe(tensor)} expects; if it takes a waveform, give its rate with --sample-rate HZ"
        )
    seconds = tensor.size / sound.shape[1] / rate
    for index, window in enumerate(_windows(sound.ravel(), tensor, spec.split)):
        arrays = [
            _stored(window, tensor, spec) if each is tensor else fit_type(np.full(each.shape, rate), each)
            for each in spec.tensors
        ]
        span = index * seconds, min((index + 1) * seconds, len(sound) / rate)
        yield Excerpt(arrays, Origin(seconds=span if spec.split else None))


def _resampled(sound: np.ndarray, rate: int, expected: int, tensor: Tensor) -> np.ndarray:
    if rate == expected:
        return sound
    if not 1 / _MOST_RATIO <= expected / rate <= _MOST_RATIO:
        raise InputError(f"cannot resample from {rate:,} to {expected:,} Hz: the ratio is over {_MOST_RATIO}")
    import soxr  # Only sound at another rate pays for the import.

    resampled = soxr.resample(sound, rate, expected)
    # A clip of the input's duration may come out a sample or so off, as its own length was rounded.
    length = tensor.size // sound.shape[1]
    if abs(len(resampled) - length) <= math.ceil(expected / rate):
        return np.pad(resampled[:length], ((0, max(length - len(resampled), 0)), (0, 0)))
    return resampled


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
        if sound.size and sound.size % -math.prod(shape) == 0:
            return sound.reshape(1, *shape)
    raise InputError(
        f"expected {tensor.size:,} samples of sound for {describe(tensor)}, got {sound.size:,}; if the model "
        "takes a waveform and not features, --split cuts or pads the sound into windows"
    )


def _stored(window: np.ndarray, tensor: Tensor, spec: SampleSpec) -> np.ndarray:
    if spec.normalize:
        if max(map(len, spec.normalize)) > 1:
            raise AskForOption("--normalize takes one mean and one deviation for sound")
        (mean,), (deviation,) = spec.normalize
        window = (window * _FULL_SCALE - mean) / deviation
    elif _takes_pcm(tensor, spec):
        window, tensor = window * _FULL_SCALE, Tensor(tensor.name, tensor.dtype)
    elif is_quantized(tensor) and real_range(tensor)[0] >= 0:
        raise AskForOption(
            f"{describe(tensor)} holds no negative values, so it seems to take features and not a waveform; "
            "compute them first, or shift the sound with --normalize"
        )
    if is_quantized(tensor):
        return quantize_checked(window, tensor)
    if tensor.dtype.kind in "iu":
        window = np.clip(np.rint(window, dtype=np.float64), *type_bounds(tensor))
    return fit_type(window, tensor)


def _takes_pcm(tensor: Tensor, spec: SampleSpec) -> bool:
    """Whether the tensor stores 16-bit PCM as it is. Other tensors take real values in -1..1."""
    if tensor.dtype.kind in "iu" and not is_quantized(tensor):
        if tensor.dtype.kind == "u" or tensor.dtype.itemsize == 1:
            raise AskForOption(f"16-bit PCM does not fit {describe(tensor)}; scale it with --normalize")
        return True
    if tensor.dtype != np.int16 or spec.whole_numbers == "real":
        return False
    if spec.whole_numbers == "stored" or has_range(tensor, [(-1, 1), (-_FULL_SCALE, _FULL_SCALE)]):
        return True
    lowest, highest = real_range(tensor)
    raise AskForOption(
        f"{describe(tensor)} stands for {lowest:.4g}..{highest:.4g}; pass -q to give it sound in -1..1, "
        "or --raw-input to store 16-bit PCM in it"
    )


def _decode(content: bytes) -> tuple[int, np.ndarray]:
    """The rate, and the sound in -1..1 as [time, channel]."""
    header, data = _chunks(content)
    encoding, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", header)
    if encoding == _EXTENSIBLE:
        encoding = int.from_bytes(header[24:26], "little")
    if not channels or bits not in {_PCM: (8, 16, 24, 32), _FLOAT: (32, 64)}.get(encoding, ()):
        raise InputError(f"expected PCM or float sound, got WAV encoding {encoding} with {bits} bits")
    if not rate:
        raise InputError("the WAV file's sample rate is 0")
    width = bits // 8
    stored = np.frombuffer(data, np.uint8, len(data) - len(data) % (width * channels))
    if encoding == _FLOAT:
        sound = stored.view(f"<f{width}").copy()  # In the file, it may not be aligned.
    elif width == 1:
        sound = stored / np.float32(128) - 1
    elif width == 2:
        sound = stored.view("<i2") / np.float32(_FULL_SCALE)
    else:
        sound = np.pad(stored.reshape(-1, width), ((0, 0), (4 - width, 0))).view("<i4") / 2**31
    return rate, sound.reshape(-1, channels)


def _chunks(content: bytes) -> tuple[bytes, memoryview]:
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
                return header, memoryview(content)[offset:]
            if offset + length <= len(content):
                return header, memoryview(content)[offset : offset + length]
        offset += length + length % 2
    raise InputError("the WAV file is damaged or cut short")
