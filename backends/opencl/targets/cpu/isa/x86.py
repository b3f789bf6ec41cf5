"""x86-64. Its loads can broadcast at no cost, so the general micro-kernel is the best one."""

import numpy as np

from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import InstructionSet

INSTRUCTION_SETS = {
    "avx512_vnni": InstructionSet(16, 32, np.dtype(np.uint8)),
    "avx512": InstructionSet(16, 32),
    "avx_vnni": InstructionSet(8, 16, np.dtype(np.uint8)),
    "avx2": InstructionSet(8, 16),
}
