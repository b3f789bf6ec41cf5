"""From a file or a stream to samples, in whichever format it has."""

import io
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from armnn_cli.errors import InputError
from armnn_cli.network import Tensor
from armnn_cli.tensor_io.arrays import read_npy, read_npz, read_raw
from armnn_cli.tensor_io.audio import read_wav
from armnn_cli.tensor_io.files import file_errors
from armnn_cli.tensor_io.json_values import read_json
from armnn_cli.tensor_io.spec import Arrays, SampleSpec
from armnn_cli.tensor_io.text import read_text

log = logging.getLogger("armnn_cli")

Reader = Callable[[io.BufferedReader, SampleSpec], Iterator[Arrays]]

_EXTENSIONS = {
    "npy": ".npy",
    "npz": ".npz",
    "txt": ".txt",
    "csv": ".csv .tsv",
    "json": ".json .jsonl .ndjson",
    "raw": ".raw .bin",
    "wav": ".wav",
    "image": ".jpg .jpeg .png .bmp .gif .ppm .pgm .tif .tiff .webp .avif",
}
_FORMAT_OF_EXTENSION = {suffix: name for name, suffixes in _EXTENSIONS.items() for suffix in suffixes.split()}
# A pipe may deliver a single byte at first, so one byte decides where no text can start with it.
_STARTS = {
    "npy": rb"\x93",
    "npz": rb"PK\x03\x04",
    "wav": rb"RIFF....WAVE",
    "image": rb"\x89|\xff(?!\xfe)|GIF8[79]a|BM....\0\0|II\*\0|MM\0\*|RIFF....WEBP|....ftyp|P[1-6]\s+[#\d]",
}
_READERS: dict[str, Reader] = {
    "npy": read_npy,
    "npz": read_npz,
    **{form: partial(read_text, form=form) for form in ("text", "txt", "csv", "unnamed")},
    "json": read_json,
    "raw": read_raw,
    "wav": read_wav,
}


def format_of_name(path: Path) -> str | None:
    return _FORMAT_OF_EXTENSION.get(path.suffix.lower())


def read_file(path: Path, spec: SampleSpec, form: str | None = None) -> Iterator[Arrays]:
    """The file's samples. A fault in a file of one sample is found before that sample is given."""
    with file_errors("read", path), path.open("rb") as stream:
        samples = read_stream(stream, str(path), spec, form or format_of_name(path))
        if not path.is_file():
            yield from samples
            return
        held = next(samples)
        for sample in samples:
            yield held
            held = sample
        yield held


def read_stream(stream: io.BufferedReader, name: str, spec: SampleSpec, form: str | None) -> Iterator[Arrays]:
    """At least one sample, each as soon as it has arrived."""
    with _naming(name):
        if not spec.tensors:
            raise InputError("the model takes no input")
        is_empty = True
        if start := stream.peek(16):
            for sample in _reader(form or _format_of_content(start), spec)(stream, spec):
                is_empty = False
                yield sample
        if is_empty:
            raise InputError(f"expected {spec.describe()}, got no values")


def only_sample(samples: Iterator[Arrays], name: str, tensors: Sequence[Tensor]) -> Arrays:
    first = next(samples)
    if more := sum(1 for _ in samples):
        size = sum(tensor.size for tensor in tensors)
        expected = f"{size:,} values for {SampleSpec(list(tensors)).describe()}"
        raise InputError(f"{name}: expected {expected}, got {size * (more + 1):,} ({more + 1:,} samples)")
    return first


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from error


def _format_of_content(start: bytes) -> str:
    return next((name for name, pattern in _STARTS.items() if re.match(pattern, start, re.DOTALL)), "unnamed")


def _reader(form: str, spec: SampleSpec) -> Reader:
    if form == "raw" and spec.normalize:
        form = "pixels"
    others = len(spec.tensors) - 1 - (form == "wav") * sum(each in spec.rate_inputs for each in spec.tensors)
    if form in ("image", "pixels", "wav") and others > 0:
        raise InputError(f"the model takes {spec.describe()}; -d a,b gives one file to each input")
    if form in _READERS:
        if spec.normalize and form != "wav":
            log.warning("--normalize is for pictures and sound, and is not applied to arrays or text")
        return _READERS[form]

    from armnn_cli.tensor_io import pictures  # Slow to import: it brings in Pillow.

    return pictures.read_picture if form == "image" else pictures.read_pixels
