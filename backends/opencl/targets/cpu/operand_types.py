"""Has the input of a fully connected layer written in the type of its kernel, so that no tile copies it."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.ir.expr import Buffer
from armnn_cli.backends.opencl.ir.stages import Convolution, Program, Sliding, Stage
from armnn_cli.backends.opencl.targets.cpu.kernels.packing import left_type, storage_offset
from armnn_cli.backends.opencl.targets.cpu.kernels.staging import is_dense
from armnn_cli.backends.opencl.targets.cpu.kernels.unpacking_product import unpacked_type
from armnn_cli.backends.opencl.targets.cpu.processor import Processor


def with_operand_types(program: Program, processor: Processor) -> Program:
    changes = _changes(program, processor)

    def changed(stage: Stage) -> Stage:
        if isinstance(stage, Sliding) and stage.source in changes:
            buffer, offset = changes[stage.source]
            stage = replace(stage, source=buffer, input_zero_point=stage.input_zero_point + offset)
        if any(store.buffer in changes for store in stage.stores):
            stores = []
            for store in stage.stores:
                buffer, offset = changes.get(store.buffer, (store.buffer, 0))
                stores.append(
                    replace(store, buffer=buffer, value=store.value + offset if offset else store.value)
                )
            stage = replace(stage, stores=tuple(stores))
        return stage

    return replace(program, stages=list(map(changed, program.stages)))


def _changes(program: Program, processor: Processor) -> dict[Buffer, tuple[Buffer, int]]:
    """For each buffer of bytes that only like kernels read: its new form, and what is added to its values."""
    written = {buffer for stage in program.stages for buffer in stage.writes()}
    fixed = {port.buffer for port in program.outputs + program.variables}
    fixed.update(each for buffer in written if buffer.base for each in (buffer, buffer.base))
    wishes: dict[Buffer, set[tuple[np.dtype, int]]] = defaultdict(set)
    for stage in program.stages:
        if isinstance(stage, Convolution) and is_dense(stage) and stage.source.dtype.itemsize == 1:
            fixed.update(node.value for node in stage.loads)
            if dtype := _operand_type(stage, processor):
                wishes[stage.source].add((dtype, storage_offset(stage, dtype)))
                continue
        fixed.update(stage.reads())
    changes = {}
    for buffer, ((dtype, offset), *others) in wishes.items():
        if buffer in written and buffer not in fixed and not others and dtype != buffer.dtype:
            changes[buffer] = Buffer(buffer.size, dtype), offset
    return changes


def _operand_type(stage: Convolution, processor: Processor) -> np.dtype | None:
    """None if the stage has no kernel of its own."""
    return unpacked_type(stage, processor) or (None if stage.block_scales else left_type(stage, processor))
