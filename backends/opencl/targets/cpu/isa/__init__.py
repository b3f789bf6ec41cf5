"""What differs between instruction sets: the inner loop of a product, and the C macros that it uses."""

from armnn_cli.backends.opencl.targets.cpu.isa import arm, x86
from armnn_cli.backends.opencl.targets.cpu.isa.micro_kernel import InstructionSet

INSTRUCTION_SETS = {**x86.INSTRUCTION_SETS, **arm.INSTRUCTION_SETS, "plain": InstructionSet(4, 16)}
