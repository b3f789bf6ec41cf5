"""A sliding stage's source as rows with their padding, so that no inner loop tests for a border."""

from dataclasses import dataclass, replace
from typing import TypeVar

from armnn_cli.backends.opencl.cpu.emitter import CpuEmitter
from armnn_cli.backends.opencl.cpu.loops import blocks, vector_width
from armnn_cli.backends.opencl.ir.expr import Buffer, Expr, Operand, const, lanes
from armnn_cli.backends.opencl.ir.indexing import unflatten, within
from armnn_cli.backends.opencl.ir.stages import Sliding, Store
from armnn_cli.network.geometry import Slide

AnySliding = TypeVar("AnySliding", bound=Sliding)
SINGLE = Slide(1, 1)
_MOST_GROWTH = 16
_ALWAYS_SMALL = 1 << 16


def padded_size(slide: Slide) -> int:
    return slide.before + slide.input + slide.after


def is_plain(slide: Slide) -> bool:
    """Each output reads the input at its own position, and no other."""
    return (
        slide.taps == 1
        and slide.before == 0
        and slide.input == slide.output
        and (slide.stride == 1 or slide.input == 1)
    )


def is_pointwise(stage: Sliding) -> bool:
    return is_plain(stage.vertical) and is_plain(stage.horizontal)


def can_be_padded(stage: Sliding) -> bool:
    """A large dilation may ask for far more padding than there is data."""
    down, across = stage.vertical, stage.horizontal
    padded = padded_size(down) * padded_size(across)
    fits = (
        padded <= _MOST_GROWTH * down.input * across.input or padded * stage.input_channels <= _ALWAYS_SMALL
    )
    return fits and stage.source.size > 0 and min(down.before, across.before) >= 0


def transposed(stage: AnySliding, weight_axes: tuple[int, int]) -> AnySliding:
    """The same stage with its two slides exchanged, which is right if either is over a single pixel."""
    weights = stage.weights  # type: ignore[attr-defined]
    changes = {} if weights is None else {"weights": weights.swapaxes(*weight_axes)}
    return replace(stage, vertical=stage.horizontal, horizontal=stage.vertical, **changes)


@dataclass(frozen=True)
class PaddedRows:
    """The padded rows of all images, one after another."""

    stage: Sliding

    @property
    def count(self) -> int:
        return self.stage.batch * padded_size(self.stage.vertical)

    def first_under(self, output_row: Expr) -> Expr:
        """The first row that a row of outputs reads."""
        down = self.stage.vertical
        image, y = unflatten(output_row, (self.stage.batch, down.output))
        return image * padded_size(down) + y * down.stride

    def in_source(self, code: CpuEmitter, row: Expr) -> tuple[Expr, str]:
        """The source's row, and the C condition that there is one, without which the first means nothing."""
        down = self.stage.vertical
        image, y = unflatten(row, (self.stage.batch, padded_size(down)))
        number = code.let(code.value(image * down.input + y - down.before), self.stage.batch * down.input)
        return number, code.value(within(y - down.before, down.input))


def fill(code: CpuEmitter, buffer: Buffer, start: Operand, count: int, value: float) -> None:
    if count == 0:
        return
    width = vector_width(count)
    with blocks(code, count, width) as offset:
        code.store(Store(buffer, start + offset + lanes(width), const(value, buffer.type)))
