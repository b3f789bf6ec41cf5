"""Lets steps share a function if they differ only in numbers, which each step then takes from a table.

Quantized layers of one shape always do. Layers of different shapes, such as a DenseNet's, do only if the
program would otherwise be slow to compile, since known sizes make slightly faster code.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import Emitter, literal
from armnn_cli.backends.opencl.ir.expr import Buffer
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import NUMBER_MARK

MOST_CHARACTERS = 600_000
"""PoCL takes about two seconds for this much source."""

Template = tuple[str, ...]
"""A function's text between its marked numbers."""


@dataclass(frozen=True)
class _Member:
    code: Emitter
    numbers: list[str]

    @property
    def sizes(self) -> tuple[str, ...]:
        return tuple(number for number in self.numbers if number.startswith("size"))


def fill_in_numbers(functions: Iterable[Emitter]) -> None:
    """Each marked number becomes a literal or, if like functions differ in it, an entry of a table."""
    families: dict[Template, dict[tuple[str, ...], list[_Member]]] = defaultdict(lambda: defaultdict(list))
    for code in functions:
        parts = "\n".join(code.lines).split(NUMBER_MARK)
        member = _Member(code, parts[1::2])
        families[tuple(parts[::2])][member.sizes].append(member)
    lengths = {template: sum(map(len, template)) for template in families}
    savings = {template: lengths[template] * (len(groups) - 1) for template, groups in families.items()}
    excess = sum(lengths.values()) + sum(savings.values()) - MOST_CHARACTERS
    for template in sorted(families, key=lambda template: -savings[template]):
        groups = list(families[template].values())
        if excess > 0:
            groups, excess = [[member for group in groups for member in group]], excess - savings[template]
        for group in groups:
            _share(template, group)


def _share(template: Template, members: list[_Member]) -> None:
    by_place = list(zip(*(member.numbers for member in members), strict=True))
    varying = [numbers for numbers in dict.fromkeys(by_place) if len(set(numbers)) > 1]
    names = {numbers: f"own{position}" for position, numbers in enumerate(varying)}
    fillings = [names.get(numbers) or _literal(numbers[0]) for numbers in by_place]
    body = "".join(text + filling for text, filling in zip(template, [*fillings, ""], strict=True))
    for position, member in enumerate(members):
        member.code.lines = [*_declarations(member.code, [numbers[position] for numbers in varying]), body]


def with_literals(text: str) -> str:
    """Each marked number as a literal."""
    return "".join(_literal(part) if at % 2 else part for at, part in enumerate(text.split(NUMBER_MARK)))


def _literal(number: str) -> str:
    kind, value = number.split()
    return literal(float(value), "float") if kind == "float" else literal(int(value), "int")


def _declarations(code: Emitter, numbers: Sequence[str]) -> list[str]:
    if not numbers:
        return []
    kinds, values = zip(*map(str.split, numbers), strict=True)
    types = ["float" if kind == "float" else "int" for kind in kinds]
    words = [np.array(value, f"{type}32").view(np.int32) for type, value in zip(types, values, strict=True)]
    table = code.pointer(Buffer.constant(np.array(words)))
    return [f"  const {type} own{at} = as_{type}({table}[{at}]);" for at, type in enumerate(types)]
