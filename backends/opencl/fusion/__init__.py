"""Fewer stages for the same results. The rewrites look at indices, and never at operators."""

from dataclasses import replace

from armnn_cli.backends.opencl.fusion.attention import find_attention
from armnn_cli.backends.opencl.fusion.clamps import drop_needless_clamps
from armnn_cli.backends.opencl.fusion.dead_stores import remove_dead_stores
from armnn_cli.backends.opencl.fusion.epilogues import fold_into_producers, fold_sparingly
from armnn_cli.backends.opencl.fusion.inlining import inline_into_consumers
from armnn_cli.backends.opencl.fusion.neighbours import merge_halves, merge_neighbours
from armnn_cli.backends.opencl.fusion.repeats import share_repeats
from armnn_cli.backends.opencl.fusion.siblings import merge_convolutions, merge_matrices
from armnn_cli.backends.opencl.ir.axes import with_plain_axes
from armnn_cli.backends.opencl.ir.control import for_each_block
from armnn_cli.backends.opencl.ir.stages import Map, Program, Stage

# Inlining can leave a Map with one operand fewer to wait for, so folding gets a second turn.
REWRITES = (
    share_repeats,
    remove_dead_stores,
    drop_needless_clamps,
    find_attention,
    fold_sparingly,
    merge_matrices,
    merge_halves,
    inline_into_consumers,
    fold_into_producers,
    merge_convolutions,
    merge_neighbours,
)


def fuse(program: Program) -> Program:
    return replace(program, stages=for_each_block(program, _fuse_block))


def _fuse_block(program: Program) -> list[Stage]:
    outputs = {port.buffer for port in program.outputs}
    stages = program.stages
    plain: set[Stage] = set()
    for rewrite in REWRITES:
        stages = rewrite(stages, outputs)
        stages = [with_plain_axes(s) if isinstance(s, Map) and s not in plain else s for s in stages]
        plain = set(stages)
    return stages
