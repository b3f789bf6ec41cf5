"""64-bit Arm."""

import numpy as np

from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import InstructionSet

INSTRUCTION_SETS = {"neon_dot": InstructionSet(4, 32, np.dtype(np.int8)), "neon": InstructionSet(4, 32)}
