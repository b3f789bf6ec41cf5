"""Flatbuffer tables, read by field name with every offset checked.

Generated accessors trust the file and are three times slower, and the schema's Python package has none
for newer fields or for model metadata. So it supplies the layouts (see `schema`), and this reads them.
"""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_cli.errors import ModelError

_SCALARS = {format: struct.Struct("<" + format) for format in "?bBHiIqQf"}
_OFFSET = struct.Struct("<I")
_VTABLE_OFFSET = struct.Struct("<i")
_VTABLE_SIZE = struct.Struct("<H")
_MAX_SLOTS = 20
_VTABLES = [struct.Struct(f"<{slots}H") for slots in range(_MAX_SLOTS + 1)]
_LEFT_OUT = (0,) * _MAX_SLOTS
NOTHING = memoryview(b"")

_TABLE_COST = 32
_READS_PER_BYTE = 8
_FREE_READS = 1 << 20


@dataclass(frozen=True)
class Field:
    """A table's field: its slot, and for a scalar its `struct` format character and default."""

    slot: int
    format: str = "I"
    default: Any = 0


Layout = Mapping[str, Field]


class Flatbuffer:
    """The bytes that tables point into."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        # Offsets may share a target, so a small file could describe an endless model.
        self._reads_left = _FREE_READS + _READS_PER_BYTE * len(data)

    def root(self, layout: Layout) -> "Table":
        return Table(self, self.follow(0), layout)

    def unpack(self, packer: struct.Struct, position: int) -> tuple[Any, ...]:
        if not 0 <= position <= len(self.data) - packer.size:
            raise self._outside(position)
        return packer.unpack_from(self.data, position)

    def follow(self, position: int) -> int:
        return position + self.unpack(_OFFSET, position)[0]

    def span(self, start: int, size: int) -> memoryview:
        if start + size > len(self.data):
            raise self._outside(start + size)
        return self.data[start : start + size]

    def charge(self, nbytes: int) -> None:
        self._reads_left -= nbytes
        if self._reads_left < 0:
            raise ModelError("the file is damaged: its tables refer to the same bytes over and over")

    def _outside(self, position: int) -> ModelError:
        return ModelError(
            f"the file is cut short or damaged: it refers to byte {position:,} and has {len(self.data):,}"
        )


class Table:
    """One table. A field that the file leaves out reads as its default, or as empty."""

    __slots__ = ("_layout", "_offsets", "_position", "file")

    def __init__(self, file: Flatbuffer, position: int, layout: Layout) -> None:
        file.charge(_TABLE_COST)
        vtable = position - file.unpack(_VTABLE_OFFSET, position)[0]
        slots = min(max(file.unpack(_VTABLE_SIZE, vtable)[0] // 2 - 2, 0), _MAX_SLOTS)
        self.file = file
        self._position = position
        self._layout = layout
        self._offsets = file.unpack(_VTABLES[slots], vtable + 4) + _LEFT_OUT

    @staticmethod
    def empty(layout: Layout) -> "Table":
        """A table that leaves out every field."""
        return Table(Flatbuffer(memoryview(bytes(4))), 0, layout)

    def with_layout(self, layout: Layout) -> "Table":
        return Table(self.file, self._position, layout)

    def scalar(self, name: str) -> Any:
        field = self._layout[name]
        offset = self._offsets[field.slot]
        return (
            self.file.unpack(_SCALARS[field.format], self._position + offset)[0] if offset else field.default
        )

    def blob(self, name: str, itemsize: int = 1) -> memoryview:
        """A vector's bytes, in place."""
        start = self._target(name)
        return self.file.span(start + 4, self.file.unpack(_OFFSET, start)[0] * itemsize) if start else NOTHING

    def string(self, name: str) -> str:
        return str(self._charged(name, "B"), "utf-8", "replace")

    def numbers(self, name: str, format: str = "i") -> tuple[Any, ...]:
        return tuple(self._charged(name, format).cast(format))  # type: ignore[call-overload]

    def array(self, name: str, format: str) -> np.ndarray:
        return np.frombuffer(self._charged(name, format), format).copy()

    def table(self, name: str, layout: Layout) -> "Table | None":
        position = self._target(name)
        return Table(self.file, position, layout) if position else None

    def tables(self, name: str, layout: Layout) -> "list[Table]":
        start = self._target(name) + 4
        offsets = enumerate(self.numbers(name, "I"))
        return [Table(self.file, start + 4 * index + offset, layout) for index, offset in offsets]

    def _target(self, name: str) -> int:
        """Where the vector or table that a field points to is, or 0 if it is left out."""
        offset = self._offsets[self._layout[name].slot]
        return offset and self.file.follow(self._position + offset)

    def _charged(self, name: str, format: str) -> memoryview:
        if data := self.blob(name, _SCALARS[format].size):
            self.file.charge(len(data))
        return data
