"""Lets steps share a function if they differ only in numbers, which each step then takes from a table.

An emitter writes a name for each number and keeps the values apart, so such steps have the same lines.
Quantized layers of one shape always share. Layers of different sizes, such as a DenseNet's, do only if the
program would otherwise be slow to compile, since known sizes make slightly faster code.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import Emitter, Number, literal
from armnn_cli.backends.opencl.ir.expr import Buffer

_DTYPES = {"int": np.int32, "long": np.int64, "float": np.float32, "double": np.float64}


def define_numbers(functions: Iterable[Emitter], most_characters: int) -> None:
    """Each number becomes a constant or, if like functions differ in it, an entry of a table.

    Functions of different sizes are shared until the source has at most that many characters.
    """
    families: dict[Hashable, dict[Hashable, list[Emitter]]] = defaultdict(lambda: defaultdict(list))
    for code in functions:
        types, sizes = tuple(n.type for n in code.numbers), tuple(n.bits for n in code.numbers if n.is_size)
        families[tuple(code.lines), types][sizes].append(code)
    by_size = [list(family.values()) for family in families.values()]
    excess = sum(_length(groups) * len(groups) for groups in by_size) - most_characters
    for groups in sorted(by_size, key=_saving, reverse=True):
        merged = [[code for group in groups for code in group]] if excess > 0 else groups
        excess -= _saving(groups)
        for group in merged:
            _share(group)


def _length(groups: Sequence[Sequence[Emitter]]) -> int:
    return sum(map(len, groups[0][0].lines))


def _saving(groups: Sequence[Sequence[Emitter]]) -> int:
    return _length(groups) * (len(groups) - 1)


def _share(members: Sequence[Emitter]) -> None:
    constants: dict[str, list[str]] = defaultdict(list)
    varying: dict[Hashable, list[int]] = defaultdict(list)
    for position, numbers in enumerate(zip(*(code.numbers for code in members), strict=True)):
        type, bits = numbers[0].type, tuple(number.bits for number in numbers)
        if len(set(bits)) == 1:
            constants[type].append(f"n{position} = {literal(numbers[0].value, type)}")
        else:
            varying[type, bits].append(position)
    common = [
        f"  enum {{ {', '.join(each)} }};" if type == "int" else f"  const {type} {', '.join(each)};"
        for type, each in constants.items()
    ]
    for code in members:
        code.lines = [*common, *_from_table(code, list(varying.values())), *code.lines]


def _from_table(code: Emitter, alike: Sequence[Sequence[int]]) -> list[str]:
    """Each list has the positions of numbers that are equal in every member."""
    numbers: list[Number] = [code.numbers[positions[0]] for positions in alike]
    words = [np.array([number.value], _DTYPES[number.type]).view(np.int32) for number in numbers]
    table = code.pointer(Buffer.constant(np.concatenate(words))) if words else ""
    lines, start = [], 0
    for (first, *others), number, own in zip(alike, numbers, words, strict=True):
        bits = f"{table}[{start}]" if len(own) == 1 else f"(int2)({table}[{start}], {table}[{start + 1}])"
        copies = "".join(f", n{position} = n{first}" for position in others)
        lines.append(f"  const {number.type} n{first} = as_{number.type}({bits}){copies};")
        start += len(own)
    return lines
