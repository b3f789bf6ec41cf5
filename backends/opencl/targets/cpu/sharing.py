"""Lets steps share a function if they differ only in numbers, as quantized layers of one shape do."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import Emitter, literal
from armnn_cli.backends.opencl.ir.expr import Buffer
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import NUMBER_MARK


def fill_in_numbers(functions: Iterable[Emitter]) -> None:
    """Each marked number becomes a literal or, if like functions differ in it, an entry of a table."""
    groups: dict[tuple[str, ...], list[tuple[Emitter, list[str]]]] = defaultdict(list)
    for code in functions:
        parts = "\n".join(code.lines).split(NUMBER_MARK)
        groups[tuple(parts[::2])].append((code, parts[1::2]))
    for texts, members in groups.items():
        by_place = list(zip(*(numbers for _, numbers in members), strict=True))
        varying = [numbers for numbers in dict.fromkeys(by_place) if len(set(numbers)) > 1]
        names = {numbers: f"own{position}" for position, numbers in enumerate(varying)}
        fillings = [names.get(numbers) or _literal(numbers[0]) for numbers in by_place]
        body = "".join(text + filling for text, filling in zip(texts, [*fillings, ""], strict=True))
        for member, (code, _) in enumerate(members):
            code.lines = [*_declarations(code, [numbers[member] for numbers in varying]), body]


def with_literals(text: str) -> str:
    """Each marked number as a literal."""
    return "".join(_literal(part) if at % 2 else part for at, part in enumerate(text.split(NUMBER_MARK)))


def _literal(number: str) -> str:
    type, value = number.split()
    return literal(int(value), "int") if type == "int" else literal(float(value), "float")


def _declarations(code: Emitter, numbers: Sequence[str]) -> list[str]:
    if not numbers:
        return []
    types, values = zip(*map(str.split, numbers), strict=True)
    words = [np.array(value, f"{type}32").view(np.int32) for type, value in zip(types, values, strict=True)]
    table = code.pointer(Buffer.constant(np.array(words)))
    return [f"  const {type} own{at} = as_{type}({table}[{at}]);" for at, type in enumerate(types)]
