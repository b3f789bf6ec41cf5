"""Transposes by shuffles, a square of one register's width at a time."""

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Operand, lanes, load, substitute, variable
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import blocks, counting, vector_width

Matrix = tuple[Buffer, Operand, int]
"""A buffer, the index of the first element, and the distance between rows."""


def transposed(code: CpuEmitter, rows: list[Expr]) -> list[Expr]:
    """The columns of as many vectors as each has lanes."""
    width, half = len(rows), len(rows) // 2
    orders = [", ".join(f"{lane}, {lane + width}" for lane in range(at, at + half)) for at in (0, half)]
    # Interleaving the two halves moves one bit of the row's number into the lane's.
    for _ in range(half.bit_length()):
        pairs = [(code.value(rows[n], width), code.value(rows[n + half], width)) for n in range(half)]
        shuffles = [f"SHUFFLE({first}, {second}, {order})" for first, second in pairs for order in orders]
        rows = [code.let(shuffle, None, rows[0].type, width) for shuffle in shuffles]
    return rows


def transpose(code: CpuEmitter, source: Matrix, target: Matrix, rows: int, columns: int) -> None:
    """The source's numbers of rows and columns are multiples of the lanes."""
    width = code.processor.lanes
    lane = lanes(width)

    def index(matrix: Matrix, down: Expr, across: Expr, row: int) -> Expr:
        return matrix[1] + (down * width + row) * matrix[2] + across * width + lane

    with counting(code, rows // width) as down, counting(code, columns // width) as across, code.block():
        square = [load(source[0], index(source, down, across, row)) for row in range(width)]
        for row, vector in enumerate(transposed(code, square)):
            code.store(Store(target[0], index(target, across, down, row), vector))


def store_transposed(code: CpuEmitter, value: Expr, row: Expr, column: Expr, target: Matrix) -> None:
    """For any value that runs along `column`. The target needs room for whole vectors of columns.

    The extent of `row` is a multiple of the lanes.
    """
    width, (buffer, start, distance) = code.processor.lanes, target
    pitch, offset = column.extent + -column.extent % width, variable("offset", width)
    upright = code.scratch(width * pitch, buffer.dtype)
    with counting(code, row.extent // width) as band:
        copy_matrix(code, substitute(value, {row: band * width + offset}), offset, column, upright, pitch)
        transpose(code, (upright, 0, pitch), (buffer, start + band * width, distance), width, pitch)


def copy_matrix(code: CpuEmitter, value: Expr, outer: Expr, inner: Expr, to: Buffer, pitch: int) -> None:
    """Store a value for all of two variables, with vectors along the inner one."""
    width = vector_width(inner.extent, code.processor.lanes)
    with code.loop(outer), blocks(code, inner.extent, width) as start:
        position = start + lanes(width)
        code.store(Store(to, outer * pitch + position, substitute(value, {inner: position})))
