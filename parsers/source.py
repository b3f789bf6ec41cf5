"""Getting at a model's bytes, and naming files that are something else."""

import mmap
import os
import re
import stat
from pathlib import Path

from armnn_cli.errors import ModelError
from armnn_cli.parsers import schema
from armnn_cli.parsers.tables import Flatbuffer, Table

Source = str | Path | bytes

_IDENTIFIER = b"TFL3"
_OTHER_FILES = {
    rb"\Z": "it is empty",
    rb"version https://git-lfs": "it is a Git LFS pointer; `git lfs pull` fetches the model",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)": "it is an HTML page; download the raw file",
    rb".{0,4}PK\x03\x04": "it is a zip archive (.task, .keras and .pt files are); unpack or convert it",
    rb"\x1f\x8b": "it is a gzip archive; unpack it first",
    rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]": "it looks like an ONNX model; convert it first",
    rb"\x89HDF": "it is an HDF5 (Keras) model; convert it first",
    rb"GGUF": "it is a GGUF model",
    rb"\x93NUMPY": "it is a NumPy array; the model comes first, then the inputs",
    rb"\x89PNG|\xff\xd8\xff": "it is a picture; the model comes first, then the inputs",
    rb".{1,7}\Z": "it is cut short",
}


def open_model(source: Source) -> Table:
    """The root table of a model. A file is mapped, so that weights are read only when they are used."""
    if isinstance(source, str | os.PathLike):
        name, data = repr(str(source)), _read_file(Path(source))
    else:
        name, data = "the data", memoryview(bytes(source))
    if data[4:8] != _IDENTIFIER:
        raise ModelError(f"{name} is not a TFLite model: {_what_else(bytes(data[:256]))}")
    return Flatbuffer(data).root(schema.layout("Model"))


def buffer_bytes(buffer: Table) -> memoryview:
    """A buffer's contents, which models over 2 GB keep after the flatbuffer."""
    offset = buffer.scalar("offset")
    return buffer.file.span(offset, buffer.scalar("size")) if offset > 1 else buffer.blob("data")


def _read_file(path: Path) -> memoryview:
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            start = file.read(256)
            return memoryview(start + file.read() if start[4:8] == _IDENTIFIER else start)
    except OSError as error:
        raise ModelError(f"cannot read the model {str(path)!r}: {error.strerror}") from error


def _what_else(start: bytes) -> str:
    matches = (what for pattern, what in _OTHER_FILES.items() if re.match(pattern, start, re.DOTALL))
    return next(matches, "it lacks the identifier TFL3")
