"""64-bit Arm, at three levels: plain NEON, with `sdot`, and with `smmla`. The macros are in arm.cl.

A load cannot broadcast for free here, and the small cores do not reorder instructions. So these kernels load
a row's words for several turns at once, and ask for each register of weights some time before they need it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import STORAGE, c_type
from armnn_cli.backends.opencl.ir.expr import Type
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import (
    FLOAT,
    SHORT,
    Block,
    InstructionSet,
    MicroKernel,
    Weights,
)

if TYPE_CHECKING:
    from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter

Item = TypeVar("Item")
CHAR = np.dtype(np.int8)
_MOST_ACCUMULATORS = 20
"""With more, the compiler moves some to the stack."""
_LATENCY = 4
"""The cycles that a load or a multiplication takes on the small cores."""
_HALVES = ("LO", "HI")


@dataclass(frozen=True)
class Neon(InstructionSet):
    has_dot_product: bool = False
    has_matrix_product: bool = False

    multiplies_high = narrows = keeps_nans = widens = zips = has_byte_tables = True

    @property
    def macros(self) -> dict[str, int]:
        return {**super().macros, "NEON": 1}

    def window_sums(self, words: int) -> int:
        # The compiler keeps words for the later taps, and with many of those it runs out of registers.
        return super().window_sums(words) if words <= 3 else 10

    def has_dot(self, dtype: np.dtype) -> bool:
        return dtype == CHAR and self.has_dot_product

    def micro_kernel(self, dtype: np.dtype) -> MicroKernel:
        if dtype == SHORT:
            return WideningShorts(self, dtype)
        if dtype == CHAR and self.has_matrix_product:
            return TwoByTwo(self, dtype)
        return ByLane(self, dtype) if dtype == FLOAT or self.has_dot_product else WideningBytes(self, dtype)


def _named(code: "CpuEmitter", text: str, type: Type = "int", width: int = 4) -> str:
    return code.value(code.let(text, None, type, width))


def _loaded_early(weights: Sequence[Weights], registers: int, uses: int) -> Iterator[tuple[int, int, str]]:
    """Each turn and register of weights, with its name. Those that come next are loaded by then."""
    order = [(turn, register) for turn in range(len(weights)) for register in range(registers)]
    for position, (turn, register) in enumerate(order):
        for later, its_register in order[position : position + _ahead(uses) + 1]:
            weights[later](its_register)
        yield turn, register, weights[turn](register)


def _ahead(uses: int) -> int:
    """How many registers to load early, if each has that many uses."""
    return -(-_LATENCY // uses)


class _NeonKernel(MicroKernel):
    def finishing_cycles(self, vectors: int) -> float:
        """Narrowing to bytes takes pairs of registers."""
        return 3.5 + (vectors % 4 > 0) + 3 * (vectors % 2) / vectors

    def _rows(self, code: "CpuEmitter", words: Sequence[str], turns: int) -> list[str]:
        """A register for each row, with a lane for each turn."""
        width = max(turns, 2)
        return [_named(code, f"({c_type(self.word, width)})({word})", self.word, width) for word in words]

    def _fit(self, accumulators: int, others: int) -> bool:
        return accumulators <= min(_MOST_ACCUMULATORS, self.instructions.registers - others)


class ByLane(_NeonKernel):
    """`fmla` and `sdot`, which multiply a vector of weights by one lane of another register."""

    turns_at_once = 4

    def fits(self, rows: int, vectors: int) -> bool:
        return self._fit(rows * vectors, rows + _ahead(rows) + 2)

    def turn_cycles(self, rows: int, vectors: int) -> float:
        loads = vectors + rows / 2  # A row's load serves four turns, but nothing hides it.
        return max(rows * vectors / 2, loads / 2, 3) + loads / 4

    def turn(self, code: "CpuEmitter", accumulators: Block, words: Sequence[str], *weights: Weights) -> None:
        macro, lefts = f"{STORAGE[self.dtype.name].upper()}_BY_LANE", self._rows(code, words, len(weights))
        for lane, vector, right in _loaded_early(weights, len(accumulators[0]), len(words)):
            for row, left in zip(accumulators, lefts, strict=True):
                code.line(f"{macro}({row[vector]}, {left}, {lane}, {right});")


class _Widening(_NeonKernel):
    """Products of half a register at a time. A half has two columns, and two partial sums for each."""

    turns_at_once = 4

    def begin(self, code: "CpuEmitter", starts: Block) -> Block:
        return [
            [
                code.mutable(f"SHUFFLE({start}, (int4)(0), {first}, 4, {first + 1}, 4)", "int", 4)
                for start in row
                for first in (0, 2)
            ]
            for row in starts
        ]

    def end(self, accumulators: Block, rows: int) -> Block:
        return [
            [f"addp({', '.join(row[at : at + 2])})" for at in range(0, len(row), 2)] for row in accumulators
        ]

    def turn_cycles(self, rows: int, vectors: int) -> float:
        return max(2 * rows * vectors, 4) + (rows + vectors) / 2

    def _spreader(self, code: "CpuEmitter", words: Sequence[str], turns: int) -> Callable[[int, int], str]:
        """Gives the name of a register with a row's word for a turn in all lanes."""
        rows = self._rows(code, words, turns)
        return cache(lambda row, turn: _named(code, f"(int4)({rows[row]}.s{turn})"))


