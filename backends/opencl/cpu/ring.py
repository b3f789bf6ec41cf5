"""The last few padded rows of a window's source."""

from collections.abc import Callable
from dataclasses import dataclass

from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.cpu.loops import WIDEST_VECTOR, blocks, counting, vector_width
from armnn_cli.backends.opencl.cpu.staging import PaddedRows, fill, padded_size
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Operand, apply, cast, lanes, load
from armnn_cli.backends.opencl.ir.stages import Store

Placer = Callable[[Expr, Expr, Expr], Store]
"""From a position across the source, a channel and its value, to the store that puts it in a ring."""
Producer = Callable[[Expr, Placer], None]
"""Writes the code that stores a given row of the source."""


@dataclass(frozen=True)
class Ring(PaddedRows):
    """[rows, planes, pixels, channels of a plane]. A plane is worked through in order, which caches like."""

    buffer: Buffer
    channels: int
    plane: int
    padding: float

    def index(self, row: Expr, x: Operand, channel: Expr) -> Expr:
        """For a padded row and position."""
        plane = row % self.stage.vertical.span * (self.channels // self.plane) + channel // self.plane
        return (plane * padded_size(self.stage.horizontal) + x) * self.plane + channel % self.plane

    def pad_sides(self, code: CpuEmitter) -> None:
        across = self.stage.horizontal
        length = padded_size(across) * self.plane
        with counting(code, self.buffer.size // length) as plane:
            fill(code, self.buffer, plane * length, across.before * self.plane, self.padding)
            after = across.after * self.plane
            fill(code, self.buffer, (plane + 1) * length - after, after, self.padding)

    def advance(self, code: CpuEmitter, top: Expr, present: str, produce: Producer) -> None:
        """Bring in the rows from `top` on. The C variable `present` counts those that ever were."""
        span, before = self.stage.vertical.span, self.stage.horizontal.before
        with counting(code, self.count, (apply("max", top, code.let(present)), top + span)) as row:

            def place(x: Expr, channel: Expr, value: Expr) -> Store:
                return Store(self.buffer, self.index(row, x + before, channel), cast(value, self.buffer.type))

            source_row, is_inside = self.in_source(code, row)
            with code.block(f"if ({is_inside})"):
                produce(source_row, place)
            with code.block("else"):
                length = self.buffer.size // span
                fill(code, self.buffer, row % span * length, length, self.padding)
        code.line(f"{present} = {code.value(top + span)};")

    def reader(self, code: CpuEmitter, first_channel: Expr) -> Producer:
        """Takes rows from the source, for the output channels from that one on."""
        stage, pixels, width = self.stage, self.stage.horizontal.input, vector_width(self.channels)
        multiplier = stage.shape[1] // stage.input_channels

        def read(row: Expr, place: Placer) -> None:
            with counting(code, pixels) as x, blocks(code, self.channels, width) as start:
                channel = start + lanes(width)
                index = (row * pixels + x) * stage.input_channels + (first_channel + channel) // multiplier
                code.store(place(x, channel, load(stage.source, index)))

        return read


def plane_size(channels: int, lanes: int) -> int:
    """Planes need every vector of whoever writes them to lie within one."""
    return WIDEST_VECTOR if channels % WIDEST_VECTOR == 0 and 2 * lanes >= WIDEST_VECTOR else channels
