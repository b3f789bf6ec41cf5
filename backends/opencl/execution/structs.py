"""C structs that the host fills and reads, each described once for both sides."""

import numpy as np

_SCALARS = {"int": np.int32, "uint": np.uint32, "long": np.int64, "ulong": np.uint64}


class Struct:
    """A field's type is a struct, or the C name of a scalar or a pointer. With a length, it is an array."""

    def __init__(self, name: str, /, **fields: "str | Struct | tuple[str | Struct, int]") -> None:
        self.name = name
        members, lines = [], []
        for field, description in fields.items():
            type, *length = description if isinstance(description, tuple) else (description,)
            if isinstance(type, Struct):
                dtype, type = type.dtype, type.name
            else:
                dtype = np.dtype(np.uint64 if type.endswith("*") else _SCALARS[type])
            members.append((field, dtype, tuple(length)))
            lines.append(f"  {type} {field}{''.join(f'[{count}]' for count in length)};\n")
        self.dtype: np.dtype = np.dtype(members, align=True)
        self.declaration = f"typedef struct {{\n{''.join(lines)}}} {name};\n"

    def offset_of(self, field: str) -> int:
        assert self.dtype.fields
        return self.dtype.fields[field][1]
