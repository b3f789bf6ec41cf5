"""Builds .task and .litertlm files."""

import io
import struct
import zipfile

import flatbuffers

TFLITE_MODEL, SP_TOKENIZER, LLM_METADATA, HF_TOKENIZER = 3, 4, 5, 6
_HEADER_ROOM = 1024


def task(members, compression=zipfile.ZIP_STORED):
    """From names and contents. As MediaPipe's do, it has two bytes before the zip."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return bytes(2) + file.getvalue()


def litertlm(sections, version=1):
    """From sections, each a type, its contents and, for a model, its role."""
    builder, body, tables = flatbuffers.Builder(), b"", []

    def table(*fields):
        builder.StartObject(len(fields))
        for slot, (kind, value) in enumerate(fields):
            getattr(builder, f"Prepend{kind}Slot")(slot, value, 0)
        return builder.EndObject()

    def child(offset):
        return "UOffsetTRelative", offset

    def vector(offsets):
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return child(builder.EndVector())

    def item(key, text):
        value = table(child(builder.CreateString(text)))
        return table(child(builder.CreateString(key)), ("Uint8", 9), child(value))

    for kind, data, *roles in sections:
        begin, items = _HEADER_ROOM + len(body), vector([item("model_type", role) for role in roles])
        tables.append(table(items, ("Uint64", begin), ("Uint64", begin + len(data)), ("Uint8", kind)))
        body += data + bytes(-len(data) % 64)
    builder.Finish(table(child(0), child(table(vector(tables)))))
    header = bytes(builder.Output())
    start = struct.pack("<8s4IQ", b"LITERTLM", version, 0, 0, 0, 32 + len(header))
    return (start + header).ljust(_HEADER_ROOM, b"\0") + body
