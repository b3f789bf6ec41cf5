"""The interface between a product and an instruction set, with a micro-kernel that suits any processor.

A micro-kernel keeps a block of sums in registers: `rows` rows by `vectors` vectors of columns. At each turn
of the loop over depth it adds `pack` products to every sum. It takes weights as [turns, columns, pack].
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from armnn_cli.backends.opencl.codegen.emitter import STORAGE, c_type
from armnn_cli.backends.opencl.ir.expr import INT_MAX, Type

if TYPE_CHECKING:
    from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter

FLOAT, SHORT = np.dtype(np.float32), np.dtype(np.int16)
LANE_BYTES = 4

Block = list[list[str]]
"""C expressions by row and vector."""
Weights = Callable[[int], str]
"""Loads one of a turn's registers of weights, by its number, unless that is done, and gives its name."""


def dot(dtype: np.dtype, total: str, left: str, right: str) -> str:
    """A statement that adds to each lane of a variable the products of that lane's values. See dot.cl."""
    return f"DOT_{STORAGE[dtype.name].upper()}({total}, {left}, {right});"


@dataclass(frozen=True)
class InstructionSet:
    """Code made for any of these is correct everywhere: the macros spell out what a processor lacks."""

    lanes: int
    """How many 32-bit values a vector register holds."""
    registers: int
    quad_type: np.dtype | None = None
    """The type of activations that can be multiplied by int8 weights four to a lane."""

    multiplies_high: ClassVar[bool] = False
    """As in `Abilities`."""
    narrows: ClassVar[bool] = False
    """Clamping and narrowing to bytes are cheapest together."""
    keeps_nans: ClassVar[bool] = False
    """Its minimum and maximum of floats give a NaN if either operand is one."""
    widens: ClassVar[bool] = False
    """One instruction multiplies 16-bit lanes and adds to 32-bit ones."""
    zips: ClassVar[bool] = False
    """Bytes are interleaved faster by shuffles than by shifts."""
    has_byte_tables: ClassVar[bool] = False
    """One instruction looks up 16 bytes among 64."""

    @property
    def macros(self) -> dict[str, int]:
        return {"LANES": self.lanes}

    def window_sums(self, words: int) -> int:
        """How many registers a window may fill with sums, if each takes that many words of a row."""
        return self.registers // 2

    def has_dot(self, dtype: np.dtype) -> bool:
        """Whether `dot` is worth using for integers of that type, outside a micro-kernel."""
        return dtype in (SHORT, self.quad_type)

    @property
    def nibble_type(self) -> np.dtype | None:
        """As `quad_type`, for weights that are less than 16 in size."""
        return self.quad_type

    def micro_kernel(self, dtype: np.dtype) -> "MicroKernel":
        """For activations of that type: `FLOAT`, `SHORT`, `quad_type` or `nibble_type`."""
        return MicroKernel(self, dtype)


@dataclass(frozen=True)
class MicroKernel:
    """Broadcasts a word of each row to all lanes, and multiplies it by each vector of weights."""

    instructions: InstructionSet
    dtype: np.dtype

    @property
    def type(self) -> Type:
        """Of the sums."""
        return "float" if self.dtype == FLOAT else "int"

    @property
    def word(self) -> Type:
        """What holds the values that a turn takes from a row."""
        return self.type

    @property
    def pack(self) -> int:
        """How many values along the depth a turn takes."""
        return LANE_BYTES // self.dtype.itemsize

    @property
    def registers_per_vector(self) -> int:
        """How many registers of weights a turn takes for each vector of columns."""
        return self.pack * self.dtype.itemsize // LANE_BYTES

    @property
    def turns_at_once(self) -> int:
        """How many turns it would like `turn` to be given together. A power of two."""
        return 1

    def for_weights(self, weights: Callable[[], np.ndarray]) -> "MicroKernel":
        """One with the same blocks that may be faster for these constants, whose last axis is the depth."""
        return self

    def most_turns(self, largest_weight: int) -> int:
        """Between `begin` and `end`, with weights up to that size."""
        return INT_MAX

    def fits(self, rows: int, vectors: int) -> bool:
        """Whether a block and its operands stay in registers."""
        operands = (vectors if rows > 1 else 1) + self._instructions_per_dot
        return rows * vectors + operands <= self.instructions.registers

    def turn_cycles(self, rows: int, vectors: int) -> float:
        dots, loads = rows * vectors, rows + vectors
        # A core does two fused multiply-adds a cycle, each ready four later, or three simpler operations.
        arithmetic = max(dots / 2, 4) if self._instructions_per_dot == 1 else dots * 2 / 3
        return max(arithmetic, loads / 2) + (loads + vectors) / 20 + 0.1

    def finishing_cycles(self, vectors: int) -> float:
        """For a register of integer sums. They are narrowed most cheaply 16 at a time."""
        return 4 if vectors * self.instructions.lanes % 16 == 0 else 5.5

    def begin(self, code: "CpuEmitter", starts: Block) -> Block:
        """Declare the accumulators, for sums that start from these vectors."""
        return [[code.mutable(start, self.type, self.instructions.lanes) for start in row] for row in starts]

    def turn(self, code: "CpuEmitter", accumulators: Block, words: Sequence[str], *weights: Weights) -> None:
        """A turn for each of `weights`. `words` has a C expression a row, with a `word` for each turn."""
        width = self.instructions.lanes
        for row, word in zip(accumulators, words, strict=True):
            spread = code.value(code.let(f"({c_type(self.type, width)})({word})", None, self.type, width))
            for vector, name in enumerate(row):
                code.line(self._dot(name, spread, weights[0](vector)))

    def end(self, accumulators: Block, rows: int) -> Block:
        """The sums."""
        return accumulators

    def _dot(self, total: str, left: str, right: str) -> str:
        return dot(self.dtype, total, left, right)

    @property
    def _instructions_per_dot(self) -> int:
        return 2 if self.dtype == SHORT and self.instructions.quad_type is None else 1
