"""Whole-program changes for a GPU: a batch, half precision, the order of elements, and the host's copies."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from armnn_cli.backends.opencl.ir.attention import Attention
from armnn_cli.backends.opencl.ir.control import Jump, has_control
from armnn_cli.backends.opencl.ir.expr import (
    Buffer,
    Expr,
    clamp,
    load,
    rewriter,
    substituter,
    variable,
)
from armnn_cli.backends.opencl.ir.indexing import alignment, flatten, stride_along
from armnn_cli.backends.opencl.ir.stages import (
    Accumulating,
    Convolution,
    Map,
    MatrixProduct,
    Port,
    Program,
    Sliding,
    Stage,
    Store,
)
from armnn_cli.backends.opencl.targets.gpu.machine import ceil_divide

_HALF = np.dtype(np.float16)
_HALF_MAX = float(np.finfo(np.float16).max)
_TOTALS = ("SUM", "CUMSUM", "REDUCE_PROD")
_MOST_BYTES_STORED_TO_HOST, _MOST_BYTES_SCATTERED_TO_HOST = 128 * 1024, 8 * 1024


def _moved(stage: Stage, moves: Mapping[Buffer, Buffer], item: Expr | None = None) -> Stage:
    """The stage on other buffers; with `item`, on that one of the copies that they hold end to end."""

    def shifted(buffer: Buffer, index: Expr) -> Expr:
        return index if item is None else index + item * buffer.size

    def move_load(node: Expr) -> Expr:
        if node.op == "load" and node.value in moves:
            return load(moves[node.value], shifted(node.value, node.args[0]), node.args[1])
        return node

    def move_store(store: Store) -> Store:
        if store.buffer not in moves:
            return store
        target = moves[store.buffer]
        narrowed = target.dtype == _HALF and store.buffer.dtype != _HALF
        value = clamp(store.value, -_HALF_MAX, _HALF_MAX) if narrowed else store.value
        return Store(target, shifted(store.buffer, store.index), value, store.guard)

    if moves.keys().isdisjoint(stage.reads() + stage.writes()):
        return stage
    if isinstance(stage, Jump):
        return replace(stage, flag=moves[stage.flag])
    stage = stage.rewritten(rewriter(move_load))
    stage = replace(stage, stores=tuple(map(move_store, stage.stores)))
    if isinstance(stage, Sliding) and stage.source in moves:
        return replace(stage, source=moves[stage.source])
    return stage


def batched(program: Program, count: int) -> Program:
    """The same program over `count` independent sets of inputs. Every port gains a first axis."""
    used = [buffer for stage in program.stages for buffer in stage.reads() + stage.writes()]
    used += [port.buffer for port in program.inputs + program.outputs]
    moves = {buffer: Buffer(buffer.size * count, buffer.dtype) for buffer in used if buffer.data is None}

    def widen(stage: Stage) -> Stage:
        if isinstance(stage, Sliding) and stage.source not in moves:
            stage = stage.as_map()
        if not isinstance(stage, Accumulating):
            item = variable("item", count)
            return replace(_moved(stage, moves, item), axes=(item, *stage.axes))
        first, *others = stage.axes
        merged = variable(first.value, first.extent * count)
        stage = stage.rewritten(substituter({first: merged % first.extent}))
        return replace(_moved(stage, moves, merged // first.extent), axes=(merged, *others))

    def ports(old: list[Port]) -> list[Port]:
        return [Port(moves[port.buffer], (count, *port.shape), port.dtype) for port in old]

    stages = [widen(stage) for stage in program.stages]
    return replace(program, inputs=ports(program.inputs), outputs=ports(program.outputs), stages=stages)


def with_half_storage(program: Program) -> Program:
    """Weights, the feature maps that windows slide over, and attention's operands, as float16.

    Sums stay float32, and so does every other tensor: totals and statistics would overflow.
    """
    sources = [stage.source for stage in program.stages if isinstance(stage, Sliding)]
    attentions = [stage for stage in program.stages if isinstance(stage, Attention)]
    operands = [operand for stage in attentions for operand in (stage.queries, stage.keys, stage.values)]
    sources += [operand.value for operand in operands if operand.op == "load"]
    maps = {buffer for buffer in sources if buffer.dtype == np.float32 and buffer.data is None}
    maps -= {port.buffer for port in program.inputs + program.outputs + program.variables}
    # An update in place shares its memory, and so its type, with the buffer that it updates.
    written = [buffer for stage in program.stages for buffer in stage.writes()]
    maps -= {each for buffer in written if buffer.base for each in (buffer, buffer.base)}
    totalling = [stage for stage in program.stages if any(layer.op in _TOTALS for layer in stage.layers)]
    maps -= {buffer for stage in totalling for buffer in stage.writes()}
    moves = {buffer: Buffer(buffer.size, _HALF) for buffer in maps}

    def halved(stage: Stage) -> Stage:
        stage = _moved(stage, moves)
        if isinstance(stage, Convolution) and stage.source.dtype == _HALF:
            return replace(stage, weights=stage.weights.clip(-_HALF_MAX, _HALF_MAX).astype(_HALF))
        return stage

    return replace(program, stages=[halved(stage) for stage in program.stages])


def without_transposed_stores(program: Program) -> Program:
    """A convolution's results stay in its own order if only products read them, which take either order."""
    stores = Counter(store.buffer for stage in program.stages for store in stage.stores)
    others = [stage for stage in program.stages if not isinstance(stage, Attention | MatrixProduct)]
    fixed = {port.buffer for port in program.outputs} | {
        buffer for stage in others for buffer in stage.reads()
    }
    rows_of: dict[Buffer, int] = {}

    def in_order(buffer: Buffer, index: Expr) -> Expr:
        rows = rows_of.get(buffer)
        return index if rows is None else index % rows * (buffer.size // rows) + index // rows

    def moved_load(node: Expr) -> Expr:
        return (
            load(node.value, in_order(node.value, node.args[0]), node.args[1]) if node.op == "load" else node
        )

    def moved(stage: Stage) -> Stage:
        if not isinstance(stage, Convolution):
            return (
                stage if rows_of.keys().isdisjoint(stage.reads()) else stage.rewritten(rewriter(moved_load))
            )
        rows = stage.shape[0]
        for store in stage.stores:
            is_transposed = [stride_along(store.index, axis) for axis in stage.axes] == [1, rows]
            is_free = (
                store.buffer not in fixed and stores[store.buffer] == 1 and store.buffer.size % rows == 0
            )
            if is_transposed and is_free and alignment(store.index - stage.axes[0]) % rows == 0:
                rows_of[store.buffer] = rows
        return replace(
            stage, stores=tuple(replace(s, index=in_order(s.buffer, s.index)) for s in stage.stores)
        )

    return replace(program, stages=[moved(stage) for stage in program.stages])


def with_uploads(program: Program) -> Program:
    """Inputs may be in host memory, so each is first copied, unless a map reads it just as the copy would."""

    def needs_copy(buffer: Buffer) -> bool:
        reader, *others = [stage for stage in program.stages if buffer in stage.reads()]
        if others or has_control(program) or not isinstance(reader, Map) or reader.shape[-1] % 4:
            return True
        in_order = flatten(reader.axes, reader.shape)
        return any(node.args[0] is not in_order for node in reader.loads if node.value is buffer)

    moves = _device_copies(program.inputs, needs_copy, program)
    stages = [_copy(port, copy) for port, copy in moves.items()]
    return replace(program, stages=stages + [_moved(stage, moves) for stage in program.stages])


def with_downloads(program: Program) -> Program:
    """Outputs may be in host memory, so those that are large or read again get a copy at the end."""

    def needs_copy(buffer: Buffer) -> bool:
        if any(buffer in stage.reads() for stage in program.stages):
            return True
        writer = next((stage for stage in program.stages if stage.sole_store_to(buffer)), None)
        if writer is None:
            return buffer.nbytes > _MOST_BYTES_SCATTERED_TO_HOST
        # A map or one row is written in long runs, as the copy would write it.
        in_runs = isinstance(writer, Map) or buffer.size == writer.shape[-1]
        is_wide = writer.shape[-1] % 4 == 0 and buffer.dtype.itemsize >= 4
        return buffer.nbytes > _MOST_BYTES_STORED_TO_HOST and not (in_runs and is_wide)

    moves = _device_copies(program.outputs, needs_copy, program)
    stages = [_copy(copy, port) for port, copy in moves.items()]
    return replace(program, stages=[_moved(stage, moves) for stage in program.stages] + stages)


def _device_copies(
    ports: list[Port], wanted: Callable[[Buffer], bool], program: Program
) -> dict[Buffer, Buffer]:
    used = {buffer for stage in program.stages for buffer in stage.reads() + stage.writes()}
    buffers = [port.buffer for port in ports if port.buffer in used and wanted(port.buffer)]
    return {buffer: Buffer(buffer.size, buffer.dtype) for buffer in buffers}


def _copy(source: Buffer, target: Buffer) -> Map:
    # Every buffer is padded to the linker's alignment, so the copy may end on a whole vector.
    vector = 16 // source.dtype.itemsize
    element = variable("element", ceil_divide(source.size, vector) * vector)
    return Map(axes=(element,), stores=(Store(target, element, load(source, element)),))