class WideningShorts(_Widening):
    """`smlal`, from 16 bits to 32."""

    def fits(self, rows: int, vectors: int) -> bool:
        return self._fit(2 * rows * vectors, 2 * rows + _ahead(2 * rows) + 3)

    def turn(self, code: "CpuEmitter", accumulators: Block, words: Sequence[str], *weights: Weights) -> None:
        left = self._spreader(code, words, len(weights))
        for turn, vector, right in _loaded_early(weights, len(accumulators[0]) // 2, 2 * len(words)):
            for row, sums in enumerate(accumulators):
                for side, half in enumerate(_HALVES):
                    code.line(f"SMLAL_SHORT_{half}({sums[2 * vector + side]}, {left(row, turn)}, {right});")


@dataclass(frozen=True)
class WideningBytes(_Widening):
    """`smull` makes eight 16-bit products, `smlal` adds the next word's, and `sadalp` adds those up in 32."""

    pairs_turns: bool = False

    def for_weights(self, weights: Callable[[], np.ndarray]) -> MicroKernel:
        # Two products fit 16 bits unless all four factors are -128.
        lowest = weights() == np.iinfo(CHAR).min
        can_overflow = (lowest[..., self.pack :] & lowest[..., : -self.pack]).any()
        return replace(self, pairs_turns=not can_overflow)

    def fits(self, rows: int, vectors: int) -> bool:
        return self._fit(2 * rows * vectors, 3 * rows + 9)

    def turn(self, code: "CpuEmitter", accumulators: Block, words: Sequence[str], *weights: Weights) -> None:
        left, count = self._spreader(code, words, len(weights)), min(1 + self.pairs_turns, len(weights))
        firsts, vectors = range(0, len(weights), count), range(len(accumulators[0]) // 2)
        sums = list(product(firsts, vectors, range(len(words)), range(len(_HALVES))))
        products = [code.fresh_name("products") for _ in sums]
        code.line(f"short8 {', '.join(products)};")
        # Each step of a sum comes some instructions after the step before, whose result is then ready.
        lag = _LATENCY // count
        for time in range(len(sums) + count * lag):
            for (first, vector, *_), step in product(sums[time : time + lag], range(count)):
                weights[first + step](vector)
            for step in range(count + 1):
                if not 0 <= (at := time - step * lag) < len(sums):
                    continue
                first, vector, row, side = sums[at]
                if step == count:
                    code.line(f"SADALP({accumulators[row][2 * vector + side]}, {products[at]});")
                else:
                    macro = f"{'SMLAL_CHAR' if step else 'SMULL'}_{_HALVES[side]}"
                    operands = (products[at], left(row, first + step), weights[first + step](vector))
                    code.line(f"{macro}({', '.join(operands)});")


class TwoByTwo(_NeonKernel):
    """`smmla`: each accumulator has two rows by two columns, and takes eight products for each of them."""

    turns_at_once = 2

    @property
    def word(self) -> Type:
        return "long"

    @property
    def pack(self) -> int:
        return 8

    def fits(self, rows: int, vectors: int) -> bool:
        pairs = -(-rows // 2)
        return self._fit(2 * pairs * vectors, 2 * pairs + _ahead(pairs) + 2)

    def turn_cycles(self, rows: int, vectors: int) -> float:
        pairs, loads = -(-rows // 2), 2 * vectors + rows / self.turns_at_once
        return max(pairs * vectors + pairs / 2, loads / 2, 3) + loads / 8

    def begin(self, code: "CpuEmitter", starts: Block) -> Block:
        return [
            [
                code.mutable(f"(int4)(({upper}).{half}, ({lower}).{half})", "int", 4)
                for upper, lower in zip(*pair, strict=True)
                for half in ("lo", "hi")
            ]
            for pair in _in_pairs(starts)
        ]

    def turn(self, code: "CpuEmitter", accumulators: Block, words: Sequence[str], *weights: Weights) -> None:
        rows = self._rows(code, words, len(weights))
        lefts = [
            [_named(code, f"AS((long2)({a}.s{word}, {b}.s{word}), int4)") for a, b in _in_pairs(rows)]
            for word in range(len(weights))
        ]
        for word, register, right in _loaded_early(weights, len(accumulators[0]), len(accumulators)):
            for pair, left in zip(accumulators, lefts[word], strict=True):
                code.line(f"SMMLA({pair[register]}, {left}, {right});")

    def end(self, accumulators: Block, rows: int) -> Block:
        return [
            [f"(int4)({a}.{half}, {b}.{half})" for a, b in _in_pairs(pair)]
            for pair in accumulators
            for half in ("lo", "hi")
        ][:rows]


def _in_pairs(items: Sequence[Item]) -> list[tuple[Item, Item]]:
    """An odd last one is paired with itself."""
    return [(items[at], items[min(at + 1, len(items) - 1)]) for at in range(0, len(items), 2)]


INSTRUCTION_SETS = {
    "neon_i8mm": Neon(4, 32, CHAR, has_dot_product=True, has_matrix_product=True),
    "neon_dot": Neon(4, 32, CHAR, has_dot_product=True),
    "neon": Neon(4, 32, CHAR),
}
