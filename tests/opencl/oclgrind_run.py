"""Runs the portable GPU kernels on Oclgrind's simulated device, which reports faults on standard error.

Every tensor gets a buffer of exactly its size, since a stray access within an arena would go unseen.
"""

from dataclasses import replace

import numpy as np
import pyopencl as cl

import armnn_cli
from armnn_cli.backends.opencl.fusion import fuse
from armnn_cli.backends.opencl.ir.abilities import Abilities
from armnn_cli.backends.opencl.lowering import Lowering
from armnn_cli.backends.opencl.targets.gpu.compiler import Compilation
from armnn_cli.backends.opencl.targets.gpu.machine import Machine
from armnn_cli.backends.opencl.targets.gpu.portable.dialect import definitions_of, spellings
from armnn_cli.backends.opencl.targets.gpu.portable.kernels import Kernels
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
    # With a part of its own for each argument, a kernel takes a buffer for each.
    apart = [
        replace(call, arguments=[each._replace(offset=0, part=at) for at, each in enumerate(call.arguments)])
        for call in image.calls
    ]
    kernels = Kernels(replace(image, calls=apart))
    plainest = definitions_of([trials[-1] for trials in spellings(queue.device, has_doubles=True)])
    source = with_definitions(plainest + kernels.source, machine.group_size)
    offsets = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=kernels.offsets)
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
    for call, launch in zip(image.calls, kernels.launches.values(), strict=True):
        arguments = [buffer(each.region, each.offset, each.nbytes, each.part) for each in call.arguments]
        kernel, group = cl.Kernel(program, launch.kernel), machine.group_size
        kernel(queue, (call.tiles * group,), (group,), np.int32(launch.first_offset), offsets, *arguments)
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
