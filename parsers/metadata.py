"""Model metadata: a second flatbuffer in one of the model's buffers, and files in an appended zip."""

import io
import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from armnn_cli.errors import ModelError
from armnn_cli.network import FedBack, limits
from armnn_cli.parsers import schema
from armnn_cli.parsers.bundles import MemoryStream
from armnn_cli.parsers.source import Source, buffer_bytes, open_file, open_model
from armnn_cli.parsers.tables import Field, Flatbuffer, Table
from armnn_cli.parsers.tensors import pick
from armnn_cli.parsers.ultralytics import FILE_NAMES, UltralyticsExport, read_export

Role = Literal["boxes", "classes", "scores", "count"]

BUFFER_NAME = "TFLITE_METADATA"
IDENTIFIER = b"M001"

# The parts of tflite-support's metadata_schema.fbs that are used here.
MODEL = {
    "name": Field(0),
    "description": Field(1),
    "version": Field(2),
    "subgraph_metadata": Field(3),
    "author": Field(4),
    "license": Field(5),
}
SUBGRAPH = {"input_tensor_metadata": Field(2), "output_tensor_metadata": Field(3)}
TENSOR = {"name": Field(0), "content": Field(3), "process_units": Field(4), "associated_files": Field(6)}
CONTENT = {"content_properties_type": Field(0, "B"), "content_properties": Field(1)}
BOUNDING_BOX = {"index": Field(0), "type": Field(1, "b"), "coordinate_type": Field(2, "b")}
AUDIO = {"sample_rate": Field(0, "I")}
PROCESS_UNIT = {"options_type": Field(0, "B"), "options": Field(1)}
NORMALIZATION = {"mean": Field(0), "std": Field(1)}
ASSOCIATED_FILE = {"name": Field(0), "type": Field(2, "b")}

BOUNDING_BOX_PROPERTIES, AUDIO_PROPERTIES = 3, 4
NORMALIZATION_OPTIONS = 1
AXIS_LABELS, VALUE_LABELS = 2, 3
BOX_FIELDS = {
    1: ("left", "top", "right", "bottom"),
    2: ("left", "top", "width", "height"),
    3: ("center_x", "center_y", "width", "height"),
}
_PIXEL_COORDINATES = 1
_ZIP_END, _ZIP_END_REACH = b"PK\x05\x06", 22 + 65535
_ROLES: dict[str, Role] = {
    "location": "boxes",
    "category": "classes",
    "classes": "classes",
    "score": "scores",
    "scores": "scores",
    "number of detections": "count",
}
"""The names that tflite-support's writer, and its published detectors, give to the outputs."""


@dataclass(frozen=True)
class TensorMetadata:
    name: str = ""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    """The input is `(pixel - mean) / std`, then quantized. One value, one for each channel, or none."""
    resize: str | None = None
    """How pictures were fitted to the input in training."""
    labels: tuple[str, ...] = ()
    labels_name_values: bool = False
    """The tensor holds class numbers, as in a detector. Otherwise the labels name its last axis."""
    role: Role | None = None
    """Which of a detector's outputs this is."""
    box_fields: tuple[str, ...] = ()
    """What the four numbers of a box are, from `BOX_FIELDS`, in the tensor's order."""
    box_in_pixels: bool = False
    sample_rate: int = 0
    """Of a waveform, in Hz; 0 if it is not stated."""


@dataclass(frozen=True)
class Metadata:
    """`inputs` and `outputs` have an entry for each of the subgraph's, blank where nothing is known."""

    inputs: tuple[TensorMetadata, ...]
    outputs: tuple[TensorMetadata, ...]
    name: str = ""
    description: str = ""
    version: str = ""
    author: str = ""
    license: str = ""
    ultralytics: UltralyticsExport | None = None

    def without(self, state: FedBack | None) -> "Metadata":
        """For the inputs and outputs that feedback has left."""
        if state is None:
            return self
        inputs = tuple(each for at, each in enumerate(self.inputs) if at not in state.inputs)
        outputs = tuple(each for at, each in enumerate(self.outputs) if at not in state.outputs)
        return replace(self, inputs=inputs, outputs=outputs)


def read_metadata(source: Source, subgraph: int = 0) -> Metadata:
    """What a model says about itself and about one subgraph's tensors. Most models say nothing."""
    file = open_file(source)
    with file.reading():
        return _metadata(open_model(file), subgraph)


def _metadata(model: Table, subgraph: int) -> Metadata:
    graph = pick(model.tables("subgraphs", schema.layout("SubGraph")), subgraph, "subgraph")
    try:
        root = _root(model)
        graphs = root.tables("subgraph_metadata", SUBGRAPH)
        described = graphs[subgraph] if subgraph < len(graphs) else Table.empty(SUBGRAPH)
        files = _AppendedFiles(model.file.data)
        exports = (read_export(name, files.content(name)) for name in FILE_NAMES)
        inputs, outputs = len(graph.numbers("inputs")), len(graph.numbers("outputs"))
        if export := next(filter(None, exports), None):
            return _of_ultralytics(export, inputs, outputs)
        about: dict[str, Any] = {field: root.string(field) for field in MODEL if field != "subgraph_metadata"}
        return Metadata(
            _tensors(described.tables("input_tensor_metadata", TENSOR), inputs, files),
            _tensors(described.tables("output_tensor_metadata", TENSOR), outputs, files),
            **about,
        )
    except ModelError as error:
        raise ModelError(f"the model's metadata cannot be read: {error}") from None


