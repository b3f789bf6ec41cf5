"""x86-64. Its loads can broadcast at no cost, so the general micro-kernel is the best one."""

import numpy as np

from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import Block, InstructionSet, MicroKernel

UCHAR = np.dtype(np.uint8)


class WithoutVnni(InstructionSet):
    @property
    def nibble_type(self) -> np.dtype:
        return UCHAR

    def micro_kernel(self, dtype: np.dtype) -> MicroKernel:
        return ShortSums(self, dtype) if dtype == UCHAR else MicroKernel(self, dtype)


class ShortSums(MicroKernel):
    """`pmaddubsw`, which has twice the products of `pmaddwd`. Each lane has two 16-bit sums, from zero."""

    def most_turns(self, largest_weight: int) -> int:
        return (2**15 - 1) // (2 * 255 * largest_weight)

    def end(self, accumulators: Block, rows: int) -> Block:
        return [[f"add_halves({name})" for name in row] for row in accumulators]

    def _dot(self, total: str, left: str, right: str) -> str:
        return f"DOT_IN_HALVES({total}, {left}, {right});"

    @property
    def _instructions_per_dot(self) -> int:
        return 2


INSTRUCTION_SETS = {
    "avx512_vnni": InstructionSet(16, 32, UCHAR),
    "avx512": WithoutVnni(16, 32),
    "avx_vnni": InstructionSet(8, 16, UCHAR),
    "avx2": WithoutVnni(8, 16),
}
