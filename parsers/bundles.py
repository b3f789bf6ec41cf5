"""The members of MediaPipe's .task files, which are zips, and of LiteRT-LM's .litertlm files."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from armnn_cli.errors import ModelError, UnsupportedError
from armnn_cli.network import limits
from armnn_cli.network.model_file import Member
from armnn_cli.parsers.schema import is_tflite
from armnn_cli.parsers.tables import Field, Flatbuffer, Table

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

ZIP_START = re.compile(rb".{0,4}PK\x03\x04", re.DOTALL)
"""MediaPipe puts a few bytes first, to align the members."""
LITERTLM_START = b"LITERTLM"

_LOCAL_HEADER = struct.Struct("<26xHH")
"""Precedes a zip's member, and ends with the sizes of two fields that follow it."""
_LITERTLM_PREFIX = struct.Struct("<8xI12xQ")
"""Holds the major version, and where the header that follows it ends."""
_LITERTLM_VERSION = 1

# The parts of LiteRT-LM's litertlm_header_schema.fbs that are used here.
_HEADER = {"section_metadata": Field(1)}
_SECTIONS = {"objects": Field(0)}
_SECTION = {"items": Field(0), "begin": Field(1, "Q"), "end": Field(2, "Q"), "type": Field(3, "B")}
_ITEM = {"key": Field(0), "value_type": Field(1, "B"), "value": Field(2)}
_STRING = {"value": Field(0)}
_STRING_TYPE = 9
_SECTION_TYPES = {
    1: "binary_data",
    3: "tflite_model",
    4: "sp_tokenizer",
    5: "llm_metadata",
    6: "hf_tokenizer",
    7: "tflite_weights",
    8: "embedding_metadata",
    9: "executor_metadata",
}


class MemoryStream(io.RawIOBase):
    """A file to read from, which unlike `io.BytesIO` does not copy its contents first."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, len(self._data))[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        piece = self._data[self._position : self._position + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)


def zip_members(data: memoryview, outer: str = "") -> Iterator[Member]:
    """A .task inside a .task gives its own members, named `outer/inner`."""
    import zipfile  # Only bundles pay for the import.

    with _zip_errors():
        archive = zipfile.ZipFile(MemoryStream(data))
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        packed = [entry for entry in entries if entry.compress_type != zipfile.ZIP_STORED]
        limits.check_unpacked_size("its compressed members", sum(entry.file_size for entry in packed))
        # zipfile cannot unpack the other methods a bounded piece at a time.
        if any(entry.compress_type != zipfile.ZIP_DEFLATED for entry in packed):
            raise UnsupportedError("it has a member that is neither stored nor deflated; unpack it first")
        for entry in entries:
            with archive.open(entry) as member:
                start = member.read(8)
            read = partial(_unzip, data, archive, entry)
            if ZIP_START.match(start) and not outer:
                yield from zip_members(read(), f"{entry.filename}/")
            else:
                yield Member(outer + entry.filename, entry.file_size, is_tflite(start), read)


def _unzip(data: memoryview, archive: "ZipFile", entry: "ZipInfo") -> memoryview:
    """A stored member stays where it is."""
    if entry.compress_type:
        with _zip_errors(), archive.open(entry) as member:
            return memoryview(member.read(entry.file_size))
    file = Flatbuffer(data)
    start = entry.header_offset + _LOCAL_HEADER.size + sum(file.unpack(_LOCAL_HEADER, entry.header_offset))
    return file.span(start, entry.file_size)


@contextmanager
def _zip_errors() -> Iterator[None]:
    import zipfile
    import zlib

    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError) as error:
        raise ModelError(f"the zip archive is cut short, damaged or encrypted: {error}") from error


def litertlm_members(data: memoryview) -> Iterator[Member]:
    """A model is named for its role, such as `tf_lite_prefill_decode`, and all else for its type."""
    file = Flatbuffer(data)
    version, header_end = file.unpack(_LITERTLM_PREFIX, 0)
    if version != _LITERTLM_VERSION:
        raise UnsupportedError(
            f"it has version {version} of its format; only {_LITERTLM_VERSION} can be read"
        )
    header = Flatbuffer(file.span(0, header_end)[_LITERTLM_PREFIX.size :]).root(_HEADER)
    sections = header.table("section_metadata", _SECTIONS) or Table.empty(_SECTIONS)
    for section in sections.tables("objects", _SECTION):
        begin, kind = section.scalar("begin"), section.scalar("type")
        read = partial(file.span, begin, max(section.scalar("end") - begin, 0))
        is_model = is_tflite(read())
        role = _text_item(section, "model_type").lower() if is_model else ""
        yield Member(role or _SECTION_TYPES.get(kind, f"type_{kind}"), len(read()), is_model, read)


def _text_item(section: Table, key: str) -> str:
    for item in section.tables("items", _ITEM):
        if item.string("key") == key and item.scalar("value_type") == _STRING_TYPE:
            return (item.table("value", _STRING) or Table.empty(_STRING)).string("value")
    return ""