def _of_ultralytics(export: UltralyticsExport, inputs: int, outputs: int) -> Metadata:
    """Its models take pixels in 0..1. What older exports also say in TFLite's own metadata adds nothing."""
    resize = {"classify": "crop", "RT-DETR": "stretch"}.get(export.task, "letterbox")
    picture = TensorMetadata(mean=(0.0,), std=(255.0,), resize=resize)
    return Metadata(
        (picture,) * inputs,
        tuple(TensorMetadata(labels=() if place else export.names) for place in range(outputs)),
        ultralytics=export,
        **export.about,
    )


class _AppendedFiles:
    """Reads files from the appended zip, up to a limit on all of them together."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._has_zip = _ZIP_END in bytes(data[-_ZIP_END_REACH:])
        self._bytes_left = limits.MAX_ZIPPED_BYTES
        self._read: dict[str, tuple[str, ...]] = {}

    def lines(self, name: str) -> tuple[str, ...]:
        if name not in self._read:
            text = io.TextIOWrapper(io.BytesIO(self.content(name)), "utf-8-sig", "replace")
            self._read[name] = tuple(line.strip() for line in text)
        return self._read[name]

    def content(self, name: str) -> bytes:
        """Nothing if the file is missing: tools that rewrite a model often drop the zip."""
        if not self._has_zip:
            return b""
        import zipfile  # Only models with labels pay for the import.
        import zlib

        file = MemoryStream(self._data)
        try:
            if not zipfile.is_zipfile(file):
                return b""
            with zipfile.ZipFile(file) as archive:
                if name not in archive.namelist():
                    return b""
                # zipfile cannot unpack the other methods a bounded piece at a time.
                if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ModelError(f"{name!r} is neither stored nor deflated")
                with archive.open(name) as member:
                    data = member.read(self._bytes_left + 1)
        except (
            zipfile.BadZipFile,
            zlib.error,
            OSError,
            EOFError,
            ValueError,
            RuntimeError,
            OverflowError,
        ) as error:
            raise ModelError(f"the zip that holds {name!r} is damaged") from error
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise ModelError(
                f"its label files are past the limit of {limits.MAX_ZIPPED_BYTES // limits.MIB} MiB"
            )
        return data


def _root(model: Table) -> Table:
    for entry in model.tables("metadata", schema.layout("Metadata")):
        if entry.string("name") == BUFFER_NAME:
            buffers = model.tables("buffers", schema.layout("Buffer"))
            data = buffer_bytes(pick(buffers, entry.scalar("buffer"), "buffer"))
            if data[4:8] != IDENTIFIER:
                raise ModelError(f"it lacks the identifier {IDENTIFIER.decode()}")
            return Flatbuffer(data).root(MODEL)
    return Table.empty(MODEL)


def _tensors(tables: list[Table], count: int, files: _AppendedFiles) -> tuple[TensorMetadata, ...]:
    described = tuple(_tensor(table, files) for table in tables[:count])
    return described + (TensorMetadata(),) * (count - len(described))


def _tensor(table: Table, files: _AppendedFiles) -> TensorMetadata:
    name = table.string("name")
    mean, std = _normalization(table)
    box = _content_properties(table, BOUNDING_BOX_PROPERTIES, BOUNDING_BOX)
    audio = _content_properties(table, AUDIO_PROPERTIES, AUDIO)
    # Further label files are translations of the first.
    label_file = next(
        (
            file
            for file in table.tables("associated_files", ASSOCIATED_FILE)
            if file.scalar("type") in (AXIS_LABELS, VALUE_LABELS)
        ),
        None,
    )
    return TensorMetadata(
        name,
        mean,
        std,
        labels=files.lines(label_file.string("name")) if label_file else (),
        labels_name_values=bool(label_file and label_file.scalar("type") == VALUE_LABELS),
        role="boxes" if box else _ROLES.get(name),
        box_fields=_box_fields(box) if box else (),
        box_in_pixels=bool(box and box.scalar("coordinate_type") == _PIXEL_COORDINATES),
        sample_rate=audio.scalar("sample_rate") if audio else 0,
    )


def _normalization(tensor: Table) -> tuple[tuple[float, ...], tuple[float, ...]]:
    for unit in tensor.tables("process_units", PROCESS_UNIT):
        if unit.scalar("options_type") == NORMALIZATION_OPTIONS and (
            options := unit.table("options", NORMALIZATION)
        ):
            mean, std = options.numbers("mean", "f"), options.numbers("std", "f")
            if not (mean and std and all(std) and all(map(math.isfinite, mean + std))):
                raise ModelError("an input's normalization needs a finite mean, and a deviation other than 0")
            return mean, std
    return (), ()


def _content_properties(tensor: Table, kind: int, layout: dict[str, Field]) -> Table | None:
    content = tensor.table("content", CONTENT)
    if content and content.scalar("content_properties_type") == kind:
        return content.table("content_properties", layout)
    return None


def _box_fields(box: Table) -> tuple[str, ...]:
    fields = BOX_FIELDS.get(box.scalar("type"), BOX_FIELDS[1])
    order = box.numbers("index", "I") or (0, 1, 2, 3)
    if sorted(order) != [0, 1, 2, 3]:
        raise ModelError("a box's order of fields is not a permutation of 0 to 3")
    return tuple(fields[index] for index in order)
