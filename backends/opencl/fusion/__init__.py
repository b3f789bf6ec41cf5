"""Fewer stages for the same results. The rewrites look at indices, and never at operators."""

from dataclasses import replace

from armnn_cli.backends.opencl.fusion.attention import find_attention
from armnn_cli.backends.opencl.fusion.dead_stores import remove_dead_stores
from armnn_cli.backends.opencl.fusion.epilogues import fold_into_producers
from armnn_cli.backends.opencl.fusion.inlining import inline_into_consumers
from armnn_cli.backends.opencl.fusion.siblings import merge_siblings
from armnn_cli.backends.opencl.ir.axes import with_plain_axes
from armnn_cli.backends.opencl.ir.stages import Map, Program

# Inlining can leave a Map with one operand fewer to wait for, so folding gets a second turn.
REWRITES = (
    remove_dead_stores,
    find_attention,
    fold_into_producers,
    inline_into_consumers,
    fold_into_producers,
    merge_siblings,
)


def fuse(program: Program) -> Program:
    outputs = {port.buffer for port in program.outputs}
    stages = program.stages
    for rewrite in REWRITES:
        stages = rewrite(stages, outputs)
        stages = [with_plain_axes(stage) if isinstance(stage, Map) else stage for stage in stages]
    return replace(program, stages=stages)
