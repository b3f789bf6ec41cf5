"""The last few padded rows of a window's source."""

from collections.abc import Callable
from dataclasses import dataclass

from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Operand, apply, const, lanes, load
from armnn_cli.backends.opencl.ir.stages import Store
from armnn_cli.backends.opencl.targets.cpu.kernels.emitter import CpuEmitter
from armnn_cli.backends.opencl.targets.cpu.kernels.loops import (
    blocks,
    ceil_div,
    counting,
    vector_width,
)
from armnn_cli.backends.opencl.targets.cpu.kernels.staging import PaddedRows, fill
from armnn_cli.backends.opencl.targets.cpu.kernels.taps import Taps

Placer = Callable[[Expr, Expr, Expr], Store]
"""From a position across the source, a channel and its value, to the store that puts it in a ring."""
Producer = Callable[[Expr, Placer], None]
"""Writes the code that stores a given row of the source."""


@dataclass(frozen=True)
class Ring(PaddedRows):
    """[rows, planes, words, channels of a plane]. A plane is worked through in order, which caches like."""

    taps: Taps
    buffer: Buffer
    channels: int
    plane: int

    @property
    def _words(self) -> int:
        return self.buffer.size // (self.stage.vertical.span * self.channels)

    def index(self, row: Expr, word: Operand, channel: Expr) -> Expr:
        """For a padded row, and a word of it."""
        plane = row % self.stage.vertical.span * (self.channels // self.plane) + channel // self.plane
        return (plane * self._words + word) * self.plane + channel % self.plane

    def pad_sides(self, code: CpuEmitter) -> None:
        taps, length = self.taps, self._words * self.plane
        before = taps.words_before * self.plane
        after = length - before - ceil_div(self.stage.horizontal.input, taps.pack) * self.plane
        with counting(code, self.buffer.size // length) as plane:
            fill(code, self.buffer, plane * length, before, taps.padding)
            fill(code, self.buffer, (plane + 1) * length - after, after, taps.padding)

    def advance(
        self, code: CpuEmitter, top: Expr, present: str, first_channel: Expr, produce: Producer | None
    ) -> None:
        """Bring in the rows from `top` on. The C variable `present` counts those that ever were."""
        span = self.stage.vertical.span
        with counting(code, self.count, (apply("max", top, code.let(present)), top + span)) as row:
            source_row, is_inside = self.in_source(code, row)
            with code.block(f"if ({is_inside})"):
                if produce:
                    self._produce(code, row, source_row, produce)
                else:
                    self._read(code, row, self.stage.source, source_row, first_channel)
            with code.block("else"):
                length = self.buffer.size // span
                fill(code, self.buffer, row % span * length, length, self.taps.padding)
        code.line(f"{present} = {code.value(top + span)};")

    def _produce(self, code: CpuEmitter, row: Expr, source_row: Expr, produce: Producer) -> None:
        if self.taps.pack == 1:
            produce(source_row, lambda x, channel, value: self._store(row, x, channel, [value]))
            return
        line = code.scratch(self.stage.horizontal.input * self.channels, self.stage.source.dtype)
        produce(source_row, lambda x, channel, value: Store(line, x * self.channels + channel, value))
        self._read(code, row, line, const(0), const(0))

    def _read(
        self, code: CpuEmitter, row: Expr, source: Buffer, source_row: Expr, first_channel: Expr
    ) -> None:
        stage, pixels, pack = self.stage, self.stage.horizontal.input, self.taps.pack
        multiplier, width = stage.shape[1] // stage.input_channels, vector_width(self.channels)

        def read(word: Expr, count: int) -> None:
            with blocks(code, self.channels, width) as start:
                channel = start + lanes(width)
                index = (source_row * pixels + word * pack) * stage.input_channels
                index += (first_channel + channel) // multiplier
                values = [load(source, index + x * stage.input_channels) for x in range(count)]
                code.store(self._store(row, word, channel, values))

        if pixels >= pack:
            with counting(code, pixels // pack) as word:
                read(word, pack)
        if pixels % pack:
            read(const(pixels // pack), pixels % pack)

    def _store(self, row: Expr, word: Expr, channel: Expr, values: list[Expr]) -> Store:
        return Store(
            self.buffer, self.index(row, word + self.taps.words_before, channel), self.taps.word(values)
        )
