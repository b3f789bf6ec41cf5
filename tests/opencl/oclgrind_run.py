"""Runs the portable GPU kernels on Oclgrind's simulated device, which reports faults on standard error.

Every tensor gets a buffer of exactly its size, since a stray access within an arena would go unseen.
"""

import numpy as np
import pyopencl as cl

import armnn_cli
from armnn_cli.backends.opencl.fusion import fuse
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.lowering import Lowering
from armnn_cli.backends.opencl.targets.gpu.compiler import Compilation
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.portable.separate_launches import kernel_source
from armnn_cli.backends.opencl.targets.gpu.target import with_definitions
from armnn_cli.backends.protocol import BackendOptions
from tests.opencl.gpu_models import CASES
from tests.oracle import Oracle, assert_same


def run(queue, model, inputs):
    machine, options = Machine.portable(queue.device, group_size=32), BackendOptions()
    graph = armnn_cli.load(model, compute=["CpuRef"]).plan().graph
    image = Compilation(
        machine, fuse(Lowering(options, Abilities(has_doubles=True)).lower(graph)), options
    ).image({})
    source = with_definitions(kernel_source(image), machine.group_size)
    program = cl.Program(queue.context, source).build("-w -cl-std=CL1.2")
    buffers = {}

    def buffer(region, offset, size, part=0):
        if (region, offset, size, part) not in buffers:
            buffers[region, offset, size, part] = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
            if region == "weights":
                weights = np.zeros(image.constants[part].nbytes, np.uint8)
                image.constants[part].fill(weights)
                cl.enqueue_copy(queue, buffers[region, offset, size, part], weights[offset : offset + size])
        return buffers[region, offset, size, part]

    for array, offset in zip(inputs, image.input_offsets, strict=True):
        cl.enqueue_copy(queue, buffer("inputs", offset, array.nbytes), array)
    for call in image.calls:
        pairs = [
            (buffer(each.region, each.offset, each.nbytes, each.part), np.uint64(0))
            for each in call.arguments
        ]
        kernel = cl.Kernel(program, f"step{call.function}")
        kernel(queue, (call.tiles * machine.group_size,), (machine.group_size,), *sum(pairs, ()))
    outputs = [np.empty(port.shape, port.dtype) for port in image.outputs]
    for array, offset in zip(outputs, image.output_offsets, strict=True):
        cl.enqueue_copy(queue, array, buffer("outputs", offset, array.nbytes))
    return outputs


if __name__ == "__main__":
    (platform,) = cl.get_platforms()
    assert platform.name == "Oclgrind"
    simulator = cl.CommandQueue(cl.Context(platform.get_devices()))
    for build, dtype in CASES:
        oracle = Oracle(build(dtype))
        values = oracle.random_inputs(np.random.default_rng(0))
        assert_same(run(simulator, build(dtype), values), oracle.run(*values))
        print("right")
