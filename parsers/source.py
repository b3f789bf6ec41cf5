"""Getting at a model's bytes, also inside a bundle, and naming files that are something else."""

import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from armnn_cli.errors import ArmnnError, InputError, ModelError
from armnn_cli.network import limits
from armnn_cli.network.mapped_file import MappedFile, reading, writers_held_off
from armnn_cli.network.model_file import Member, ModelFile
from armnn_cli.parsers import bundles, schema
from armnn_cli.parsers.tables import Flatbuffer, Table

Source = str | Path | bytes | ModelFile
Unbundler = Callable[[memoryview], Iterator[Member]]

MOST_BYTES_READ_WHOLE = 8 * limits.MIB
"""A larger file is mapped, so that its weights take time and memory only when they are used."""
_TELLING_BYTES = 256
_OTHER_FILES = {
    rb"\Z": "it is empty",
    rb"version https://git-lfs": "it is a Git LFS pointer; `git lfs pull` fetches the model",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)": "it is an HTML page; download the raw file",
    bundles.ZIP_START.pattern: "it is a zip archive without one, such as a .keras or .pt file",
    bundles.LITERTLM_START: "it is a LiteRT-LM bundle without one",
    rb"\x1f\x8b": "it is a gzip archive; unpack it first",
    rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]": "it looks like an ONNX model; convert it first",
    rb"\x89HDF": "it is an HDF5 (Keras) model; convert it first",
    rb"GGUF": "it is a GGUF model",
    rb"\x93NUMPY": "it is a NumPy array; the model comes first, then the inputs",
    rb"\x89PNG|\xff\xd8\xff": "it is a picture; the model comes first, then the inputs",
    rb"\xff\xfe|\xfe\xff": "it is UTF-16 text; save a C array as UTF-8",
    rb".{1,7}\Z": "it is cut short",
}


class SeveralModelsError(InputError):
    """A bundle has several models, and none was chosen."""


def open_file(source: Source, member: str | None = None) -> ModelFile:
    """A model's bytes. `member` chooses among the models of a bundle."""
    file = open_bundle(source)
    if file.member is not None and member is None:
        return file
    models = [each for each in file.members if each.is_model]
    if not models:
        if member is not None:
            raise InputError(f"{_name(file)} is not a bundle, so it has no member {member!r}")
        return file
    chosen = [each for each in models if member in (None, each.name)]
    chosen = chosen or [each for each in models if member in _short_names(each.name)]
    if len(chosen) != 1:
        names = ", ".join(repr(each.name) for each in chosen or models)
        if chosen:
            raise SeveralModelsError(f"{_name(file)} holds several models; choose with --member: {names}")
        raise InputError(f"{_name(file)} has no model {member!r}; it has {names}")
    return replace(file, data=read_member(file, chosen[0]), member=chosen[0].name)


def open_bundle(source: Source) -> ModelFile:
    """A file with its `members` listed, and none chosen. A plain model has none."""
    if isinstance(source, ModelFile):
        return source
    if isinstance(source, str | os.PathLike):
        file = ModelFile(_read_file(Path(source)), Path(source))
    else:
        file = ModelFile(memoryview(bytes(source)))
    with file.reading():
        start = bytes(file.data[:_TELLING_BYTES])
        if schema.is_tflite(start):
            return file
        try:
            members = _members(file.data, unbundle) if (unbundle := _unbundler(start)) else ()
        except ArmnnError as error:
            raise error.within(_name(file)) from None
    if not any(each.is_model for each in members):
        raise ModelError(f"{_name(file)} is not a TFLite model: {_what_else(start)}")
    return replace(file, members=members)


def read_member(bundle: ModelFile, member: Member) -> memoryview:
    with reading([bundle.data]):
        return member.read()


def open_model(source: Source) -> Table:
    """The root table of a model."""
    return Flatbuffer(open_file(source).data).root(schema.layout("Model"))


def buffer_bytes(buffer: Table) -> memoryview:
    """A buffer's contents, which models over 2 GB keep after the flatbuffer."""
    offset = buffer.scalar("offset")
    return buffer.file.span(offset, buffer.scalar("size")) if offset > 1 else buffer.blob("data")


def _read_file(path: Path) -> memoryview:
    try:
        with path.open("rb") as file, writers_held_off(file.fileno()) as lease:
            before = os.fstat(file.fileno())
            if not stat.S_ISREG(before.st_mode):
                start = file.read(_TELLING_BYTES)
                is_known = schema.is_tflite(start) or _unbundler(start)
                most = limits.MAX_C_SOURCE_BYTES if _unbundler(start) is _c_arrays else -1
                return memoryview(start + file.read(most) if is_known else start)
            if before.st_size > MOST_BYTES_READ_WHOLE and lease != "has a writer":
                return memoryview(MappedFile(path, file.fileno()))
            data = file.read()
            if os.fstat(file.fileno()).st_mtime_ns != before.st_mtime_ns:
                raise ModelError(f"{str(path)!r} is being written to; load it again afterwards")
            return memoryview(data)
    except OSError as error:
        raise ModelError(f"cannot read the model {str(path)!r}: {error.strerror}") from error


def _unbundler(start: bytes) -> Unbundler | None:
    if start.startswith(bundles.LITERTLM_START):
        return bundles.litertlm_members
    if bundles.ZIP_START.match(start):
        return bundles.zip_members
    return None if b"\0" in start or schema.is_tflite(start) else _c_arrays


def _c_arrays(data: memoryview) -> Iterator[Member]:
    from armnn_cli.parsers.c_arrays import c_array_members

    if len(data) > limits.MAX_C_SOURCE_BYTES:
        raise ModelError(
            f"it is text past the limit of {limits.MAX_C_SOURCE_BYTES // limits.MIB} MiB for C source"
        )
    return c_array_members(data)


def _members(data: memoryview, unbundle: Unbundler) -> tuple[Member, ...]:
    """A name that is taken gets a number."""
    members, uses = [], Counter[str]()
    for member in islice(unbundle(data), limits.MAX_MEMBERS + 1):
        uses[member.name] += 1
        count = uses[member.name]
        members.append(replace(member, name=f"{member.name}#{count}") if count > 1 else member)
    if len(members) > limits.MAX_MEMBERS:
        raise ModelError(f"it has more than the limit of {limits.MAX_MEMBERS:,} members")
    return tuple(members)


def _short_names(name: str) -> tuple[str, ...]:
    last = name.rpartition("/")[2]
    return last, last.removesuffix(".tflite"), last.lower(), last.lower().removeprefix("tf_lite_")


def _name(file: ModelFile) -> str:
    return repr(str(file.path)) if file.path else "the data"


def _what_else(start: bytes) -> str:
    matches = (what for pattern, what in _OTHER_FILES.items() if re.match(pattern, start, re.DOTALL))
    return next(matches, "it lacks the identifier TFL3")
