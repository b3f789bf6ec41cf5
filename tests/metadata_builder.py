"""Adds model metadata and label files to a built model.

data = build_with_metadata(model, inputs=[picture(127.5, 127.5)], outputs=[scores(["cat", "dog"])])
"""

import io
import zipfile
from dataclasses import dataclass

import flatbuffers
import numpy as np

from armnn_cli.parsers import metadata as schema


@dataclass
class Described:
    """One tensor's metadata table, and the label file that it names."""

    table: tuple
    labels: list[str] | None = None


def plain(name):
    """A detector's outputs are known by name: "score" and "number of detections"."""
    return Described((schema.TENSOR, {"name": name}))


def picture(mean, std):
    options = {"mean": np.array(mean, np.float32, ndmin=1), "std": np.array(std, np.float32, ndmin=1)}
    unit = {"options_type": schema.NORMALIZATION_OPTIONS, "options": (schema.NORMALIZATION, options)}
    return Described((schema.TENSOR, {"name": "image", "process_units": [(schema.PROCESS_UNIT, unit)]}))


def sound(sample_rate):
    properties = (schema.AUDIO, {"sample_rate": sample_rate})
    content = {"content_properties_type": schema.AUDIO_PROPERTIES, "content_properties": properties}
    return Described((schema.TENSOR, {"name": "audio", "content": (schema.CONTENT, content)}))


def scores(labels, name="probability"):
    """A classifier's output, with a label for each position."""
    return _labelled(name, schema.AXIS_LABELS, labels)


def classes(labels, name="category"):
    """An output that holds class numbers."""
    return _labelled(name, schema.VALUE_LABELS, labels)


def boxes(order=(1, 0, 3, 2)):
    """By default top, left, bottom, right."""
    properties = (schema.BOUNDING_BOX, {"index": np.array(order, np.uint32), "type": 1})
    content = {"content_properties_type": schema.BOUNDING_BOX_PROPERTIES, "content_properties": properties}
    return Described((schema.TENSOR, {"name": "location", "content": (schema.CONTENT, content)}))


def build_with_metadata(model, inputs=(), outputs=(), compression=zipfile.ZIP_DEFLATED, **about):
    """The bytes of a `ModelBuilder` whose outputs are set. `about` takes name, author, license and so on."""
    graph = {
        "input_tensor_metadata": [described.table for described in inputs],
        "output_tensor_metadata": [described.table for described in outputs],
    }
    builder = flatbuffers.Builder()
    root = _write(builder, (schema.MODEL, {"subgraph_metadata": [(schema.SUBGRAPH, graph)], **about}))
    builder.Finish(root, schema.IDENTIFIER)
    model.metadata[schema.BUFFER_NAME] = bytes(builder.Output())
    file = io.BytesIO(model.build())
    with zipfile.ZipFile(file, "a") as archive:
        for described in outputs:
            if described.labels is not None:
                entry = zipfile.ZipInfo(_file_name(described.table[1]["name"]))
                archive.writestr(entry, "".join(f"{label}\n" for label in described.labels), compression)
    return file.getvalue()


def _labelled(name, kind, labels):
    file = (schema.ASSOCIATED_FILE, {"name": _file_name(name), "type": kind})
    return Described((schema.TENSOR, {"name": name, "associated_files": [file]}), labels)


def _file_name(tensor_name):
    return f"{tensor_name}_labels.txt"


def _write(builder, value):
    """Write a string, an array, a list of tables or a table, which is a layout and its fields' values."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_write(builder, table) for table in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    layout, fields = value
    offsets = {name: _write(builder, field) for name, field in fields.items() if not isinstance(field, int)}
    builder.StartObject(max(field.slot for field in layout.values()) + 1)
    for name, field in fields.items():
        if name in offsets:
            builder.PrependUOffsetTRelativeSlot(layout[name].slot, offsets[name], 0)
        elif layout[name] is schema.AUDIO["sample_rate"]:
            builder.PrependUint32Slot(layout[name].slot, field, 0)
        else:
            builder.PrependUint8Slot(layout[name].slot, field, 0)
    return builder.EndObject()
